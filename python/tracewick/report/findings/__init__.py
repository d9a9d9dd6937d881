"""What is wrong with a job, in plain words, worked out from the report's tables."""

from __future__ import annotations

from tracewick.report.findings import changes, compile_ranks, compiling, failures, gpu, host, ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

FINDERS = (failures.find, changes.find, host.find, gpu.find, compiling.find, ranks.find)


def with_findings(tables: Report) -> Report:
    """Fills `compile_differences`, and `findings`: failures first, then by the time at stake."""
    tables["compile_differences"] = compile_ranks.differences(tables)
    found = [row for finder in FINDERS for row in finder(tables)]
    tables["findings"] = sorted(found, key=lambda row: (not row["failure"], -row["at_stake_ns"]))
    return tables
