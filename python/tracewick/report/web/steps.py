"""The charts that run along the steps: their times, and who waited in them."""

from __future__ import annotations

import bisect

from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import grouped, owner_of
from tracewick.report.web.places import place_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import HistoryRow, Report
    from tracewick.report.web.places import Document

MOST_BARS = 520
MOST_COLUMNS = 160
MOST_ROWS = 128
STEPS_ALONE = 4  # The first steps get a column each, so that the warm-up shows.


def _bins(values: set[int], most: int) -> list[list[int]]:
    ordered = sorted(values)
    size = -(-len(ordered) // most)
    return [ordered[at : at + size] for at in range(0, len(ordered), size)]


def _span(values: list[int]) -> str:
    return str(values[0]) if len(values) == 1 else f"{values[0]}\N{EN DASH}{values[-1]}"


def _columns(tables: Report, most: int) -> list[list[HistoryRow]]:
    """Groups the history rows of all loops into at most `most` columns, by step number."""
    rows = [row for row in tables["history"] if row["steps"]]
    # A loop that ran longer has more steps in each row, and the widest row sets the columns' width.
    width = max((row["steps"] for row in rows if row["max_ns"] is not None), default=1)
    first = min((row["first_step"] or 0 for row in rows), default=0)

    def position(row: HistoryRow) -> int:
        step = (row["first_step"] or 0) - first
        return min(step, STEPS_ALONE) + max(0, step - STEPS_ALONE) // width

    by_position = {position(same[0]): same for same in grouped(rows, position)}
    return [
        [row for at in positions for row in by_position[at]]
        for positions in _bins(set(by_position), most)
    ]


def _numbers(rows: list[HistoryRow]) -> tuple[int, int]:
    """The numbers of the first and the last step in the rows."""
    return (
        min(row["first_step"] or 0 for row in rows),
        max((row["first_step"] or 0) + row["steps"] - 1 for row in rows),
    )


def step_times(tables: Report, origin: int) -> Document | None:
    """The chart of step times. Each bar is a mean, with a mark for its slowest step.

    The mark keeps a stall from being averaged away.
    """
    if not tables["loops"]:
        return None
    several = len(tables["loops"]) > 1
    held = {(row["process"], row["step"]): row for row in tables["steps"] if row["slow"]}
    kept = sorted({row["step"] for row in tables["steps"] if row["events"] != "gone"})
    bars: list[Document] = []
    for rows in _columns(tables, MOST_BARS):
        steps, known = (sum(row[key] for row in rows) for key in ("steps", "split_steps"))
        slowest = max(rows, key=lambda row: row["max_ns"] or 0)
        first, last = _numbers(rows)
        bars.append(
            {
                "step": first,
                "last": last,
                "start": min(row["start_ns"] for row in rows) - origin,
                "kept": bisect.bisect_right(kept, last) - bisect.bisect_left(kept, first),
                "time": sum(row["duration_ns"] for row in rows) // steps,
                "slowest": None
                if steps == 1 or slowest["max_ns"] is None
                else {
                    "step": slowest["max_step"],
                    "time": slowest["max_ns"],
                    "owner": owner_of(slowest, tables) if several else None,
                },
                "warmUp": all(row["warm_up"] for row in rows),
                "values": [sum(row[key] or 0 for row in rows) // max(1, known) for key in PARTS],
                "place": place_of(
                    held.get((slowest["process"], slowest["max_step"] or 0), slowest), origin
                ),
            }
        )
    width = max(bar["last"] - bar["step"] + 1 for bar in bars)
    of = [f"up to {width:,} steps"] if width > 1 else []
    if several:
        of.append("all processes")
    note = f"Each bar is the mean of {' in '.join(of)}, and a line marks the slowest." if of else ""
    return {"parts": list(PARTS.items()), "bars": bars, "note": note}


def waits(tables: Report, origin: int) -> Document | None:
    """The heat map of waiting, by rank and step.

    A row of several ranks shows the rank that waited least, since that rank is the late one.
    """
    if not any(row["wait_ns"] and row["steps"] for row in tables["history"]):
        return None
    columns = _columns(tables, MOST_COLUMNS)
    means: list[dict[int, int]] = []
    for rows in columns:
        compared = [row for row in rows if row["wait_ns"] is not None]
        means.append(
            {
                rank: sum(row["wait_ns"] or 0 for row in own) // sum(row["steps"] for row in own)
                for own in grouped(compared, lambda row: row["rank"])
                if (rank := own[0]["rank"]) is not None
            }
        )
    ranks = _bins({rank for column in means for rank in column}, MOST_ROWS)
    numbers = list(map(_numbers, columns))
    notes = []
    if len(ranks[0]) > 1:
        notes.append(f"A row is the least wait among {len(ranks[0]):,} ranks.")
    if (width := max(last - first + 1 for first, last in numbers)) > 1:
        notes.append(f"A column is the mean of up to {width:,} steps.")
    return {
        "ranks": list(map(_span, ranks)),
        "steps": [_span(sorted(set(pair))) for pair in numbers],
        "spans": [
            (
                min(row["start_ns"] for row in rows) - origin,
                max(row["start_ns"] + row["duration_ns"] for row in rows) - origin,
            )
            for rows in columns
        ],
        "cells": [
            [
                min(((column[rank], rank) for rank in row_ranks if rank in column), default=None)
                for column in means
            ]
            for row_ranks in ranks
        ],
        "note": " ".join(notes),
    }
