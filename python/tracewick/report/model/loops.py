"""Gathers the rows of the report's tables that describe one loop."""

from __future__ import annotations

from copy import copy

from tracewick.report.model.rows import by_process, median, owner_of, steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from tracewick.report.model.tables import (
        FunctionRow,
        GpuStepRow,
        HistoryRow,
        LoopCostRow,
        LoopRow,
        LoopStateRow,
        ProcessRow,
        Report,
    )

    State = Literal[
        "computing_ns",
        "blocked_ns",
        "gil_ns",
        "other_processes_ns",
        "own_threads_ns",
        "throttled_ns",
        "stopped_ns",
        "page_fault_ns",
        "unknown_ns",
    ]

STATES: dict[State, str] = {
    "computing_ns": "computing",
    "blocked_ns": "blocked",
    "gil_ns": "waiting for the GIL",
    "other_processes_ns": "kept off the CPU by other processes",
    "own_threads_ns": "kept off the CPU by its own threads",
    "throttled_ns": "throttled by a CPU quota",
    "stopped_ns": "stopped",
    "page_fault_ns": "waiting for page faults",
    "unknown_ns": "unaccounted for",
}
OFF_CPU: tuple[State, ...] = (
    "other_processes_ns",
    "own_threads_ns",
    "throttled_ns",
    "stopped_ns",
    "page_fault_ns",
)
REGULAR_KINDS = ("evaluation", "checkpoint")
FUNCTION_KINDS = ("function", "function_in_model")
# Work that has made this many steps slow counts as a regular part of the loop.
FEWEST_REGULAR_RUNS = 3
NOTABLE_TRACING = 0.02


class Loop:
    """A process's steady steps, or the whole process if it has no steps."""

    def __init__(
        self,
        process: ProcessRow,
        row: LoopRow | None,
        history: list[HistoryRow],
        costs: list[LoopCostRow],
        state: LoopStateRow | None,
        gpu_steps: list[GpuStepRow],
        owner: str,
    ) -> None:
        self.backward = 0  # The time of its backward passes.
        self.is_sampled = False  # Whether a budget left the detail out of some steps.
        self.functions: list[FunctionRow] = []  # Those of the whole job.
        self.owner = owner
        self.process, self.row, self.costs, self.state = process, row, costs, state
        self._gpu_steps = gpu_steps
        self.history = steady(history) if row else history
        self.steps = (row["steady_steps"] or row["steps"]) if row else 0
        self.time = sum(one["duration_ns"] for one in self.history)
        if costs or state:
            self.time = state["duration_ns"] if state else costs[0]["loop_ns"]
        idle = [one["gpu_idle_ns"] for one in self.history if one["gpu_idle_ns"] is not None]
        self.gpu_idle = sum(idle) if idle else None

    def after_start_up(self) -> Loop:
        """Takes imports and garbage collections out of the time of a loop without steps."""
        if self.steps:
            return self
        rest = copy(self)
        rest.time -= sum(row["total_ns"] for row in self.of_kind("start_up", "gc"))
        return rest

    def without_tracing(self) -> int:
        """Returns the loop's time, less the cost of tracing if that cost is notable."""
        cost = sum(row["total_ns"] for row in self.of_kind("profiler"))
        if self.gpu_idle is not None:
            cost = min(cost, self.gpu_idle)  # Any further cost was hidden behind the GPU's work.
        return self.time - cost if NOTABLE_TRACING * self.time <= cost < self.time else self.time

    def of_kind(self, *kinds: str) -> list[LoopCostRow]:
        return [row for row in self.costs if row["kind"] in kinds]

    def part(
        self,
        key: Literal[
            "python_ns", "operator_ns", "collective_ns", "data_ns", "sync_ns", "tracing_ns"
        ],
    ) -> int:
        """Returns one part of the time split, scaled up to the whole loop."""
        known = sum(row["split_ns"] for row in self.history)
        time = sum(row[key] or 0 for row in self.history)
        if key == "tracing_ns" and self.is_sampled:
            return time  # The steps that were not sampled had no tracing cost.
        return self.time * time // (known or 1)

    def waiting(self) -> int:
        """Returns the time that the loop waited for collectives, on the host or on its GPU."""
        if self.gpu_idle is None:
            return self.part("collective_ns")
        rows = steady(self._gpu_steps)
        exposed = sum(row["exposed_comm_ns"] for row in rows)
        return self.time * exposed // (sum(row["span_ns"] for row in rows) or 1)

    def lost(self, host_time: float) -> int:
        """Returns how much of `host_time` delays the loop.

        With a GPU, that is at most the time for which the GPU would be idle without tracing.
        """
        if self.gpu_idle is None:
            return round(min(host_time, self.time))
        return round(min(host_time, max(0, self.gpu_idle - self.part("tracing_ns"))))

    def without_lead(self, row: LoopCostRow) -> int:
        """Returns the time of regular work, less its wait for earlier steps' queued GPU work."""
        lead = median([one["launch_delay_p95_ns"] or 0 for one in self._gpu_steps] or [0])
        least = min(row["total_ns"], self.row["slow_excess_ns"] if self.row else 0)
        return max(least, row["total_ns"] - round(lead) * (row["runs"] or 0))

    def usable_cores(self) -> float | None:
        cores = self.state and self.state["cores"]
        return cores and min(cores, (self.state and self.state["quota_cores"]) or cores)


