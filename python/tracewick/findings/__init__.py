"""What is wrong with a job, in plain words, worked out from the report's tables."""

from __future__ import annotations

from tracewick.findings import compile_ranks, compiling, gpu, host, ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables

# Each takes the tables and yields rows made by `finding`.
FINDERS = (host.find, gpu.find, compiling.find, ranks.find)


def with_findings(tables: Tables) -> Tables:
    """Adds `compile_differences`, and `findings` with the most time at stake first."""
    tables["compile_differences"] = compile_ranks.differences(tables)
    found = [row for finder in FINDERS for row in finder(tables)]
    return {"findings": sorted(found, key=lambda row: -row["at_stake_ns"]), **tables}
