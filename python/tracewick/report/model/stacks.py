"""The rows of `status` by process and thread."""

from __future__ import annotations

from tracewick.report.model.ranks import ranks_in
from tracewick.report.model.rows import grouped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import FrameRow, Status


RANGE = "user_annotation"


def threads_by_process(tables: Status) -> dict[int, list[list[FrameRow]]]:
    """Returns the frames of each process's threads, with the loop's thread first."""
    return {
        frames[0]["process"]: grouped(frames, lambda frame: frame["tid"])
        for frames in grouped(tables["frames"], lambda frame: frame["process"])
    }


def calls_among(frames: list[FrameRow]) -> list[FrameRow]:
    return [frame for frame in frames if frame["category"] != RANGE]


def ranges_among(frames: list[FrameRow]) -> list[str]:
    return [frame["name"] for frame in frames if frame["category"] == RANGE]


def missing_ranks(tables: Status) -> set[int]:
    lists = {call["missing_ranks"] for call in tables["open_collectives"]}
    return {rank for listed in lists for rank in ranks_in(listed)}
