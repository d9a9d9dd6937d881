"""What the report's tables say of a process's memory."""

from __future__ import annotations

from tracewick.report.model.rows import grouped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import MemoryHolderRow, MemoryRow, Report

CATEGORIES = {
    "parameter": "parameters",
    "gradient": "gradients",
    "optimizer": "optimiser state",
    "activation": "activations",
    "other": "other tensors",
}
PHASES = {
    "data": "data loading",
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the optimiser",
    "evaluation": "an evaluation",
    "checkpoint": "a checkpoint",
}


def holders_of(peak: MemoryRow, tables: Report, when: str = "peak") -> list[MemoryHolderRow]:
    wanted = peak["process"], peak["device"], when
    return [
        row
        for row in tables["memory_holders"]
        if (row["process"], row["device"], row["when"]) == wanted
    ]


def fullest(tables: Report, process: int | None = None) -> MemoryRow | None:
    """Returns the highest peak among the devices whose memory holders are known.

    GPUs take precedence, since a GPU runs out of memory before its host does.
    """
    known = {(row["process"], row["device"]) for row in tables["memory_holders"]}
    rows = [
        row
        for row in tables["memory"]
        if (row["process"], row["device"]) in known and process in (None, row["process"])
    ]
    return max(rows, key=lambda row: (row["device"] != "cpu", row["peak_bytes"]), default=None)


def by_line(holders: list[MemoryHolderRow]) -> list[tuple[int, MemoryHolderRow]]:
    """Returns the total bytes and the largest row of each line and category, largest first."""
    lines = grouped(
        holders,
        lambda row: (
            row["category"],
            row["file"],
            row["line"],
            row["name"] or row["operator"],
            row["earlier"],
        ),
    )
    sums = [(sum(row["bytes"] for row in rows), rows[0]) for rows in lines]
    return sorted(sums, key=lambda pair: -pair[0])


def by_category(holders: list[MemoryHolderRow]) -> list[tuple[int, str]]:
    """Returns the total bytes and the label of each category, largest first."""
    labels = grouped(holders, lambda row: (row["earlier"], row["category"]))
    sums = [(sum(row["bytes"] for row in rows), label_of(rows[0])) for rows in labels]
    return sorted(sums, reverse=True)


def label_of(row: MemoryHolderRow) -> str:
    return "tensors from before the trace" if row["earlier"] else CATEGORIES[row["category"]]
