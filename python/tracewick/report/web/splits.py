"""The charts of stacked bars: how a time splits into parts, by rank or by compilation."""

from __future__ import annotations

from tracewick.report.findings.compilations import (
    costliest_process,
    graph_key,
    longest_of,
    shape_key,
    time_of,
)
from tracewick.report.model.parts import IDLE_CAUSES, PARTS, PATH_PARTS, PHASES, START_UP_PARTS
from tracewick.report.model.ranks import ranks_named
from tracewick.report.model.rows import by_process, grouped, owner_of, split_steps, steady, step_of
from tracewick.report.model.steps import of_loops, with_split
from tracewick.report.text.alike import clusters
from tracewick.report.web.places import place_of, place_of_compilation
from tracewick.wording import counted, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Literal, TypeVar

    from tracewick.report.model.rows import Timed
    from tracewick.report.model.tables import (
        CompilationRow,
        GpuRow,
        GpuStepRow,
        HistoryRow,
        Report,
        StartUpRow,
        TimeSplitRow,
    )
    from tracewick.report.web.places import Document

    GpuPart = Literal[
        "compute_ns",
        "exposed_comm_ns",
        "exposed_copy_ns",
        "idle_host_ns",
        "idle_sync_ns",
        "idle_launch_ns",
        "idle_queued_ns",
        "idle_unknown_ns",
    ]
    Key = TypeVar("Key", bound=str)
    Split = TypeVar("Split", bound=Timed | StartUpRow)

MOST_BARS = 16
# Bars are similar if each part differs by at most this share of the longest bar. `clusters` widens
# that gap if it leaves more than MOST_BARS.
SIMILAR_SHARE = 0.02
MOST_GRAPHS = 24
MOST_LABEL = 200
GPU_PARTS: dict[GpuPart, str] = {
    "compute_ns": "compute",
    "exposed_comm_ns": "exposed communication",
    "exposed_copy_ns": "exposed copies",
    "idle_host_ns": f"idle: {IDLE_CAUSES['host']}",
    "idle_sync_ns": f"idle: {IDLE_CAUSES['sync']}",
    "idle_launch_ns": f"idle: {IDLE_CAUSES['launch']}",
    "idle_queued_ns": f"idle: {IDLE_CAUSES['queued']}",
    "idle_unknown_ns": f"idle: {IDLE_CAUSES['unknown']}",
}


def _chart(
    title: str, about: str, parts: Mapping[Key, str], bars: list[Document], note: str
) -> list[Document]:
    if not any(any(bar["values"]) for bar in bars):
        return []
    return [
        {"title": title, "about": about, "parts": list(parts.items()), "bars": bars, "note": note}
    ]


def _similar(bars: list[Document]) -> list[list[Document]]:
    if len(bars) <= MOST_BARS:
        return [[bar] for bar in bars]
    gap = SIMILAR_SHARE * max(sum(bar["values"]) for bar in bars)
    return clusters(bars, lambda bar: bar["values"], gap, MOST_BARS)


