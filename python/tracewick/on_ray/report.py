"""The driver's part of `report --ray`."""

from __future__ import annotations

import zlib

from tracewick import _core
from tracewick.on_ray import files, tasks
from tracewick.on_ray.pool import Failure, Pool

Owner = tuple[int, int | None]  # A pid and its rank.
RETRY = "Try again, or copy it to a node that is up."


def read(
    pool: Pool, paths: list[str], progress: _core.Progress
) -> tuple[_core.Tables, dict[Owner, files.File]]:
    """The report's tables, and the file of each process."""
    found, unsearched = files.find(pool, paths)
    progress.expect(len(found))
    joiner = _core.Joiner()
    owners: dict[Owner, files.File] = {}
    summaries = pool.map(tasks.summarize, [file.call() for file in found])
    for file, summary in zip(found, summaries, strict=True):
        if isinstance(summary, Failure):
            joiner.add_unreadable(file.path, f"{summary.cause}. {RETRY}")
        else:
            owners.update(dict.fromkeys(joiner.add(zlib.decompress(summary)), file))
        progress.advance(1)
    for failure in unsearched:
        cause = f"{failure.cause}, so any files that only it has are missing"
        joiner.add_unreadable(paths[0], f"{cause}. {RETRY}")

    def ask(asked: list[tuple[int, bytes]]) -> list[bytes | None]:
        answers = pool.map(tasks.answer, [found[part].call(questions) for part, questions in asked])
        return [None if isinstance(answer, Failure) else answer for answer in answers]

    return joiner.finish(ask), owners
