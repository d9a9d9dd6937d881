"""The report's sections on the time before the first steady step, and on named phases."""

from __future__ import annotations

from tracewick.report.model.parts import START_UP_PARTS
from tracewick.report.model.rows import owner_of
from tracewick.report.text.layout import TOP, bars, columns, section
from tracewick.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import PhaseRow, Report


def start_up(tables: Report) -> list[str]:
    rows = tables["start_up"]
    rows = [row for row in rows if row["first_steady_step"] is not None] or rows
    if not rows:
        return []
    slowest = max(rows, key=lambda row: row["duration_ns"])
    step = slowest["first_steady_step"]
    until = "the last compilation ended" if step is None else f"step {step}, the first steady one"
    title = f"Start-up: {duration(slowest['duration_ns'])} until {until}"
    if len(rows) > 1:
        title += f" ({owner_of(slowest, tables)}, the slowest of {len(rows):,})"
    return section(title, bars({label: slowest[key] for key, label in START_UP_PARTS.items()}))


def _by_path(phases: list[PhaseRow]) -> dict[tuple[str, ...], dict[int, list[PhaseRow]]]:
    """Groups the phases by their path of enclosing names and by process, outer phases first."""
    found: dict[tuple[str, ...], dict[int, list[PhaseRow]]] = {}
    paths: dict[int, tuple[str, ...]] = {}
    for row in sorted(phases, key=lambda row: row["start_ns"]):
        owner = row["process"]
        path = paths[owner] = (*paths.get(owner, ())[: row["depth"]], row["name"])
        found.setdefault(path, {}).setdefault(owner, []).append(row)
    places = {path: place for place, path in enumerate(found)}
    order = sorted(found, key=lambda path: [places[path[: at + 1]] for at in range(len(path))])
    return {path: found[path] for path in order}


def _phase_cells(
    path: tuple[str, ...], processes: list[list[PhaseRow]], tables: Report
) -> tuple[str, ...]:
    rows = max(processes, key=lambda rows: sum(row["duration_ns"] for row in rows))
    notes = []
    if len(rows) > 1:
        notes.append(f"{len(rows):,} times")
    if len(processes) > 1:
        notes.append(f"{owner_of(rows[0], tables)}, the slowest of {len(processes):,}")
    if any(row["open"] for rows in processes for row in rows):
        notes.append("unfinished")
    return (
        duration(sum(row["duration_ns"] for row in rows)),
        duration(sum(row["compile_ns"] for row in rows)),
        "  " * (len(path) - 1) + path[-1] + (f" ({'; '.join(notes)})" if notes else ""),
    )


def phases(tables: Report) -> list[str]:
    cells = [
        _phase_cells(path, list(processes.values()), tables)
        for path, processes in _by_path(tables["phases"]).items()
    ]
    if not cells:
        return []
    lines = columns(("time", "compiling", "phase"), cells[: 2 * TOP])
    if len(cells) > 2 * TOP:
        lines.append(f"... and {counted(len(cells) - 2 * TOP, 'later phase')}; see --json")
    return section("Named phases", lines)
