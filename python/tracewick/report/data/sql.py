"""DuckDB over a trace's tables, shut off from the network and from files."""

from __future__ import annotations

import tempfile
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tracewick.report.optional import require

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from tracewick.report.data.table import Table

SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
}


@contextmanager
def connected(tables: Mapping[str, Table]) -> Iterator[Any]:
    """A connection in which each table is a view, which costs nothing until it is scanned."""
    duckdb = require("duckdb", "query")
    # A sort or join that outgrows memory spills here. DuckDB's own folder would be readable by all.
    with (
        tempfile.TemporaryDirectory(prefix="tracewick-") as spill,
        duckdb.connect(config={**SETTINGS, "temp_directory": spill}) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        for name, table in tables.items():
            connection.register(name, table)
        yield connection


def distinct_names(names: Sequence[str]) -> list[str]:
    """Renames repeats to `name_1` and so on. A join can repeat a name, but a JSON object cannot."""
    result: list[str] = []
    for name in names:
        chosen, number = name, 0
        while chosen in result or (number and chosen in names):
            number += 1
            chosen = f"{name}_{number}"
        result.append(chosen)
    return result


def fetch_arrow(tables: Mapping[str, Table], statement: str) -> Any:
    with connected(tables) as connection:
        pyarrow = require("pyarrow", "query")
        relation = connection.sql(statement)
        if relation is None:
            return pyarrow.table({})
        result = pyarrow.table(relation)
    columns = [_as_integers(pyarrow, column) for column in result.columns]
    return pyarrow.table(columns, names=distinct_names(result.column_names))


def _as_integers(pyarrow: Any, column: Any) -> Any:
    """Casts DuckDB's 128-bit sums, which reach Arrow as decimals, to int64 where they fit."""
    if column.type != pyarrow.decimal128(38, 0):
        return column
    try:
        return column.cast(pyarrow.int64())
    except pyarrow.ArrowInvalid:
        return column
