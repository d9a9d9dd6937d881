"""The finding on a rank that holds up the others."""

from __future__ import annotations

from tracewick.report.findings.functions import doing
from tracewick.report.findings.stakes import blames, blaming, code_in, finding, place_of
from tracewick.report.model.loops import FUNCTION_KINDS, REGULAR_KINDS
from tracewick.report.model.ranks import list_named, ranks_in, ranks_named
from tracewick.report.model.rows import first_windows, grouped, median, steady
from tracewick.wording import capitalized, counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.findings.stakes import Code, Place
    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, LoopCostRow, Report, StragglerRow

SHARE_IT = "Share that work among the ranks, or take it out of the loop."
ADVICE = {
    "function": SHARE_IT,
    "operator": "Compare its inputs and its processor with the other ranks'.",
    "data": "Give its loader more workers, or balance the samples.",
    "gc": "Call gc.disable(), and gc.collect() in the same step on every rank.",
    "compile": "Give all ranks the same shapes, or compile them in the warm-up.",
    "kernel": "Compare its inputs, and its GPU's clock rate, with the other ranks'.",
    "unknown": "Record more steps, and check the load on its host.",
}
CAUSES_OF_LATENESS = (
    "slow_function",
    "data_wait",
    "garbage_collection",
    "gil",
    "off_cpu",
    "oversubscription",
    "debugging_mode",
)
# A finding on the straggler is its cause if their times agree within this factor.
SAME_TIME = 2
# Lateness is a side effect of tiny collectives if those cost more than this many times as much.
TIMES_A_SIDE_EFFECT = 3
LONGER_BATCHES = 1.2
NEARLY_ALL = 0.95
FEW_ROUNDS = 8


def period(row: StragglerRow) -> str:
    """Names the steps in which the rank was late, or nothing if it was late throughout the run."""
    first, last = row["first_step"], row["last_step"]
    return "" if first is None or last is None else f" in steps {first:,} to {last:,}"


def consistency(row: StragglerRow) -> str:
    text = f"late in {row['late_rounds']:,} of {counted(row['rounds'], row['per'])}"
    if row["rounds"] < FEW_ROUNDS:
        text += ", which is too few to rule out chance"
    text += f"; {duration(row['total_ns'])} in all"
    if row["cause_share"] is not None and row["cause_share"] < NEARLY_ALL:
        text += f", {row['cause_share']:.0%} of it in {row['name']}"
    return text


def _most_awaited_step(tables: Report, straggler: StragglerRow) -> Place:
    own = steady([row for row in tables["history"] if row["process"] == straggler["process"]])
    if not own or not own[0]["steps"]:
        return straggler, None, 0
    return place_of(max(own, key=lambda row: (row["late_ns"] or 0) / row["steps"]))


def over_all_windows(tables: Report) -> list[StragglerRow]:
    """Returns the stragglers, merging the profiler windows that share a process and a cause."""
    firsts = first_windows(tables["processes"]) if tables["stragglers"] else {}
    merged = []
    for rows in grouped(tables["stragglers"], lambda row: (firsts[row["process"]], row["cause"])):
        row = rows[0].copy()
        for key in ("rounds", "late_rounds", "total_ns"):
            row[key] = sum(one[key] for one in rows)
        row["delay_ns"] = row["total_ns"] // row["rounds"]
        merged.append(row)
    return merged


def _because(row: StragglerRow) -> str:
    return (
        f"; {row['cause']}" if row["cause_kind"] == "unknown" else f", which was in {row['cause']}"
    )


def _waiting(row: StragglerRow) -> str:
    """`ranks 0 to 6 waited 38.0 ms a step for rank 7`"""
    delay = f"{duration(row['delay_ns'])} a {row['per']}"
    if 0 < 2 * row["late_rounds"] < row["rounds"]:  # A mean would make a rare delay look steady.
        rounds = counted(row["rounds"], row["per"])
        delay = f"{duration(row['total_ns'])} in {row['late_rounds']:,} of {rounds}"
    delay += period(row)
    if not row["waiting_ranks"]:
        return f"the job lost {delay} to rank {row['rank']}"
    waiting = list_named(row["waiting_ranks"]).replace("-", " to ")
    return f"{waiting} waited {delay} for rank {row['rank']}"


def _costs_of_cause(row: StragglerRow, tables: Report) -> list[LoopCostRow]:
    return [
        cost
        for cost in tables["loop_costs"]
        if (cost["process"], cost["name"], cost["file"])
        == (row["process"], row["name"], row["file"])
        and cost["kind"] != "model"
    ]


