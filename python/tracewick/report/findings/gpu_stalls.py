"""The sentence on a stalled GPU, which `status` and the report share."""

from __future__ import annotations

from tracewick.report.findings.job_state import MOST_NAME, title
from tracewick.wording import counted, duration, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report, Status, UnfinishedWorkRow

# In a live job, anything shorter is most likely just a long kernel.
LEAST_LIVE_NS = 2_000_000_000


def stalled_work(state: Report | Status) -> list[UnfinishedWorkRow]:
    """Returns each stalled process's GPU work. Work that waits for no other rank comes first."""
    live = {row["process"] for row in state["processes"] if row["state"] == "running"}
    first: dict[int, UnfinishedWorkRow] = {}
    for row in state["unfinished_gpu_work"]:
        time = row["duration_ns"]
        if time is not None and (time >= LEAST_LIVE_NS or row["process"] not in live):
            first.setdefault(row["process"], row)
    return sorted(first.values(), key=lambda row: (row["communicates"], -(row["duration_ns"] or 0)))


def stall_sentence(state: Report | Status) -> str:
    """The result is empty if no GPU is stalled, or if the waits in collectives explain it."""
    rows = stalled_work(state)
    if not rows or (rows[0]["communicates"] and state["open_collectives"]):
        return ""
    work = rows[0]
    process = next(row for row in state["processes"] if row["process"] == work["process"])
    what = ("the kernel " if work["category"] == "kernel" else "") + shorten(
        work["name"], MOST_NAME
    )
    time = duration(work["duration_ns"] or 0)
    is_live = process["state"] == "running"
    how = f"has run for {time} without ending" if is_live else f"had not ended after {time}"
    text = f"On GPU {work['device']} of {title([process])}, {what} {how}."
    if callers := " in ".join(filter(None, (work["operator_name"], work["function"]))):
        text += f" It was launched by {callers}."
    if others := sum(row["communicates"] == work["communicates"] for row in rows[1:]):
        text += f" GPUs stand still in {counted(others, 'more process')}."
    return text
