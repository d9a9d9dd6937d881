"""A table that Arrow's consumers can read, and that prints a preview of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from tracewick import _core
from tracewick.report.data import display
from tracewick.report.optional import require

if TYPE_CHECKING:
    from collections.abc import Callable


class Table(ABC):
    """Give it to `pyarrow.table`, `polars.DataFrame` or DuckDB, any number of times."""

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def __arrow_c_schema__(self) -> object: ...

    @abstractmethod
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

    @abstractmethod
    def _preview(self) -> display.Preview: ...

    def to_pandas(self) -> Any:
        """A DataFrame on the same buffers. Times stay integers where a column has nulls."""
        pyarrow = require("pyarrow", "to_pandas")
        pandas = require("pandas", "to_pandas")
        return pyarrow.table(self).to_pandas(types_mapper=pandas.ArrowDtype)

    def __repr__(self) -> str:
        return display.as_text(self._preview())

    def _repr_html_(self) -> str:
        return display.as_html(self._preview())


def head(table: _core.ArrowTable, limit: int = 2**62) -> tuple[list[_core.AnyRow], int]:
    """Returns the first rows and a count of rows.

    Like pyarrow, it raises OSError for a bad file.
    """
    try:
        return table.head(limit)
    except _core.FileError as error:
        raise OSError(str(error)) from None


class TraceTable(Table):
    def __init__(
        self,
        native: _core.ArrowTable,
        streamed: bool = False,
        make: Callable[[], _core.ArrowTable] | None = None,
    ) -> None:
        """If `make` is given, `native` has only the columns, and `make` builds the rows later."""
        self._native = native
        self._streamed = streamed
        self._make = make

    @property
    def columns(self) -> list[str]:
        return self._native.columns

    def __arrow_c_schema__(self) -> object:
        return self._native.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # The protocol lets a producer ignore the requested schema; the consumer then casts.
        return self._filled().stream()

    def _filled(self) -> _core.ArrowTable:
        if make := self._make:
            self._native, self._make = make(), None
        return self._native

    def _preview(self) -> display.Preview:
        rows, size = head(self._filled(), display.ROWS)
        # Counting the rows of a stream would take reading all of it.
        total = None if self._streamed and size > display.ROWS else size
        cells = [list(row.values()) for row in rows]
        return display.Preview(self._native.name, self.columns, cells, total)


class QueryResult(Table):
    def __init__(self, result: Any) -> None:
        """`result` is a pyarrow table."""
        self._result = result

    @property
    def columns(self) -> list[str]:
        return list(self._result.column_names)

    def __arrow_c_schema__(self) -> object:
        return self._result.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._result.__arrow_c_stream__(requested_schema)

    def _preview(self) -> display.Preview:
        rows = self._result.slice(0, display.ROWS).to_pylist()
        cells = [list(row.values()) for row in rows]
        return display.Preview("query", self.columns, cells, self._result.num_rows)
