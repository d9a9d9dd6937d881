"""What `tracewick.load` returns."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Final, cast

from tracewick import _core
from tracewick.report.data import display, sql
from tracewick.report.data.table import QueryResult, Table, TraceTable, head
from tracewick.report.findings import with_findings
from tracewick.report.model.tables import Report
from tracewick.report.text.layout import loss_line
from tracewick.wording import counted, printable

# The report's tables that are worked out in Python, from the others.
DERIVED: Final = ("findings", "compile_differences")


def _derive(report: Sequence[_core.ArrowTable]) -> Report:
    return with_findings(cast("Report", {table.name: head(table)[0] for table in report}))


class Trace(Mapping[str, Table]):
    """A trace's tables by name, as `trace["slices"]` or `trace.slices`."""

    def __init__(self, dataset: _core.Dataset, paths: Sequence[str]) -> None:
        self._paths = paths
        self._report = dataset.report_tables()
        self._events = dataset.event_tables()
        self._derived = derived = cache(partial(_derive, self._report))

        def filled(empty: _core.ArrowTable) -> _core.ArrowTable:
            rows = cast("Mapping[str, list[_core.AnyRow]]", derived())[empty.name]
            return empty.with_rows([[row[column] for column in empty.columns] for row in rows])

        self._tables = {table.name: TraceTable(table, streamed=True) for table in self._events}
        for table in self._report:
            make = partial(filled, table) if table.name in DERIVED else None
            self._tables[table.name] = TraceTable(table, make=make)

    def __getitem__(self, name: str) -> Table:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __getattr__(self, name: str) -> Table:
        tables: dict[str, Table] = vars(self).get("_tables", {})
        if name not in tables:
            raise AttributeError(f"a trace has no table {name!r}", name=name, obj=self)
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._tables]

    def query(self, statement: str) -> Table:
        """Runs DuckDB's SQL on the tables, as `tracewick query` does."""
        return QueryResult(sql.fetch_arrow(self, statement))

    def __repr__(self) -> str:
        return printable(f"<tracewick trace {', '.join(self._paths)}: {', '.join(self)}>")

    def _repr_html_(self) -> str:
        """The findings, the losses, and the tables that have rows."""
        derived = self._derived()
        sizes = {table.name: head(table, 0)[1] for table in self._report}
        sizes |= {name: len(derived[name]) for name in DERIVED}
        notes = [f"{row['text']} {row['evidence']}." for row in derived["findings"]]
        notes += map(loss_line, derived["losses"])
        listed = [
            (name, sizes.get(name, "streamed"), ", ".join(table.columns))
            for name, table in self.items()
            if sizes.get(name) != 0
        ]
        empty = [name for name, size in sizes.items() if size == 0]
        title = f"{', '.join(self._paths)}: {counted(sizes['processes'], 'process')}"
        return display.in_notebook(
            f"<p><b>{display.escaped(title)}</b></p>"
            f"<ul>{''.join(f'<li>{display.escaped(note)}</li>' for note in notes)}</ul>"
            + display.html_table(("table", "rows", "columns"), listed, cut=False)
            + (f"<p>Empty: {', '.join(empty)}</p>" if empty else "")
        )


def open_trace(paths: Sequence[str | os.PathLike[str]]) -> Trace:
    given = [os.fsdecode(path) for path in paths]
    try:
        # Files are read later, perhaps from another working directory.
        dataset = _core.Dataset.open([os.path.join(os.getcwd(), path) for path in given])
    except _core.FileError as error:
        raise OSError(str(error)) from None
    return Trace(dataset, given)
