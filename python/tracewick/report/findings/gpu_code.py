"""Names the host code for which a GPU waited."""

from __future__ import annotations

from tracewick.wording import located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.findings.stakes import Code
    from tracewick.report.model.tables import GpuIdleRow, Report

MOST_NAME = 70


def calling_code(row: GpuIdleRow, tables: Report) -> Code:
    """Returns the calling function with its running line, or else with the line of its `def`."""
    code = row["caller_name"], row["caller_file"]
    for cost in tables["loop_costs"]:
        if (cost["name"], cost["file"]) == code and cost["kind"] != "model":
            return *code, cost["line"]
    return *code, row["caller_line"]


def caller_of(row: GpuIdleRow, tables: Report) -> str:
    name, file, line = calling_code(row, tables)
    if line == row["caller_line"]:
        return shorten(row["caller_label"] or "", MOST_NAME)
    return located(shorten(name or "", MOST_NAME), file or "", line or 0)


def host_code(row: GpuIdleRow, tables: Report) -> str:
    """`aten::item in train (main.py:12)`"""
    if row["caller"] is not None and row["caller"] == row["name"]:
        return caller_of(row, tables)
    name = "the DataLoader" if row["activity"] == "data" else row["label"]
    name = shorten(name or "host code between operators", MOST_NAME)
    return name if row["caller"] is None else f"{name} in {caller_of(row, tables)}"
