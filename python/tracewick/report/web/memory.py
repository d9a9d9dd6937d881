"""The page's charts of the fullest device: its memory over time, and what held the peak."""

from __future__ import annotations

from tracewick.report.findings.holders import peak_sentence, place_of
from tracewick.report.model.memory import CATEGORIES, fullest, holders_of, label_of
from tracewick.report.model.rows import grouped
from tracewick.report.web.places import place_at
from tracewick.wording import shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import MemoryHolderRow, Report
    from tracewick.report.web.places import Document

    Held = tuple[list[str], MemoryHolderRow]

NARROWEST = 0.002  # Frames that hold less than this share of the peak are left out.
SHOWN_NS = 1_000_000  # A click on a bar shows this much of the timeline.
MOST_LABEL = 120


def _path(row: MemoryHolderRow) -> list[str]:
    callers = row["callers"].splitlines()
    own = place_of(row) if row["name"] else ""
    return [
        shorten(text, MOST_LABEL)
        for text in (label_of(row), *callers, own, row["module"], row["operator"])
        if text
    ]


def _frames(held: list[Held], depth: int, least: float) -> list[Document]:
    frames: list[Document] = []
    for same in grouped((one for one in held if len(one[0]) > depth), lambda one: one[0][depth]):
        if (size := sum(row["bytes"] for _, row in same)) >= least:
            path, row = same[0]
            inner = _frames(same, depth + 1, least)
            frames.append(
                {"label": path[depth], "bytes": size, "part": row["category"], "inner": inner}
            )
    return sorted(frames, key=lambda frame: -frame["bytes"])


def charts(tables: Report, origin: int) -> Document | None:
    peak = fullest(tables)
    if peak is None:
        return None
    holders = holders_of(peak, tables)
    whole = sum(row["bytes"] for row in holders)
    device = peak["process"], peak["device"]
    levels = [
        {
            "time": row["start_ns"] - origin,
            "values": [
                row["parameter_bytes"],
                row["gradient_bytes"],
                row["optimizer_bytes"],
                row["activation_bytes"],
                row["other_bytes"],
            ],
            "place": place_at(row, row["start_ns"], SHOWN_NS, origin),
        }
        for row in tables["memory_levels"]
        if (row["process"], row["device"]) == device
    ]
    frames = _frames([(_path(row), row) for row in holders], 0, NARROWEST * whole)
    return {
        "about": peak_sentence(peak, tables),
        "parts": [[f"{key}_bytes", label] for key, label in CATEGORIES.items()],
        "levels": levels,
        "peak": {
            "label": f"all on {peak['device']}",
            "bytes": whole,
            "part": "other",
            "inner": frames,
        },
    }
