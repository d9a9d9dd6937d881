"""The text of `tracewick status`: the answer first, then the stacks of like processes together."""

from __future__ import annotations

import signal
import textwrap
from collections import Counter

from tracewick._core import is_users_file
from tracewick.text.layout import (
    WIDTH,
    byte_size,
    counted,
    duration,
    grouped,
    located,
    loss_line,
    printable,
    section,
    shorten,
)
from tracewick.text.ranks import ranks_named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tracewick._core import Row

MOST_WAITS = 5
MOST_GROUPS = 8
MOST_THREADS = 4
OUTER_FRAMES = 3
INNER_FRAMES = 9
LOOP_FILES = ("/torch/nn/", "/torch/autograd/", "/torch/optim/", "/torch/_dynamo/")
# With these, a stack may lack calls or lag behind.
MISLEADING_LOSSES = ("filtered_deep", "filtered_names", "buffered_writes", "unreadable_files")


def _place(frame: Row) -> str:
    return located(frame["name"], frame["file"], frame["line"])


def _times(values: list[int]) -> str:
    least, most = duration(min(values)), duration(max(values))
    return most if max(values) <= 1.2 * min(values) else f"{least} to {most}"


def _title(processes: list[Row]) -> str:
    first = processes[0]
    ranks = {process["rank"] for process in processes} - {None}
    if first["leads_rank"]:
        return ranks_named(ranks)
    name = first["name"] or "process"
    who = f"{name} (pid {first['pid']})" if len(processes) == 1 else f"{len(processes):,} x {name}"
    return f"{who} of {ranks_named(ranks)}" if ranks else who


def _fate(process: Row) -> str:
    status = process["exit_status"]
    if process["exception"]:
        return f"raised {process['exception']}"
    if status is None:
        return {"unknown": "state unknown"}.get(process["state"], str(process["state"]))
    if status > 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"killed by {names.get(-status, f'signal {-status}')}"


def _activity(process: Row) -> str:
    """The innermost function of the user's own on the main thread, and what it has called."""
    threads = sorted(process["threads"], key=lambda thread: thread["tid"] != process["pid"])
    frames = threads[0]["frames"] if threads else []
    if not frames:
        return ""
    own = next((frame for frame in reversed(frames) if is_users_file(frame["file"])), frames[-1])
    inner = "" if own is frames[-1] else f", inside {frames[-1]['name']},"
    # Without its parent's word, we know when a dead process fell silent but not when it died.
    is_timed = process["state"] == "running" or process["exit_status"] is not None
    time = f" for {duration(frames[-1]['duration_ns'])}" if is_timed else ""
    return f"in {_place(own)}{inner}{time}".rstrip(",")


def _call(call: Row) -> str:
    peer = {"send": " to", "recv": " from"}.get(call["kind"])
    other = "any rank" if call["peer"] is None else f"rank {call['peer']}"
    number = "" if call["sequence"] is None or peer else f" #{call['sequence']}"
    return f"{call['kind']}{number}" + (f"{peer} {other}" if peer else "")


def _absence(processes: list[Row]) -> str:
    first, several = processes[0], len(processes) > 1
    if first["collective"] and first["state"] == "running":
        doing = f"waiting in {_call(first['collective'])} of group {first['collective']['group']}"
    else:
        doing = _activity(first)
    if first["state"] == "running":
        return f"{_title(processes)}, which {'are' if several else 'is'} {doing or 'running'}"
    return f"{_title(processes)} ({_fate(first)}{f', last {doing}' if doing else ''})"


def _wait(wait: Row, leaders: dict[int, Row]) -> str:
    calls = wait["waiting"]
    first = min(calls, key=lambda call: call["sequence"] or 0)
    is_live = any(leaders[call["rank"]]["state"] in ("running", "unknown") for call in calls)
    verb = "waited" if not is_live else "have waited" if len(calls) > 1 else "has waited"
    text = (
        f"{ranks_named(call['rank'] for call in calls)} {verb}"
        f" {_times([call['duration_ns'] for call in calls])} in {_call(first)}"
        + (f" of group {wait['group']}" if wait["group"] else "")
    )
    if missing := _alike([leaders[rank] for rank in wait["missing_ranks"]]):
        text += " for " + "; and for ".join(map(_absence, missing[:3]))
        if rest := [process["rank"] for group in missing[3:] for process in group]:
            text += f"; and for {ranks_named(rest)}"
    elif not wait["unseen_ranks"] and first["kind"] != "recv":
        text += ", which every rank has entered"
    text += "."
    same_turn = [call for call in calls if call["sequence"] == first["sequence"]]
    sized = ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter")
    versions = grouped(same_turn, "kind", *(["bytes"] if first["kind"] in sized else []))
    if len(versions) > 1:
        parts = (
            f"{ranks_named(call['rank'] for call in group)} called {group[0]['kind']}"
            + (f" on {byte_size(group[0]['bytes'])}" if group[0]["bytes"] else "")
            for group in versions[:4]
        )
        text += f" They disagree: {', '.join(parts)}."
    if wait["unseen_ranks"]:
        text += f" This trace has no collectives of {ranks_named(wait['unseen_ranks'])}."
    return text


def _first_failure(document: dict[str, Any]) -> list[str]:
    first = document["first_failure"]
    if first is None:
        return []
    process = next(
        row
        for row in reversed(document["processes"])
        if (row["pid"], row["host"]) == (first["pid"], first["host"])
    )
    fate = "" if _fate(process) == "died" else f"{_fate(process)} "
    how = f"{fate}{'' if process['exception'] else _activity(process)}".strip()
    verdict = "failed first" if first["certain"] else "was the first to fall silent"
    if len(document["processes"]) == 1:
        verdict = "failed"
    return [f"{_title([process])} {verdict}{f': {how}' if how else ''}."]


