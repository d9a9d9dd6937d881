"""The charts of stacked bars: how a time splits into parts, by rank or by compilation."""

from __future__ import annotations

from tracewick.findings.stakes import owners
from tracewick.text import compiling, gpu, start_up, steps
from tracewick.text.alike import clusters
from tracewick.text.layout import counted, grouped, owner_of, shorten
from tracewick.text.ranks import ranks_named
from tracewick.web.places import place_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

MOST_BARS = 16
MOST_GRAPHS = 24
MOST_LABEL = 200
GPU_PARTS = {
    "compute_ns": "compute",
    "exposed_comm_ns": "exposed communication",
    "exposed_copy_ns": "exposed copies",
    **{f"idle_{cause}_ns": f"idle: {words}" for cause, words in gpu.IDLE_CAUSES.items()},
}


def _chart(title: str, about: str, parts: dict[str, str], bars: list[Row], note: str) -> list[Row]:
    if not any(any(bar["values"]) for bar in bars):
        return []
    return [
        {"title": title, "about": about, "parts": list(parts.items()), "bars": bars, "note": note}
    ]


def _alike(bars: list[Row]) -> list[list[Row]]:
    if len(bars) <= MOST_BARS:
        return [[bar] for bar in bars]
    gap = 0.02 * max(sum(bar["values"]) for bar in bars)
    return clusters(bars, lambda bar: bar["values"], gap, MOST_BARS)


def _joined(group: list[Row]) -> Row:
    if len(group) == 1:
        return group[0]
    ranks = {bar["rank"] for bar in group}
    columns = zip(*(bar["values"] for bar in group), strict=True)
    return {
        "label": counted(len(group), "process") if None in ranks else ranks_named(ranks),
        "detail": f"mean of {len(group):,} alike",
        "count": len(group),
        "values": [sum(column) // len(group) for column in columns],
        "place": group[0]["place"],
    }


def _by_owner(
    title: str, about: str, rows: list[Row], parts: dict[str, str], origin: int
) -> list[Row]:
    first_part = next(iter(parts))
    groups = owners([row for row in rows if row[first_part] is not None])
    groups.sort(key=lambda own: (own[0]["rank"] is None, own[0]["rank"] or 0))
    owners_repeat = len({owner_of(own[0]) for own in groups}) < len(groups)
    bars = []
    for own in groups:
        usual = sorted(own, key=lambda row: sum(row[key] for key in parts))[len(own) // 2]
        detail = f"GPU {usual['device']}" if "device" in usual else f"pid {usual['pid']}"
        bars.append(
            {
                "label": owner_of(usual),
                "detail": detail * owners_repeat,
                "rank": usual["rank"],
                "values": [sum(row[key] for row in own) // len(own) for key in parts],
                "place": place_of(usual, origin),
            }
        )
    shown = list(map(_joined, _alike(bars)))
    note = f"Like ranks share a bar: {len(bars):,} in {len(shown)}." * (len(shown) < len(bars))
    return _chart(title, about, parts, shown, note)


def by_rank(tables: Tables, origin: int) -> list[Row]:
    def about(rows: list[Row]) -> str:
        return "Mean steady step" if any(r.get("step") is not None for r in rows) else "Whole trace"

    held = [row for row in tables["steps"] if row["python_ns"] is not None]
    charts = (
        ("Host time", held or tables["time_split"], steps.PARTS),
        ("GPU time", tables["gpu_steps"] or tables["gpu"], GPU_PARTS),
        ("Critical path", tables["critical_path"], gpu.PATH_PARTS),
    )
    started = [row for row in tables["start_up"] if row["first_steady_step"] is not None]
    return [
        *(
            chart
            for title, rows, parts in charts
            for chart in _by_owner(title, about(rows), rows, parts, origin)
        ),
        *_by_owner("Start-up", "Until the first steady step", started, start_up.PARTS, origin),
    ]


def _compile_chart(title: str, groups: list[list[Row]], by_graph: bool, origin: int) -> list[Row]:
    costliest = sorted(map(compiling.costliest_process, groups), key=compiling.time_of)[::-1]
    shown = costliest[:MOST_GRAPHS]
    if by_graph and len(shown) == len(costliest):
        shown.sort(key=lambda own: own[0]["start_ns"] or 0)
    bars = []
    for own in shown:
        row = max(own, key=lambda row: row["total_ns"])
        shape = shorten(row["shape"] or "shape unknown", MOST_LABEL)
        graph = shorten(f"{compiling.function_of(row)} {row['id'] or ''}", MOST_LABEL)
        remarks = ["symbolic"] * row["symbolic"]
        if by_graph:
            remarks += ["failed"] * bool(row["failure"]) + ["unfinished"] * row["open"]
            remarks += [f"cache {row['cache']}"] * (row["cache"] != "off")
        bars.append(
            {
                "label": graph if by_graph else shape,
                "detail": " · ".join([shape if by_graph else counted(len(own), "graph"), *remarks]),
                "remark": shorten(row["failure"] or row["recompile_reason"] or "", MOST_LABEL),
                "values": [sum(row[key] for row in own) for key in compiling.PHASES],
                "place": place_of(row, origin),
            }
        )
    note = f"The costliest {len(shown)} of {len(groups):,}." * (len(shown) < len(groups))
    several = any(len(grouped(rows, "rank", "pid")) > 1 for rows in groups)
    about = "By phase" + ", on the process that took longest" * several
    return _chart(title, about, compiling.PHASES, bars, note)


def compilations(tables: Tables, origin: int) -> list[Row]:
    graphs = grouped(tables["compilations"], "function", "file", "line", "id", "shape")
    shapes = grouped(tables["compilations"], "shape", "symbolic")
    charts = _compile_chart("Compilations", graphs, True, origin)
    if 1 < len(shapes) < len(graphs):
        charts += _compile_chart("Compile time by shape", shapes, False, origin)
    return charts
