"""The sentences on who failed and who waits, which `status` and the report share."""

from __future__ import annotations

import signal

from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import grouped, ranks_of
from tracewick.wording import byte_size, duration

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
    )

    Process = ProcessRow | StatusRow
    JobState = Report | Status

# Times within this factor of each other are given as one.
SAME_TIME_FACTOR = 1.2
MOST_ABSENCES = 3
MOST_VERSIONS = 4
EXIT = "SystemExit "
STOPPING_SIGNALS = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
STOPPING_EXCEPTIONS = ("KeyboardInterrupt", "SignalException")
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
    """The innermost function of the user's own, and what it has called."""
    if process["function"] is None:
        return ""
    inner = f", inside {process['inside']}," if process["inside"] else ""
    time = "" if process["inside_ns"] is None else f" for {duration(process['inside_ns'])}"
    return f"in {process['function']}{inner}{time}".rstrip(",")


def call_named(call: OpenCollectiveRow) -> str:
    peer = {"send": " to", "recv": " from"}.get(call["kind"])
    other = "any rank" if call["peer"] is None else f"rank {call['peer']}"
    number = "" if call["sequence"] is None or peer else f" #{call['sequence']}"
    return f"{call['kind']}{number}" + (f"{peer} {other}" if peer else "")


def longest_calls(state: JobState) -> dict[int, OpenCollectiveRow]:
    """For each process that is in a collective."""
    calls = sorted(state["open_collectives"], key=lambda call: call["duration_ns"])
    return {call["process"]: call for call in calls}


def waits(state: JobState) -> list[list[OpenCollectiveRow]]:
    """The calls of each. Those for a rank that is not itself waiting come first."""
    waiting = ranks_of(state["open_collectives"])
    return sorted(
        grouped(state["open_collectives"], lambda call: call["wait"]),
        key=lambda calls: (
            waiting.issuperset(ranks_in(calls[0]["missing_ranks"])),
            not calls[0]["missing_ranks"],
            -calls[0]["duration_ns"],
        ),
    )


def _absence(processes: list[Process], call: OpenCollectiveRow | None) -> str:
    first = processes[0]
    doing = activity(first)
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
        lambda row: (fate(row), row["function"], row["inside"], row["process"] in calls),
    )
    named = [_absence(rows, calls.get(rows[0]["process"])) for rows in alike[:MOST_ABSENCES]]
    if rest := ranks_of(row for rows in alike[MOST_ABSENCES:] for row in rows):
        named.append(ranks_named(rest))
    return " for " + "; and for ".join(named)


def versions(calls: list[OpenCollectiveRow]) -> list[list[OpenCollectiveRow]]:
    """The earliest calls of a wait by type and size. More than one is a disagreement."""
    first = min(calls, key=lambda call: call["sequence"] or 0)
    same_turn = [call for call in calls if call["sequence"] == first["sequence"]]
    return grouped(same_turn, lambda call: (call["kind"], first["kind"] in SIZED and call["bytes"]))


def wait_sentence(calls: list[OpenCollectiveRow], state: JobState) -> str:
    called = versions(calls)
    first = called[0][0]
    live = {row["process"] for row in state["processes"] if row["state"] in ("running", "unknown")}
    is_live = any(call["process"] in live for call in calls)
    verb = "waited" if not is_live else "have waited" if len(calls) > 1 else "has waited"
    text = (
        f"{ranks_named(ranks_of(calls))} {verb}"
        f" {times([call['duration_ns'] for call in calls])} in {call_named(first)}"
        + (f" of group {first['group']}" if first["group"] else "")
    )
    if first["missing_ranks"]:
        text += _missing(ranks_in(first["missing_ranks"]), state)
    elif not first["unseen_ranks"] and first["kind"] != "recv":
        text += ", which every rank has entered"
    text += "."
    if len(called) > 1:
        parts = (
            f"{ranks_named(ranks_of(same))} called {same[0]['kind']}"
            + (f" on {byte_size(size)}" if (size := same[0]["bytes"]) else "")
            for same in called[:MOST_VERSIONS]
        )
        text += f" They disagree: {', '.join(parts)}."
    if first["unseen_ranks"]:
        text += f" This trace has no collectives of {list_named(first['unseen_ranks'])}."
    return text


def failed_process(first: FirstFailureRow, state: JobState) -> Process:
    return next(row for row in state["processes"] if row["process"] == first["process"])


def was_stopped(process: Process) -> bool:
    if exception := process["exception"]:
        return exception.startswith(STOPPING_EXCEPTIONS)
    return process["exit_status"] in STOPPING_SIGNALS


def failure_sentence(first: FirstFailureRow, state: JobState) -> str:
    process = failed_process(first, state)
    if status := first["command_status"]:
        verdict = "was stopped" if status in STOPPING_SIGNALS else "failed"
        last = {"exited": "ended well", "running": "is still running"}.get(fate(process))
        return (
            f"{first['command']} {verdict}: {_ending(status)}. Its last Python program,"
            f" {process['name']}, {last or fate(process)}."
        )
    how = "" if fate(process) == "died" else fate(process)
    if not process["exception"]:
        how = f"{how} {activity(process)}".strip()
    if was_stopped(process):
        verdict = "was stopped"
    elif not first["certain"]:
        verdict = "was the first to fall silent"
    elif first["brought_down"] is not None or len(ranks_of(state["processes"])) > 1:
        verdict = "failed first"
    else:
        verdict = "failed"
    text = f"{title([process])} {verdict}{f': {how}' if how else ''}."
    # Its exit is not known, or went well.
    if process["exception"] and process["exit_status"] is None and verdict == "failed":
        text = f"{title([process])} {how}."
    if not first["ends_job"]:
        return f"{text} The job {'was restarted' if process['restarted'] else 'went on'}."
    for row in state["processes"]:
        if row["process"] == first["brought_down"]:
            text += f" Then {title([row])} {fate(row)}."
    return text
