"""What the report's rows on GPUs say together."""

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
    """Each device's steady steps, or its whole span where there are none."""
    steps = tables["gpu_steps"]
    stepping = {row["process"] for row in steps}
    return [
        *map(steady, grouped(steps, lambda row: (row["process"], row["device"]))),
        *([row] for row in tables["gpu"] if row["process"] not in stepping),
    ]


def busy_time(loop: Loop, tables: Report) -> tuple[float, float]:
    """The time of its kernels in the whole loop, or 0 if they do not bound it; and the whole."""
    own = (rows for rows in steady_devices(tables) if rows[0]["process"] == loop.process["process"])
    rows = [row for rows in own for row in rows]
    busy, span = (sum(row[key] for row in rows) for key in ("busy_ns", "span_ns"))
    computing = sum(row["compute_ns"] for row in rows)
    whole = loop.time if loop.steps else span
    return whole * computing / span if span and busy >= LEAST_BUSY * span else 0, whole


def steady_idle(tables: Report) -> list[GpuIdleRow]:
    """Without start-up and the warm-up, unless there is nothing else."""
    has_steady = any(not row["warm_up"] for row in tables["gpu_steps"])
    return [row for row in tables["gpu_idle"] if row["steady"] or not has_steady]


def lead_of(process: int, tables: Report) -> int:
    """How far its host runs ahead of its GPU, or 0 if all steps follow the GPU's records."""
    if not lacks_gpu_records(tables):
        return 0
    own = (row for row in tables["gpu"] if row["process"] == process)
    return max((row["launch_delay_p95_ns"] or 0 for row in own), default=0)
