"""What `tracewick diff` says of memory."""

from __future__ import annotations

from tracewick.report.findings.comparison import fails_peak_gate, gated_peak, newly_failed
from tracewick.report.model.memory import CATEGORIES
from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.wording import byte_size, capitalized, located

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Diff, HolderChangeRow, PeakChangeRow

# Resident memory differs by some per cent between equal runs.
NOTABLE_RESIDENT_CHANGE = 0.1
LEAST_SHARE = 0.005


def _peak(row: PeakChangeRow) -> str:
    subject = "resident memory" if row["device"] == "resident" else f"tensors on {row['device']}"
    sizes = f"{byte_size(row['before_bytes'])} -> {byte_size(row['after_bytes'])}"
    return (
        f"the peak of {subject}: {sizes} ({row['change_bytes'] / (row['before_bytes'] or 1):+.1%})"
    )


def peak_sentences(tables: Diff) -> list[str]:
    return [
        f"{capitalized(_peak(row))}."
        for row in tables["memory"]
        if row["device"] != "resident"
        or abs(row["change_bytes"]) > NOTABLE_RESIDENT_CHANGE * row["before_bytes"]
    ]


def _cells(row: HolderChangeRow) -> tuple[str, ...]:
    place = (
        f" from {located(row['name'], row['file'] or '', row['line'] or 0)}" if row["name"] else ""
    )
    return (
        ("-" if row["change_bytes"] < 0 else "+") + byte_size(abs(row["change_bytes"])),
        byte_size(row["before_bytes"]),
        byte_size(row["after_bytes"]),
        f"{CATEGORIES[row['category']]} on {row['device']}{place}",
    )


def holder_changes(tables: Diff) -> list[str]:
    least = {row["device"]: LEAST_SHARE * row["before_bytes"] for row in tables["memory"]}
    rows = [
        row for row in tables["memory_holders"] if abs(row["change_bytes"]) > least[row["device"]]
    ]
    lines = columns(("change", "before", "after", ""), map(_cells, rows[:TOP])) if rows else []
    return section(top_of("Changes in what holds the peak", TOP, len(rows)), lines)


def gate_sentence(tables: Diff, limit: float) -> str:
    peak = gated_peak(tables)
    if newly_failed(tables["summary"][0]):
        return "memory gate failed: the run after failed"
    if peak is None:
        return (
            "memory gate failed: the runs have no peak in common; record both with --extras memory"
        )
    verdict, side = ("failed", "above") if fails_peak_gate(tables, limit) else ("passed", "within")
    return f"memory gate {verdict}: {_peak(peak)}, {side} the limit of {100 * limit:g}%"
