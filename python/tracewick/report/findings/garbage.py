"""The finding on Python's garbage collector."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of, period_of
from tracewick.report.findings.splits import cost_of, splits_of
from tracewick.report.findings.stakes import blaming, code_in, finding_of, worst
from tracewick.report.model.loops import FEWEST_REGULAR_RUNS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

COLLECTING_SHARE = 0.05
# Without steps, the share includes start-up, and importing torch alone spends 5 to 10% of its time
# in garbage collection.
COLLECTING_SHARE_WITHOUT_STEPS = 0.20
# Most jobs have one full garbage collection early on, which matters less in a longer run.
RARE_COLLECTING_SHARE = 0.25


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    share = COLLECTING_SHARE if tables["loops"] else COLLECTING_SHARE_WITHOUT_STEPS
    stake = worst(splits_of(tables, loops), lambda row: cost_of(row, "gc_ns"), share, tables)
    if stake is None:
        return
    rows = [
        row
        for row in tables["loop_costs"]
        if row["process"] == stake.worst["process"] and row["kind"] in ("gc", "explicit_gc")
    ]
    if rows and rows[0]["kind"] == "explicit_gc":
        period = f" {period_of(rows[0])}" if tables["loops"] else ""
        text = (
            f"{code_of(rows[0]) or 'A library'} calls gc.collect(){period}, which stops the loop. "
            "Remove that call, or make it rarely."
        )
    else:
        runs = (rows[0]["runs"] or 0) if rows else 0
        is_rare = 0 < runs < FEWEST_REGULAR_RUNS
        if is_rare and stake.lost < RARE_COLLECTING_SHARE * stake.whole:
            return
        times = f" {'once' if runs == 1 else 'twice'}" if is_rare else ""
        where = times + (
            f", mostly while {code_of(rows[0])} makes objects" if rows and rows[0]["name"] else ""
        )
        text = (
            f"Garbage collection stops the loop{where}. Call gc.freeze() after set-up, or collect "
            "rarely."
        )
    yield blaming(code_in(rows[0] if rows else None), finding_of(stake, "garbage_collection", text))
