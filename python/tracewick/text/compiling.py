"""The report's sections on torch.compile."""

from __future__ import annotations

from tracewick.text.layout import (
    TOP,
    WIDTH,
    bars,
    columns,
    counted,
    duration,
    first_line,
    grouped,
    located,
    owner_of,
    printable,
    section,
    short_path,
    shorten,
    top_of,
)
from tracewick.text.ranks import list_named, ranks_named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

PHASES = {
    "dynamo_ns": "Dynamo",
    "guards_ns": "guards",
    "aot_autograd_ns": "AOTAutograd",
    "inductor_ns": "Inductor",
    "build_ns": "kernel builds",
    "autotune_ns": "autotuning",
    "cache_load_ns": "cache loading",
    "backward_ns": "lazy backward",
    "cuda_graph_ns": "CUDA graphs",
}
GRAPHS_SHOWN = 2 * TOP
RESUMED = "torch_dynamo_resume_in_"


def function_of(row: Row) -> str:
    """Dynamo names what follows a graph break `torch_dynamo_resume_in_forward_at_12`."""
    name: str = row["function"] or "unnamed graph"
    if name.startswith(RESUMED):
        return f"{name.removeprefix(RESUMED).rsplit('_at_', 1)[0]} after a break"
    return name


def name_of(row: Row) -> str:
    return located(function_of(row), row["file"], row["line"])


def time_of(rows: list[Row]) -> int:
    return sum(row["total_ns"] for row in rows)


def costliest_process(rows: list[Row]) -> list[Row]:
    return max(grouped(rows, "rank", "pid"), key=time_of)


def total_sentence(tables: Tables) -> str:
    """`12.0 s in 3 compilations; 1 cache hit saved 4.00 s`"""
    totals = tables["compile_totals"]
    rows = costliest_process(tables["compilations"])
    sentence = f"{duration(time_of(rows))} in {counted(len(rows), 'compilation')}"
    if len(totals) > 1:
        sentence += f" on {owner_of(rows[0])}, the most of {len(totals):,} processes"
    if hits := [row for row in rows if row["cache"] == "hit"]:
        sentence += f"; {counted(len(hits), 'cache hit')}"
        if saved := sum(row["saved_ns"] for row in hits):
            sentence += f" saved {duration(saved)}"
    return sentence


def total(tables: Tables) -> list[str]:
    if not tables["compilations"]:
        return []
    rows = costliest_process(tables["compilations"])
    parts = {label: sum(row[key] for row in rows) for key, label in PHASES.items()}
    lines = bars({label: time for label, time in parts.items() if time})
    return section(f"Compiling: {total_sentence(tables)}", lines or ["The trace has no times."])


def _shape_of(row: Row) -> str:
    return (row["shape"] or "-") + (" (symbolic)" if row["symbolic"] else "")


def _outcome_of(rows: list[Row]) -> str:
    for key, word in (("open", "open"), ("hit_recompile_limit", "limit"), ("failure", "failed")):
        if any(row[key] for row in rows):
            return word
    return "/".join(sorted({row["cache"] for row in rows}))


def _graph_cells(rows: list[Row]) -> dict[str, str]:
    """One graph for one shape, with the time of the process that spent most on it."""
    own = costliest_process(rows)
    by_phase = {label: sum(row[key] for row in own) for key, label in PHASES.items()}
    return {
        "time": duration(time_of(own)),
        "mostly": max(by_phase, key=by_phase.__getitem__) if time_of(own) else "-",
        "cache": _outcome_of(rows),
        "step": "-" if own[0]["step"] is None else str(own[0]["step"]),
        "processes": f"{len(grouped(rows, 'rank', 'pid')):,}",
        "id": own[0]["id"] or "-",
        "graph": name_of(own[0]),
    }


def _by_time(groups: list[list[Row]]) -> list[list[Row]]:
    return sorted(groups, key=lambda rows: -time_of(costliest_process(rows)))


def _with_shapes(table: list[str], shapes: list[str]) -> list[str]:
    """As one more column where all fit, and else each under its graph."""
    width = max(map(len, table))
    if width + max(map(len, shapes)) + 4 <= WIDTH:
        return [f"{a:{width}}  {b}" for a, b in zip(table, ["shape", *shapes], strict=True)]
    indent = " " * (table[0].rindex("graph") + 2)
    lines = [f"{table[0]}, and its shape"]
    for line, shape in zip(table[1:], shapes, strict=True):
        lines += [line, indent + shorten(shape, WIDTH - 2 - len(indent))]
    return lines


