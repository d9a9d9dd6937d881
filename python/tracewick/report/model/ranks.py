"""Formats and parses sets of ranks: `0-3,7` in tables, and `ranks 0-3, 7` in sentences."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

MOST_RUNS = 4


def _runs(ranks: Iterable[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][-1] == rank - 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    return runs


def _spelled(run: list[int]) -> str:
    return f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])


def rank_list(ranks: Iterable[int]) -> str:
    return ",".join(map(_spelled, _runs(ranks)))


def ranks_in(listed: str) -> list[int]:
    """The inverse of `rank_list`."""
    runs = (run.split("-") for run in listed.split(",") if run)
    return [rank for run in runs for rank in range(int(run[0]), int(run[-1]) + 1)]


def ranks_named(ranks: Iterable[int]) -> str:
    """Returns `ranks 0-3, 7`. Ranks beyond the first few runs are only counted."""
    runs = _runs(ranks)
    noun = "ranks" if sum(map(len, runs)) > 1 else "rank"
    more = sum(map(len, runs[MOST_RUNS:]))
    shown = ", ".join(map(_spelled, runs[:MOST_RUNS]))
    return f"{noun} {shown}" + (f" and {more:,} more" if more else "")


def list_named(listed: str) -> str:
    return ranks_named(ranks_in(listed)) if listed else "an unknown rank"
