"""Findings on ranks that take turns at being late, so that none is a straggler."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of
from tracewick.report.findings.stakes import finding
from tracewick.report.model.ranks import ranks_in
from tracewick.wording import counted, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, ImbalanceRow, Report

TURNS_SHARE = 0.10
FEWEST_STEPS = 3


def _text(row: ImbalanceRow, tables: Report) -> tuple[str, str] | None:
    share = f"{row['lost_ns'] / row['duration_ns']:.0%}"
    if row["cause"] == "inputs":
        return (
            "uneven_inputs",
            f"The ranks get batches of uneven length, and wait for the longest for {share} of the "
            f"loop: it is {row['size_ratio'] or 0:.1f} times the size of the others. Batch by "
            "length, so that all ranks get similar sizes in a step; no rank is at fault.",
        )
    if row["cause"] == "gc":
        calls = [
            one for one in tables["loop_costs"] if one["kind"] == "explicit_gc" and one["name"]
        ]
        where = f", by gc.collect() in {code_of(calls[0])}" if calls else ""
        return (
            "ranks_take_turns",
            f"The ranks collect garbage in different steps{where}, and all wait for each. Call "
            "gc.disable(), and gc.collect() rarely and in the same step on every rank.",
        )
    if row["cause"] == "data":
        return (
            "ranks_take_turns",
            "The ranks wait for their DataLoaders in different steps, and all wait for each. Raise "
            "prefetch_factor or num_workers, or even out what samples cost.",
        )
    return None


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    for row in tables["imbalance"]:
        late = ranks_in(row["late_ranks"])
        words = _text(row, tables)
        if not words or len(late) < 2 or row["steps"] < FEWEST_STEPS:
            continue
        if row["lost_ns"] < TURNS_SHARE * row["duration_ns"]:
            continue
        evidence = [
            f"{percent(row['lost_ns'], row['duration_ns'])} of the mean rank's time is waiting",
            f"in {row['steps']:,} of {counted(row['compared_steps'], 'step')}",
        ]
        stake = row["lost_ns"]
        if row["cause"] == "inputs" and tables["batches"]:
            sizes = tables["batches"][0]
            evidence.append(f"shapes run from {sizes['smallest']} to {sizes['largest']}")
        # The fix also saves the time of each rank's own garbage collections.
        elif row["cause"] == "gc":
            stake += max(
                (cost["total_ns"] for loop in loops for cost in loop.of_kind("gc", "explicit_gc")),
                default=0,
            )
            evidence.append("the rest at stake is its own garbage collections")
        yield finding(*words, "; ".join(evidence), min(stake, row["duration_ns"]), None)
