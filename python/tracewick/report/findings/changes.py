"""The finding on a loop that has become slower and stays slower."""

from __future__ import annotations

import math

from tracewick.report.findings import memory
from tracewick.report.findings.loading import call_in_loading
from tracewick.report.findings.stakes import blames, blaming, code_in, finding
from tracewick.report.model.gpu import lead_of
from tracewick.report.model.parts import PARTS
from tracewick.report.model.ranks import ranks_named
from tracewick.report.model.rows import owner_of, ranks_of
from tracewick.report.model.steps import run_time
from tracewick.wording import byte_size, clock_time, counted, duration, located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import ChangeRow, FindingRow, LoopCostRow, Report

PART_LABELS: dict[str | None, str] = {
    **{str(key): label for key, label in PARTS.items()},
    "gpu_busy_ns": "work on the GPU",
    "gpu_comm_ns": "communication on the GPU",
}
WAITS_FOR_RANKS = ("collective_ns", "gpu_comm_ns")
# For these parts of the time split, the part explains a change better than the function does.
TELLING_PARTS = ("data_ns", "gc_ns", "compile_ns", *WAITS_FOR_RANKS)
CURES: dict[str | None, str] = {
    "data_ns": "Look at the storage, and at the samples from there on.",
    "gc_ns": "Look for objects that pile up, and call gc.freeze() after set-up.",
    "compile_ns": "See the recompilations below.",
    "collective_ns": "Look for a late rank, or at the network.",
    "gpu_comm_ns": "Look for a late rank, or at the network.",
    "gpu_busy_ns": "Compare the inputs, and the GPU's clock rate, with those before.",
}
PHASES: dict[str | None, str] = {
    "training": "the steps before did not train",
    "evaluation": "these steps no longer train",
    "optimizer": "a new optimiser begins there",
}
# Changes on two ranks count as one if they are at most this share of the run's steps apart.
SAME_CHANGE = 0.03
NOTABLE_MEMORY_GROWTH = 1.2
# A step's time grows at most with the square of its batch's length, as attention's does.
MOST_BATCH_POWER = 2
# Loading is bound by the CPU if its total time is more than this many times its blocked time.
TOTAL_TIMES_BLOCKED = 10
# For a drift, the suggested `diff` compares the first and the last of this many equal parts.
DRIFT_PARTS = 5
MOST_NAME = 90


def _when(change: ChangeRow, tables: Report) -> str:
    start = min(row["start_ns"] for row in tables["processes"])
    moment = clock_time(change["start_ns"], run_time(tables))
    return f"step {change['step']:,} ({moment or 'after ' + duration(change['start_ns'] - start)})"


def _batch_ratio(change: ChangeRow) -> float | None:
    """Returns the factor by which the batches' size changed, if that explains the change."""
    ratio = change["batch_ratio"]
    if not ratio or change["is_new"] or change["part"] in ("gc_ns", "compile_ns"):
        return None
    power = math.log(change["after_ns"] / change["before_ns"]) / math.log(ratio)
    return ratio if 0 < power <= MOST_BATCH_POWER else None


def _cause(change: ChangeRow) -> str:
    if change["phase"]:
        return PHASES[change["phase"]]
    is_slower = change["after_ns"] > change["before_ns"]
    more, longer = ("more", "longer") if is_slower else ("less", "less time")
    if ratio := _batch_ratio(change):
        return f"its batches are {ratio:.1f} times as long"
    if change["is_uniform"] and change["part"] not in TELLING_PARTS:
        return f"nearly all code takes {longer}"
    part = PART_LABELS.get(change["part"])
    if change["name"] is None or change["part"] in WAITS_FOR_RANKS:
        return f"{more} time goes on {part}" if part else ""
    code = located(
        f"`{shorten(change['name'], MOST_NAME)}`", change["file"] or "", change["line"] or 0
    )
    if change["is_new"]:
        return f"{code} is new" if is_slower else f"{code} no longer runs"
    if change["part"] in TELLING_PARTS:
        return f"{more} time goes on {part}, in {code}"
    if change["kind"] == "drift" and change["is_called_more"]:
        return f"{code} is called ever {more} often"
    if change["kind"] == "drift":
        return f"{code} takes ever {longer}"
    return f"{code} takes {duration(abs(change['name_change_ns'] or 0))} {more}"


def _reach(tables: Report) -> float:
    return SAME_CHANGE * max((loop["steps"] for loop in tables["loops"]), default=0)


def _are_together(one: ChangeRow, other: ChangeRow, reach: float) -> bool:
    """Whether two ranks changed in the same way, within `reach` steps of each other."""
    return (
        one["rank"] is not None
        and other["rank"] not in (None, one["rank"])
        and (one["after_ns"] > one["before_ns"]) == (other["after_ns"] > other["before_ns"])
        and ("drift" in (one["kind"], other["kind"]) or abs(one["step"] - other["step"]) <= reach)
    )


