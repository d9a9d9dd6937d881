"""Figures derived from the report's GPU tables."""

from __future__ import annotations

from tracewick.report.model.rows import grouped, lacks_gpu_records, steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import GpuIdleRow, GpuRow, GpuStepRow, Report

    DeviceRows = Sequence[GpuRow | GpuStepRow]

# Faster kernels gain nothing while the GPU waits for the host.
LEAST_BUSY = 0.6


def steady_devices(tables: Report) -> list[DeviceRows]:
    """Returns each device's steady steps, or one row for its whole span if it has no steps."""
    steps = tables["gpu_steps"]
    stepping = {row["process"] for row in steps}
    return [
        *map(steady, grouped(steps, lambda row: (row["process"], row["device"]))),
        *([row] for row in tables["gpu"] if row["process"] not in stepping),
    ]


def busy_time(loop: Loop, tables: Report) -> tuple[float, float]:
    """Returns the loop's time in compute kernels, and its whole time.

    The first is 0 if the GPU is idle so often that its kernels are not the bottleneck.
    """
    own = (rows for rows in steady_devices(tables) if rows[0]["process"] == loop.process["process"])
    rows = [row for rows in own for row in rows]
    busy, span = (sum(row[key] for row in rows) for key in ("busy_ns", "span_ns"))
    computing = sum(row["compute_ns"] for row in rows)
    whole = loop.time if loop.steps else span
    return whole * computing / span if span and busy >= LEAST_BUSY * span else 0, whole


def steady_idle(tables: Report) -> list[GpuIdleRow]:
    """Returns the idle rows of steady steps, or all idle rows if no step is steady."""
    has_steady = any(not row["warm_up"] for row in tables["gpu_steps"])
    return [row for row in tables["gpu_idle"] if row["steady"] or not has_steady]


def lead_of(process: int, tables: Report) -> int:
    """Returns how far the process's host runs ahead of its GPU.

    It is 0 if no GPU records are missing, since every step is then timed by its GPU work.
    """
    if not lacks_gpu_records(tables):
        return 0
    own = (row for row in tables["gpu"] if row["process"] == process)
    return max((row["launch_delay_p95_ns"] or 0 for row in own), default=0)
