"""The report's sections on collectives and clocks."""

from __future__ import annotations

from tracewick.report.findings.failures import mismatch_sentence
from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import are_dumps, grouped, lacks_gpu_records, steady
from tracewick.report.text.alike import clusters
from tracewick.report.text.layout import TOP, columns, section, wrapped
from tracewick.wording import byte_size, counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Literal

    from tracewick.report.model.tables import ClockRow, CollectiveRow, GroupRow, Report

# Ranks share a row if their times differ by at most the largest time divided by this. That keeps
# the number of rows from growing with the job.
WAIT_BANDS = 10


def waits(tables: Report) -> list[str]:
    compared = [row for row in tables["history"] if row["wait_ns"] is not None]
    if not compared:
        return []
    means = {
        own[0]["rank"]: [
            sum(row[key] or 0 for row in own) / (sum(row["steps"] for row in own) or 1)
            for key in ("wait_ns", "transfer_ns", "late_ns")
        ]
        for own in map(steady, grouped(compared, lambda row: row["rank"]))
    }
    width = max(map(max, means.values())) / WAIT_BANDS or 1
    ranks = sorted(
        (rank for rank in means if rank is not None),
        key=lambda rank: means[rank][0] - means[rank][2],
    )
    bands = clusters(ranks, means.__getitem__, width, len(ranks))
    rows = (
        (
            *(
                duration(sum(times) / len(band))
                for times in zip(*map(means.__getitem__, band), strict=True)
            ),
            ranks_named(band),
        )
        for band in bands[:TOP]
    )
    lines = columns(("waiting", "transfer", "late by", ""), rows)
    if rest := sum(map(len, bands[TOP:])):
        lines.append(f"... and {counted(rest, 'rank')} that waited longer; see --json")
    scope = "a step, mean" if compared[0]["steps"] else "in all"
    return section(f"Time in collectives ({scope})", lines)


def _time(rows: list[CollectiveRow]) -> int:
    """Returns the slowest group's time, since groups of different ranks run in parallel."""
    groups = grouped(rows, lambda row: row["group_ranks"])
    return max(sum(row["total_ns"] or 0 for row in own) for own in groups)


def _traffic(rows: list[CollectiveRow]) -> tuple[str, ...]:
    first, measured = rows[0], sum(row["measured"] for row in rows)
    rated = [row for row in rows if row["bus_bytes_per_second"] is not None]

    def mean(key: Literal["wait_ns", "transfer_ns"]) -> str:
        return duration(sum(row[key] or 0 for row in rows) / measured) if measured else "-"

    def speed(key: Literal["algorithm_bytes_per_second", "bus_bytes_per_second"]) -> str:
        if not rated:
            return "-"
        moved = sum((row[key] or 0) * (row["transfer_ns"] or 0) for row in rated)
        return f"{byte_size(moved / sum(row['transfer_ns'] or 0 for row in rated))}/s"

    size = f" of {byte_size(first['bytes'])}" if first["bytes"] else ""
    among = f", {counted(first['group_size'], 'rank')}" if first["kind"] != "send" else ""
    return (
        f"{sum(row['calls'] for row in rows):,}",
        "-" if first["total_ns"] is None else duration(_time(rows)),
        mean("wait_ns"),
        mean("transfer_ns"),
        speed("algorithm_bytes_per_second"),
        speed("bus_bytes_per_second"),
        first["kind"] + size + among + (f" ({len(rows):,} groups)" if len(rows) > 1 else ""),
    )