def with_running_line(row: StragglerRow, tables: Report) -> StragglerRow:
    """Returns a copy whose `cause` names the running line instead of the line of the `def`."""
    costs = _costs_of_cause(row, tables)
    file = (row["file"] or "").rpartition("/")[2]
    line = None if row["name"] == "<module>" else row["line"]
    if costs and costs[0]["line"] and SAME_TIME * costs[0]["total_ns"] >= row["total_ns"]:
        line = costs[0]["line"]
    row = row.copy()
    place = f"{file}:{line})" if line else f"{file})"
    row["cause"], row["line"] = row["cause"].replace(f"{file}:{row['line']})", place, 1), line
    return row


def _size_ratio(row: StragglerRow, tables: Report) -> float:
    own = [one["mean_elements"] for one in tables["batches"] if one["process"] == row["process"]]
    others = [
        one["mean_elements"] for one in tables["batches"] if one["rank"] not in (None, row["rank"])
    ]
    return own[0] / median(others) if own and others and median(others) else 0


def _is_regular_work(row: StragglerRow, tables: Report) -> bool:
    """Whether the delay is one rank's evaluation or checkpoint, which has its own rule."""
    regular = (
        cost["total_ns"]
        for cost in tables["loop_costs"]
        if cost["process"] == row["process"] and cost["kind"] in REGULAR_KINDS
    )
    costs = _costs_of_cause(row, tables)
    is_named = any(cost["kind"] in REGULAR_KINDS for cost in costs)
    return is_named and 2 * sum(regular) > row["total_ns"]


def _cause_and_cure(
    row: StragglerRow, tables: Report, loops: list[Loop], own: FindingRow | None
) -> tuple[str, Code | None]:
    """Returns the text on the cause and its cure, and the code that the text names.

    `own` is the finding on the straggler that explains its delay, if there is one.
    """
    ratio, costs = _size_ratio(row, tables), _costs_of_cause(row, tables)
    is_elsewhere = own and own["kind"] in ("gil", "off_cpu", "debugging_mode")
    if own and (is_elsewhere or row["cause_kind"] == "unknown"):
        return f". {own['text']}", (own["function"], own["file"], own["line"])
    in_model = all(cost["kind"] == "function_in_model" for cost in costs)
    if ratio >= LONGER_BATCHES and in_model and row["cause_kind"] not in ("data", "gc", "compile"):
        return (
            f": rank {row['rank']}'s batches are {ratio:.1f} times as long. Give all ranks similar "
            "sizes, as by batching by length."
        ), None
    row = with_running_line(row, tables)
    cause = _because(row)
    if own and own["kind"] == "slow_function" and blames(own, row["name"], row["file"]):
        loop = next(one for one in loops if one.process["process"] == row["process"])
        cost = next(one for one in costs if one["kind"] in FUNCTION_KINDS)
        how, cure = doing(cost, loop, bool(tables["compilations"]))
        return f"{cause.partition(', mostly in ')[0]}, {how}. {cure}", code_in(row)
    return f"{cause}. {own['text'] if own else ADVICE[row['cause_kind']]}", code_in(row)


def _doubt(tables: Report) -> str:
    absent = {rank for row in tables["groups"] for rank in ranks_in(row["absent_ranks"])}
    if not absent:
        return ""
    return f" But it may have waited for {ranks_named(absent)}, which the trace lacks."


def find(tables: Report, loops: list[Loop], found: list[FindingRow]) -> Iterator[FindingRow]:
    """If a finding in `found` causes the delay, it is removed and merged into this one."""
    rows = [row for row in over_all_windows(tables) if not _is_regular_work(row, tables)]
    if not rows or any(one["kind"] == "pipeline" for one in found):
        return
    worst = max(rows, key=lambda row: row["total_ns"])
    # Among many small calls, one rank is always a little behind.
    tiny = sum(one["at_stake_ns"] for one in found if one["kind"] == "tiny_collectives")
    if TIMES_A_SIDE_EFFECT * worst["total_ns"] < tiny:
        return
    causes = (
        one
        for one in found
        if one["process"] == worst["process"]
        and one["kind"] in CAUSES_OF_LATENESS
        and 1 / SAME_TIME <= one["at_stake_ns"] / max(1, worst["total_ns"]) <= SAME_TIME
    )
    own = max(causes, key=lambda one: one["at_stake_ns"], default=None)
    if own and own["kind"] == "oversubscription":  # Which rank suffers most from it is chance.
        return
    if own:
        found.remove(own)
    count = len({row["rank"] for row in rows})  # A rank may have several files.
    others = f"; {counted(count, 'rank')} are stragglers" if count > 1 else ""
    cause, code = _cause_and_cure(worst, tables, loops, own)
    row = finding(
        "straggler",
        capitalized(_waiting(worst)) + cause + _doubt(tables),
        f"{duration(worst['delay_ns'])} a {worst['per']}; {consistency(worst)}{others}",
        worst["total_ns"],
        _most_awaited_step(tables, worst),
    )
    yield blaming(code, row)
