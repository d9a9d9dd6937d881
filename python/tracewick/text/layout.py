"""Numbers, names and columns, as the text reports show them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from tracewick._core import Row

WIDTH = 110
TOP = 10
BAR_WIDTH = 30


def printable(text: str) -> str:
    """Escapes whatever a terminal would obey instead of show."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    """Cuts the middle, since names differ at either end."""
    if len(text) <= width:
        return text
    tail = (width - 3) // 3
    return f"{text[: width - 3 - tail]}...{text[len(text) - tail :]}"


def first_line(text: str, width: int = WIDTH - 4) -> str:
    line = text.strip().partition("\n")[0].rstrip(" .")
    return line if len(line) <= width else f"{line[: width - 3]}..."


def wrapped(text: str, width: int = WIDTH - 4) -> list[str]:
    lines: list[str] = []
    for word in printable(text).split(" "):
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def duration(nanoseconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    size = abs(nanoseconds)
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if size >= scale * 0.9995:
            digits = 0 if size >= 99.95 * scale else 1 if size >= 9.995 * scale else 2
            return f"{nanoseconds / scale:,.{digits}f} {unit}"
    return f"{nanoseconds:.0f} ns" if nanoseconds else "0"


def byte_size(count: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} B"


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def top_of(title: str, shown: int, count: int) -> str:
    return f"{title} (top {shown} of {count:,})" if count > shown else title


def loss_line(loss: Row) -> str:
    return f"{loss['kind']}: {loss['count']:,} {loss['meaning']}"


def median(values: Iterable[float]) -> float:
    # The statistics module takes longer to import than a small report takes to make.
    ordered = sorted(values)
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2


def short_path(file: str) -> str:
    return "/".join(file.split("/")[-2:])


def located(name: str, file: str, line: int) -> str:
    """`forward (modules/linear.py:124)`"""
    return f"{name} ({short_path(file)}:{line})" if file else name


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """The rows that agree in `keys`, in the order of each group's first."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def owner_of(row: Row) -> str:
    return f"pid {row['pid']}" if row["rank"] is None else f"rank {row['rank']}"


def bars(parts: dict[str, float]) -> list[str]:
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
