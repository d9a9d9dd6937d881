"""The lines at which a function is defined.

A trace can name any path, so only a few lines of a Python file are given out, and only if they
begin that function or module.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from tracewick.settings.folder import SOURCES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.tables import NameRow


SHOWN_LINES = 12
MOST_BYTES = 8 << 20
MOST_COLUMNS = 300
KEYWORD_LINES = 3  # A lambda's or comprehension's keyword is sought in this many lines.
KEYWORDS = {
    "<module>": "",
    "<lambda>": "lambda",
    **dict.fromkeys(("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"), "for "),
}


def _lines(path: Path) -> list[str]:
    try:
        path = path.resolve()
        if path.suffix != ".py" or not path.is_file() or path.stat().st_size > MOST_BYTES:
            return []
        return path.read_text(encoding="utf-8", errors="replace").split("\n")
    except (OSError, ValueError, RuntimeError):
        return []


def _defines(lines: list[str], function: str) -> bool:
    """Whether the lines begin the definition of `function`.

    A function begins at its first decorator. Other code is recognised by its keyword.
    """
    name = function.rpartition(".")[2]
    if name in KEYWORDS:
        return any(KEYWORDS[name] in line for line in lines[:KEYWORD_LINES])
    definition = re.compile(rf"\s*(async\s+def|def|class)\s+{re.escape(name)}\b")
    starts = lines[:1] and (definition.match(lines[0]) or lines[0].lstrip().startswith("@"))
    return bool(starts) and any(map(definition.match, lines))


def source_of(name: NameRow, traces: Sequence[str]) -> list[str]:
    """The first lines of a function. A copy of its file in one of the traces is preferred.

    The list is empty if the file is not here, or has changed so that the function has moved.
    """
    file, line = Path(name["file"]), name["line"]
    below_root = os.path.normpath(f"/{file}").lstrip("/")
    paths = [Path(trace, SOURCES, below_root) for trace in traces]
    # torch.profiler cuts the entries of sys.path off its paths.
    paths += [folder / file for folder in ([""] if file.is_absolute() else ["", *sys.path])]
    for path in paths:
        lines = _lines(path)[max(line - 1, 0) :][:SHOWN_LINES]
        if _defines(lines, name["text"]):
            return [text[:MOST_COLUMNS] for text in lines]
    return []