def is_regular(row: LoopCostRow) -> bool:
    recurs = row["kind"] in FUNCTION_KINDS and (row["runs"] or 0) >= FEWEST_REGULAR_RUNS
    # A thread that takes the GIL periodically would make any code in the loop look regular.
    is_own = 2 * (row["gil_ns"] + row["off_cpu_ns"]) < row["total_ns"]
    return (recurs and is_own) or row["kind"] in REGULAR_KINDS


def loops_of(tables: Report) -> list[Loop]:
    """Returns a loop for each process with steps, or else for each that runs operators."""
    rows = {row["process"]: row for row in tables["loops"]}
    histories = {own[0]["process"]: own for own in by_process(tables["history"])}
    costs = {own[0]["process"]: own for own in by_process(tables["loop_costs"])}
    states = {row["process"]: row for row in tables["loop_states"]}
    on_gpu = {own[0]["process"]: own for own in by_process(tables["gpu_steps"])}
    wanted = set(rows) or {row["process"] for row in tables["time_split"] if row["operator_ns"]}
    wanted -= {key for key, row in rows.items() if row["changes_thread"]}
    loops = [
        Loop(
            one,
            rows.get(key),
            histories.get(key, []),
            costs.get(key, []),
            states.get(key),
            on_gpu.get(key, []),
            owner_of(one, tables),
        )
        for one in tables["processes"]
        if (key := one["process"]) in wanted and (key in rows or not one["loader_worker"])
    ]
    backward = {
        r["process"]: r["step_ns"] for r in tables["step_phases"] if r["phase"] == "backward"
    }
    sampled = {row["process"] for row in tables["gaps"] if row["kind"] == "operators"}
    for loop in loops:
        loop.functions = tables["functions"]
        loop.is_sampled = loop.process["process"] in sampled
        loop.backward = backward.get(loop.process["process"], 0) * loop.steps
    return loops


def runs_model(loop: Loop, tables: Report) -> bool:
    if loop.of_kind("model") or (loop.row and loop.row["trains"]):
        return True
    if loop.steps:
        return bool(loop.of_kind("function_in_model"))
    # Without steps, the loop's costs come from samples, which may all miss a small model.
    return any(row["role"] == "module_call" for row in tables["functions"])


def workers_of(loop: Loop, tables: Report) -> list[ProcessRow]:
    own = loop.process
    return [
        row
        for row in tables["processes"]
        if row["loader_worker"]
        and row["host"] == own["host"]
        and row["rank"] in (own["rank"], None)
    ]


def workers_at_once(workers: list[ProcessRow]) -> int:
    """Counts distinct names: a name holds the worker's number, which its replacement reuses."""
    return len({row["name"] for row in workers})


def loops_beside(loop: Loop, loops: list[Loop]) -> int:
    """Counts the loops that ran on the same host at the same time, including `loop`."""
    own = loop.process
    middle = own["start_ns"] + own["duration_ns"] // 2
    return sum(
        row["host"] == own["host"] and 0 <= middle - row["start_ns"] <= row["duration_ns"]
        for row in (one.process for one in loops)
    )
