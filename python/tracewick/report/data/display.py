"""Rows as text and as a notebook's HTML. Every cell is escaped for where it goes."""

from __future__ import annotations

import html
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from tracewick.wording import counted, printable, shorten

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

ROWS = 10
CELL_WIDTH = 60


class Preview(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int | None  # None if it is not known.

    def caption(self) -> str:
        if self.total is None:
            return f"{self.title}: the first {len(self.rows)} rows"
        part = f", the first {len(self.rows)} shown" if self.total > len(self.rows) else ""
        return f"{self.title}: {counted(self.total, 'row')}{part}"


def cell_text(value: object) -> str:
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else printable(str(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def line_maker(
    columns: Sequence[str], sample: Sequence[Sequence[object]], cut: bool
) -> Callable[[Sequence[object]], str]:
    """Returns a function that formats a row or the header, in columns that suit the sample."""
    by_column = list(zip(columns, *sample, strict=True))
    widths = [min(CELL_WIDTH, max(len(cell_text(one)) for one in cells)) for cells in by_column]
    aligns = [str.rjust if any(map(_is_number, cells)) else str.ljust for cells in by_column]

    def line(row: Sequence[object]) -> str:
        cells = (shorten(cell_text(one), CELL_WIDTH) if cut else cell_text(one) for one in row)
        placed = zip(aligns, cells, widths, strict=True)
        return "  ".join(align(cell, width) for align, cell, width in placed).rstrip()

    return line


def as_text(preview: Preview) -> str:
    line = line_maker(preview.columns, preview.rows, cut=True)
    return "\n".join([preview.caption(), line(preview.columns), *map(line, preview.rows)])


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _html_cell(tag: str, value: object, right: bool, cut: bool) -> str:
    text = cell_text(value)
    shown = shorten(text, CELL_WIDTH) if cut else text
    style = f"text-align:{'right' if right else 'left'}" + (";white-space:nowrap" if cut else "")
    if value is None:
        style += ";opacity:.5"
    title = f' title="{escaped(text)}"' if shown != text else ""
    return f'<{tag} style="{style}"{title}>{escaped(shown)}</{tag}>'


def in_notebook(content: str) -> str:
    """The classes stop MathJax from reading a name with `$` as TeX."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{content}</div>'


def html_table(columns: Sequence[str], rows: Sequence[Sequence[object]], cut: bool) -> str:
    """Sets no colour, so that it follows the notebook's theme."""
    rights = [any(map(_is_number, cells)) for cells in zip(columns, *rows, strict=True)]

    def row(tag: str, cells: Sequence[object]) -> str:
        placed = zip(cells, rights, strict=True)
        return f"<tr>{''.join(_html_cell(tag, cell, right, cut) for cell, right in placed)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', columns)}</thead><tbody>{body}</tbody></table>"


def as_html(preview: Preview) -> str:
    table = html_table(preview.columns, preview.rows, cut=True)
    return in_notebook(f"<p>{escaped(preview.caption())}</p>{table}")
