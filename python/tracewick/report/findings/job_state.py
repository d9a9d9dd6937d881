"""The sentences on who failed and who waits, which `status` and the report share."""

from __future__ import annotations

import signal

from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import grouped, ranks_of
from tracewick.wording import byte_size, counted, duration, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.tables import (
        FirstFailureRow,
        OpenCollectiveRow,
        ProcessRow,
        Report,
        Status,
        StatusRow,
        SuspectRow,
    )

    Process = ProcessRow | StatusRow
    JobState = Report | Status

# Times within this factor of each other are given as one.
SAME_TIME_FACTOR = 1.2
MOST_ABSENCES = 3
MOST_VERSIONS = 4
MOST_NAME = 90
EXIT = "SystemExit "
STOPPING_SIGNALS = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
STOPPING_EXCEPTIONS = ("KeyboardInterrupt", "SignalException")
TIMED_OUT = ("timeout", 124)
CHARGES = {
    "missing": "never issued a call that others wait in: look at the host's code there",
    "not_started": "issued a call that the GPU never started: look at the kernels before it",
    "unfinished": "never completed a call that others did: look at the GPU and network there",
    "no_dump": "left no usable dump, and others wait there: look at the log and the node",
}
ROOTED = ("broadcast", "reduce", "gather", "scatter")
# In a healthy job some rank is always waiting for a moment.
LEAST_HANG_NS = 2_000_000_000
SIZED = ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter")


def times(values: list[int]) -> str:
    least, most = duration(min(values)), duration(max(values))
    return most if max(values) <= SAME_TIME_FACTOR * min(values) else f"{least} to {most}"


def title(processes: Sequence[Process]) -> str:
    first, ranks = processes[0], ranks_of(processes)
    if first["leads_rank"]:
        return ranks_named(ranks)
    name = first["name"] or "process"
    who = f"{name} (pid {first['pid']})" if len(processes) == 1 else f"{len(processes):,} x {name}"
    return f"{who} of {ranks_named(ranks)}" if ranks else who


