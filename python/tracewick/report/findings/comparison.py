"""Conclusions from a comparison of two runs: the CI gates, and when compiling pays off."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from tracewick.report.model.tables import Diff, DiffSummaryRow, PeakChangeRow

    class Payoff(TypedDict):
        run: str
        extra_compile_ns: int
        saved_per_step_ns: int
        steps: int | None


# The time of the same compilations varies by this share from one run to another.
COMPILE_NOISE = 0.5


def newly_failed(summary: DiffSummaryRow) -> bool:
    """Whether only the run after failed.

    If both failed, that may be how the job is normally stopped, such as by a time limit.
    """
    return summary["after_failed"] and not summary["before_failed"]


def fails_gate(summary: DiffSummaryRow, limit: float) -> bool:
    if newly_failed(summary):
        return True
    beyond_noise = summary["changed"] or summary["noise_ns"] is None
    return beyond_noise and summary["change_ns"] > limit * summary["before_ns"]


def gated_peak(tables: Diff) -> PeakChangeRow | None:
    """Returns the peak that grew most: of GPU tensors, else CPU tensors, else resident memory."""
    rows = [row for row in tables["memory"] if row["before_bytes"]]
    on_gpus = [row for row in rows if row["device"] not in ("cpu", "resident")]
    rows = on_gpus or [row for row in rows if row["device"] == "cpu"] or rows
    return max(rows, key=lambda row: row["after_bytes"] / row["before_bytes"], default=None)


def fails_peak_gate(tables: Diff, limit: float) -> bool:
    """The gate also fails if there is no peak to compare, or the run may have died before it."""
    peak = gated_peak(tables)
    if peak is None or newly_failed(tables["summary"][0]):
        return True
    return peak["change_bytes"] > limit * peak["before_bytes"]


def payoff_of(summary: DiffSummaryRow) -> Payoff | None:
    """Works out after how many steps the run that compiled more has earned that time back."""
    before, after = summary["before_compile_ns"], summary["after_compile_ns"]
    if summary["before_median_ns"] is None or summary["after_median_ns"] is None or before == after:
        return None
    change = summary["after_median_ns"] - summary["before_median_ns"]
    saved = -change if after > before else change
    faster = summary["median_changed"] and saved > 0
    # Compile times always differ a little, so if both runs compile, the extra time counts only if
    # it made the steps faster.
    gains = (summary["change_ns"] < 0) == (after > before)
    extra = abs(after - before)
    if before and after and not (faster and gains and extra > COMPILE_NOISE * min(before, after)):
        return None
    return {
        "run": "after" if after > before else "before",
        "extra_compile_ns": extra,
        "saved_per_step_ns": saved,
        "steps": -(-extra // saved) if faster else None,
    }
