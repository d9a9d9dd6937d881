"""The report's sections on what a budget or a pause left out, and what snapshots saved."""

from __future__ import annotations

from tracewick.report.model.rows import has_loss, owner_of
from tracewick.report.text.layout import TOP, columns, section, wrapped
from tracewick.wording import capitalized, counted, duration, percent, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report

MOST_NAMED = 6
MOST_MUTED = 3
# The kinds of detail that a budget can switch off, by the loss that records it.
SAMPLED_DETAILS = {
    "calls_sampled": "Calls",
    "operators_sampled": "operators",
    "gpu_sampled": "GPU records",
}


def left_out(tables: Report) -> list[str]:
    lines = []
    muted = sorted(
        (row for row in tables["functions"] if row["muted"]), key=lambda row: -row["self_ns"]
    )
    if muted:
        names = ", ".join(shorten(row["name"], 28) for row in muted[:MOST_MUTED])
        more = f" and {len(muted) - MOST_MUTED:,} more" if len(muted) > MOST_MUTED else ""
        lines.append(f"Muted for the budget: {names}{more}.")
    off = [label for loss, label in SAMPLED_DETAILS.items() if has_loss(tables, loss)]
    detail = " and ".join(filter(None, (", ".join(off[:-1]), *off[-1:])))
    gaps = {"operators": f"{capitalized(detail)} were off", "paused": "The recording was paused"}
    for kind, words in gaps.items():
        if rows := [row for row in tables["gaps"] if row["kind"] == kind]:
            time, whole = (sum(row[key] for row in rows) for key in ("total_ns", "recording_ns"))
            where = counted(len(rows), "process")
            lines.append(f"{words} for {percent(time, whole)} of the time in {where}.")
    whole, steps = (sum(row[key] for row in tables["history"]) for key in ("split_steps", "steps"))
    if tables["gaps"] and steps:
        lines.append(f"Steps with all their events: {whole:,} of {steps:,}.")
    return section("Left out", lines)


def unanalysed(tables: Report) -> list[str]:
    rows = tables["unanalysed_tracks"]
    if not rows:
        return []
    names = dict.fromkeys(
        row["process_name"] or row["name"] or f"thread {row['tid']}" for row in rows
    )
    listed = ", ".join(shorten(name, 40) for name in list(names)[:MOST_NAMED])
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return [
        *wrapped(
            f"Not analysed: {counted(len(rows), 'track')} ({listed}{more}). Their events are not "
            "Python, operators, or CUDA or ROCm work, so they have only totals by name, and no "
            "busy or idle time."
        ),
        "",
    ]


def snapshots(tables: Report) -> list[str]:
    """Snapshots are listed only if the ring has wrapped, since all events are held until then."""
    if not has_loss(tables, "ring_overwritten"):
        return []
    rows = [row for row in tables["snapshots"] if row["held_ns"]]
    if not rows:
        return []
    origin = min(row["start_ns"] for row in tables["processes"])
    longest = sorted(rows, key=lambda row: -row["duration_ns"])[:TOP]
    cells = (
        (
            duration(row["start_ns"] - origin),
            duration(row["duration_ns"]),
            percent(row["held_ns"], row["duration_ns"]),
            owner_of(row, tables),
            row["reason"],
        )
        for row in sorted(longest, key=lambda row: row["start_ns"])
    )
    title = "Snapshots" + (f" (the longest {TOP} of {len(rows):,})" if len(rows) > TOP else "")
    return section(title, columns(("from", "for", "held", "process", "reason"), cells))
