"""The text of `tracewick status`: the answer, then the stacks, with similar processes grouped."""

from __future__ import annotations

import textwrap
from collections import Counter

from tracewick.report.findings.gpu_stalls import stall_sentence
from tracewick.report.findings.job_state import (
    LEAST_HANG_NS,
    absent_dumps,
    call_named,
    failed_process,
    failure_sentence,
    fate,
    longest_calls,
    suspects_sentence,
    times,
    title,
    wait_sentence,
    waited,
    waits,
    was_stopped,
)
from tracewick.report.model.ranks import ranks_named
from tracewick.report.model.rows import are_dumps, grouped
from tracewick.report.model.stacks import (
    calls_among,
    missing_ranks,
    ranges_among,
    threads_by_process,
)
from tracewick.report.text import unreadable
from tracewick.report.text.layout import WIDTH, loss_line, section
from tracewick.wording import counted, duration, located, printable, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.tables import FrameRow, OpenCollectiveRow, Status, StatusRow

MOST_WAITS = 5
MOST_GROUPS = 8
MOST_THREADS = 4
OUTER_FRAMES = 3
INNER_FRAMES = 9
# The innermost annotated ranges that are named beside a thread.
INNER_RANGES = 3
# With these kinds of loss, a stack may lack calls or be out of date.
MISLEADING_LOSSES = ("filtered_deep", "filtered_names", "buffered_writes", "unreadable_files")


def _place(frame: FrameRow) -> str:
    return located(frame["name"], frame["file"], frame["running_line"] or frame["line"])


def _stack(frames: list[FrameRow]) -> list[str]:
    lines = [
        f"{('~' if frame['sampled'] else '') + duration(frame['duration_ns']):>9}  "
        + shorten(_place(frame), WIDTH - 15)
        for frame in calls_among(frames)
    ]
    hidden = len(lines) - OUTER_FRAMES - INNER_FRAMES
    if hidden > 1:
        lines[OUTER_FRAMES:-INNER_FRAMES] = [f"{'':11}... {counted(hidden, 'call')}"]
    ranges = ranges_among(frames)[-INNER_RANGES:]
    within = f", within {', '.join(ranges)}" if ranges else ""
    if frames[0]["sampled"]:
        within += ", from a sample"
    return [f"{frames[0]['thread'] or 'thread'} ({frames[0]['tid']}){within}", *lines]


def _group(
    processes: list[StatusRow], threads: list[list[FrameRow]], calls: dict[int, OpenCollectiveRow]
) -> list[str]:
    """Describes a group of similar processes. `threads` are those of the first process."""
    first = processes[0]
    facts = [fate(first)] + (["recording paused"] if first["paused"] else [])
    steps = sorted({step for process in processes if (step := process["step"]) is not None})
    is_telling = fate(first) != "exited"
    runs_model = first["leads_rank"] or any(
        frame["runs_model"] for frames in threads for frame in frames
    )
    if is_telling and not steps and runs_model:
        facts.append("before the end of any step")
    if is_telling and steps:
        which = f"step {steps[0]:,}" if len(steps) == 1 else f"steps {steps[0]:,} to {steps[-1]:,}"
        lengths = [time for process in processes if (time := process["step_ns"]) is not None]
        # If no other process saw this one die, the time of its death is unknown.
        facts.append(f"in {which}" + (f" for {times(lengths)}" if fate(first) != "died" else ""))
    if is_telling and first["running_line_ns"] is not None:
        lengths = [
            time for process in processes if (time := process["running_line_ns"]) is not None
        ]
        facts.append(f"on line {first['running_line']} for {times(lengths)}")
    if call := calls.get(first["process"]):
        own = [calls[process["process"]] for process in processes]
        facts.append(f"in {call_named(call)}{waited(own, ' for ')}")
    # After a clean exit, only daemon threads are left.
    shown = [] if fate(first) == "exited" else list(filter(calls_among, threads))
    lines = [line for frames in shown[:MOST_THREADS] for line in _stack(frames)]
    if len(shown) > MOST_THREADS:
        lines.append(f"... and {counted(len(shown) - MOST_THREADS, 'more thread')}")
    heading = f"{title(processes)}: {', '.join(facts)}"
    return section(heading, lines) or [printable(heading), ""]


