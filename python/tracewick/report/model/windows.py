"""A profiler may save one process in several windows. Each is a row of `processes`."""

from __future__ import annotations

from tracewick.report.model.rows import grouped, time_covered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import ProcessRow


def by_windows(rows: list[ProcessRow]) -> list[list[ProcessRow]]:
    """The rows of each process."""

    def follow_each_other(alike: list[ProcessRow]) -> bool:
        at_once = sum(row["duration_ns"] for row in alike) > time_covered(alike)
        return not at_once and all(row["state"] == "unknown" for row in alike)

    processes = []
    for alike in grouped(rows, lambda row: (row["host"], row["pid"], row["rank"])):
        processes += [alike] if follow_each_other(alike) else [[row] for row in alike]
    return processes


def first_windows(rows: list[ProcessRow]) -> dict[int, int]:
    """For each `process`, that of its first window."""
    return {row["process"]: own[0]["process"] for own in by_windows(rows) for row in own}
