"""How compilations are named and added up, for the findings and for the report."""

from __future__ import annotations

from tracewick.report.model.rows import by_process
from tracewick.wording import located, short_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import CompilationRow, CompileDifferenceRow, GraphBreakRow

    Compiled = CompilationRow | GraphBreakRow | CompileDifferenceRow


def name_of(row: Compiled) -> str:
    return located(row["label"], row["file"], row["line"])


def function_key(row: Compiled) -> tuple[str, str, int]:
    return row["function"], row["file"], row["line"]


def graph_key(row: CompilationRow) -> tuple[object, ...]:
    return function_key(row), row["id"], row["shape"]


def shape_key(row: CompilationRow) -> tuple[str, bool]:
    return row["shape"], row["symbolic"]


def break_key(row: GraphBreakRow) -> tuple[str, int, str]:
    return row["file"], row["line"], row["reason"]


def time_of(rows: list[CompilationRow]) -> int:
    return sum(row["total_ns"] for row in rows)


def longest_of(rows: list[CompilationRow]) -> CompilationRow:
    return max(rows, key=lambda row: row["total_ns"])


def costliest_process(rows: list[CompilationRow]) -> list[CompilationRow]:
    return max(by_process(rows), key=time_of)


def break_place(row: GraphBreakRow) -> str:
    """The line may be in a callee of the compiled function, so the two are named separately."""
    place = f"{short_path(row['file'])}:{row['line']}" if row["file"] else "somewhere"
    return f"{place}, compiling {row['label']}"