def _ending(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"killed by {names.get(-status, f'signal {-status}')}"


def fate(process: Process) -> str:
    status = process["exit_status"]
    if exception := process["exception"]:
        if exception.startswith(EXIT) and status is not None and status > 0:
            return f"exited with status {status} {exception.removeprefix(EXIT)}"
        return f"raised {exception}"
    if status is None:
        return "state unknown" if process["state"] == "unknown" else process["state"]
    return _ending(status)


def activity(process: Process) -> str:
    """Names the innermost function of the user's code, and the call that it is in."""
    if process["function"] is None:
        return ""
    inner = f", inside {process['inside']}," if process["inside"] else ""
    time = "" if process["inside_ns"] is None else f" for {duration(process['inside_ns'])}"
    place = f"in {process['function']}{inner}{time}".rstrip(",")
    if process["may_be_deeper"]:
        place += ", or in a call that the budget left out"
    return place


def call_named(call: OpenCollectiveRow) -> str:
    peer = {"send": " to", "recv": " from"}.get(call["kind"])
    other = "any rank" if call["peer"] is None else f"rank {call['peer']}"
    number = "" if call["sequence"] is None or peer else f" #{call['sequence']}"
    return f"{call['kind']}{number}" + (f"{peer} {other}" if peer else "")


def longest_calls(state: JobState) -> dict[int, OpenCollectiveRow]:
    """Maps each process that is in a collective to its longest open call."""
    calls = sorted(state["open_collectives"], key=lambda call: call["duration_ns"] or 0)
    return {call["process"]: call for call in calls if not call["passed_over"]}


def waits(state: JobState) -> list[list[OpenCollectiveRow]]:
    """Groups the open calls by wait. The waits nearest to the root cause come first."""
    suspects = {row["rank"] for row in state["suspects"]}
    return sorted(
        grouped(state["open_collectives"], lambda call: call["wait"]),
        key=lambda calls: (
            calls[0]["passed_over"],
            not calls[0]["finished_ranks"],
            suspects.isdisjoint(ranks_in(calls[0]["missing_ranks"] or calls[0]["unseen_ranks"])),
            len(versions(calls)) == 1,
            not calls[0]["missing_ranks"],
            -(calls[0]["duration_ns"] or 0),
            -len(calls),
        ),
    )


def waited(calls: list[OpenCollectiveRow], before: str = " ") -> str:
    """Returns `before` and the length of the calls, or nothing for a dump, which has no times."""
    known = [time for call in calls if (time := call["duration_ns"]) is not None]
    return before + times(known) if known else ""


def _absence(processes: list[Process], call: OpenCollectiveRow | None) -> str:
    first = processes[0]
    doing = activity(first)
    if first["is_dump"]:
        place = f" (itself in {call_named(call)} of group {call['group']})" if call else ""
        return title(processes) + place
    if first["state"] != "running":
        return f"{title(processes)} ({fate(first)}{f', last {doing}' if doing else ''})"
    if call:
        doing = f"waiting in {call_named(call)} of group {call['group']}"
    return f"{title(processes)}, which {'are' if len(processes) > 1 else 'is'} {doing or 'running'}"


def _missing(ranks: list[int], state: JobState) -> str:
    leaders: dict[int | None, Process] = {
        row["rank"]: row for row in state["processes"] if row["leads_rank"]
    }
    calls = longest_calls(state)
    alike = grouped(
        (leaders[rank] for rank in ranks),
        lambda row: (
            (fate(row), row["function"], row["inside"]),
            (call := calls.get(row["process"])) and (call["group"], call_named(call)),
        ),
    )
    named = [_absence(rows, calls.get(rows[0]["process"])) for rows in alike[:MOST_ABSENCES]]
    if rest := ranks_of(row for rows in alike[MOST_ABSENCES:] for row in rows):
        named.append(ranks_named(rest))
    return " for " + "; and for ".join(named)


def _root(call: OpenCollectiveRow) -> str:
    has_root = call["kind"] in ROOTED and call["peer"] is not None
    return f" with root {call['peer']}" if has_root else ""


def versions(calls: list[OpenCollectiveRow]) -> list[list[OpenCollectiveRow]]:
    """Groups a wait's earliest calls by type, size and root.

    More than one group means that the ranks disagree.
    """
    first = min(calls, key=lambda call: call["sequence"] or 0)
    same_turn = [call for call in calls if call["sequence"] == first["sequence"]]
    return grouped(
        same_turn,
        lambda call: (call["kind"], first["kind"] in SIZED and call["bytes"], _root(call)),
    )


def _call_in_group(call: OpenCollectiveRow) -> str:
    group = f" of group {call['group']}" if call["group"] else ""
    return call_named(call) + group + (f", from {call['caller']}" if call["caller"] else "")


def wait_sentence(calls: list[OpenCollectiveRow], state: JobState) -> str:
    called = versions(calls)
    first = called[0][0]
    who, is_dump = ranks_named(ranks_of(calls)), first["duration_ns"] is None
    if first["finished_ranks"]:
        return (
            f"{who} never completed {_call_in_group(first)}, although"
            f" {list_named(first['finished_ranks'])} did."
        )
    live = {row["process"] for row in state["processes"] if row["state"] in ("running", "unknown")}
    is_live = not is_dump and any(call["process"] in live for call in calls)
    verb = "waited" if not is_live else "have waited" if len(calls) > 1 else "has waited"
    text = f"{who} {verb}{waited(calls)} in {_call_in_group(first)}"
    if first["missing_ranks"]:
        if first["caller"]:
            text += ","
        text += _missing(ranks_in(first["missing_ranks"]), state)
    elif not first["unseen_ranks"] and first["kind"] != "recv":
        text += ", which every rank has entered"
    text += "."
    if len(called) > 1:
        parts = (
            f"{ranks_named(ranks_of(same))} called {same[0]['kind']}"
            + (f" on {byte_size(size)}" if (size := same[0]["bytes"]) else "")
            + _root(same[0])
            for same in called[:MOST_VERSIONS]
        )
        text += f" They disagree: {', '.join(parts)}."
    if first["unseen_ranks"]:
        text += f" This trace has no collectives of {list_named(first['unseen_ranks'])}."
    if first["others_step"]:
        text += " That is no hang: the missing ranks go on making steps."
    if first["passed_over"]:
        text += " That need be no hang: later calls have completed there."
    if first["blocked_ranks"]:
        text += (
            f" But on {list_named(first['blocked_ranks'])} the host only waits for its GPU, so any"
            " rank's GPU may be the cause; Flight Recorder can tell which, with"
            " TORCH_NCCL_ENABLE_TIMING=1."
        )
    return text


def _charge(rows: list[SuspectRow]) -> str:
    who = ranks_named({row["rank"] for row in rows})
    if kernel := rows[0]["kernel"]:
        return f"on {who}, the kernel {shorten(kernel, MOST_NAME)} never ended"
    return f"{who} {CHARGES[rows[0]['reason']]}"


def _deadlock(calls: list[OpenCollectiveRow]) -> str:
    """Returns a sentence on the ranks that are in a cycle of long waits, if there are any."""
    waits = [
        (ranks_of(same), set(ranks_in(same[0]["missing_ranks"])))
        for same in grouped(calls, lambda call: call["wait"])
        if all((time := call["duration_ns"]) is None or time >= LEAST_HANG_NS for call in same)
        and not same[0]["passed_over"]
    ]
    cycle = ranks_of(calls)
    while True:
        inside = [(waiting & cycle, missing & cycle) for waiting, missing in waits]
        inside = [(waiting, missing) for waiting, missing in inside if waiting and missing]
        rest = {rank for waiting, _ in inside for rank in waiting}
        rest &= {rank for _, missing in inside for rank in missing}
        if rest == cycle:
            break
        cycle = rest
    if len(cycle) < 2:
        return ""
    return (
        f"{ranks_named(cycle)} are deadlocked, since each waits for another of them: look for calls"
        " that they make in different orders."
    )


def absent_dumps(state: JobState) -> set[int]:
    return {row["rank"] for row in state["absent_dumps"]}


def _doubts(state: JobState) -> str:
    """Returns sentences on the causes that missing dumps may hide."""
    suspects = {row["rank"] for row in state["suspects"]}
    ends = [calls for calls in waits(state) if not calls[0]["missing_ranks"]]
    awaited = {rank for calls in ends for rank in ranks_in(calls[0]["unseen_ranks"])}
    awaited &= absent_dumps(state)
    text = ""
    if others := awaited - suspects:
        text = (
            f" Also look at {ranks_named(others)}, for which others wait: no usable dump tells why."
        )
    # A rank whose own GPU is stuck looks just like one that waits alone for a dead rank.
    alone = ranks_of(
        call
        for call, *rest in ends
        if not rest
        and call["kind"] not in ("send", "recv")
        and awaited & set(ranks_in(call["unseen_ranks"]))
    )
    if alone := alone - suspects:
        text += (
            f" If all is well there, look at the GPU of {ranks_named(alone)}: the dumps cannot tell"
            " a call that hangs on it from one that waits for the absent."
        )
    return text


def suspects_sentence(state: JobState) -> str:
    """The result is empty if there is only one wait, whose own sentence names the suspects."""
    suspects, calls = state["suspects"], state["open_collectives"]
    if not suspects:
        return _deadlock(calls)
    doubts = _doubts(state)
    is_plain = all(row["reason"] == "missing" for row in suspects) and not doubts
    if is_plain and len({call["wait"] for call in calls if not call["passed_over"]}) == 1:
        return ""
    kinds = grouped(suspects, lambda row: (row["reason"], row["kernel"]))
    text = "; and ".join(map(_charge, kinds[:MOST_ABSENCES])) + "."
    others = len(ranks_of(calls) - {row["rank"] for row in suspects})
    if others and not doubts:
        text += f" That holds up {counted(others, 'other rank')}."
    return text + doubts


def all_clear_of_dumps(state: JobState) -> str:
    """Returns the sentence for Flight Recorder dumps in which no rank waits."""
    if absent := absent_dumps(state):
        return (
            f"These Flight Recorder dumps cannot tell what hung: those of {ranks_named(absent)} are"
            " absent, and the others wait for nothing."
        )
    return "No rank waits for another in these Flight Recorder dumps."


def failed_process(first: FirstFailureRow, state: JobState) -> Process:
    return next(row for row in state["processes"] if row["process"] == first["process"])


def was_stopped(process: Process) -> bool:
    if exception := process["exception"]:
        return exception.startswith(STOPPING_EXCEPTIONS)
    return process["exit_status"] in STOPPING_SIGNALS


def _fate_as_verb(process: Process) -> str:
    text = fate(process)
    return f"was {text}" if text.startswith("killed") else text


def _script_sentence(script: str, status: int, program: Process) -> str:
    verdict = "was stopped" if status in STOPPING_SIGNALS else "failed"
    text = f"{script} {verdict}: {_ending(status)}."
    if (script, status) == TIMED_OUT:
        text = "timeout ended the job, since its time was up."
    if last := {"exited": "ended well", "running": "is still running"}.get(fate(program)):
        return f"{text} Its last Python program, {program['name']}, {last}."
    return f"{text} Before that, {program['name']} {_fate_as_verb(program)}."


def _wrapper_sentence(first: FirstFailureRow) -> str:
    name, status = first["wrapper"], first["wrapper_status"]
    if status is None:
        return ""
    if status == 0:
        return f" {name} went on, and exited with status 0."
    if (name, status) == TIMED_OUT:
        return " timeout ended it, since its time was up."
    return f" Then {name} {'was ' if status < 0 else ''}{_ending(status)}."


def _other_runs(first: FirstFailureRow, state: JobState) -> str:
    for row in state["processes"]:
        if row["process"] == first["other_run"]:
            count = first["other_runs"]
            lead = "Also," if count == 1 else f"{count:,} other runs failed too:"
            return f" {lead} {title([row])} {_fate_as_verb(row)}."
    return ""


def request_sentence(requested: int, unused: int | None) -> str:
    reserve = "" if unused is None else f", while {byte_size(unused)} was reserved but unused"
    return f"It asked for {byte_size(requested)}{reserve}."


def failure_sentence(first: FirstFailureRow, state: JobState) -> str:
    process = failed_process(first, state)
    if status := first["command_status"]:
        return _script_sentence(first["command"] or "", status, process) + _other_runs(first, state)
    how = "" if fate(process) == "died" else fate(process)
    if first["oom_killed"]:
        how = "out of memory, killed by the OOM killer (SIGKILL)"
    if not process["exception"]:
        how = f"{how} {activity(process)}".strip()
    if was_stopped(process):
        verdict = "was stopped"
    elif not first["certain"]:
        verdict = "was the first to fall silent"
    elif first["brought_down"] is not None or (
        process["rank"] is not None and len(ranks_of(state["processes"])) > 1
    ):
        verdict = "failed first"
    else:
        verdict = "failed"
    text = f"{title([process])} {verdict}{f': {how}' if how else ''}."
    # The process raised, but its exit status is unknown or 0, so it is not said to have failed.
    if process["exception"] and process["exit_status"] is None and verdict == "failed":
        text = f"{title([process])} {how}."
    if first["requested_bytes"] is not None:
        text += f" {request_sentence(first['requested_bytes'], first['unused_bytes'])}"
    if fate(process) == "died" and verdict == "failed":
        text = f"{title([process])} died{f' {how}' if how else ''}."
    text += _other_runs(first, state)
    if not first["ends_job"]:
        return f"{text} The job {'was restarted' if process['restarted'] else 'went on'}."
    for row in state["processes"]:
        if row["process"] == first["brought_down"]:
            text += f" Then {title([row])} {fate(row)}."
    return text + _wrapper_sentence(first)
