"""The document that the page of a report draws."""

from __future__ import annotations

from tracewick import _core
from tracewick.text import compiling
from tracewick.text.layout import counted, duration, grouped, median, owner_of, percent, shorten
from tracewick.text.overview import notable_states
from tracewick.text.steps import steady
from tracewick.text.unreadable import unreadable
from tracewick.web import splits, steps, timeline
from tracewick.web.page import first_that_fits, halving
from tracewick.web.places import place_of, place_of_finding
from tracewick.web.tables import fitted, notes_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

# With the timeline's share and the charts, whose size is fixed, these keep a page under 10 MB.
TABLE_BYTES = 2_500_000
FLAME_BYTES = 1_200_000
FLAME_NODES = 16_000
SERVED_FACTOR = 4
MOST_FINDINGS = 50
MOST_SENTENCE = 600


def _tile(label: str, value: str, detail: str, place: Row | None = None) -> Row:
    value = value.replace(" us", " \N{MICRO SIGN}s")
    return {"label": label, "value": value, "detail": detail, "place": place}


def _step_tiles(rows: list[Row], origin: int) -> list[Row]:
    usual = sorted(steady(rows), key=lambda row: row["duration_ns"])
    if not usual:
        return []
    count = counted(len({row["step"] for row in usual}), "steady step")
    slowest = usual[-1]
    where = f"step {slowest['step']}"
    if len(grouped(usual, "rank", "pid")) > 1:
        where += f", {owner_of(slowest)}"
    return [
        _tile(
            "Median step",
            duration(median(row["duration_ns"] for row in usual)),
            "no step is steady" if slowest["warm_up"] else count,
            place_of(usual[len(usual) // 2], origin),
        ),
        _tile("Slowest step", duration(slowest["duration_ns"]), where, place_of(slowest, origin)),
    ]


def _tiles(tables: Tables, whole: Row) -> list[Row]:
    processes = tables["processes"]
    who = [counted(len(processes), "process")]
    if len(ranks := {row["rank"] for row in processes} - {None}) > 1:
        who.append(counted(len(ranks), "rank"))
    who += notable_states(processes)
    tiles = [_tile("Recorded", duration(whole["length"]), ", ".join(who))]
    tiles += _step_tiles(tables["steps"], whole["origin"])
    if devices := tables["gpu"]:
        busy, span = (sum(row[key] for row in devices) for key in ("busy_ns", "span_ns"))
        tiles.append(_tile("GPU busy", percent(busy, span), counted(len(devices), "GPU")))
    if tables["compilations"]:
        own = compiling.costliest_process(tables["compilations"])
        place = place_of(max(own, key=lambda row: row["total_ns"]), whole["origin"])
        time = duration(compiling.time_of(own))
        tiles.append(_tile("Compiling", time, counted(len(own), "compilation"), place))
    return tiles


def _flame(viewer: _core.Viewer, most: int) -> Row:
    tree = viewer.flame(most)
    (cut,) = tree["cut"]
    dropped = "narrowest" if cut["full"] else f"{cut['dropped']:,} narrowest"
    note = f"The flame graph counts the {dropped} stacks in their callers."
    return {
        "roots": [{**root, "title": shorten(root["title"], 80)} for root in tree["roots"]],
        "nodes": [list(node.values()) for node in tree["nodes"]],
        "names": timeline.names(viewer, {n["name"] for n in tree["nodes"] if n["parent"] >= 0}),
        "note": note * bool(cut["dropped"] or cut["full"]),
    }


def summary(viewer: _core.Viewer, tables: Tables, served: bool) -> Row:
    """All but the timeline."""
    (whole,) = viewer.layout()["whole"]
    origin = whole["origin"]
    room = SERVED_FACTOR if served else 1
    shown = fitted({**tables, "findings": []}, room * TABLE_BYTES, origin)
    flame = first_that_fits(
        lambda most: _flame(viewer, most), halving(room * FLAME_NODES), room * FLAME_BYTES
    )
    document = {
        "tiles": _tiles(tables, whole),
        "findings": [
            {
                "text": shorten(row["text"], MOST_SENTENCE),
                "evidence": shorten(row["evidence"], MOST_SENTENCE),
                "stake": row["at_stake_ns"],
                "place": place_of_finding(row, tables, origin),
            }
            for row in tables["findings"][:MOST_FINDINGS]
        ],
        "steps": steps.step_times(tables, origin),
        "waits": steps.waits(tables, origin),
        "splits": splits.by_rank(tables, origin),
        "compilations": splits.compilations(tables, origin),
        "flame": flame,
        "tables": shown,
    }
    notes = [line.strip() for line in unreadable(tables) if line] + notes_on(shown)
    return {**document, "notes": notes + [flame["note"]] * bool(flame["note"])}


def standalone(viewer: _core.Viewer, tables: Tables, title: str) -> Row:
    report = summary(viewer, tables, served=False)
    sights = [*report["findings"][:3], *report["tiles"]]
    overview = timeline.overview(viewer, [one["place"] for one in sights if one["place"]])
    report["notes"] += overview.pop("notes")
    return {"kind": "report", "title": title, "report": report, "timeline": overview}
