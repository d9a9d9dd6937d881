"""The report's sections on collectives and clocks."""

from __future__ import annotations

from operator import itemgetter

from tracewick.text.alike import clusters
from tracewick.text.layout import (
    TOP,
    byte_size,
    columns,
    counted,
    duration,
    grouped,
    section,
    wrapped,
)
from tracewick.text.ranks import list_named, ranks_in, ranks_named
from tracewick.text.steps import steady
from tracewick.text.stragglers import mismatch_sentence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables

FIGURES = ("wait_ns", "transfer_ns", "late_ns")


def _means(rows: list[Row]) -> Row:
    return {key: sum(row[key] for row in rows) / len(rows) for key in FIGURES}


def _alike(ranks: list[Row]) -> list[list[Row]]:
    """In bands of a tenth of the largest figure, so that their number does not follow the job."""
    width = max(row[key] for row in ranks for key in FIGURES) / 10 or 1
    ordered = sorted(ranks, key=lambda row: row["wait_ns"] - row["late_ns"])
    return clusters(ordered, itemgetter(*FIGURES), width, len(ranks))


def waits(tables: Tables) -> list[str]:
    if not tables["rank_waits"]:
        return []
    ranks = [
        {"rank": own[0]["rank"], **_means(steady(own))}
        for own in grouped(tables["rank_waits"], "rank")
    ]
    bands = _alike(ranks)
    rows = (
        (*map(duration, _means(band).values()), ranks_named(row["rank"] for row in band))
        for band in bands[:TOP]
    )
    lines = columns(("waiting", "transfer", "late by", ""), rows)
    if rest := sum(map(len, bands[TOP:])):
        lines.append(f"... and {counted(rest, 'rank')} that waited longer; see --json")
    scope = "in all" if tables["rank_waits"][0]["step"] is None else "a step, mean"
    return section(f"Time in collectives ({scope})", lines)


def _total(rows: list[Row], key: str) -> int:
    return sum(row[key] or 0 for row in rows)


def _time(rows: list[Row]) -> int:
    """Groups of different ranks run side by side, so the slowest stands for them."""
    return max(_total(own, "total_ns") for own in grouped(rows, "group_ranks"))


def _traffic(rows: list[Row]) -> tuple[str, ...]:
    first, measured = rows[0], _total(rows, "measured")
    rated = [row for row in rows if row["bus_bytes_per_second"] is not None]

    def mean(key: str) -> str:
        return duration(_total(rows, key) / measured) if measured else "-"

    def speed(key: str) -> str:
        if not rated:
            return "-"
        moved = sum(row[key] * row["transfer_ns"] for row in rated)
        return f"{byte_size(moved / _total(rated, 'transfer_ns'))}/s"

    size = f" of {byte_size(first['bytes'])}" if first["bytes"] else ""
    among = f", {counted(first['group_size'], 'rank')}" if first["kind"] != "send" else ""
    return (
        f"{_total(rows, 'calls'):,}",
        "-" if first["total_ns"] is None else duration(_time(rows)),
        mean("wait_ns"),
        mean("transfer_ns"),
        speed("algorithm_bytes_per_second"),
        speed("bus_bytes_per_second"),
        first["kind"] + size + among + (f" ({len(rows):,} groups)" if len(rows) > 1 else ""),
    )


def _gaps(groups: list[Row]) -> Iterator[str]:
    """What could not be measured."""
    if absent := {rank for row in groups for rank in ranks_in(row["absent_ranks"])}:
        yield (
            f"The trace has no calls of {ranks_named(absent)}. Waiting for them cannot be told "
            "from transfer: give the files of all ranks."
        )
    if count := _total(groups, "untimed"):
        yield (
            f"{counted(count, 'call')} had no kernel in the trace, so that neither waiting nor "
            "transfer is known: record GPU activity too."
        )
    if count := _total([row for row in groups if row["matched_by"] is None], "calls"):
        yield f"{counted(count, 'call')} could not be matched, for lack of a group, rank or launch."
    shared = [row for row in groups if row["matched_by"] and len(ranks_in(row["ranks"])) > 1]
    if count := _total(shared, "unmatched"):
        yield f"{counted(count, 'call')} lacked a partner in some rank's record, or disagreed."
    if any(row["matched_by"] == "order" for row in shared):
        yield "The trace has no sequence numbers, so calls are matched by their order."
    if count := _total(groups, "failed"):
        yield f"{counted(count, 'call')} ended with an error."
    if attempts := max((row["attempt"] for row in shared), default=0):
        yield f"Ranks appear in up to {attempts + 1} attempts, which are matched one by one."


def collectives(tables: Tables) -> list[str]:
    alike = grouped(tables["collectives"], "kind", "bytes", "group_size")
    if not alike:
        return []
    alike.sort(key=lambda rows: -_time(rows))
    header = ("calls", "total", "waiting", "transfer", "algorithm", "bus", "collective")
    lines = columns(header, map(_traffic, alike[:TOP]))
    if len(alike) > TOP:
        lines.append(f"... and {len(alike) - TOP:,} more; see --json")
    lines += (line for gap in _gaps(tables["groups"]) for line in wrapped(gap))
    return section("Collectives (waiting and transfer are means for one call)", lines)


def mismatches(tables: Tables) -> list[str]:
    rows = tables["collective_mismatches"]
    lines = [
        line
        for row in rows[:TOP]
        for line in wrapped(f"{row['problem']}: {mismatch_sentence(row)}")
    ]
    if len(rows) > TOP:
        lines.append(f"... and {len(rows) - TOP:,} more; see --json")
    return section("Collectives on which the ranks disagree", lines)


def _owner(clock: Row) -> str:
    ranks = list_named(clock["ranks"]) if clock["ranks"] else ""
    return f"{clock['host']} ({ranks})" if clock["host"] and ranks else clock["host"] or ranks


def clocks(tables: Tables) -> list[str]:
    if not tables["clocks"]:
        return []
    reference, *others = tables["clocks"]
    fitted = [row for row in others if row["offset_ns"] is not None]
    moved = [row for row in fitted if row["offset_ns"] or row["drift_ppm"]]
    rows = [
        (
            duration(row["offset_ns"]),
            duration(row["error_ns"]),
            f"{row['drift_ppm']:.1f} ppm",
            f"{row['drift_error_ppm']:.1f} ppm",
            _owner(row),
        )
        for row in sorted(moved, key=lambda row: -abs(row["offset_ns"]))[:TOP]
    ]
    lines = columns(("ahead by", "within", "drift", "within", "corrected"), rows) if rows else []
    if len(moved) > TOP:
        bound = duration(max(row["error_ns"] for row in moved))
        lines.append(f"... and {len(moved) - TOP:,} more; all are known to within {bound}")
    if kept := [row for row in fitted if not (row["offset_ns"] or row["drift_ppm"])]:
        bound = duration(max(row["error_ns"] for row in kept))
        lines.append(f"{counted(len(kept), 'clock')} needed no correction, to within {bound}.")
    if loose := [row for row in others if row["offset_ns"] is None]:
        more = f" and {len(loose) - 1:,} more" if len(loose) > 1 else ""
        lines += wrapped(
            f"No shared collective aligns {_owner(loose[0])}{more}: wall clocks stand."
        )
    return section(f"Clocks, against that of {_owner(reference)}", lines)
