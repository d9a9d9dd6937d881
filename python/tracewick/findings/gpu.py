"""Findings about GPU time in which nothing was computed."""

from __future__ import annotations

from tracewick.findings.stakes import column, finding_of, owners, worst
from tracewick.text.gpu import host_code
from tracewick.text.layout import byte_size, counted, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables
    from tracewick.findings.stakes import Stake

NOTABLE_SHARE = 0.2


def _devices(tables: Tables) -> list[list[Row]]:
    """Each device's steps, or its whole span where there are none."""
    steps = tables["gpu_steps"]
    stepping = {(row["pid"], row["rank"]) for row in steps}
    return owners(steps + [r for r in tables["gpu"] if (r["pid"], r["rank"]) not in stepping])


def _sites(tables: Tables, cause: str) -> list[Row]:
    """Without data loading and garbage collection, which have findings of their own."""
    others = ("data", "gc") if cause == "host" else ()
    return [r for r in tables["gpu_idle"] if r["cause"] == cause and r["activity"] not in others]


def _culprit(sites: list[Row]) -> str:
    whole = sum(row["total_ns"] for row in sites)
    if not sites or sites[0]["total_ns"] < NOTABLE_SHARE * whole:
        return ""
    return f"{percent(sites[0]['total_ns'], whole)} of it is due to {host_code(sites[0])}"


def _kernel_sizes(stake: Stake) -> str:
    kernels = stake.total("kernels")
    if not kernels:
        return ""
    mean = (stake.total("busy_ns") - stake.total("exposed_copy_ns")) / kernels
    return f"{counted(round(kernels / len(stake.rows)), 'kernel')} of {duration(mean)} on average"


def _host_bound(stake: Stake, sites: list[Row]) -> Row:
    longest = max(sites, key=lambda row: row["longest_ns"], default=None)
    if longest and longest["longest_ns"] > stake.lost / 2:
        advice = "Most of it is one stall: if that is start-up, profile later steps."
        detail = f"one gap has {duration(longest['longest_ns'])} of {host_code(longest)}"
    else:
        advice = "Try torch.compile, CUDA graphs or larger batches."
        detail = _culprit(sites) or _kernel_sizes(stake)
    return finding_of(stake, "host_bound", f"The GPU waits for the host. {advice}", detail)


def _idle(tables: Tables, devices: list[list[Row]]) -> Iterator[Row]:
    # Data loading and garbage collection have findings of their own.
    explained = {
        (rows[0]["pid"], rows[0]["rank"]): column("data_ns", "gc_ns")(rows)
        for rows in owners(tables["critical_path"])
    }

    def starved(rows: list[Row]) -> int:
        late = column("idle_host_ns", "idle_launch_ns")(rows)
        return late - explained[rows[0]["pid"], rows[0]["rank"]]

    if stake := worst(devices, starved, 0.15):
        yield _host_bound(stake, _sites(tables, "host"))
    if stake := worst(devices, column("idle_sync_ns"), 0.05):
        yield finding_of(
            stake,
            "gpu_sync",
            "Synchronising empties the GPU's queue. Avoid .item(), .cpu() and blocking copies in "
            "the loop.",
            _culprit(_sites(tables, "sync")),
        )
    if stake := worst(devices, column("idle_queued_ns"), 0.15):
        yield finding_of(
            stake,
            "kernel_gaps",
            "The GPU idles between kernels that are already queued. Fuse small kernels.",
            _kernel_sizes(stake),
        )


def _largest_copy(tables: Tables) -> str:
    copy = tables["gpu_copies"][0]
    speed = copy["bytes_per_second"]
    return f"chiefly {copy['name']}" + (f" at {byte_size(speed)}/s" if speed else "")


def find(tables: Tables) -> Iterator[Row]:
    devices = _devices(tables)
    yield from _idle(tables, devices)
    if stake := worst(devices, column("exposed_comm_ns"), 0.10):
        yield finding_of(
            stake,
            "exposed_communication",
            "Communication runs while nothing is computed. Overlap it, or look for a late rank.",
            f"{percent(stake.lost, stake.total('comm_ns'))} of all communication is exposed",
        )
    if stake := worst(devices, column("exposed_copy_ns"), 0.10):
        pageable = "Pageable" in tables["gpu_copies"][0]["name"]
        advice = "Pin the host's memory" if pageable else "Copy less, or on a second stream"
        yield finding_of(
            stake,
            "exposed_copies",
            f"Copies run while no kernel does. {advice}.",
            _largest_copy(tables),
        )