def _alike(processes: list[Row]) -> list[list[Row]]:
    def likeness(process: Row) -> tuple[object, ...]:
        stacks = sorted(
            tuple(map(_place, thread["frames"]))
            for thread in process["threads"]
            if thread["frames"]
        )
        name = process["leads_rank"] or process["name"].rstrip("0123456789 ")
        call = process["collective"] and (
            process["collective"]["group"],
            process["collective"]["kind"],
        )
        return (name, _fate(process), process["paused"], call, *stacks)

    groups: dict[tuple[object, ...], list[Row]] = {}
    for process in processes:
        groups.setdefault(likeness(process), []).append(process)
    return list(groups.values())


def _stack(thread: Row) -> list[str]:
    lines = [
        f"{duration(frame['duration_ns']):>9}  {shorten(_place(frame), WIDTH - 15)}"
        for frame in thread["frames"]
    ]
    hidden = len(lines) - OUTER_FRAMES - INNER_FRAMES
    if hidden > 1:
        lines[OUTER_FRAMES:-INNER_FRAMES] = [f"{'':11}... {counted(hidden, 'call')}"]
    ranges = f", within {', '.join(thread['ranges'][-3:])}" if thread["ranges"] else ""
    return [f"{thread['name'] or 'thread'} ({thread['tid']}){ranges}", *lines]


def _runs_a_model(process: Row) -> bool:
    files = (frame["file"] for thread in process["threads"] for frame in thread["frames"])
    return process["leads_rank"] or any(part in file for file in files for part in LOOP_FILES)


def _group(processes: list[Row]) -> list[str]:
    first = processes[0]
    facts = [_fate(first)] + ["recording paused"] * first["paused"]
    stepping = [process for process in processes if process["step"] is not None]
    is_telling = first["state"] != "exited" or first["exit_status"] is not None
    if is_telling and not stepping and _runs_a_model(first):
        facts.append("before the end of any step")
    if is_telling and stepping:
        steps = sorted({process["step"] for process in stepping})
        which = f"step {steps[0]:,}" if len(steps) == 1 else f"steps {steps[0]:,} to {steps[-1]:,}"
        facts.append(f"in {which} for {_times([process['step_ns'] for process in stepping])}")
    if first["collective"]:
        waited = _times([process["collective"]["duration_ns"] for process in processes])
        facts.append(f"in {_call(first['collective'])} for {waited}")
    threads = sorted(
        # After a clean exit, only daemon threads are left.
        (thread for thread in first["threads"] if thread["frames"] and _fate(first) != "exited"),
        key=lambda thread: thread["tid"] != first["pid"],
    )
    lines = [line for thread in threads[:MOST_THREADS] for line in _stack(thread)]
    if len(threads) > MOST_THREADS:
        lines.append(f"... and {counted(len(threads) - MOST_THREADS, 'more thread')}")
    title = f"{_title(processes)}: {', '.join(facts)}"
    return section(title, lines) or [printable(title), ""]


def _caveats(document: dict[str, Any]) -> list[str]:
    lines = []
    unknown = [row for row in document["processes"] if row["state"] == "unknown"]
    if recorded := [row for row in unknown if row["silent_ns"] is not None]:
        hosts = sorted({row["host"] for row in recorded})
        lines.append(
            f"{counted(len(recorded), 'process')} ran on another host or in another"
            f" container ({shorten(', '.join(hosts), 40)}), so only `tracewick status` there can"
            " tell whether they live. Their times run to the job's last event. Theirs was"
            f" {duration(min(row['silent_ns'] for row in recorded))} ago by this machine's clock."
        )
    elif unknown:
        lines.append("This trace was imported, and does not say how its processes ended.")
    return lines + [
        f"{loss_line(row)}." for row in document["losses"] if row["kind"] in MISLEADING_LOSSES
    ]


def _paragraphs(sentences: list[str]) -> list[str]:
    return [
        line
        for sentence in sentences
        for line in (*textwrap.wrap(printable(sentence), WIDTH, break_on_hyphens=False), "")
    ]


def render(document: dict[str, Any]) -> str:
    processes = document["processes"]
    states = Counter(process["state"] for process in processes)
    headline = f"{counted(len(processes), 'process')}: " + ", ".join(
        f"{count:,} {state}" for state, count in states.most_common()
    )
    leaders = {process["rank"]: process for process in processes if process["leads_rank"]}
    waits = sorted(
        document["waits"],
        key=lambda wait: (not wait["missing_ranks"], -wait["waiting"][0]["duration_ns"]),
    )
    answers = _first_failure(document) + [_wait(wait, leaders) for wait in waits[:MOST_WAITS]]
    if len(waits) > MOST_WAITS:
        answers.append(f"... and {counted(len(waits) - MOST_WAITS, 'more wait')}; see --json.")

    # Helpers that ended well say nothing about the job.
    telling = [row for row in processes if row["leads_rank"] or _fate(row) != "exited"]
    missing = set(document["missing_ranks"])
    groups = sorted(
        _alike(telling),
        key=lambda group: (not group[0]["leads_rank"], group[0]["rank"] not in missing, len(group)),
    )
    lines = [headline, "", *_paragraphs(answers)]
    for group in groups[:MOST_GROUPS]:
        lines += _group(group)
    if rest := sum(map(len, groups[MOST_GROUPS:])):
        lines += [f"... and {counted(rest, 'more process')}; see --json", ""]
    return "\n".join(lines + _paragraphs(_caveats(document))).rstrip()
