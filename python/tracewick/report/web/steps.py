"""The charts that run along the steps: their times, and who waited in them."""

from __future__ import annotations

from tracewick.report.model.parts import PARTS
from tracewick.report.model.rows import grouped, median, owner_of
from tracewick.report.model.steps import held
from tracewick.report.web.places import place_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report
    from tracewick.report.web.places import Document

MOST_BARS = 400
MOST_COLUMNS = 160
MOST_ROWS = 128


def _bins(values: set[int], most: int) -> list[list[int]]:
    ordered = sorted(values)
    size = -(-len(ordered) // most)
    return [ordered[at : at + size] for at in range(0, len(ordered), size)]


def _span(values: list[int]) -> str:
    return str(values[0]) if len(values) == 1 else f"{values[0]}\N{EN DASH}{values[-1]}"


def step_times(tables: Report, origin: int) -> Document | None:
    """A bar shows the slowest step that it stands for, so that no stall is averaged away."""
    if not tables["steps"]:
        return None
    by_number = {
        rows[0]["step"]: rows for rows in grouped(tables["steps"], lambda row: row["step"])
    }
    bins = _bins(set(by_number), MOST_BARS)
    several = any(len(rows) > 1 for rows in by_number.values())
    bars = []
    for numbers in bins:
        rows = [row for number in numbers for row in by_number[number]]
        slowest = max(rows, key=lambda row: row["duration_ns"])
        same = held(by_number[slowest["step"]])
        bars.append(
            {
                "step": slowest["step"],
                "owner": owner_of(slowest) if several else None,
                "time": slowest["duration_ns"],
                "median": median(row["duration_ns"] for row in rows) if len(rows) > 1 else None,
                "warmUp": slowest["warm_up"],
                "values": [
                    sum(row[key] or 0 for row in same) // max(1, len(same)) for key in PARTS
                ],
                "place": place_of(slowest, origin),
            }
        )
    of = [f"{len(bins[0]):,} steps"] * (len(bins[0]) > 1) + ["all processes"] * several
    split = ", split as their mean is" * several
    note = f"Each bar is the slowest of {' in '.join(of)}{split}." if of else ""
    return {"parts": list(PARTS.items()), "bars": bars, "note": note}


def waits(tables: Report, origin: int) -> Document | None:
    """Where ranks share a row it shows the one that waited least, since that is the late one."""
    rows = [
        (rank, number, row["wait_ns"])
        for row in tables["rank_waits"]
        if (rank := row["rank"]) is not None and (number := row["step"]) is not None
    ]
    if not any(wait for *_, wait in rows):
        return None
    ranks = _bins({rank for rank, *_ in rows}, MOST_ROWS)
    steps = _bins({number for _, number, _ in rows}, MOST_COLUMNS)
    column_of = {step: at for at, numbers in enumerate(steps) for step in numbers}
    seen: dict[tuple[int, int], list[int]] = {}
    for rank, number, wait in rows:
        seen.setdefault((rank, column_of[number]), []).append(wait)

    def cell(alike: list[int], column: int) -> tuple[int, int] | None:
        times = ((seen.get((rank, column)), rank) for rank in alike)
        return min(((sum(own) // len(own), rank) for own, rank in times if own), default=None)

    spans: dict[int, tuple[int, int]] = {}
    for step in tables["steps"]:
        if (column := column_of.get(step["step"])) is not None:
            start = step["start_ns"] - origin
            first, last = spans.get(column, (start, start))
            spans[column] = min(first, start), max(last, start + step["duration_ns"])
    notes = [f"A row is the least wait among {len(ranks[0]):,} ranks."] * (len(ranks[0]) > 1)
    notes += [f"A column is the mean of {len(steps[0]):,} steps."] * (len(steps[0]) > 1)
    return {
        "ranks": list(map(_span, ranks)),
        "steps": list(map(_span, steps)),
        "spans": [spans.get(column) for column in range(len(steps))],
        "cells": [[cell(alike, column) for column in range(len(steps))] for alike in ranks],
        "note": " ".join(notes),
    }
