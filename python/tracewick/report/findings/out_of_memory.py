"""Explains out-of-memory failures, and reports one that an allocator snapshot holds."""

from __future__ import annotations

from signal import SIGKILL

from tracewick.report.findings import job_state
from tracewick.report.findings.holders import peak_sentence
from tracewick.report.findings.leaks import EXPLAINED, Survivors
from tracewick.report.findings.stakes import finding
from tracewick.report.model.memory import fullest
from tracewick.report.model.rows import has_loss
from tracewick.wording import byte_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.tables import FindingRow, FirstFailureRow, HistoryRow, Report

OUT_OF_MEMORY = "(out of memory)"
# A process that died with less than this share of its limit free was most likely killed for memory.
NEARLY_FULL = 0.05
# A leak explains the failure if it has reached this share of the memory.
LARGE_LEAK = 0.2


def _last_row(first: FirstFailureRow, tables: Report) -> HistoryRow | None:
    return next(
        (row for row in reversed(tables["history"]) if row["process"] == first["process"]), None
    )


def _fragmentation(requested: int | None, unused: int | None) -> str:
    if requested and unused and unused >= requested:
        return (
            "That would be enough, so the memory is fragmented: set "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        )
    return ""


def _holder(first: FirstFailureRow, tables: Report) -> str:
    if has_loss(tables, "memory_cut_short"):
        return ""
    process, last = first["process"], _last_row(first, tables)
    on_gpu = first["unused_bytes"] is not None
    size = (last and last["allocated_bytes" if on_gpu else "resident_bytes"]) or 0
    peak = fullest(tables, process)
    if (first["requested_bytes"] or 0) > max(size, peak["peak_bytes"] if peak else 0) > 0:
        return "That is more than all that the job held, so make that one tensor smaller."
    age = next(row["duration_ns"] for row in tables["processes"] if row["process"] == process)
    unit, span = ("step", first["step"]) if first["step"] else ("second", age / 1e9 or 1)
    least = max(LARGE_LEAK * size, first["requested_bytes"] or 0) / EXPLAINED
    if leak := Survivors([process], on_gpu, age / span, tables).leak(least / span, unit):
        return leak[0]
    return peak_sentence(peak, tables, with_cure=True) if peak else ""


def hint(first: FirstFailureRow, tables: Report) -> str:
    """Returns a hint for a failure's evidence, if the trace cannot say what held the memory."""
    exception = job_state.failed_process(first, tables)["exception"] or ""
    lacks_holders = (first["oom_killed"] or OUT_OF_MEMORY in exception) and not fullest(tables)
    return "; a run with --extras memory shows what holds the memory" if lacks_holders else ""


def explanation(first: FirstFailureRow, tables: Report) -> str:
    """The result is empty unless the process may have run out of memory."""
    process, last = job_state.failed_process(first, tables), _last_row(first, tables)
    limit, free = (last["limit_bytes"], last["free_bytes"]) if last else (None, None)
    if first["oom_killed"]:
        text = f"The cgroup's limit is {byte_size(limit)}." if limit else ""
    elif OUT_OF_MEMORY in (process["exception"] or ""):
        text = _fragmentation(first["requested_bytes"], first["unused_bytes"])
    elif process["exception"] or (
        process["exit_status"] != -SIGKILL and job_state.fate(process) != "died"
    ):
        return ""
    elif limit and free and free < NEARLY_FULL * limit:
        text = (
            f"It most likely ran out of memory: only {byte_size(free)} of the cgroup's limit of "
            f"{byte_size(limit)} was left."
        )
    elif process["exit_status"] == -SIGKILL:
        return "SIGKILL is how the kernel ends a process when memory runs out; `dmesg` tells."
    else:
        return ""
    return f"{text} {_holder(first, tables)}".strip()


def find(tables: Report) -> Iterator[FindingRow]:
    refusals = [row for row in tables["memory"] if row["refused_bytes"]]
    for row in refusals[:1]:
        requested, unused = row["refused_bytes"] or 0, row["unused_bytes"]
        sentences = (
            f"{row['device']} ran out of memory.",
            job_state.request_sentence(requested, unused),
            _fragmentation(requested, unused),
            peak_sentence(row, tables, with_cure=True) if row["peak_phase"] else "",
        )
        evidence = "the allocator's history holds the refusal"
        yield finding(
            "failure", " ".join(filter(None, sentences)), evidence, 0, (row, None, 0), failure=True
        )