def _gaps(groups: list[GroupRow]) -> Iterator[str]:
    """Yields sentences on what could not be measured."""
    if absent := {rank for row in groups for rank in ranks_in(row["absent_ranks"])}:
        yield (
            f"The trace has no calls of {ranks_named(absent)}. Waiting for them cannot be told "
            "from transfer: give the files of all ranks."
        )
    if count := sum(row["untimed"] for row in groups):
        has_kernels = count < sum(row["calls"] for row in groups)
        yield (
            f"{counted(count, 'call')} had no kernel in the trace, so that neither waiting nor "
            f"transfer is known{'' if has_kernels else ': record GPU activity too'}."
        )
    if count := sum(row["calls"] for row in groups if row["matched_by"] is None):
        yield (
            f"{counted(count, 'call')} could not be matched, for lack of a group, a rank, a "
            "launch, or calls of other ranks whose times agree."
        )
    shared = [row for row in groups if row["matched_by"] and len(ranks_in(row["ranks"])) > 1]
    if count := sum(row["unmatched"] for row in shared):
        yield f"{counted(count, 'call')} lacked a partner in some rank's record, or disagreed."
    if any(row["matched_by"] == "order" for row in shared):
        yield "The trace has no sequence numbers, so calls are matched by their order."
    if any(row["matched_by"] == "time" for row in shared):
        yield "The ranks' traces began at different calls, which are matched by when they ended."
    if count := sum(row["failed"] for row in groups):
        yield f"{counted(count, 'call')} ended with an error."
    if attempts := max((row["attempt"] for row in shared), default=0):
        yield f"Ranks appear in up to {attempts + 1} attempts, which are matched one by one."


def collectives(tables: Report) -> list[str]:
    alike = grouped(
        tables["collectives"], lambda row: (row["kind"], row["bytes"], row["group_size"])
    )
    if not alike:
        return []
    alike.sort(key=lambda rows: -_time(rows))
    header = ("calls", "total", "waiting", "transfer", "algorithm", "bus", "collective")
    lines = columns(header, map(_traffic, alike[:TOP]))
    if len(alike) > TOP:
        lines.append(f"... and {len(alike) - TOP:,} more; see --json")
    timed, calls = (sum(row[key] for row in tables["collectives"]) for key in ("timed", "calls"))
    if timed < calls and lacks_gpu_records(tables):
        lines.append(f"The totals are of the {timed:,} calls whose kernels are still held.")
    return section("Collectives (waiting and transfer are means for one call)", lines)


def caveats(tables: Report) -> list[str]:
    if not tables["collectives"]:
        return []
    if are_dumps(tables["processes"]):
        return ["A Flight Recorder dump has only the latest calls, and not their times.", ""]
    lines = [line for gap in _gaps(tables["groups"]) for line in wrapped(gap)]
    return [*lines, ""] if lines else []


def mismatches(tables: Report) -> list[str]:
    rows = tables["collective_mismatches"]
    lines = [
        line
        for row in rows[:TOP]
        for line in wrapped(f"{row['problem']}: {mismatch_sentence(row)}")
    ]
    if len(rows) > TOP:
        lines.append(f"... and {len(rows) - TOP:,} more; see --json")
    return section("Collectives on which the ranks disagree", lines)


def _owner(clock: ClockRow) -> str:
    ranks = list_named(clock["ranks"]) if clock["ranks"] else ""
    return f"{clock['host']} ({ranks})" if clock["host"] and ranks else clock["host"] or ranks


def clocks(tables: Report) -> list[str]:
    if not tables["clocks"]:
        return []
    reference, *others = tables["clocks"]
    fitted = [row for row in others if row["offset_ns"] is not None]
    moved = [row for row in fitted if row["offset_ns"] or row["drift_ppm"]]
    rows = [
        (
            duration(row["offset_ns"] or 0),
            duration(row["error_ns"] or 0),
            f"{row['drift_ppm']:.1f} ppm",
            f"{row['drift_error_ppm']:.1f} ppm",
            _owner(row),
        )
        for row in sorted(moved, key=lambda row: -abs(row["offset_ns"] or 0))[:TOP]
    ]
    lines = columns(("ahead by", "within", "drift", "within", "corrected"), rows) if rows else []
    if len(moved) > TOP:
        bound = duration(max(row["error_ns"] or 0 for row in moved))
        lines.append(f"... and {len(moved) - TOP:,} more; all are known to within {bound}")
    if kept := [row for row in fitted if not (row["offset_ns"] or row["drift_ppm"])]:
        bound = duration(max(row["error_ns"] or 0 for row in kept))
        lines.append(f"{counted(len(kept), 'clock')} needed no correction, to within {bound}.")
    if loose := [row for row in others if row["offset_ns"] is None]:
        more = f" and {len(loose) - 1:,} more" if len(loose) > 1 else ""
        lines += wrapped(
            f"No shared collective aligns {_owner(loose[0])}{more}: wall clocks stand."
        )
    return section(f"Clocks, against that of {_owner(reference)}", lines)
