"""What is wrong with a job, in plain words, worked out from the report's tables."""

from __future__ import annotations

from tracewick.findings import compiling, gpu, host, ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

# Each takes the tables and yields rows made by `finding`.
FINDERS = (host.find, gpu.find, compiling.find, ranks.find)


def find(tables: Tables) -> list[Row]:
    """The `findings` table, the most time at stake first."""
    found = [row for finder in FINDERS for row in finder(tables)]
    return sorted(found, key=lambda row: -row["at_stake_ns"])
