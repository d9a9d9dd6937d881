"""What `--json` prints, where that is not just the tables."""

from __future__ import annotations

from tracewick.report.findings.comparison import fails_gate, fails_peak_gate, payoff_of
from tracewick.report.findings.job_state import longest_calls
from tracewick.report.findings.progress import job_progress
from tracewick.report.model.ranks import ranks_in
from tracewick.report.model.rows import grouped
from tracewick.report.model.stacks import (
    calls_among,
    missing_ranks,
    ranges_among,
    threads_by_process,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tracewick.report.model.tables import Diff, FrameRow, OpenCollectiveRow, Report, Status

    Document = dict[str, Any]


def of_report(tables: Report) -> Document:
    most = max((row["total_ns"] for row in tables["compile_totals"]), default=0)
    return {**tables, "compile_total_ns": most}


def of_diff(tables: Diff, limit: float | None, peak_limit: float | None = None) -> Document:
    (summary,) = tables["summary"]
    gates = {
        "gate": None if limit is None else {"limit": limit, "failed": fails_gate(summary, limit)},
        "peak_gate": None
        if peak_limit is None
        else {"limit": peak_limit, "failed": fails_peak_gate(tables, peak_limit)},
    }
    return {**tables, "summary": summary, "payoff": payoff_of(summary), **gates}


def _thread(frames: list[FrameRow]) -> Document:
    calls = calls_among(frames)
    operators = [call["name"] for call in calls if call["category"] == "cpu_op"]
    return {
        "tid": frames[0]["tid"],
        "name": frames[0]["thread"],
        "stack": [call["name"] for call in calls],
        "operator": operators[-1] if operators else None,
        "frames": [
            {key: call[key] for key in ("name", "category", "file", "line", "duration_ns")}
            for call in calls
        ],
        "ranges": ranges_among(frames),
        "sampled": frames[0]["sampled"],
    }


def _call(call: OpenCollectiveRow) -> Document:
    return {
        key: call[key]
        for key in ("kind", "sequence", "bytes", "peer", "failed", "duration_ns", "caller")
    }


def _wait(calls: list[OpenCollectiveRow]) -> Document:
    return {
        "group": calls[0]["group"],
        "backend": calls[0]["backend"],
        "waiting": [{"rank": call["rank"], **_call(call)} for call in calls],
        "missing_ranks": ranks_in(calls[0]["missing_ranks"]),
        "unseen_ranks": ranks_in(calls[0]["unseen_ranks"]),
        "finished_ranks": ranks_in(calls[0]["finished_ranks"]),
    }


def of_status(tables: Status) -> Document:
    threads = threads_by_process(tables)
    calls = {
        process: {"group": call["group"], **_call(call)}
        for process, call in longest_calls(tables).items()
    }
    failures = [
        {key: row[key] for key in ("process", "pid", "rank", "host", "certain", "command")}
        for row in tables["first_failure"]
    ]
    return {
        "processes": [
            {
                **row,
                "collective": calls.get(row["process"]),
                "threads": list(map(_thread, threads.get(row["process"], []))),
            }
            for row in tables["processes"]
        ],
        "missing_ranks": sorted(missing_ranks(tables)),
        "suspect_ranks": [row["rank"] for row in tables["suspects"]],
        "suspects": tables["suspects"],
        "unfinished_gpu_work": tables["unfinished_gpu_work"],
        "waits": list(map(_wait, grouped(tables["open_collectives"], lambda call: call["wait"]))),
        "first_failure": failures[0] if failures else None,
        "progress": job_progress(tables),
        "unreadable": tables["unreadable"],
        "losses": tables["losses"],
    }
