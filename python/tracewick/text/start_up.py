"""The report's sections on the time before the first steady step, and on named phases."""

from __future__ import annotations

from tracewick.text.layout import TOP, bars, columns, counted, duration, owner_of, section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

PARTS = {
    "import_ns": "imports",
    "compile_ns": "compilation",
    "warm_up_ns": "warm-up steps",
    "other_ns": "the rest",
}


def start_up(tables: Tables) -> list[str]:
    rows = tables["start_up"]
    rows = [row for row in rows if row["first_steady_step"] is not None] or rows
    if not rows:
        return []
    slowest = max(rows, key=lambda row: row["duration_ns"])
    step = slowest["first_steady_step"]
    until = "the last compilation ended" if step is None else f"step {step}, the first steady one"
    title = f"Start-up: {duration(slowest['duration_ns'])} until {until}"
    if len(rows) > 1:
        title += f" ({owner_of(slowest)}, the slowest of {len(rows):,})"
    return section(title, bars({label: slowest[key] for key, label in PARTS.items()}))


def _by_path(phases: list[Row]) -> dict[tuple[str, ...], dict[str, list[Row]]]:
    """Each phase under the names of those around it, and then by process; outer ones first."""
    found: dict[tuple[str, ...], dict[str, list[Row]]] = {}
    paths: dict[str, tuple[str, ...]] = {}
    for row in sorted(phases, key=lambda row: row["start_ns"]):
        owner = f"{row['rank']} {row['pid']}"
        path = paths[owner] = (*paths.get(owner, ())[: row["depth"]], row["name"])
        found.setdefault(path, {}).setdefault(owner, []).append(row)
    places = {path: place for place, path in enumerate(found)}
    order = sorted(found, key=lambda path: [places[path[: at + 1]] for at in range(len(path))])
    return {path: found[path] for path in order}


def _phase_cells(path: tuple[str, ...], processes: list[list[Row]]) -> tuple[str, ...]:
    rows = max(processes, key=lambda rows: sum(row["duration_ns"] for row in rows))
    notes = []
    if len(rows) > 1:
        notes.append(f"{len(rows):,} times")
    if len(processes) > 1:
        notes.append(f"{owner_of(rows[0])}, the slowest of {len(processes):,}")
    if any(row["open"] for rows in processes for row in rows):
        notes.append("unfinished")
    return (
        duration(sum(row["duration_ns"] for row in rows)),
        duration(sum(row["compile_ns"] for row in rows)),
        "  " * (len(path) - 1) + path[-1] + (f" ({'; '.join(notes)})" if notes else ""),
    )


def phases(tables: Tables) -> list[str]:
    cells = [
        _phase_cells(path, list(processes.values()))
        for path, processes in _by_path(tables["phases"]).items()
    ]
    if not cells:
        return []
    lines = columns(("time", "compiling", "phase"), cells[: 2 * TOP])
    if len(cells) > 2 * TOP:
        lines.append(f"... and {counted(len(cells) - 2 * TOP, 'later phase')}; see --json")
    return section("Named phases", lines)
