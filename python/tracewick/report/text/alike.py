"""Keeps the report of a large job short, by giving similar processes one row."""

from __future__ import annotations

from tracewick.report.model.ranks import ranks_named
from tracewick.report.model.rows import grouped, median, pid_of, ranks_of
from tracewick.report.text import overview
from tracewick.report.text.layout import TOP, columns, section
from tracewick.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from tracewick.report.model.rows import Owned, Row
    from tracewick.report.model.tables import Report

TOLERANCE = 1.05
FEW_PROCESSES = 2 * TOP
FEW_WORKERS = 4
# The gap within a cluster widens in small steps, so that no more rows are merged than necessary.
GAP_GROWTH = 1.5


def bands(rows: list[Row], figure: Callable[[Row], float]) -> list[list[Row]]:
    """Groups the rows, the largest first. The rows of a band are within 5% of its first row."""
    found: list[list[Row]] = []
    least = 0.0
    for row in sorted(rows, key=figure, reverse=True):
        if not found or figure(row) < least:
            found.append([])
            least = figure(row) / TOLERANCE
        found[-1].append(row)
    return found


def _within(
    rows: list[Row], figures: Callable[[Row], Sequence[float]], gap: float, most: int
) -> list[list[Row]] | None:
    found: list[tuple[Sequence[float], list[Row]]] = []
    for row in rows:
        own = figures(row)
        for first, cluster in found:
            if all(abs(one - other) <= gap for one, other in zip(own, first, strict=True)):
                cluster.append(row)
                break
        else:
            found.append((own, [row]))
            if len(found) > most:
                return None
    return [cluster for _, cluster in found]


def clusters(
    rows: list[Row], figures: Callable[[Row], Sequence[float]], gap: float, most: int
) -> list[list[Row]]:
    """Groups rows whose figures are all within `gap` of those of the cluster's first row.

    The gap widens only until there are at most `most` clusters, so that an outlier stays alone.
    """
    while (found := _within(rows, figures, gap, most)) is None:
        gap = max(1.0, GAP_GROWTH * gap)
    return found


def owners_named(rows: Sequence[Owned], tables: Report) -> str:
    if all(row["rank"] is not None for row in rows):
        return ranks_named(ranks_of(rows))
    return pid_of(rows[0], tables) + (f" and {len(rows) - 1:,} more" if len(rows) > 1 else "")


def processes(tables: Report) -> list[str]:
    rows = tables["processes"]
    workers = [row for row in rows if row["loader_worker"]]
    if len(rows) <= FEW_PROCESSES and len(workers) <= FEW_WORKERS:
        return overview.processes(tables)
    others = (row for row in rows if not row["loader_worker"])
    kinds = grouped(others, lambda row: (row["state"], row["name"], row["rank"] is None))
    alike = [band for kind in kinds for band in bands(kind, lambda row: row["duration_ns"])]
    # Each epoch starts new workers, so workers are not grouped by their lifetimes.
    alike += grouped(workers, lambda row: row["state"])
    # Those that died come first, since the list may be cut.
    alike.sort(key=lambda band: (band[0]["state"] != "died", -band[0]["duration_ns"]))
    lines = columns(
        ("count", "state", "time", "which"),
        (
            (
                f"{len(band):,}",
                band[0]["state"],
                duration(median(row["duration_ns"] for row in band)),
                ": ".join(
                    filter(
                        None,
                        (
                            owners_named(band, tables),
                            "DataLoader workers" if band[0]["loader_worker"] else band[0]["name"],
                        ),
                    )
                ),
            )
            for band in alike[:FEW_PROCESSES]
        ),
    )
    if rest := sum(map(len, alike[FEW_PROCESSES:])):
        lines.append(f"... and {counted(rest, 'more process')}; see --json")
    return section(f"Processes ({len(rows):,}; similar ones share a row)", lines)
