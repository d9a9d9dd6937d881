"""The report's sections on when the GPUs worked, and why they did not."""

from __future__ import annotations

from tracewick.report.findings.gpu_code import host_code
from tracewick.report.model.gpu import steady_devices, steady_idle
from tracewick.report.model.parts import IDLE_CAUSES, PATH_PARTS
from tracewick.report.model.rows import grouped, median, owner_of, steady
from tracewick.report.text.alike import TOLERANCE, clusters, owners_named
from tracewick.report.text.kernels import kernel_name
from tracewick.report.text.layout import columns, section
from tracewick.wording import counted, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Literal

    from tracewick.report.model.tables import GpuRow, GpuStepRow, Report

    Share = Literal["busy_ns", "idle_ns", "compute_ns", "comm_ns", "exposed_comm_ns", "copy_ns"]

MOST_DEVICES = 8
MOST_STEPS = 6
MOST_SITES = 5
LEAST_SHARE = 0.01
SHARES: dict[Share, str] = {
    "busy_ns": "busy",
    "idle_ns": "idle",
    "compute_ns": "compute",
    "comm_ns": "comm",
    "exposed_comm_ns": "exposed comm",
    "copy_ns": "copies",
}


def _device_name(row: GpuRow, tables: Report) -> str:
    return f"{owner_of(row, tables)}, device {row['device']}"


def _share_table(
    groups: Sequence[Sequence[GpuRow | GpuStepRow]], names: list[str], last_heading: str
) -> list[str]:
    """Makes a table with one line for the mean of each group."""
    keys = [
        key
        for key in SHARES
        if key == "idle_ns" or any(row[key] for rows in groups for row in rows)
    ]
    cells = (
        (
            duration(_mean_span(rows)),
            *(percent(sum(row[key] for row in rows) / len(rows), _mean_span(rows)) for key in keys),
            f"{round(sum(row['kernels'] for row in rows) / len(rows)):,}",
            name,
        )
        for rows, name in zip(groups, names, strict=True)
    )
    return columns(("time", *(SHARES[key] for key in keys), "kernels", last_heading), cells)


def _queue_line(rows: list[GpuRow]) -> list[str]:
    rows = [row for row in rows if row["queue_depth_max"] is not None]
    if not rows:
        return []
    delay, late, depth = (
        median(row[key] or 0 for row in rows)
        for key in ("launch_delay_p50_ns", "launch_delay_p95_ns", "queue_depth_p50")
    )
    deepest = max(row["queue_depth_max"] or 0 for row in rows)
    return [
        f"Launch delay: median {duration(delay)}, 95th percentile {duration(late)}. "
        f"Queue depth: median {depth:,.0f}, at most {deepest:,}."
    ]


def _oddities(rows: list[GpuRow]) -> list[str]:
    ties, near, overlaps, missing = (
        sum(row[key] for row in rows)
        for key in ("ties", "near_ties", "overlaps", "missing_launches")
    )
    lines = []
    if ties or near or overlaps:
        hidden = f", {near:,} of 1 ns" if near else ""
        lines.append(
            f"Gaps between a stream's kernels: {ties:,} of 0 ns{hidden}, "
            f"{counted(overlaps, 'overlap')}. Busy time counts overlaps once."
        )
    if missing:
        lines.append(
            f"Launches missing from the trace: {missing:,}. That work counts, but for no operator."
        )
    return lines


def _mean_span(rows: Sequence[GpuRow | GpuStepRow]) -> float:
    return sum(row["span_ns"] for row in rows) / len(rows)


