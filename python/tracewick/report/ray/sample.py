"""Brings a few files to the driver, for a page's timeline and flame graph."""

from __future__ import annotations

from pathlib import Path

from tracewick.report.ray import tasks
from tracewick.report.ray.files import File
from tracewick.report.ray.pool import Call, Failure, Pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

MOST_FILES = 8
MOST_COPIED_BYTES = 1 << 30


def _by_interest(tables: Report, found: list[File]) -> list[File]:
    """Orders the files: the lowest rank, then stragglers and their peers, then the rest.

    The lowest rank comes first because its clock is the reference.
    """
    rows = sorted(tables["processes"], key=lambda row: (row["rank"] is None, row["rank"] or 0))
    rows.sort(key=lambda row: row["step_source"] is None)
    named = [row["rank"] for row in rows[:1]]
    named += (row[key] for row in tables["stragglers"] for key in ("rank", "peer_rank"))
    named += (row["rank"] for row in tables["findings"] if row["rank"] is not None)
    main = {row["rank"]: row for row in reversed(rows)}
    chosen = [main[rank] for rank in named if rank in main] + rows
    # A process's id is the position of its file, plus a multiple of the number of files.
    files = (found[row["process"] % len(found)] for row in chosen)
    return list({id(file): file for file in files}.values())


def _copy(pool: Pool, file: File, copy: Path) -> bool:
    copy.parent.mkdir()
    with copy.open("wb") as output:
        for offset in range(0, file.size, tasks.PIECE_BYTES):
            (piece,) = pool.map(tasks.read_piece, [Call((file.path, offset), file.nodes)])
            if isinstance(piece, Failure):
                return False
            output.write(piece)
    return True


def fetch(pool: Pool, tables: Report, found: list[File], folder: Path) -> list[str]:
    """Returns local paths of the chosen files. Those on other nodes are copied into `folder`."""
    paths: list[str] = []
    room = MOST_COPIED_BYTES
    for at, file in enumerate(_by_interest(tables, found)):
        copy = folder / str(at) / Path(file.path).name
        if file.is_here:
            paths.append(file.path)
        elif (file.size <= room or not paths) and _copy(pool, file, copy):
            paths.append(str(copy))
            room -= file.size
        if len(paths) == MOST_FILES:
            break
    return paths
