"""Prepares every table of the report for a page, and cuts the tables to fit a size."""

from __future__ import annotations

import math

from tracewick.report.web.page import MOST_TEXT, encode, first_that_fits, halving
from tracewick.wording import shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from tracewick.report.web.places import Document

MOST_ROWS = 50_000
MOST_ITEMS = 64
SAMPLED_ROWS = 100
# A size that is estimated from a sample is rough, so it may exceed the limit by this factor.
ESTIMATE_MARGIN = 2
# A table that is cut keeps its largest rows, by the first of these columns that it has.
WEIGHTS = (
    "change_ns",
    "self_ns",
    "total_ns",
    "delay_ns",
    "wait_ns",
    "duration_ns",
    "span_ns",
    "bytes",
)


def _is_moment(column: str) -> bool:
    return column.endswith(("start_ns", "end_ns", "_at_ns"))


def _cell(value: object) -> object:
    if isinstance(value, list):
        more = f" and {len(value) - MOST_ITEMS:,} more" if len(value) > MOST_ITEMS else ""
        return shorten(", ".join(map(str, value[:MOST_ITEMS])), MOST_TEXT) + more
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return shorten(value, MOST_TEXT) if isinstance(value, str) else value


def _table(name: str, rows: list[Document], most: int, origin: int) -> Document:
    columns = list(rows[0])
    weight = next((key for key in WEIGHTS if key in columns), None)
    kept = rows
    if len(rows) > most:
        kept = sorted(rows, key=lambda row: -abs(row[weight] or 0)) if weight else rows
    moments = list(filter(_is_moment, columns))
    cells = [
        [
            value - origin if key in moments and value is not None else _cell(value)
            for key, value in row.items()
        ]
        for row in kept[:most]
    ]
    return {
        "name": name,
        "columns": columns,
        "moments": moments,
        "rows": cells,
        "total": len(rows),
        "weight": weight,
    }


def _most_that_may_fit(tables: Mapping[str, Any], most_bytes: int, origin: int) -> int:
    """Estimates from a sample how many rows of each table may fit.

    Rows that cannot fit are then never converted, which saves memory.
    """
    sizes = []
    for name, rows in tables.items():
        if sample := rows[:: len(rows) // SAMPLED_ROWS + 1]:
            cells = _table(name, sample, len(sample), origin)["rows"]
            sizes.append((len(rows), len(encode(cells)) / len(sample)))
    return next(
        most
        for most in halving(MOST_ROWS)
        if sum(min(count, most) * size for count, size in sizes) <= ESTIMATE_MARGIN * most_bytes
    )


def fitted(tables: Mapping[str, Any], most_bytes: int, origin: int = 0) -> list[Document]:
    """Cuts the long tables to one length, so that all fit in `most_bytes`.

    Short tables stay whole. Points in time are counted from `origin`.
    """
    worth_trying = _most_that_may_fit(tables, most_bytes, origin)
    whole = [_table(name, rows, worth_trying, origin) for name, rows in tables.items() if rows]

    def cut(most: int) -> list[Document]:
        return [_shortened(table, most) for table in whole]

    longest = max((len(table["rows"]) for table in whole), default=0)
    return first_that_fits(cut, halving(longest), most_bytes)


def _shortened(table: Document, most: int) -> Document:
    rows = table["rows"]
    if len(rows) > most and table["weight"]:
        at = table["columns"].index(table["weight"])
        rows = sorted(rows, key=lambda row: -abs(row[at] or 0))
    return {**table, "rows": rows[:most]}


def notes_on(tables: list[Document]) -> list[str]:
    return [
        f"The table {table['name']} has {len(table['rows']):,} of its {table['total']:,} rows"
        + (f", the largest by {table['weight']}" if table["weight"] else "")
        + "; --json gives all."
        for table in tables
        if len(table["rows"]) < table["total"]
    ]
