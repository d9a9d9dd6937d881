from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]
Tables = dict[str, list[Row]]

class FileError(Exception): ...

class Progress:
    @property
    def fraction(self) -> float: ...

def report(paths: Sequence[str], progress: Progress, /) -> Tables: ...
