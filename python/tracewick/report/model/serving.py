"""Figures derived from the report's tables on requests."""

from __future__ import annotations

from copy import copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import Report, RequestLatencyRow


def is_server(tables: Report) -> bool:
    """Whether the job's purpose is to serve requests.

    A training job uses requests only to sample or to evaluate.
    """
    return bool(tables["servers"]) and not any(loop["trains"] for loop in tables["loops"])


def serves(process: int, tables: Report) -> bool:
    return is_server(tables) and any(row["process"] == process for row in tables["servers"])


def while_serving(loop: Loop, tables: Report) -> Loop:
    """For a server without steps, leaves out the history before its first request."""
    own = [row for row in tables["servers"] if row["process"] == loop.process["process"]]
    if loop.steps or not own:
        return loop
    rest = copy(loop)
    rest.history = [row for row in loop.history if row["start_ns"] >= own[0]["start_ns"]]
    return rest


def latencies_by_name(tables: Report) -> list[dict[str, RequestLatencyRow]]:
    """Returns the rows by metric for each request name, the name with the most time first."""
    by_name: dict[str, dict[str, RequestLatencyRow]] = {}
    for row in tables["request_latencies"]:
        by_name.setdefault(row["name"], {})[row["metric"]] = row
    return sorted(by_name.values(), key=lambda rows: -rows["duration"]["total_ns"])


def has_engine_steps(process: int | None, tables: Report) -> bool:
    """Whether the process's steps are those of a serving engine.

    Their length depends on their batches, so a longer one is not a problem.
    """
    return any(
        row["process"] == process and row["step_source"] == "engine" for row in tables["processes"]
    )
