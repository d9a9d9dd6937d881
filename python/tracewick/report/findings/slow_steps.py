"""The finding on slow steps that no other rule explains."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of
from tracewick.report.findings.functions import doing
from tracewick.report.findings.stakes import LEAST_NS, blaming, code_in, finding, seen_on
from tracewick.report.model.gpu import lead_of
from tracewick.report.model.loops import FEWEST_REGULAR_RUNS, FUNCTION_KINDS, OFF_CPU, is_regular
from tracewick.report.model.parts import PARTS, PATH_PARTS
from tracewick.report.model.rows import median, steady
from tracewick.wording import counted, duration, located

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, LoopCostRow, LoopRow, Report

SLOW_STEPS_SHARE = 0.10
# A shared machine makes some steps slow in all their code, which says nothing about the job.
SHARE_WITHOUT_CULPRIT = 0.25
LEAST_NS_WITHOUT_CULPRIT = 250_000_000
# If the slow steps exceed both this share and this count, they are a normal part of the loop.
RHYTHM_SHARE = 0.4
FEW_STEPS = 8
# An excess in Python is put down to tracing if tracing's own excess is within this factor of it.
SAME_EXCESS_FACTOR = 2
OWN_WORK = "tracewick: "
# For a kind of finding, the kinds of loop cost that it already accounts for.
CLAIMED = {"data_wait": ("data", "loader_restart"), "garbage_collection": ("gc", "explicit_gc")}
WAITS_FOR_RANKS = ("straggler", "uneven_inputs", "ranks_take_turns", "pipeline")


def largest_excess(loop: LoopRow, tables: Report) -> tuple[float, str] | None:
    """Finds the part in which the slowest step exceeds the median most.

    The result is the excess time and the part's label.
    """
    paths = steady([row for row in tables["critical_path"] if row["process"] == loop["process"]])
    for path in paths:
        if path["step"] == loop["slowest_step"]:
            return max(
                (path[key] - median(row[key] for row in paths), label)
                for key, label in PATH_PARTS.items()
            )
    excess = loop["slowest_part_excess_ns"] or 0
    own = (row for row in tables["loop_costs"] if row["process"] == loop["process"])
    is_ours = any(
        (row["process"], row["kind"]) == (loop["process"], "slowest_step")
        and row["name"].startswith(OWN_WORK)
        for row in tables["culprits"]
    )
    is_ours = is_ours or any(
        row["kind"] == "profiler"
        and excess / SAME_EXCESS_FACTOR < row["slow_excess_ns"] < SAME_EXCESS_FACTOR * excess
        for row in own
    )
    if loop["slowest_part"] == "python_ns" and is_ours:
        return excess, PARTS["tracing_ns"]
    for key, label in PARTS.items():
        if key == loop["slowest_part"]:
            return excess, label
    return None


def _culprit(loop: Loop, excess: int) -> LoopCostRow | None:
    rows = (row for row in loop.of_kind(*FUNCTION_KINDS) if row["name"] and not is_regular(row))
    row = max(rows, key=lambda row: row["slow_excess_ns"], default=None)
    return row if row and 2 * row["slow_excess_ns"] > excess else None


def _regular_excess(loop: Loop) -> int:
    return sum(cost["slow_excess_ns"] for cost in loop.costs if is_regular(cost))


def _unexplained(loop: Loop, row: LoopRow, explained: int, kinds: set[str]) -> int:
    """Returns the slow steps' excess time that nothing else explains.

    The result is 0 if that time is small, or if slow steps are a normal part of the loop.
    """
    if row["slow_steps"] > max(FEW_STEPS, RHYTHM_SHARE * row["steady_steps"]):
        return 0
    claimed = ["profiler", *(kind for found in kinds for kind in CLAIMED.get(found, ()))]
    # Without training, a step is a request, and some need many more passes than others.
    if not row["trains"] and row["slow_steps"] >= FEWEST_REGULAR_RUNS:
        claimed.append("model")
    excess = row["slow_excess_ns"] - explained
    excess -= sum(cost["slow_excess_ns"] for cost in loop.of_kind(*claimed))
    least = max(LEAST_NS, SLOW_STEPS_SHARE * loop.time)
    if loop.state and not _culprit(loop, excess):
        excess -= sum(loop.state[key] for key in (*OFF_CPU, "gil_ns", "unknown_ns"))
        least = max(LEAST_NS_WITHOUT_CULPRIT, SHARE_WITHOUT_CULPRIT * loop.time)
    return excess if excess >= least else 0


def _evidence(loop: LoopRow, where: str, tables: Report) -> str:
    evidence = [
        f"step {loop['slowest_step']} took {duration(loop['slowest_ns'])} against a median of "
        f"{duration(loop['busy_median_ns'])}{where}"
    ]
    if loop["slowest_ns"] != loop["slowest_duration_ns"]:
        evidence[0] += ", waiting for work aside"
    if excess := largest_excess(loop, tables):
        evidence.append(f"{duration(excess[0])} more than usual went on {excess[1]}")
    evidence += (
        f"it spent {duration(row['duration_ns'])} in "
        f"{located(row['name'], row['file'], row['line'])}"
        for row in tables["culprits"]
        if (row["process"], row["step"]) == (loop["process"], loop["slowest_step"])
    )
    return "; ".join(evidence)


def find(tables: Report, loops: list[Loop], found: list[FindingRow]) -> Iterator[FindingRow]:
    kinds = {row["kind"] for row in found}
    if not kinds.isdisjoint(WAITS_FOR_RANKS):
        return
    inputs = {row["process"]: row["slow_excess_ns"] for row in tables["batches"]}
    # All ranks wait while one of them evaluates or saves a checkpoint.
    of_ranks = max(
        (_regular_excess(one) for one in loops if one.process["rank"] is not None), default=0
    )

    def explained(loop: Loop) -> int:
        regular = _regular_excess(loop) if loop.process["rank"] is None else of_ranks
        return regular + inputs.get(loop.process["process"], 0)

    def of_queue(loop: Loop, row: LoopRow) -> int:
        """Returns the excess that is only the host waiting for the GPU's queue.

        Such a step looks slow if its GPU records are missing.
        """
        lead = lead_of(row["process"], tables)
        return min(
            lead * row["slow_steps"], row["slow_excess_ns"] - loop.lost(row["slow_excess_ns"])
        )

    serious = [
        (excess, loop, row)
        for loop in loops
        if (row := loop.row)
        and (excess := _unexplained(loop, row, explained(loop) + of_queue(loop, row), kinds))
    ]
    if not serious:
        return
    # A rank that only waited for another's slow step has no culprit.
    excess, loop, row = max(serious, key=lambda one: (bool(_culprit(one[1], one[0])), one[0]))
    count = row["slow_steps"]
    text = (
        f"{counted(count, 'step')} of {row['steady_steps']:,} {'is' if count == 1 else 'are'} "
        "much slower than usual."
    )
    if culprit := _culprit(loop, excess):
        how, cure = doing(culprit, loop, bool(tables["compilations"]))
        time = duration(culprit["slow_excess_ns"])
        text = f"{code_of(culprit)} stalls the loop for {time}, {how}. {cure}"
        excess = min(excess, culprit["slow_excess_ns"])
    evidence = _evidence(row, seen_on(loop.owner, len(serious), len(loops)), tables)
    place = row, row["slowest_start_ns"], row["slowest_duration_ns"]
    yield blaming(code_in(culprit), finding("slow_step", text, evidence, excess, place))
