"""The peaks of tensors' memory, and what holds it."""

from __future__ import annotations

from tracewick.report.findings.holders import moment_of, place_of
from tracewick.report.model.memory import by_category, by_line, fullest, holders_of, label_of
from tracewick.report.model.rows import owner_of
from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.wording import byte_size, counted, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import MemoryRow, Report

MOST_DEVICES = 8
LEAST_SHARE = 0.005


def _remarks(row: MemoryRow, tables: Report) -> str:
    device = row["process"], row["device"]
    retries = [
        one["retries"] for one in tables["gpu_memory"] if (one["process"], one["device"]) == device
    ]
    remarks = (
        "beyond what was held at the start" if row["relative"] else "",
        f"{byte_size(row['reserved_bytes'])} reserved" if row["reserved_bytes"] else "",
        f"the cache was emptied {counted(max(retries), 'time')} to make room"
        if any(retries)
        else "",
    )
    return "".join(f", {remark}" for remark in remarks if remark)


def peaks(tables: Report) -> list[str]:
    rows = sorted(tables["memory"], key=lambda row: -row["peak_bytes"])
    cells = (
        (
            byte_size(row["peak_bytes"]),
            f"{owner_of(row, tables)}, device {row['device']}{_remarks(row, tables)}",
        )
        for row in rows[:MOST_DEVICES]
    )
    title = top_of("Peak memory allocated", MOST_DEVICES, len(rows))
    return section(title, columns(("peak", "where"), cells) if rows else [])


def _holders(peak: MemoryRow, tables: Report, when: str, title: str) -> list[str]:
    holders = holders_of(peak, tables, when)
    whole = sum(row["bytes"] for row in holders)
    if not whole:
        return []
    if len({row["process"] for row in tables["memory"]}) > 1:
        title += f", {owner_of(peak, tables)}"
    least = LEAST_SHARE * whole
    shares = ", ".join(
        f"{label} {size / whole:.0%}" for size, label in by_category(holders) if size >= least
    )
    cells = (
        (
            byte_size(size),
            percent(size, whole),
            label_of(row) + (f" from {place}" if (place := place_of(row)) else ""),
        )
        for size, row in by_line(holders)[:TOP]
        if size >= least
    )
    return section(f"{title}: {byte_size(whole)}", [shares, *columns(("size", "share", ""), cells)])


def at_peak(tables: Report) -> list[str]:
    peak = fullest(tables)
    if peak is None:
        return []
    beyond = ", beyond those at the start" if peak["relative"] else ""
    return _holders(
        peak, tables, "peak", f"Tensors on {peak['device']} at their peak{moment_of(peak)}{beyond}"
    )


def at_end(tables: Report) -> list[str]:
    peak = fullest(tables)
    return _holders(peak, tables, "end", f"Tensors on {peak['device']} at the end") if peak else []
