"""The report's sections on the model: its phases, its layers and its FLOP/s."""

from __future__ import annotations

from tracewick.report.findings.pipeline import stages_of
from tracewick.report.model.layers import (
    STEP_PHASES,
    are_on_gpu,
    blocks_of,
    main_flops,
    mean_phases,
    outlier_among,
)
from tracewick.report.model.rows import owner_of
from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.wording import counted, duration, percent, quantity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.layers import Block
    from tracewick.report.model.tables import EfficiencyRow, Report

LEAST_SHARE = 0.005
# A module is only a wrapper if one inside it has this share of its time.
ONLY_WRAPS = 0.97
LONG_NAME = 50
# For each row that is shown, this many blocks are candidates, since wrappers drop out.
OUTER_CANDIDATES = 3
# For each row, this many blocks are searched for a wrapped one, which ranks after its wrapper.
INNER_CANDIDATES = 4


def _shares(times: dict[str, float]) -> str:
    whole = sum(times.values())
    return ", ".join(
        f"{label} {times[key] / whole:.0%}"
        for key, label in STEP_PHASES.items()
        if times[key] > LEAST_SHARE * whole
    )


def _rate(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _throughput(tables: Report) -> list[str]:
    rows = tables["throughput"]
    if not rows:
        return []
    if (stages := stages_of(tables)) > 1:
        # Every stage sees every sample, and only the first ones see them as they were loaded.
        rows = sorted(rows, key=lambda row: row["rank"] or 0)[: max(1, len(rows) // stages)]
    text = f"{_rate(sum(row['samples_per_second'] for row in rows))} samples"
    if tokens := sum(row["tokens_per_second"] or 0 for row in rows):
        text += f" and {_rate(tokens)} tokens"
    text += " a second"
    if len(rows) > 1:
        text += f", summed over {counted(len(rows), 'process')}"
    batches = rows[0]["batches_per_step"]
    each = f" ({batches:.3g} batches a step)" if batches > 1 else ""
    return [f"{text}{each}", f"  counted from {rows[0]['counted']}"]


def flops_sentence(tables: Report) -> str:
    row = main_flops(tables)
    if row is None:
        return ""
    text = quantity(row["flops_per_second"], "FLOP/s")
    if len(tables["model_flops"]) > 1:
        text += f" on {owner_of(row, tables)}"
    if row["flops_per_step"] is None:
        text += " inside operators"
    else:
        text += f", at {quantity(row['flops_per_step'], 'FLOP')} a step ({row['steps']:,} sampled)"
    if row["utilization"] is not None:
        text += (
            f": MFU {row['utilization']:.1%} of "
            f"{quantity(row['peak_flops_per_second'] or 0, 'FLOP/s')} in {row['precision']}"
        )
    work = "operators'" if row["device"] == "cpu" else "kernels'"
    return f"{text}; {row['share_without_formula']:.0%} of the {work} time has no formula"


def phases(tables: Report) -> list[str]:
    host, gpu = (mean_phases(tables, key) for key in ("step_ns", "step_gpu_ns"))
    if not any(time for key, time in host.items() if key != "other"):
        return []
    lines = [_shares(host)]
    if any(gpu.values()):
        lines = [f"host: {lines[0]}", f"GPU:  {_shares(gpu)}"]
    lines += [*_throughput(tables), *filter(None, [flops_sentence(tables)])]
    title = "Phases of a step"
    if any(row["estimated"] for row in tables["step_phases"]):
        title += " (from samples of the whole run)"
    return section(title, lines)


def _short(name: str, blocks: list[Block]) -> str:
    """Shortens a long module name by dropping the names of the wrappers around the model."""
    wrappers = [
        one.name
        for one in blocks[:TOP]
        if one.time >= ONLY_WRAPS * blocks[0].time and name.startswith(f"{one.name}.")
    ]
    return name.removeprefix(max(wrappers, key=len, default="")) if len(name) > LONG_NAME else name


def outlier_sentence(blocks: list[Block]) -> str:
    block = outlier_among(blocks)
    if block is None:
        return ""
    slowest = block.rows[0]
    usual = duration(slowest["step_ns"] - block.excess())
    return (
        f"{_short(slowest['name'], blocks)} stands out: {duration(slowest['step_ns'])}, "
        f"against {usual} for the others"
    )


def shown_blocks(blocks: list[Block], most: int) -> list[Block]:
    def only_wraps(outer: Block) -> bool:
        inner = (
            one
            for one in blocks[: INNER_CANDIDATES * most]
            if one.name.startswith(f"{outer.name}.")
        )
        return "*" not in outer.name and any(one.time >= ONLY_WRAPS * outer.time for one in inner)

    return [block for block in blocks[: OUTER_CANDIDATES * most] if not only_wraps(block)][:most]


def layers(tables: Report) -> list[str]:
    blocks = blocks_of(tables)
    if not blocks:
        return []
    recomputes = any(block.recomputation for block in blocks)
    knows_backward = tables["modules"][0]["backward_ns"] is not None
    header = ["forward", "backward", "recomputed"] if recomputes else ["forward", "backward"]
    cells = (
        (
            *(duration(time) if time else "-" for time in block.parts()[: len(header)]),
            _short(block.name, blocks) + (f" ({len(block.rows):,})" if len(block.rows) > 1 else ""),
        )
        for block in shown_blocks(blocks, TOP)
    )
    title = f"Layers on the {'GPU' if are_on_gpu(tables) else 'host'}"
    if tables["loops"]:
        title += ", a step"
    if not knows_backward:
        title += "; their backward time is unknown"
    lines = [*filter(None, [outlier_sentence(blocks)]), *columns((*header, "module"), cells)]
    return section(title, lines)


def shape_of(row: EfficiencyRow) -> str:
    dims = row["input_dims"][1:-1].replace(",[]", "").removeprefix("[],")
    return f"{row['operator']} {dims}"


def _of_peak(row: EfficiencyRow) -> str:
    """Returns the share of the peak FLOP/s or of the peak bandwidth, whichever is higher."""
    pairs = (
        (row["flops_per_second"], row["peak_flops_per_second"]),
        (row["bytes_per_second"], row["peak_bytes_per_second"]),
    )
    shares = [rate / peak for rate, peak in pairs if rate and peak]
    return percent(max(shares), 1) if shares else "-"


def efficiency(tables: Report) -> list[str]:
    rows = tables["efficiency"]
    if not rows:
        return []
    cells = (
        (
            duration(row["time_ns"]),
            f"{row['calls']:,}",
            quantity(row["flops_per_second"]) if row["flops"] else "-",
            quantity(row["bytes_per_second"]),
            _of_peak(row),
            f"{shape_of(row)} {row['precision'] or ''}",
        )
        for row in rows[:TOP]
    )
    lines = columns(("time", "calls", "FLOP/s", "bytes/s", "of peak", "operator"), cells)
    title = top_of("Efficiency of the calls that have shapes", TOP, len(rows))
    return section(title, [*filter(None, [flops_sentence(tables)]), *lines])


def graph_replays(tables: Report) -> list[str]:
    unmatched = sum(row["gpu_ns"] for row in tables["graph_replays"] if not row["has_capture"])
    note = (
        f"{duration(unmatched)} of kernels ran in graphs whose capture is not in the trace. Give "
        "a trace of the capture beside it to see their operators."
    )
    return [note, ""] if unmatched else []
