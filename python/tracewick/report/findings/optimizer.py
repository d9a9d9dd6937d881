"""The finding on an optimiser that takes much of a step on a GPU."""

from __future__ import annotations

from tracewick.report.findings.claims import largest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

OPTIMIZER_SHARE = 0.25
# A fused update passes over its tensors once, and the others several times.
GAIN_OF_FUSING = 0.6
MANY_GROUPS = 8


def _updates(prefix: str, loop: Loop, tables: Report) -> int:
    """Counts a step's calls of torch's update functions whose names start with `prefix`.

    Torch's optimisers make one such call for each group of parameters.
    """
    calls = sum(
        row["calls"]
        for row in tables["functions"]
        if row["name"].startswith(prefix)
        and "torch/optim/" in row["file"]
        and "<" not in row["name"]
    )
    return round(calls / (sum(row["steps"] for row in tables["loops"]) or loop.steps))


def _lost(loop: Loop, tables: Report) -> float:
    """Returns the host time that leaves the GPU idle, or if larger the GPU's gain from fusing."""
    phases = {
        row["phase"]: row
        for row in tables["step_phases"]
        if row["process"] == loop.process["process"]
    }
    if loop.gpu_idle is None or "optimizer" not in phases:
        return 0
    own = phases["optimizer"]
    share = (own["step_ns"] or 0) / (sum(row["step_ns"] or 0 for row in phases.values()) or 1)
    on_gpu = (own["step_gpu_ns"] or 0) * loop.steps
    is_fused = bool(_updates("_fused_", loop, tables))
    # Time in which the optimiser waits for the GPU, as it does with GradScaler, is not lost.
    busy = share * loop.without_tracing() - loop.part("sync_ns")
    return max(loop.lost(busy), 0 if is_fused else GAIN_OF_FUSING * on_gpu)


def _cause(loop: Loop, tables: Report) -> str:
    single, multi, fused = (
        _updates(prefix, loop, tables)
        for prefix in ("_single_tensor_", "_multi_tensor_", "_fused_")
    )
    if (groups := single + multi + fused) >= MANY_GROUPS:
        fuse = "" if fused else ", and pass fused=True"
        return (
            f"it updates {groups:,} groups of parameters one by one. Merge them into a few{fuse}."
        )
    if single:
        return "it launches kernels for each parameter. Pass fused=True, or foreach=True."
    if multi:
        return "it passes over the parameters several times. Pass fused=True, or compile its step."
    if fused:
        return "the model's own work is small beside it. Try CUDA graphs or larger batches."
    return "use a fused optimiser, or update all parameters at once with torch._foreach_ operators."


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    claim = largest(loops, lambda loop: _lost(loop, tables), OPTIMIZER_SHARE, on_host=False)
    if claim is None:
        return
    loop = claim.loop
    on_host = loop.lost(loop.time) >= claim.lost
    detail = "the GPU waits meanwhile" if on_host else "that is the estimated gain on the GPU"
    text = f"The optimiser's step costs {claim.share()} of the loop: {_cause(claim.loop, tables)}"
    yield claim.finding("slow_optimizer", text, detail)
