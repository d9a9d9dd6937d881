"""Findings about GPU time in which nothing was computed."""

from __future__ import annotations

from tracewick.report.findings.stakes import finding_of, over_whole_run, worst
from tracewick.report.model.rows import grouped, steady, step_of
from tracewick.wording import byte_size, counted, duration, percent, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tracewick.report.findings.stakes import Stake
    from tracewick.report.model.tables import FindingRow, GpuIdleRow, GpuRow, GpuStepRow, Report

    Found = tuple[Stake, str, str, str]  # With its kind, its text and more evidence.

NOTABLE_SHARE = 0.2
# The share of a device's time from which each problem is reported.
STARVED_SHARE = 0.15
SYNC_SHARE = 0.05
GAPS_SHARE = 0.15
EXPOSED_SHARE = 0.10


def host_code(row: GpuIdleRow) -> str:
    """`aten::item in train (main.py:12)`"""
    name = "the DataLoader" if row["activity"] == "data" else row["label"]
    name = shorten(name or "host code between operators", 70)
    if row["caller_label"] is None or row["caller"] == row["name"]:
        return name
    return f"{name} in {shorten(row['caller_label'], 70)}"


def _devices(tables: Report) -> list[Sequence[GpuRow | GpuStepRow]]:
    """Each device's steps, or its whole span where there are none."""
    steps = tables["gpu_steps"]
    stepping = {row["process"] for row in steps}
    return [
        *map(steady, grouped(steps, lambda row: (row["process"], row["device"]))),
        *([row] for row in tables["gpu"] if row["process"] not in stepping),
    ]


def _kernel_sizes(stake: Stake) -> str:
    rows = [row for row in stake.rows if "kernels" in row]
    kernels = sum(row["kernels"] for row in rows)
    if not kernels:
        return ""
    mean = sum(row["busy_ns"] - row["exposed_copy_ns"] for row in rows) / kernels
    return f"{counted(round(kernels / len(rows)), 'kernel')} of {duration(mean)} on average"


def _sites(tables: Report, cause: str) -> list[GpuIdleRow]:
    """Without data loading and garbage collection, which have findings of their own."""
    others = ("data", "gc") if cause == "host" else ()
    return [r for r in tables["gpu_idle"] if r["cause"] == cause and r["activity"] not in others]


def _culprit(sites: list[GpuIdleRow]) -> str:
    whole = sum(row["total_ns"] for row in sites)
    if not sites or sites[0]["total_ns"] < NOTABLE_SHARE * whole:
        return ""
    return f"{percent(sites[0]['total_ns'], whole)} of it is due to {host_code(sites[0])}"


def _cure_for_host(tables: Report) -> str:
    """Only what the job does not do already."""
    is_compiled = tables["compilations"] or any(
        row["role"] == "compiled_region" for row in (*tables["operators"], *tables["annotations"])
    )
    cures = [] if is_compiled else ["torch.compile"]
    if all(row["role"] != "graph_launch" for row in tables["annotations"]):
        cures.append("CUDA graphs")
    return f"Try {', '.join(cures)} or larger batches." if cures else "Try larger batches."


def _host_bound(stake: Stake, sites: list[GpuIdleRow], tables: Report) -> Found:
    longest = max(sites, key=lambda row: row["longest_ns"], default=None)
    if longest and longest["longest_ns"] > stake.lost / 2:
        advice = "Most of it is one stall: if that is start-up, profile later steps."
        detail = f"one gap has {duration(longest['longest_ns'])} of {host_code(longest)}"
    else:
        advice = _cure_for_host(tables)
        detail = _culprit(sites) or _kernel_sizes(stake)
    return (stake, "host_bound", f"The GPU waits for the host. {advice}", detail)


def _idle(tables: Report, devices: list[Sequence[GpuRow | GpuStepRow]]) -> Iterator[Found]:
    # Data loading and garbage collection have findings of their own.
    explained = {
        (row["process"], row["step"]): row["data_ns"] + row["gc_ns"]
        for row in tables["critical_path"]
    }

    def starved(row: GpuRow | GpuStepRow) -> int:
        return (
            row["idle_host_ns"]
            + row["idle_launch_ns"]
            - explained.get((row["process"], step_of(row)), 0)
        )

    if stake := worst(devices, starved, STARVED_SHARE, tables):
        yield _host_bound(stake, _sites(tables, "host"), tables)
    if stake := worst(devices, lambda row: row["idle_sync_ns"], SYNC_SHARE, tables):
        yield (
            stake,
            "gpu_sync",
            "Synchronising empties the GPU's queue. Avoid .item(), .cpu() and blocking copies in "
            "the loop.",
            _culprit(_sites(tables, "sync")),
        )
    if stake := worst(devices, lambda row: row["idle_queued_ns"], GAPS_SHARE, tables):
        yield (
            stake,
            "kernel_gaps",
            "The GPU idles between kernels that are already queued. Fuse small kernels.",
            _kernel_sizes(stake),
        )


def _largest_copy(tables: Report) -> str:
    copy = tables["gpu_copies"][0]
    speed = copy["bytes_per_second"]
    return f"chiefly {copy['name']}" + (f" at {byte_size(speed)}/s" if speed else "")


def _problems(tables: Report) -> Iterator[Found]:
    devices = _devices(tables)
    yield from _idle(tables, devices)
    if stake := worst(devices, lambda row: row["exposed_comm_ns"], EXPOSED_SHARE, tables):
        communicating = sum(row["comm_ns"] for row in stake.rows if "comm_ns" in row)
        yield (
            stake,
            "exposed_communication",
            "Communication runs while nothing is computed. Overlap it, or look for a late rank.",
            f"{percent(stake.lost, communicating)} of all communication is exposed",
        )
    if stake := worst(devices, lambda row: row["exposed_copy_ns"], EXPOSED_SHARE, tables):
        pageable = tables["gpu_copies"][0]["pageable"]
        advice = "Pin the host's memory" if pageable else "Copy less, or on a second stream"
        yield (
            stake,
            "exposed_copies",
            f"Copies run while no kernel does. {advice}.",
            _largest_copy(tables),
        )


def find(tables: Report) -> Iterator[FindingRow]:
    for stake, *words in _problems(tables):
        yield over_whole_run(finding_of(stake, *words), stake, tables)