def graphs(tables: Tables) -> list[str]:
    groups = grouped(tables["compilations"], "function", "file", "line", "id", "shape")
    if not groups:
        return []
    shown = groups if len(groups) <= GRAPHS_SHOWN else _by_time(groups)[:GRAPHS_SHOWN]
    cells = list(map(_graph_cells, shown))
    header = [key for key in cells[0] if any(row[key] != "-" for row in cells)]
    if len(tables["compile_totals"]) == 1:
        header.remove("processes")
    title = top_of("Compile time by graph and shape", GRAPHS_SHOWN, len(groups))
    table = columns(header, ([row[key] for key in header] for row in cells))
    lines = section(title, _with_shapes(table, [printable(_shape_of(rows[0])) for rows in shown]))
    return lines + (_shapes(tables) if len(groups) > GRAPHS_SHOWN else [])


def _shapes(tables: Tables) -> list[str]:
    """What each shape costs over all graphs, where there are too many to add up by eye."""
    groups = _by_time(grouped(tables["compilations"], "shape", "symbolic"))
    top = [costliest_process(rows) for rows in groups[:TOP]]
    if all(len(rows) == 1 for rows in top):
        return []
    cells = ((duration(time_of(rows)), f"{len(rows):,}", _shape_of(rows[0])) for rows in top)
    title = top_of("Compile time by shape", TOP, len(groups))
    return section(title, columns(("time", "graphs", "shape"), cells))


def _listed(title: str, entries: list[tuple[str, str]]) -> list[str]:
    """Each entry is a heading and torch's own words about it."""
    lines = []
    for heading, words in entries[:TOP]:
        lines += [heading, f"  {first_line(words)}"] if words else [heading]
    if len(entries) > TOP:
        lines.append(f"... and {len(entries) - TOP:,} more; see --json")
    return section(title, lines)


def _where(rows: list[Row], tables: Tables) -> str:
    if len(tables["compile_totals"]) == 1:
        return ""
    if ranks := {row["rank"] for row in rows} - {None}:
        return f" on {ranks_named(ranks)}"
    count = len(grouped(rows, "pid"))
    return f" on {owner_of(rows[0])}" if count == 1 else f" in {count:,} processes"


def _graph_heading(row: Row) -> str:
    return name_of(row) + (f" [{row['id']}]" if row["id"] else "")


def unfinished(tables: Tables) -> list[str]:
    rows = [row for row in tables["compilations"] if row["open"]]
    entries = []
    for same in grouped(rows, "function", "file", "line", "id", "open_stage"):
        longest = duration(max(row["total_ns"] for row in same))
        heading = f"{_graph_heading(same[0])}{_where(same, tables)}"
        entries.append((f"{heading}: {longest} so far, last in {same[0]['open_stage']}", ""))
    return _listed("Still compiling at the last event", entries)


def recompiles(tables: Tables) -> list[str]:
    rows = [row for row in tables["compilations"] if row["recompile_reason"]]
    groups = grouped(rows, "function", "file", "line", "id")
    if len(groups) > TOP:
        groups = _by_time(groups)
    entries = [
        (_graph_heading(same[0]) + _where(same, tables), same[0]["recompile_reason"])
        for same in groups
    ]
    return _listed("Recompilations, and the guard that failed", entries)


def failures(tables: Tables) -> list[str]:
    rows = [row for row in tables["compilations"] if row["failure"] or row["hit_recompile_limit"]]
    entries = [
        (
            _graph_heading(same[0]) + _where(same, tables),
            "hit the recompile limit" if same[0]["hit_recompile_limit"] else same[0]["failure"],
        )
        for same in grouped(rows, "function", "file", "line", "failure")
    ]
    return _listed("Compilations that failed", entries)


def break_place(row: Row) -> str:
    """The line may be in a callee, so the function is not given as its owner."""
    place = f"{short_path(row['file'])}:{row['line']}" if row["file"] else "somewhere"
    return f"{place}, compiling {function_of(row)}"


def graph_breaks(tables: Tables) -> list[str]:
    entries = []
    for same in grouped(tables["graph_breaks"], "file", "line", "reason"):
        times = max(map(len, grouped(same, "rank", "pid")))
        often = f", {times:,} times" if times > 1 else ""
        entries.append((f"{break_place(same[0])}{often}{_where(same, tables)}", same[0]["reason"]))
    return _listed("Graph breaks", entries)


def rank_differences(tables: Tables) -> list[str]:
    groups = grouped(tables["compile_differences"], "function", "file", "line")
    lines = []
    for rows in groups[:TOP]:
        lines.append(f"{name_of(rows[0])}: different {rows[0]['kind']}")
        lines += (
            f"  {list_named(row['ranks'])}: {first_line(row['variant'], 80)}" for row in rows[:4]
        )
        if len(rows) > 4:
            lines.append(f"  ... and {counted(len(rows) - 4, 'more variant')}")
    if len(groups) > TOP:
        lines.append(f"... and {counted(len(groups) - TOP, 'more function')}; see --json")
    return section("Where ranks compiled differently", lines)
