"""Findings across ranks: stragglers, and collectives on which ranks disagree."""

from __future__ import annotations

from tracewick.findings.stakes import finding
from tracewick.text.layout import counted, duration
from tracewick.text.ranks import ranks_in
from tracewick.text.stragglers import consistency, mismatch_sentence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables

SHARE_IT = "Share that work among the ranks, or take it out of the loop."
ADVICE = {
    "function": SHARE_IT,
    "operator": "Compare its inputs and its processor with the other ranks'.",
    "data": "Give its loader more workers, or balance the samples.",
    "gc": "Call gc.disable(), and gc.collect() in the same step on every rank.",
    "compile": "Give all ranks the same shapes, or compile them in the warm-up.",
    "kernel": "Compare its inputs, and its GPU's clock rate, with the other ranks'.",
    "unknown": "Record more steps, and check the load on its host.",
}


def _is_a_death(mismatch: Row, tables: Tables) -> bool:
    """A rank that was killed misses a collective without having taken another branch."""
    died = {row["rank"] for row in tables["processes"] if row["state"] == "died"}
    return mismatch["problem"] == "missing" and died.issuperset(ranks_in(mismatch["ranks"]))


def find(tables: Tables) -> Iterator[Row]:
    if rows := tables["stragglers"]:
        worst = max(rows, key=lambda row: row["total_ns"])
        others = f"; {counted(len(rows), 'rank')} are stragglers" if len(rows) > 1 else ""
        yield finding(
            "straggler",
            f"Rank {worst['rank']} holds up the others. {ADVICE[worst['cause_kind']]}",
            f"{duration(worst['delay_ns'])} a {worst['per']}; {consistency(worst)}{others}",
            worst["total_ns"],
            worst["rank"],
        )
    if rows := [row for row in tables["collective_mismatches"] if not _is_a_death(row, tables)]:
        yield finding(
            "collective_mismatch",
            "The ranks do not make the same collectives, which can hang the job or corrupt its "
            "results. Look for a branch that only some ranks take.",
            mismatch_sentence(rows[0]) + (f"; {len(rows) - 1:,} more" if len(rows) > 1 else ""),
            0,
            min(ranks_in(rows[0]["ranks"]), default=None),
        )