def _groups(tables: Status) -> list[str]:
    threads, calls = threads_by_process(tables), longest_calls(tables)

    def likeness(process: StatusRow) -> tuple[object, ...]:
        own = threads.get(process["process"], [])
        stacks = sorted(filter(None, (tuple(map(_place, calls_among(frames))) for frames in own)))
        name = process["leads_rank"] or process["name"].rstrip("0123456789 ")
        call = calls.get(process["process"])
        return (
            name,
            fate(process),
            process["paused"],
            call and (call["group"], call["kind"]),
            *stacks,
        )

    # Worker processes that exited normally say nothing about the job.
    telling = [
        row
        for row in tables["processes"]
        if (row["leads_rank"] or fate(row) != "exited") and not row["is_dump"]
    ]
    missing = missing_ranks(tables)
    groups = sorted(
        grouped(telling, likeness),
        key=lambda group: (not group[0]["leads_rank"], group[0]["rank"] not in missing, len(group)),
    )
    lines = []
    for group in groups[:MOST_GROUPS]:
        lines += _group(group, threads.get(group[0]["process"], []), calls)
    if rest := sum(map(len, groups[MOST_GROUPS:])):
        lines += [f"... and {counted(rest, 'more process')}; see --json", ""]
    return lines


def _caveats(tables: Status) -> list[str]:
    lines = [f"Left out: {line}" for line in unreadable.lines(tables["unreadable"])]
    unknown = [
        row for row in tables["processes"] if row["state"] == "unknown" and not row["is_dump"]
    ]
    if recorded := [row for row in unknown if row["silent_ns"] is not None]:
        silence = min(row["silent_ns"] or 0 for row in recorded)
        hosts = sorted({row["host"] for row in recorded})
        lines.append(
            f"{counted(len(recorded), 'process')} ran on another host or in another"
            f" container ({shorten(', '.join(hosts), 40)}), so only `tracewick status` there can"
            " tell whether they live. Their times run to the job's last event. Theirs was"
            f" {duration(silence)} ago by this machine's clock."
        )
    elif unknown:
        lines.append("This trace was imported, and does not say how its processes ended.")
    return lines + [
        f"{loss_line(row)}." for row in tables["losses"] if row["kind"] in MISLEADING_LOSSES
    ]


def _paragraphs(sentences: list[str]) -> list[str]:
    return [
        line
        for sentence in sentences
        for line in (*textwrap.wrap(printable(sentence), WIDTH, break_on_hyphens=False), "")
    ]


def _was_ended_for_hanging(tables: Status) -> bool:
    """Whether the launcher or an outside signal ended a job that was hanging.

    The failure is then only the end of the hang.
    """
    failures = tables["first_failure"]
    return any(
        row["rank"] is None or was_stopped(failed_process(row, tables)) for row in failures
    ) and any(
        (call["duration_ns"] or 0) >= LEAST_HANG_NS and not call["others_step"]
        for call in tables["open_collectives"]
    )


def render(tables: Status, figures: Sequence[str] = ()) -> str:
    """The lines of `figures` go between the answer and the stacks."""
    states = Counter(process["state"] for process in tables["processes"])
    headline = f"{counted(len(tables['processes']), 'process')}: " + ", ".join(
        f"{count:,} {state}" for state, count in states.most_common()
    )
    open_waits = waits(tables)
    if are_dumps(tables["processes"]):
        headline = counted(len(tables["processes"]), "Flight Recorder dump")
        headline += "" if open_waits else ", in which no rank waits for another"
        if absent := absent_dumps(tables):
            headline += f"; none of {ranks_named(absent)}"
    endings = [failure_sentence(row, tables) for row in tables["first_failure"]]
    failed = [row["process"] for row in tables["first_failure"]]
    endings += (
        f"Its message: {row['message']}"
        for row in tables["processes"]
        if row["message"] and row["process"] in failed
    )
    answers = list(filter(None, [suspects_sentence(tables), stall_sentence(tables)]))
    answers += (wait_sentence(calls, tables) for calls in open_waits[:MOST_WAITS])
    if len(open_waits) > MOST_WAITS:
        answers.append(f"... and {counted(len(open_waits) - MOST_WAITS, 'more wait')}; see --json.")
    answers = answers + endings if _was_ended_for_hanging(tables) else endings + answers
    lines = [headline, "", *_paragraphs(answers), *figures, *_groups(tables)]
    lines += _paragraphs(_caveats(tables))
    return "\n".join(lines).rstrip()
