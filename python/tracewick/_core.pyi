from collections.abc import Sequence
from enum import Enum
from typing import Any

Row = dict[str, Any]
Tables = dict[str, list[Row]]

class FileError(Exception): ...

class Progress:
    @property
    def fraction(self) -> float: ...

class Cut:
    def __init__(
        self,
        start: int | None,
        end: int | None,
        steps: tuple[int, int] | None,
        ranks: Sequence[tuple[int, int]],
        /,
    ) -> None: ...

class Format(Enum):
    PERFETTO = 0
    CHROME = 1
    CHROME_GZIP = 2
    FOLDED = 3

def diff(before: Sequence[str], after: Sequence[str], progress: Progress, /) -> Tables: ...
def export(
    paths: Sequence[str], cut: Cut, format: Format, output: str, progress: Progress, /
) -> Tables: ...
def outline(files: Sequence[str], /) -> Tables: ...
def status(paths: Sequence[str], progress: Progress, /) -> Tables: ...
def report(paths: Sequence[str], progress: Progress, /) -> Tables: ...
