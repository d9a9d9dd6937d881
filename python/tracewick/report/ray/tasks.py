"""What runs on the nodes."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version

from tracewick import _core

DEEPEST_SUBFOLDER = 4  # The search for traces goes this deep.
PIECE_BYTES = 32 << 20


@cache
def release() -> str:
    """The version, with a hash that tells apart builds whose summaries differ."""
    return f"{version('tracewick')} (build {hashlib.sha256(_core.stage_layout()).hexdigest()[:8]})"


def _marks(path: str, depth: int = 0) -> Iterator[object]:
    try:
        status = os.stat(path)
        yield status.st_ino, status.st_ctime_ns
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            yield entry.name, entry.inode()
            if depth < DEEPEST_SUBFOLDER and entry.is_dir():
                yield from _marks(entry.path, depth + 1)
    except OSError as error:
        yield error.errno


def view_of(paths: list[str]) -> bytes:
    """A hash that is equal on nodes that see the very same files. It opens none of them."""
    return hashlib.sha256(ascii([list(_marks(path)) for path in paths]).encode()).digest()


def introduce(paths: list[str]) -> tuple[str, bytes]:
    return release(), view_of(paths)


def survey(paths: list[str]) -> bytes:
    return _core.survey(paths)


def summarize(file: bytes, index: int, count: int, is_brief: bool) -> bytes:
    return zlib.compress(_core.summarize(file, index, count, is_brief), 1)


def answer(file: bytes, questions: bytes) -> bytes:
    return _core.answer(file, questions)


def read_piece(path: str, offset: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(PIECE_BYTES)