def _joined(group: list[Document]) -> Document:
    if len(group) == 1:
        return group[0]
    ranks = {bar["rank"] for bar in group}
    columns = zip(*(bar["values"] for bar in group), strict=True)
    return {
        "label": counted(len(group), "process") if None in ranks else ranks_named(ranks),
        "detail": f"mean of {len(group):,} similar bars",
        "count": len(group),
        "values": [sum(column) // len(group) for column in columns],
        "place": group[0]["place"],
    }


def _detail(row: Timed | StartUpRow) -> str:
    device = row.get("device")
    return f"pid {row['pid']}" if device is None else f"GPU {device}"


def _count(row: Timed | StartUpRow) -> int:
    return 1 if "import_ns" in row else split_steps(row)


def _by_owner(
    title: str,
    groups: Sequence[Sequence[Split]],
    parts: Mapping[Key, str],
    value: Callable[[Split, Key], int | None],
    tables: Report,
    origin: int,
    about: str = "",
) -> list[Document]:
    """A chart with one bar for each group of rows, which shows the group's mean."""
    groups = sorted(
        filter(None, groups), key=lambda own: (own[0]["rank"] is None, own[0]["rank"] or 0)
    )
    owners_repeat = len({owner_of(own[0], tables) for own in groups}) < len(groups)
    bars = []
    for own in groups:
        usual: Timed | StartUpRow = sorted(
            own, key=lambda row: sum(value(row, key) or 0 for key in parts) / _count(row)
        )[len(own) // 2]
        detail, count = _detail(usual), sum(map(_count, own))
        bars.append(
            {
                "label": owner_of(usual, tables),
                "detail": detail if owners_repeat else "",
                "rank": usual["rank"],
                "values": [sum(value(row, key) or 0 for row in own) // count for key in parts],
                "place": None if "import_ns" in usual else place_of(usual, origin),
            }
        )
        if not about:
            about = (
                "Whole trace"
                if "import_ns" in usual or step_of(usual) is None
                else "Mean steady step"
            )
    shown = list(map(_joined, _similar(bars)))
    note = ""
    if len(shown) < len(bars):
        note = f"Similar ranks share a bar: {len(bars):,} in {len(shown)}."
    return _chart(title, about, parts, shown, note)


def by_rank(tables: Report, origin: int) -> list[Document]:
    host: Sequence[Sequence[HistoryRow | TimeSplitRow]] = list(map(with_split, of_loops(tables)))
    if not any(host):
        host = [[row] for row in tables["time_split"]]
    by_device = grouped(tables["gpu_steps"], lambda row: (row["process"], row["device"]))
    devices: Sequence[Sequence[GpuRow | GpuStepRow]] = (
        list(map(steady, by_device)) if by_device else [[row] for row in tables["gpu"]]
    )
    paths = list(map(steady, by_process(tables["critical_path"])))
    started = [[row] for row in tables["start_up"] if row["first_steady_step"] is not None]
    return [
        *_by_owner("Host time", host, PARTS, lambda row, key: row[key], tables, origin),
        *_by_owner("GPU time", devices, GPU_PARTS, lambda row, key: row[key], tables, origin),
        *_by_owner("Critical path", paths, PATH_PARTS, lambda row, key: row[key], tables, origin),
        *_by_owner(
            "Start-up",
            started,
            START_UP_PARTS,
            lambda row, key: row[key],
            tables,
            origin,
            "Until the first steady step",
        ),
    ]


def _compile_chart(
    title: str, groups: list[list[CompilationRow]], by_graph: bool, origin: int
) -> list[Document]:
    costliest = sorted(map(costliest_process, groups), key=time_of)[::-1]
    shown = costliest[:MOST_GRAPHS]
    if by_graph and len(shown) == len(costliest):
        shown.sort(key=lambda own: own[0]["start_ns"] or 0)
    bars = []
    for own in shown:
        row = longest_of(own)
        shape = shorten(row["shape"] or "shape unknown", MOST_LABEL)
        graph = shorten(f"{row['label']} {row['id'] or ''}", MOST_LABEL)
        remarks = ["symbolic"] if row["symbolic"] else []
        if by_graph:
            if row["failure"]:
                remarks.append("failed")
            if row["open"]:
                remarks.append("unfinished")
            if row["cache"] != "off":
                remarks.append(f"cache {row['cache']}")
        bars.append(
            {
                "label": graph if by_graph else shape,
                "detail": " · ".join([shape if by_graph else counted(len(own), "graph"), *remarks]),
                "remark": shorten(row["failure"] or row["recompile_reason"] or "", MOST_LABEL),
                "values": [sum(row[key] for row in own) for key in PHASES],
                "place": place_of_compilation(row, origin),
            }
        )
    note = f"The costliest {len(shown)} of {len(groups):,}." if len(shown) < len(groups) else ""
    several = any(len(by_process(rows)) > 1 for rows in groups)
    about = "By phase, on the process that took longest" if several else "By phase"
    return _chart(title, about, PHASES, bars, note)


def compilations(tables: Report, origin: int) -> list[Document]:
    graphs = grouped(tables["compilations"], graph_key)
    shapes = grouped(tables["compilations"], shape_key)
    charts = _compile_chart("Compilations", graphs, True, origin)
    if 1 < len(shapes) < len(graphs):
        charts += _compile_chart("Compile time by shape", shapes, False, origin)
    return charts
