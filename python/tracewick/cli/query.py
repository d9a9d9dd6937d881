"""`tracewick query`"""

from __future__ import annotations

import argparse
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import IO, Any

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.report.data import display, sql
from tracewick.report.data.trace import Trace
from tracewick.report.model.tables import LossRow
from tracewick.report.optional import MissingExtraError, require
from tracewick.wording import printable

ROWS_AT_A_TIME = 2048
OUTPUT_BYTES_IN_MEMORY = 16 << 20
Chunks = Iterator[list[Sequence[object]]]


def _plain(value: object) -> object:
    """Converts a value for JSON. Values that JSON cannot represent become text."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return str(value)


def _write_json(columns: list[str], chunks: Chunks, out: IO[str]) -> None:
    out.write("[")
    for number, rows in enumerate(chunks):
        objects = [dict(zip(columns, map(_plain, row), strict=True)) for row in rows]
        out.write((", " if number else "") + json.dumps(objects)[1:-1])
    out.write("]\n")


def _write_text(columns: list[str], chunks: Chunks, out: IO[str]) -> None:
    first = next(chunks, [])
    if columns == ["explain_key", "explain_value"]:  # This is a query plan, which takes many lines.
        plans = "\n".join(str(row[1]) for row in chain(first, *chunks))
        out.writelines(f"{printable(line)}\n" for line in plans.splitlines())
        return
    line = display.line_maker(columns, first, cut=sys.stdout.isatty())
    out.write(f"{line(columns)}\n")
    for rows in chain([first], chunks):
        out.write("".join(f"{line(row)}\n" for row in rows))


def _explain(error: Exception, trace: Trace) -> str:
    message = str(error)
    # DuckDB wraps the errors of the trace's reader in text of its own.
    if found := re.search(
        r"(?:as '\w+' failed|get_next failed\(\)|OSError): (?:\w+Error: )?(.*)", message
    ):
        return printable(found[1])
    lines = [printable(line) for line in message.splitlines()]
    if re.match(r"Catalog Error: Table with name", message):
        lines.append(f"The tables are: {', '.join(trace)}")
    return "\n".join(lines)


def _answer(
    duckdb: Any, options: argparse.Namespace, out: IO[str], progress: _core.Progress
) -> list[LossRow] | str:
    """Returns the losses in what was read, or why the query failed."""
    dataset = _core.Dataset.open_cut(options.traces, _core.Cut(None, None, None, []), "", progress)
    trace = Trace(dataset, options.traces)
    try:
        with sql.connected(trace) as connection:
            result = connection.execute(options.sql)
            described = result.description if result is not None else None
            columns = sql.distinct_names([column[0] for column in described or []])
            chunks: Chunks = iter(lambda: result.fetchmany(ROWS_AT_A_TIME) if columns else [], [])
            (_write_json if options.json else _write_text)(columns, chunks, out)
    except (duckdb.Error, OSError) as error:
        return _explain(error, trace)
    return dataset.known_losses()


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "query",
        "Run SQL on a trace's tables, with DuckDB.",
        epilog="`SHOW TABLES` lists the tables, and `DESCRIBE slices` the columns of one.",
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("sql", metavar="SQL", help="such as 'SELECT name FROM slices LIMIT 5'")
    parser.add_argument("--json", action="store_true", help="print a list of objects, one a row")
    options = parser.parse_args(arguments)
    if not options.sql.strip("; \t\n"):
        parser.error("the SQL is empty")
    try:
        options.sql.encode()
        duckdb = require("duckdb", "query")
    except UnicodeEncodeError:
        parser.error("the SQL is not valid UTF-8")
    except MissingExtraError as error:
        sys.exit(f"tracewick: {error}")

    # The output is buffered, so that a query that fails late prints no partial answer.
    with tempfile.SpooledTemporaryFile(
        OUTPUT_BYTES_IN_MEMORY, "w+", encoding=sys.stdout.encoding, errors="backslashreplace"
    ) as out:
        outcome = reading.read("Querying", lambda progress: _answer(duckdb, options, out, progress))
        if isinstance(outcome, str):
            sys.exit(f"tracewick: {outcome}")
        out.seek(0)
        shutil.copyfileobj(out, sys.stdout)
    sys.stdout.flush()
    reading.warn_of_losses(outcome)
    return 0
