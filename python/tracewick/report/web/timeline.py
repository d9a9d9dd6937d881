"""The timeline's data. A page on disk holds a summary; `view` asks for what is on screen."""

from __future__ import annotations

import json
from collections.abc import Iterable

from tracewick import _core
from tracewick.report.web.page import MOST_TEXT, encode, halving
from tracewick.wording import counted, duration, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from tracewick.report.model.tables import LaneGroupRow, SightRow
    from tracewick.report.web.places import Document

MOST_TITLE = 80
ACTIVITY_BINS = 600
MOST_GROUPS = 24
MOST_LANES = 400
OVERVIEW_BYTES = 2_000_000
# An inset is a stretch of interest that the page stores in more detail than the rest.
INSETS = 4
INSET_MARGIN_DIVISOR = 10  # An inset reaches a tenth of its length further on each side.
INSET_BYTES = 600_000
COARSEST_MARKS = 256
MOST_REFINEMENT = 16  # Each attempt at a picture is at most this many times finer than the last.


def names(viewer: _core.Viewer, ids: Iterable[int]) -> dict[int, list[object]]:
    return {
        name["id"]: [
            shorten(name["text"], MOST_TEXT),
            shorten(name["category"], MOST_TITLE),
            shorten(name["file"], MOST_TEXT),
            name["line"],
            int(name["wrapper"]),
        ]
        for name in viewer.names(list(ids))["names"]
    }


def _span(row: SightRow) -> Document:
    return {"start": row["start"], "end": row["end"]}


def layout(viewer: _core.Viewer) -> Document:
    tables = viewer.layout()
    for group in tables["groups"]:
        group["name"], group["host"] = (shorten(group[key], MOST_TITLE) for key in ("name", "host"))
    for lane in tables["lanes"]:
        lane["title"] = shorten(lane["title"], MOST_TITLE)
    groups: list[Document] = [{**group, "typical": None, "kept": []} for group in tables["groups"]]
    for row in tables["openings"]:
        groups[row["group"]]["opening"] = _span(row)
    for row in tables["typical_steps"]:
        groups[row["group"]]["typical"] = _span(row)
    for row in tables["kept"]:
        groups[row["group"]]["kept"].append(_span(row))
    return {
        "length": tables["whole"][0]["length"],
        "groups": groups,
        "lanes": tables["lanes"],
    }


def picture(
    viewer: _core.Viewer, lanes: list[int], start: int, end: int, resolution: int, query: str = ""
) -> str:
    """Returns a picture of the lanes as JSON. The core's text of the marks is not parsed."""
    marks, used = viewer.picture(lanes, start, end, resolution, query)
    return f'{{"lanes":{marks},"names":{encode(names(viewer, used))}}}'


def _finest(
    viewer: _core.Viewer, lanes: list[int], start: int, end: int, most_bytes: int
) -> Document:
    """The most detailed picture that fits. If no picture fits, the result has no lanes."""
    resolution = (end - start) // COARSEST_MARKS
    best = {"lanes": [], "names": {}, "resolution": resolution}
    fitting = None
    while len(text := picture(viewer, lanes, start, end, resolution)) <= most_bytes:
        fitting, best["resolution"] = text, resolution
        if resolution == 0:
            break
        # The size at most doubles when the resolution is halved.
        resolution //= min(MOST_REFINEMENT, max(2, most_bytes // len(text)))
    return {**best, **json.loads(fitting or "{}"), "start": start, "end": end}


def _chosen_groups(groups: list[LaneGroupRow], places: list[Document]) -> list[int]:
    """Chooses the processes that findings point to, then one of each rank, then the rest."""
    wanted = {place["process"] for place in places}

    def priority(at: int) -> tuple[bool, bool]:
        group = groups[at]
        follows = at > 0 and groups[at - 1]["rank"] == group["rank"]
        return group["process"] not in wanted, follows

    return sorted(range(len(groups)), key=priority)[:MOST_GROUPS]


def _insets(
    viewer: _core.Viewer, lanes: list[int], places: list[Document], coarse: int
) -> list[Document]:
    insets: list[Document] = []
    for place in places:
        margin = (place["end"] - place["start"]) // INSET_MARGIN_DIVISOR
        start, end = max(0, place["start"] - margin), place["end"] + margin
        if len(insets) == INSETS or any(start < i["end"] and i["start"] < end for i in insets):
            continue
        inset = _finest(viewer, lanes, start, end, INSET_BYTES)
        if inset["lanes"] and inset["resolution"] < coarse:
            insets.append(inset)
    return insets


def overview(
    viewer: _core.Viewer, places: list[Document], ids: Mapping[int, int] | None
) -> Document:
    """The whole trace coarsely, and `places` in more detail."""
    whole = layout(viewer)
    if ids is not None:
        for one in whole["groups"]:
            one["process"] = ids[one["process"]]
    failures = [
        {**one["opening"], "process": one["process"]} for one in whole["groups"] if one["failed"]
    ]
    places = sorted(failures, key=lambda place: place["end"])[:1] + places
    order = {group: at for at, group in enumerate(_chosen_groups(whole["groups"], places))}
    candidates = [at for at, lane in enumerate(whole["lanes"]) if lane["group"] in order]
    candidates.sort(key=lambda at: order[whole["lanes"][at]["group"]])
    for count in halving(min(len(candidates), MOST_LANES)):
        lanes = sorted(candidates[:count])
        base = _finest(viewer, lanes, 0, whole["length"], OVERVIEW_BYTES)
        if base["lanes"]:
            break
    insets = _insets(viewer, lanes, places, base["resolution"]) if base["resolution"] else []

    groups = sorted({whole["lanes"][at]["group"] for at in lanes})
    notes = []
    if len(lanes) < len(whole["lanes"]):
        notes.append(
            f"The timeline has {len(lanes):,} of {counted(len(whole['lanes']), 'lane')}, from "
            f"{len(groups):,} of {counted(len(whole['groups']), 'process')}."
        )
    if base["resolution"]:
        finer = f", or less in {counted(len(insets), 'stretch')} of interest" if insets else ""
        notes.append(
            f"The timeline joins neighbouring events shorter than {duration(base['resolution'])}"
            f"{finer}; tracewick view shows every one."
        )
    return {
        "layout": {
            "length": whole["length"],
            "groups": [whole["groups"][at] for at in groups],
            "lanes": [
                {**whole["lanes"][at], "group": groups.index(whole["lanes"][at]["group"])}
                for at in lanes
            ],
        },
        "activity": viewer.activity(ACTIVITY_BINS),
        "layers": [base, *insets],
        "notes": notes,
    }
