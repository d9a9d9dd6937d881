"""The driver's part of `report --ray`."""

from __future__ import annotations

import zlib

from tracewick import _core
from tracewick.report.ray import files, tasks
from tracewick.report.ray.pool import Failure, Pool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

RETRY = "Try again, or copy it to a node that is up."


def read(
    pool: Pool, paths: list[str], progress: _core.Progress, is_brief: bool = False
) -> tuple[Report, list[files.File]]:
    """The report's tables, and its files."""
    found, unsearched = files.find(pool, paths)
    progress.expect(len(found))
    joiner = _core.Joiner()

    summaries = pool.map(
        tasks.summarize, [file.call(at, len(found), is_brief) for at, file in enumerate(found)]
    )
    for file, summary in zip(found, summaries, strict=True):
        if isinstance(summary, Failure):
            joiner.add_unreadable(file.path, f"{summary.cause}. {RETRY}")
        else:
            joiner.add(zlib.decompress(summary))
        progress.advance(1)
    for failure in unsearched:
        cause = f"{failure.cause}, so any files that only it has are missing"
        joiner.add_unreadable(paths[0], f"{cause}. {RETRY}")

    def ask(asked: list[tuple[int, bytes]]) -> list[bytes | None]:
        answers = pool.map(tasks.answer, [found[part].call(questions) for part, questions in asked])
        return [None if isinstance(answer, Failure) else answer for answer in answers]

    return joiner.finish(ask), found