def _owners(change: ChangeRow, tables: Report) -> str:
    """Names the process that changed, and any other ranks that changed for the same cause."""
    cause, reach = (change["part"], change["name"]), _reach(tables)
    alike = [
        row
        for row in tables["changes"]
        if (row["part"], row["name"]) == cause and _are_together(change, row, reach)
    ]
    return ranks_named(ranks_of([change, *alike])) if alike else owner_of(change, tables)


def _with_running_line(change: ChangeRow, tables: Report) -> ChangeRow:
    code = change["process"], change["name"], change["file"]
    for row in tables["loop_costs"]:
        if (row["process"], row["name"], row["file"]) == code and row["kind"] != "model":
            return {**change, "line": row["line"]}
    return change


def _what(change: ChangeRow, tables: Report) -> str:
    before, after = duration(change["before_ns"]), duration(change["after_ns"])
    if change["kind"] == "drift":
        verb = "grows" if change["after_ns"] > change["before_ns"] else "shrinks"
        return f"From {_when(change, tables)}, a step {verb} steadily from {before} to {after}"
    return f"From {_when(change, tables)}, a step takes {after} instead of {before}"


def sentence(change: ChangeRow, tables: Report) -> str:
    """From step 1,000 (14:02), a step takes 12.1 ms instead of 8.1 ms; `f` (a.py:14) is new."""
    cause = _cause(_with_running_line(change, tables))
    if cause and len(tables["loops"]) > 1 and change["part"] not in WAITS_FOR_RANKS:
        cause = f"on {_owners(change, tables)}, {cause}"
    return "; ".join(filter(None, (_what(change, tables), cause))) + "."


