"""Findings on a loop that is kept off the CPU: by its own threads, or from outside."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of, largest
from tracewick.report.model.loops import (
    OFF_CPU,
    STATES,
    loops_beside,
    workers_at_once,
    workers_of,
)
from tracewick.report.model.rows import has_loss
from tracewick.wording import cores_named, counted, located, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.findings.claims import Claim
    from tracewick.report.model.loops import Loop, State
    from tracewick.report.model.tables import FindingRow, ProcessRow, Report

OVERSUBSCRIBED_SHARE = 0.15
OFF_CPU_SHARE = 0.25
# A shared machine takes a core away for a moment now and then.
LEAST_OFF_CPU_NS = 200_000_000
# The thread count itself shows oversubscription, so less lost time is enough to report it.
LEAST_OVERSUBSCRIBED_NS = LEAST_OFF_CPU_NS // 4
NOTABLE_SHARE = 0.02
# DataLoader workers are blamed if they computed for this share of the time lost to other processes.
WORKERS_SHARE = 0.7
# Another process of the job is named if its busiest code runs for over this share of the loop.
BUSY_PROCESS_SHARE = 0.25


def _cores(loop: Loop) -> str:
    cores = loop.usable_cores() or 0
    is_quota = loop.state is not None and cores != loop.state["cores"]
    return f"a CPU quota of {cores_named(cores)}" if is_quota else counted(int(cores), "core")


def _off_cpu(loop: Loop) -> int:
    return sum(loop.state[key] for key in OFF_CPU) if loop.state else 0


def _lost_to_threads(loop: Loop, on_host: int) -> int:
    threads, cores = loop.state and loop.state["torch_threads"], loop.usable_cores()
    if (
        not loop.state
        or not threads
        or not cores
        or threads == 1
        or threads * on_host <= max(cores, 1)
    ):
        return 0
    lost = loop.state["own_threads_ns"] + loop.state["throttled_ns"]
    if on_host > 1:
        lost += loop.state["other_processes_ns"]
    if loop.gpu_idle is None:  # The loop's thread sleeps at each operator's barrier.
        blocked = sum(row["blocked_ns"] for row in loop.of_kind("model", "collective"))
        waiting = min(blocked, loop.part("collective_ns"))
        # The ranks that this one waits for are held up in the same way.
        lost += blocked - waiting + (min(waiting, lost) if on_host > 1 else 0)
    return lost


def _oversubscription(claim: Claim, on_host: int) -> FindingRow:
    loop = claim.loop
    threads = loop.state and loop.state["torch_threads"]
    fitting = max(1, int((loop.usable_cores() or 1) / on_host))
    each = f" in each of {on_host:,} processes" if on_host > 1 else ""
    return claim.finding(
        "oversubscription",
        f"torch uses {threads} threads{each} for {_cores(loop)}, so the loop spends "
        f"{claim.share()} of its time waiting for them. Set OMP_NUM_THREADS={fitting}, and lower "
        f"any torch.set_num_threads() in the job to {fitting}.",
    )


def _workers_explain(workers: list[ProcessRow], loop: Loop, tables: Report) -> bool:
    """Whether the workers computed enough to explain the time lost to other processes.

    Short-lived workers have no samples, so the answer is yes if too few are known.
    """
    states = {row["process"]: row for row in tables["loop_states"]}
    known = [states[row["process"]]["computing_ns"] for row in workers if row["process"] in states]
    if loop.state is None or 2 * len(known) < len(workers) or has_loss(tables, "processes_retired"):
        return True
    return sum(known) >= WORKERS_SHARE * loop.state["other_processes_ns"]


def _busy_helper(loop: Loop, tables: Report) -> str:
    """Names the job's busiest process without steps, if it is busy enough to matter.

    Start-up does not count, since a launcher's imports were over before the loop began.
    """
    helpers = {row["process"] for row in tables["loop_states"] if not row["steps"]}
    helpers.discard(loop.process["process"])
    busy = [
        (row["total_ns"] - row["blocked_ns"] - row["off_cpu_ns"], row)
        for row in tables["loop_costs"]
        if row["process"] in helpers and row["kind"] not in ("start_up", "profiler", "idle", "gc")
    ]
    time, row = max(busy, key=lambda pair: pair[0], default=(0, None))
    if row is None or time <= BUSY_PROCESS_SHARE * loop.time:
        return ""
    name = next(one["name"] for one in tables["processes"] if one["process"] == row["process"])
    return f", such as the job's own {name}" + (f" in {code_of(row)}" if row["name"] else "")


def _rivals(loop: Loop, loops: list[Loop], tables: Report) -> str:
    """Says which processes took the cores, as far as the trace shows, and what to do."""
    cores, on_host = loop.usable_cores() or 1, loops_beside(loop, loops)
    processes = workers_of(loop, tables)
    workers = workers_at_once(processes)
    if workers and (workers + 1) * on_host > cores and _workers_explain(processes, loop, tables):
        fitting = max(1, int(cores / on_host) - 1)
        cure = f"Set num_workers={fitting}" if fitting < workers else "Make samples cheaper"
        return (
            f": it shares {_cores(loop)} with {counted(workers * on_host, 'DataLoader worker')}. "
            f"{cure}, or give the job more cores."
        )
    if on_host > cores:
        return (
            f": {on_host:,} of the job's loops share {_cores(loop)}. Run fewer on this host, or "
            "give the job more cores."
        )
    own = _busy_helper(loop, tables)
    if on_host > 1 and on_host + 1 > cores and not own:
        return (
            f" by other processes. The job's {on_host:,} loops fill its {_cores(loop)}, so its "
            "workers, its communication and anything else on the host compete with them. Give the "
            "job more cores, or stop what else runs there."
        )
    return (
        f" by other processes that compete for its {_cores(loop)}{own}. Stop or renice them, or "
        "give the job cores of its own."
    )


def _own_threads(loop: Loop, tables: Report) -> str:
    rows = (
        row for row in tables["background_threads"] if row["process"] == loop.process["process"]
    )
    if row := next(rows, None):
        code = located(row["name"], row["file"], row["line"])
        return (
            f" by its own threads, above all {code} on thread {row['thread']}, on {_cores(loop)}. "
            "Do less in them, or give the job more cores."
        )
    return (
        f" by its own native threads, which are too many for {_cores(loop)}. Limit the libraries' "
        "pools, as with OMP_NUM_THREADS and OPENBLAS_NUM_THREADS."
    )


def _cause(key: State, loop: Loop, loops: list[Loop], tables: Report) -> str:
    if key == "throttled_ns":
        return f": it is throttled by {_cores(loop)}. Raise the container's CPU limit."
    if key == "stopped_ns":
        return (
            ": the whole process is stopped. Look for a CPU limit or quota, a scheduler that sends "
            "SIGSTOP or freezes it, or a paused virtual machine."
        )
    if key == "page_fault_ns":
        return (
            ": it waits for page faults, so memory is being read from disk. Look for swapping, or "
            "a mapped file that does not fit in memory."
        )
    return _own_threads(loop, tables) if key == "own_threads_ns" else _rivals(loop, loops, tables)


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    threaded = [loop for loop in loops if loop.state and (loop.state["torch_threads"] or 0) > 1]
    hosts = {loop.process["host"]: loop for loop in threaded}
    on_host = {host: loops_beside(loop, loops) for host, loop in hosts.items()}
    if claim := largest(
        loops,
        lambda loop: _lost_to_threads(loop, on_host.get(loop.process["host"], 1)),
        OVERSUBSCRIBED_SHARE,
        LEAST_OVERSUBSCRIBED_NS,
    ):
        yield _oversubscription(claim, on_host[claim.loop.process["host"]])
    elif (claim := largest(loops, _off_cpu, OFF_CPU_SHARE, LEAST_OFF_CPU_NS)) and claim.loop.state:
        state = claim.loop.state
        _, main_cause = max((state[key], key) for key in OFF_CPU)
        cause = _cause(main_cause, claim.loop, loops, tables)
        parts = (
            f"{percent(state[key], state['duration_ns'])} {STATES[key]}"
            for key in OFF_CPU
            if state[key] >= NOTABLE_SHARE * state["duration_ns"]
        )
        yield claim.finding(
            "off_cpu",
            f"The loop is kept off the CPU for {claim.share()} of its time{cause}",
            ", ".join(parts),
        )