def devices(tables: Report, is_brief: bool = False) -> list[str]:
    """The brief report covers only the steady steps, if every process has steps."""
    rows = sorted(tables["gpu"], key=lambda row: (row["rank"] or 0, row["pid"], row["device"]))
    if not rows:
        return []
    alike, heading = [[row] for row in rows], "GPU"
    if len(rows) > MOST_DEVICES:
        gap = (TOLERANCE - 1) * max(row["span_ns"] for row in rows)
        alike = clusters(
            rows, lambda row: [row["span_ns"], *(row[key] for key in SHARES)], gap, MOST_DEVICES
        )
        heading = f"means of similar GPUs, {len(rows):,} in all"
    names = [
        owners_named(own, tables) if len(own) > 1 else _device_name(own[0], tables) for own in alike
    ]
    groups: Sequence[Sequence[GpuRow | GpuStepRow]] = alike
    title = "GPU time (from first to last work)"
    if is_brief and {row["process"] for row in tables["gpu_steps"]} >= {r["process"] for r in rows}:
        steps_of = {(own[0]["process"], own[0]["device"]): own for own in steady_devices(tables)}
        groups = [
            [step for row in own for step in steps_of[row["process"], row["device"]]]
            for own in alike
        ]
        title = "GPU time in a step (mean)"
    table = _share_table(groups, names, heading)
    return section(title, [*table, *_queue_line(rows), *_oddities(rows)])


def steps(tables: Report) -> list[str]:
    by_number = {
        rows[0]["step"]: rows for rows in grouped(tables["gpu_steps"], lambda row: row["step"])
    }
    if len(by_number) < 2:
        return []
    named = {f"{number}": by_number[number] for number in sorted(by_number)}
    if len(by_number) > MOST_STEPS:
        usual = {row["step"] for row in steady(tables["gpu_steps"])}
        order = sorted(usual, key=lambda number: (_mean_span(by_number[number]), number))
        picks = {"fastest": order[0], "median": order[len(order) // 2], "slowest": order[-1]}
        named = {f"{number} ({word})": by_number[number] for word, number in picks.items()}
    mean = f", mean of {len(tables['gpu']):,} GPUs" if len(tables["gpu"]) > 1 else ""
    return section(
        f"GPU time by step (each ends when its GPU work does{mean})",
        _share_table(list(named.values()), list(named), "step"),
    )


def idle(tables: Report) -> list[str]:
    rows = steady_idle(tables)
    whole = sum(row["total_ns"] for row in rows)
    if all(
        sum(row["idle_ns"] - LEAST_SHARE * row["span_ns"] for row in own) <= 0
        for own in steady_devices(tables)
    ):
        return []
    totals = {c: sum(row["total_ns"] for row in rows if row["cause"] == c) for c in IDLE_CAUSES}
    cells = []
    for cause in sorted(totals, key=lambda cause: -totals[cause]):
        if totals[cause] <= LEAST_SHARE * whole:
            break
        mine = [row for row in rows if row["cause"] == cause]
        longest = "" if mine[0]["activity"] else duration(mine[0]["longest_ns"])
        share = percent(totals[cause], whole)
        cells.append((duration(totals[cause]), share, longest, IDLE_CAUSES[cause]))
        cells += (
            (
                duration(row["total_ns"]),
                percent(row["total_ns"], whole),
                duration(row["longest_ns"]),
                f"  {host_code(row, tables)}",
            )
            for row in mine[:MOST_SITES]
            if row["activity"] and row["total_ns"] >= LEAST_SHARE * whole
        )
    count = len(tables["gpu"])
    title = "Why the GPU was idle" if count == 1 else f"Why the GPUs were idle (sum of {count:,})"
    return section(title, columns(("idle", "share", "longest", "cause, and host code"), cells))


def critical_path(tables: Report) -> list[str]:
    rows = steady(tables["critical_path"])
    whole = sum(row["duration_ns"] for row in rows)
    if not whole:
        return []
    totals = {key: sum(row[key] for row in rows) for key in PATH_PARTS}
    largest: dict[str, str] = {}
    for row in tables["critical_path_names"]:
        if (key := f"{row['part']}_ns") not in largest:
            label = row["label"] or ""
            largest[key] = kernel_name(label) if row["part"] in ("compute", "comm") else label
    cells = (
        (
            duration(totals[key] / len(rows)),
            percent(totals[key], whole),
            f"{PATH_PARTS[key]:23}{largest.get(key, '')}".rstrip(),
        )
        for key in sorted(totals, key=lambda key: -totals[key])
        if totals[key] >= LEAST_SHARE * whole
    )
    what = "the run" if rows[0]["step"] is None else "a step"
    mean = "mean, " if len(rows) > 1 else ""
    title = f"Critical path of {what} ({mean}{duration(whole / len(rows))})"
    return section(title, columns(("time", "share", f"{'part':23}largest contributor"), cells))
