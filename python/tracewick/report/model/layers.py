"""What the report's tables say of the model: its phases, its layers and its FLOP/s."""

from __future__ import annotations

from tracewick.report.model.rows import grouped, median

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from tracewick.report.model.tables import ModelFlopsRow, ModuleRow, Report

STEP_PHASES = {
    "data": "data",
    "forward": "forward",
    "backward": "backward",
    "optimizer": "optimiser",
    "evaluation": "evaluation",
    "checkpoint": "checkpoint",
    "other": "other",
}
FEWEST_TO_COMPARE = 3
STANDS_OUT = 1.5
# A block stands out only if its excess is at least this share of the whole model's time.
LEAST_EXCESS = 0.03
# An inner block is named instead of an outer one if it has this share of the largest excess.
MOST_OF_THE_EXCESS = 0.75


def mean_phases(tables: Report, key: Literal["step_ns", "step_gpu_ns"]) -> dict[str, float]:
    """Returns each phase's time in a steady step, averaged over the processes."""
    return {
        rows[0]["phase"]: sum(row[key] or 0 for row in rows) / len(rows)
        for rows in grouped(tables["step_phases"], lambda row: row["phase"])
    }


class Block:
    """One module, or the same part of all repeated blocks."""

    def __init__(self, rows: list[ModuleRow], on_gpu: bool) -> None:
        self.rows = rows
        self.name = rows[0]["block"] if len(rows) > 1 else rows[0]["name"]
        self.time = sum(row["step_ns"] for row in rows)
        self.forward = sum(row["forward_gpu_ns" if on_gpu else "forward_ns"] for row in rows)
        self.backward = sum(
            row["backward_gpu_ns" if on_gpu else "backward_ns"] or 0 for row in rows
        )
        self.recomputation = sum(
            row["recomputation_gpu_ns" if on_gpu else "recomputation_ns"] for row in rows
        )

    def parts(self) -> list[float]:
        """Splits the block's time in a step into forward, backward and recomputation."""
        times = self.forward, self.backward, self.recomputation
        return [self.time * time / (sum(times) or 1) for time in times]

    def excess(self) -> float:
        """Returns the slowest member's time above the others' median, or 0 if none stands out."""
        slowest, *others = (row["step_ns"] for row in self.rows)
        usual = median(others) if len(self.rows) >= FEWEST_TO_COMPARE else slowest
        return slowest - usual if slowest >= STANDS_OUT * usual else 0


def are_on_gpu(tables: Report) -> bool:
    return any(row["forward_gpu_ns"] for row in tables["modules"])


def blocks_of(tables: Report) -> list[Block]:
    """Returns the model's blocks, the costliest first."""
    on_gpu = are_on_gpu(tables)
    blocks = (Block(rows, on_gpu) for rows in grouped(tables["modules"], lambda row: row["block"]))
    return sorted((block for block in blocks if block.time), key=lambda block: -block.time)


def outlier_among(blocks: list[Block]) -> Block | None:
    """Returns the innermost block that accounts for most of the largest excess."""
    most = max((block.excess() for block in blocks), default=0)
    if not most or most < LEAST_EXCESS * blocks[0].time:
        return None
    return max(
        (one for one in blocks if one.excess() >= MOST_OF_THE_EXCESS * most),
        key=lambda one: one.name.count("."),
    )


def main_flops(tables: Report) -> ModelFlopsRow | None:
    """Returns the row of the process with the median FLOP/s."""
    rows = sorted(
        tables["model_flops"], key=lambda row: (row["steps"] > 0, row["flops_per_second"])
    )
    rows = [row for row in rows if row["steps"]] or rows
    return rows[len(rows) // 2] if rows else None


def set_peak(tables: Report, flops_per_second: float | None) -> Report:
    """Applies the user's peak FLOP/s, for an unknown device or instead of the built-in peak."""
    if flops_per_second is None:
        return tables
    for model in tables["model_flops"]:
        devices = sum(row["process"] == model["process"] for row in tables["gpu"]) or 1
        model["peak_flops_per_second"] = flops_per_second
        if model["steps"]:
            model["utilization"] = model["flops_per_second"] / flops_per_second / devices
    main = {(model["device"], model["precision"]) for model in tables["model_flops"]}
    for row in tables["efficiency"]:
        if (row["device"], row["precision"]) in main:
            row["peak_flops_per_second"] = flops_per_second
    return tables
