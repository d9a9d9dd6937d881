"""The page's charts of the model: its phases, its layers and its roofline."""

from __future__ import annotations

from tracewick.report.model.layers import STEP_PHASES, are_on_gpu, blocks_of, mean_phases
from tracewick.report.text.model import flops_sentence, outlier_sentence, shape_of, shown_blocks
from tracewick.wording import counted, duration, quantity, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report
    from tracewick.report.web.places import Document

MOST_LAYERS = 14
MOST_POINTS = 60
# These lengths are in characters.
MOST_LABEL = 100
MOST_LAYER_NAME = 40
MOST_NOTE = 300
LAYER_PARTS = [["forward", "forward"], ["backward", "backward"], ["recomputation", "recomputed"]]


def _bar(label: str, detail: str, values: list[float]) -> Document:
    return {"label": label, "detail": detail, "values": list(map(round, values)), "place": None}


def _phases(tables: Report) -> list[Document]:
    sides = {"Host": mean_phases(tables, "step_ns"), "GPU": mean_phases(tables, "step_gpu_ns")}
    bars = [
        _bar(side, "", [times[key] for key in STEP_PHASES])
        for side, times in sides.items()
        if any(times.values())
    ]
    parts = list(map(list, STEP_PHASES.items()))
    chart = {
        "title": "Phases",
        "about": "Mean steady step",
        "parts": parts,
        "bars": bars,
        "note": "",
    }
    return [chart] if bars else []


def _without_root(name: str) -> str:
    """Drops the first part of a module's name, unless the rest would begin with a number."""
    rest = name.partition(".")[2]
    return rest if rest[:1].isalpha() else name


def _layers(tables: Report) -> list[Document]:
    blocks = blocks_of(tables)
    bars = [
        _bar(
            shorten(_without_root(block.name), MOST_LAYER_NAME),
            counted(len(block.rows), "module") if len(block.rows) > 1 else "",
            block.parts(),
        )
        | {"remark": shorten(block.name, MOST_LABEL)}
        for block in shown_blocks(blocks, MOST_LAYERS)
    ]
    about = f"On the {'GPU' if are_on_gpu(tables) else 'host'}, with their submodules"
    note = shorten(outlier_sentence(blocks), MOST_NOTE)
    chart = {"title": "Layers", "about": about, "parts": LAYER_PARTS, "bars": bars, "note": note}
    return [chart] if bars else []


def splits(tables: Report) -> list[Document]:
    return [*_phases(tables), *_layers(tables)]


def roofline(tables: Report) -> Document | None:
    rows = [row for row in tables["efficiency"] if row["flops"] and row["bytes"] and row["time_ns"]]
    if not rows:
        return None
    points = [
        {
            "label": shorten(shape_of(row), MOST_LABEL),
            "detail": (
                f"{quantity(row['flops_per_second'], 'FLOP/s')} at {row['flops_per_byte']:.3g} "
                f"FLOP a byte; {duration(row['time_ns'])} in {counted(row['calls'], 'call')}"
            ),
            "kind": row["kind"],
            "intensity": row["flops_per_byte"],
            "rate": row["flops_per_second"],
            "weight": row["time_ns"] / rows[0]["time_ns"],
        }
        for row in rows[:MOST_POINTS]
    ]
    return {
        "about": flops_sentence(tables),
        "peak": rows[0]["peak_flops_per_second"],
        "bandwidth": rows[0]["peak_bytes_per_second"],
        "points": points,
    }
