"""Lines, columns and sections of the text reports."""

from __future__ import annotations

from tracewick.wording import duration, percent, printable, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from tracewick.report.model.tables import LossRow, RunLossRow

WIDTH = 110
TOP = 10
BAR_WIDTH = 30


def wrapped(text: str, width: int = WIDTH - 4) -> list[str]:
    lines: list[str] = []
    for word in printable(text).split(" "):
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def top_of(title: str, shown: int, count: int) -> str:
    return f"{title} (top {shown} of {count:,})" if count > shown else title


def loss_line(loss: LossRow | RunLossRow) -> str:
    return f"{loss['kind']}: {loss['count']:,} {loss['meaning']}"


def bars(parts: Mapping[str, float]) -> list[str]:
    """Times by label, each with its share of their sum."""
    whole = sum(parts.values())
    if not whole:
        return []
    return [
        f"{label:26}{duration(part):>9}{percent(part, whole):>8}  "
        + "#" * round(BAR_WIDTH * part / whole)
        for label, part in parts.items()
    ]


def columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Figures aligned right, then one last column of free text, cut to fit."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[at]) for row in cells) for at in range(len(header) - 1)]
    room = max(30, WIDTH - sum(widths) - 2 * len(header))
    return [
        "  ".join([*map(str.rjust, row, widths), shorten(row[-1], room)]).rstrip() for row in cells
    ]


def section(title: str, lines: Iterable[str]) -> list[str]:
    """A title, its indented lines and a blank line; nothing if there are no lines."""
    body = [f"  {printable(line)}".rstrip() for line in lines]
    return [printable(title), *body, ""] if body else []
