"""The report's sections on torch.compile."""

from __future__ import annotations

from tracewick.report.findings.compilations import (
    break_key,
    break_place,
    costliest_process,
    function_key,
    graph_key,
    name_of,
    shape_key,
    time_of,
)
from tracewick.report.model.parts import PHASES
from tracewick.report.model.ranks import list_named, ranks_named
from tracewick.report.model.rows import by_process, grouped, owner_of, ranks_of
from tracewick.report.text.layout import TOP, WIDTH, bars, columns, section, top_of
from tracewick.wording import counted, duration, first_line, printable, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.rows import Owned
    from tracewick.report.model.tables import CompilationRow, Report

GRAPHS_SHOWN = 2 * TOP
# The variants that are listed for a function that ranks compiled differently.
MOST_VARIANTS = 4


def total_sentence(tables: Report) -> str:
    """`12.0 s in 3 compilations; 1 cache hit saved 4.00 s`"""
    totals = tables["compile_totals"]
    rows = costliest_process(tables["compilations"])
    sentence = f"{duration(time_of(rows))} in {counted(len(rows), 'compilation')}"
    if len(totals) > 1:
        sentence += f" on {owner_of(rows[0], tables)}, the most of {len(totals):,} processes"
    if hits := [row for row in rows if row["cache"] == "hit"]:
        sentence += f"; {counted(len(hits), 'cache hit')}"
        if saved := sum(row["saved_ns"] for row in hits):
            sentence += f" saved {duration(saved)}"
    return sentence


def total(tables: Report) -> list[str]:
    if not tables["compilations"]:
        return []
    rows = costliest_process(tables["compilations"])
    parts = {label: sum(row[key] for row in rows) for key, label in PHASES.items()}
    lines = bars({label: time for label, time in parts.items() if time})
    return section(f"Compiling: {total_sentence(tables)}", lines or ["The trace has no times."])


def _shape_of(row: CompilationRow) -> str:
    return (row["shape"] or "-") + (" (symbolic)" if row["symbolic"] else "")


def _outcome_of(rows: list[CompilationRow]) -> str:
    if any(row["open"] for row in rows):
        return "open"
    if any(row["hit_recompile_limit"] for row in rows):
        return "limit"
    if any(row["failure"] for row in rows):
        return "failed"
    return "/".join(sorted({row["cache"] for row in rows}))


def _graph_cells(rows: list[CompilationRow]) -> dict[str, str]:
    """One graph for one shape, with the time of the process that spent most on it."""
    own = costliest_process(rows)
    by_phase = {label: sum(row[key] for row in own) for key, label in PHASES.items()}
    return {
        "time": duration(time_of(own)),
        "mostly": max(by_phase, key=by_phase.__getitem__) if time_of(own) else "-",
        "cache": _outcome_of(rows),
        "step": "-" if own[0]["step"] is None else str(own[0]["step"]),
        "processes": f"{len(by_process(rows)):,}",
        "id": own[0]["id"] or "-",
        "graph": name_of(own[0]),
    }


def _by_time(groups: list[list[CompilationRow]]) -> list[list[CompilationRow]]:
    return sorted(groups, key=lambda rows: -time_of(costliest_process(rows)))


def _with_shapes(table: list[str], shapes: list[str]) -> list[str]:
    """Adds the shapes as one more column if all fit, and otherwise each under its graph."""
    width = max(map(len, table))
    if width + max(map(len, shapes)) + 4 <= WIDTH:
        return [f"{a:{width}}  {b}" for a, b in zip(table, ["shape", *shapes], strict=True)]
    indent = " " * (table[0].rindex("graph") + 2)
    lines = [f"{table[0]}, and its shape"]
    for line, shape in zip(table[1:], shapes, strict=True):
        lines += [line, indent + shorten(shape, WIDTH - 2 - len(indent))]
    return lines


def graphs(tables: Report) -> list[str]:
    groups = grouped(tables["compilations"], graph_key)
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


def _shapes(tables: Report) -> list[str]:
    """Sums each shape's compile time over all graphs, for when there are too many to list."""
    groups = _by_time(grouped(tables["compilations"], shape_key))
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


def _where(rows: Sequence[Owned], tables: Report) -> str:
    if len(tables["compile_totals"]) == 1:
        return ""
    if ranks := ranks_of(rows):
        return f" on {ranks_named(ranks)}"
    count = len(by_process(rows))
    return f" on {owner_of(rows[0], tables)}" if count == 1 else f" in {count:,} processes"


def _graph_heading(row: CompilationRow) -> str:
    return name_of(row) + (f" [{row['id']}]" if row["id"] else "")


def unfinished(tables: Report) -> list[str]:
    rows = [row for row in tables["compilations"] if row["open"]]
    entries = []
    for same in grouped(rows, lambda row: (function_key(row), row["id"], row["open_stage"])):
        longest = duration(max(row["total_ns"] for row in same))
        heading = f"{_graph_heading(same[0])}{_where(same, tables)}"
        entries.append((f"{heading}: {longest} so far, last in {same[0]['open_stage']}", ""))
    return _listed("Still compiling at the last event", entries)


def recompiles(tables: Report) -> list[str]:
    rows = [row for row in tables["compilations"] if row["recompile_reason"]]
    groups = grouped(rows, lambda row: (function_key(row), row["id"]))
    if len(groups) > TOP:
        groups = _by_time(groups)
    entries = [
        (_graph_heading(same[0]) + _where(same, tables), same[0]["recompile_reason"] or "")
        for same in groups
    ]
    return _listed("Recompilations, and the guard that failed", entries)


def failures(tables: Report) -> list[str]:
    rows = [row for row in tables["compilations"] if row["failure"] or row["hit_recompile_limit"]]
    entries = [
        (
            _graph_heading(same[0]) + _where(same, tables),
            "hit the recompile limit"
            if same[0]["hit_recompile_limit"]
            else same[0]["failure"] or "",
        )
        for same in grouped(rows, lambda row: (function_key(row), row["failure"]))
    ]
    return _listed("Compilations that failed", entries)


def graph_breaks(tables: Report) -> list[str]:
    entries = []
    for same in grouped(tables["graph_breaks"], break_key):
        times = max(map(len, by_process(same)))
        often = f", {times:,} times" if times > 1 else ""
        entries.append((f"{break_place(same[0])}{often}{_where(same, tables)}", same[0]["reason"]))
    return _listed("Graph breaks", entries)


def rank_differences(tables: Report) -> list[str]:
    groups = grouped(tables["compile_differences"], function_key)
    lines = []
    for rows in groups[:TOP]:
        lines.append(f"{name_of(rows[0])}: different {rows[0]['kind']}")
        lines += (
            f"  {list_named(row['ranks'])}: {first_line(row['variant'], 80)}"
            for row in rows[:MOST_VARIANTS]
        )
        if len(rows) > MOST_VARIANTS:
            lines.append(f"  ... and {counted(len(rows) - MOST_VARIANTS, 'more variant')}")
    if len(groups) > TOP:
        lines.append(f"... and {counted(len(groups) - TOP, 'more function')}; see --json")
    return section("Where ranks compiled differently", lines)