def stake_of(change: ChangeRow) -> int:
    """Returns the time that the change costs, which is negative for a speed-up.

    A new phase of the job costs nothing, since its steps do different work.
    """
    if change["phase"]:
        return 0
    lost = (change["after_ns"] - change["before_ns"]) * change["steps"]
    return min(lost // 2 if change["kind"] == "drift" else lost, change["duration_ns"])


def _is_queue_filling(change: ChangeRow, tables: Report) -> bool:
    """Whether the change is only the GPU's queue filling up.

    Steps without GPU records are timed on the host, so they look short until the queue is full.
    """
    steps = min(change["steps"], change["step"] - change["before_step"])
    difference = abs(change["after_ns"] - change["before_ns"])
    lead = lead_of(change["process"], tables)
    return change["kind"] != "drift" and steps * difference < 2 * lead


def distinct(tables: Report) -> list[ChangeRow]:
    """Returns the changes in step order.

    Where ranks changed together, only the change with the most informative cause is kept.
    """
    reach = _reach(tables)
    kept: list[ChangeRow] = []
    best_first = sorted(
        (row for row in tables["changes"] if not _is_queue_filling(row, tables)),
        key=lambda row: (
            row["phase"] is None,
            row["part"] in WAITS_FOR_RANKS,
            not row["is_new"],
            row["name"] is None,
        ),
    )
    for change in best_first:
        if not any(_are_together(change, other, reach) for other in kept):
            kept.append(change)
    return sorted(kept, key=lambda row: row["step"])


def _keeps_its_shape(change: ChangeRow, tables: Report) -> bool:
    rows = (row for row in tables["batches"] if row["process"] == change["process"])
    return change["category"] == "cpu_op" and any(row["smallest"] == row["largest"] for row in rows)


def _loading_computes(change: ChangeRow, tables: Report) -> bool:
    rows = [
        row
        for row in tables["loop_costs"]
        if (row["process"], row["kind"]) == (change["process"], "data") and row["knows_state"]
    ]
    return bool(rows) and TOTAL_TIMES_BLOCKED * rows[0]["blocked_ns"] < rows[0]["total_ns"]


def _blocked_function(change: ChangeRow, tables: Report) -> LoopCostRow | None:
    code = change["process"], change["name"], change["file"], "function"
    for row in tables["loop_costs"]:
        if (row["process"], row["name"], row["file"], row["kind"]) == code:
            return row if 2 * row["blocked_ns"] > row["total_ns"] else None
    return None


def _cure(change: ChangeRow, tables: Report) -> str:
    if _batch_ratio(change):
        return "Unless that is meant, look at what makes them grow, or cap their length."
    if change["part"] == "data_ns" and not change["is_new"] and _loading_computes(change, tables):
        return "Look at the samples from there on, and at the machine's load."
    if change["is_uniform"] and change["part"] not in TELLING_PARTS:
        return "Look at the machine: other load, a CPU quota, or its clock rate."
    if change["is_new"]:
        return "Run it less often, or outside the loop."
    if change["part"] == "python_ns" and (row := _blocked_function(change, tables)):
        call = f" in {row['blocked_in']}" if row["blocked_in"] else ""
        return f"It is blocked{call}: look at what it waits for, or do that on another thread."
    if change["part"] in CURES:
        return CURES[change["part"]]
    if change["kind"] == "drift" and change["is_called_more"]:
        return (
            "If it is a hook or a callback, register it once, or remove it after use; if it goes "
            "through a growing list, keep a running result."
        )
    if change["kind"] == "drift":
        return "Look for something that grows with each step, such as a list or a set of hooks."
    if change["part"] == "operator_ns" and _keeps_its_shape(change, tables):
        return (
            "Its batches keep their size, so look at the machine's load and clock rate, or for "
            "denormal values (torch.set_flush_denormal)."
        )
    return "Look at what changed in its inputs."


def _memory(change: ChangeRow, tables: Report) -> str:
    sizes = [
        (row["start_ns"] < change["start_ns"], size)
        for row in tables["history"]
        if row["process"] == change["process"] and (size := row["resident_bytes"])
    ]
    before = max((size for is_before, size in sizes if is_before), default=0)
    if not before or sizes[-1][1] < NOTABLE_MEMORY_GROWTH * before:
        return ""
    return f"resident memory grew from {byte_size(before)} to {byte_size(sizes[-1][1])}"


def _comparison(change: ChangeRow) -> str:
    step, last = change["step"], change["step"] + change["steps"] - 1
    if change["kind"] == "drift":
        end = change["steps"] // DRIFT_PARTS
        ranges = f"{step}-{step + end}", f"{last - end}-{last}"
    else:
        ranges = f"{change['before_step']}-{step - 1}", f"{step}-{last}"
    return f"`tracewick diff --before-steps {ranges[0]} --after-steps {ranges[1]}` has the rest"


def _join_loading(
    change: ChangeRow, tables: Report, found: list[FindingRow], is_first: bool
) -> bool:
    """Merges the change into a DataLoader finding that already counts its time, if any does."""
    waits = [row for row in found if row["kind"] == "data_wait"]
    if change["part"] != "data_ns" or not waits or 2 * waits[0]["at_stake_ns"] < stake_of(change):
        return False
    if is_first:
        waits[0]["text"] = f"{_what(change, tables)}. {waits[0]['text']}"
        waits[0]["evidence"] += f"; {_comparison(change)}"
    else:
        waits[0]["evidence"] += f"; it changes again at step {change['step']:,}"
    return True


def _join_leak(change: ChangeRow, found: list[FindingRow]) -> bool:
    """Merges the change into a leak finding that blames the same function, if there is one.

    A function that leaks gets slower, since it copies more and more, or writes to fresh pages.
    """
    for row in found:
        if row["kind"] == "memory_growth" and blames(row, change["name"], change["file"]):
            row["at_stake_ns"] = max(row["at_stake_ns"], stake_of(change))
            row["evidence"] += (
                f"; it also made a step {change['after_ns'] / change['before_ns'] - 1:.0%} slower"
            )
            return True
    return False


def find(tables: Report, loops: list[Loop], found: list[FindingRow]) -> Iterator[FindingRow]:
    # Operators that write to fresh pages are slower, and the leak has its own finding.
    leaking = {loop.process["process"] for loop in loops if memory.grows(loop)}
    has_joined_loading = False
    for change in distinct(tables):
        in_operators = change["part"] == "operator_ns" and change["file"] is None
        if stake_of(change) <= 0 or (in_operators and change["process"] in leaking):
            continue
        if _join_loading(change, tables, found, is_first=not has_joined_loading):
            has_joined_loading = True
            continue
        if _join_leak(change, found):
            continue
        evidence = (
            f"{change['after_ns'] / change['before_ns'] - 1:.0%} slower"
            + (" by the end of " if change["kind"] == "drift" else " for ")
            + counted(change["steps"], "step"),
            f"most of it is in {change['inside']}" if change["inside"] else "",
            call_in_loading(tables) if change["part"] == "data_ns" and not change["name"] else "",
            _memory(change, tables),
            _comparison(change),
        )
        row = finding(
            "slowdown",
            f"{sentence(change, tables)} {_cure(change, tables)}",
            "; ".join(filter(None, evidence)),
            stake_of(change),
            (change, change["start_ns"], change["duration_ns"]),
        )
        names_code = not (
            change["is_uniform"] or change["part"] in WAITS_FOR_RANKS or _batch_ratio(change)
        )
        yield blaming(code_in(_with_running_line(change, tables)) if names_code else None, row)
