"""Findings on collectives that a step makes too often, or need not make."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of, largest, own_time
from tracewick.report.findings.stakes import blaming, code_in
from tracewick.report.model.rows import grouped
from tracewick.wording import byte_size, counted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import CollectiveRow, FindingRow, LoopCostRow, Report

COMMUNICATION_SHARE = 0.15
OUTSIDE_MODEL_SHARE = 0.25
# A collective smaller than this takes as long as an empty one.
TINY_BYTES = 64 * 1024
# FSDP also copies and synchronises for each unit, so it gains from larger ones up to this size.
SMALL_UNIT_BYTES = 256 * 1024
MANY_CALLS_A_STEP = 16
# Gradients that are reduced in this share of the backward passes count as reduced in every pass.
NEARLY_EACH_PASS = 0.8
# An all-reduce this many times smaller than the largest holds a loss or a metric, not gradients.
BUCKET_SIZE_RANGE = 1000


def _time(rows: list[CollectiveRow]) -> int:
    return sum(row["total_ns"] or 0 for row in rows)


def _calls_a_step(rows: list[CollectiveRow], steps: int) -> float:
    """Returns how many of these calls one rank makes in a step."""
    groups = {row["group_ranks"] for row in rows}
    return sum(row["calls"] for row in rows) / len(groups) / steps


def _uses_ddp(tables: Report) -> bool:
    return any(row["role"] == "data_parallel" for row in tables["functions"])


def _uses_fsdp(tables: Report) -> bool:
    return any("torch/distributed/fsdp/" in row["file"] for row in tables["functions"])


def _passes_a_step(tables: Report, steps_of_all: int) -> float:
    """Returns the backward passes in a step, or 0 if the job does not use DDP."""
    rows = tables["functions"]
    passes = sum(row["calls"] for row in rows if row["role"] == "runs_backward" and row["file"])
    return passes / steps_of_all if _uses_ddp(tables) else 0


def _reductions_a_step(tables: Report, steps: int) -> float:
    """Returns how often a step all-reduces the gradient bucket that it reduces least often.

    Start-up uses buckets of other sizes, which are left out because they are rare.
    """
    rows = [row for row in tables["collectives"] if row["kind"] == "all_reduce"]
    largest_bytes = max((row["bytes"] or 0 for row in rows), default=0)
    buckets = [row for row in rows if BUCKET_SIZE_RANGE * (row["bytes"] or 0) > largest_bytes]
    counts = (_calls_a_step(same, steps) for same in grouped(buckets, lambda row: row["bytes"]))
    return min((count for count in counts if count >= NEARLY_EACH_PASS), default=0)


def _caller(loop: Loop, kind: str) -> str:
    rows = [row for row in loop.of_kind(kind) if row["name"]]
    return f" in {code_of(rows[0])}" if rows else ""


def _redundant(tables: Report, loops: list[Loop], steps: int) -> Iterator[FindingRow]:
    passes = _passes_a_step(tables, sum(loop.row["steps"] for loop in loops if loop.row))
    reductions = _reductions_a_step(tables, steps)
    if round(passes) < 2 or reductions < NEARLY_EACH_PASS * passes:
        return
    # DDP's own operators copy the gradients into its buckets and back.
    copying = sum(
        row["total_ns"] for row in tables["operators"] if row["role"] == "bucket_copy"
    ) / len(loops)

    def lost(loop: Loop) -> float:
        # Gloo's threads also take the core from the loop.
        on_host = copying + (loop.state["own_threads_ns"] if loop.state else 0)
        spent = loop.waiting() + (on_host if loop.gpu_idle is None else 0)
        return spent * (1 - 1 / passes)

    if claim := largest(loops, lost, COMMUNICATION_SHARE, on_host=False):
        yield claim.finding(
            "redundant_all_reduce",
            f"DDP all-reduces the gradients after each of a step's {round(passes)} backward passes"
            f"{_caller(claim.loop, 'model')}. Run all but the last under model.no_sync().",
        )


def _tiny(tables: Report, loops: list[Loop], steps: int) -> Iterator[FindingRow]:
    rows = tables["collectives"]
    uses_fsdp = _uses_fsdp(tables)
    most_bytes = SMALL_UNIT_BYTES if uses_fsdp else TINY_BYTES
    tiny = [row for row in rows if (row["bytes"] or 0) < most_bytes and row["kind"] != "send"]
    calls = _calls_a_step(tiny, steps) if tiny else 0
    if calls < MANY_CALLS_A_STEP or not _time(rows):
        return

    def lost(loop: Loop) -> float:
        issuing = sum(row["total_ns"] for row in loop.of_kind("collective"))
        return max(loop.waiting(), issuing) * _time(tiny) / _time(rows) * (1 - 1 / calls)

    if claim := largest(loops, lost, COMMUNICATION_SHARE, on_host=False):
        usual = max(tiny, key=lambda row: row["calls"])
        size = f" of {byte_size(usual['bytes'])}" if usual["bytes"] else ""
        callers = {row["name"] for row in claim.loop.of_kind("collective")[:1]}
        cure = "Put those tensors into one bucket, and make one call."
        if uses_fsdp and callers <= {row["name"] for row in claim.loop.of_kind("model")}:
            cure = "FSDP makes them for each of its units: shard whole blocks, not single layers."
        yield claim.finding(
            "tiny_collectives",
            f"A step makes {counted(round(calls), 'tiny collective')}, mostly {usual['kind']}{size}"
            f"{_caller(claim.loop, 'collective')}, and waits for each. {cure}",
        )


def _outside_model(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    """Finds a function of the user's that communicates much, beside a model that does so itself."""
    if not _uses_ddp(tables) and not _uses_fsdp(tables):
        return
    rows = tables["collectives"]
    # The time in which a rank waits for another would only move to its next collective.
    transfer = sum(row["transfer_ns"] or 0 for row in rows) / (_time(rows) or 1)

    def costliest(loop: Loop) -> tuple[float, LoopCostRow | None]:
        of_model = {row["name"] for row in loop.of_kind("model")}
        own = {row["name"]: own_time(row) for row in loop.of_kind("function")}
        costs = (
            (own[row["name"]] + row["total_ns"] - (1 - transfer) * row["blocked_ns"], row)
            for row in loop.of_kind("collective")
            if row["name"] in own and row["name"] not in of_model
        )
        return max(costs, key=lambda pair: pair[0], default=(0, None))

    claim = largest(loops, lambda loop: costliest(loop)[0], OUTSIDE_MODEL_SHARE)
    if claim is not None and (row := costliest(claim.loop)[1]) is not None:
        how = "in collectives. Run it less often, or let each rank work on its own part."
        if "_object" in (callee := row["callee"] or "").partition(" ")[0]:
            how = f"with {callee}, which pickles. Reduce the data first, and send tensors."
        text = f"{code_of(row)} takes {claim.share()} of the loop outside the model, {how}"
        yield blaming(code_in(row), claim.finding("extra_collectives", text))


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    ranks = [loop for loop in loops if loop.row and loop.process["rank"] is not None]
    if not ranks or not tables["collectives"]:
        return
    steps = max(loop.row["steps"] for loop in ranks if loop.row)
    yield from list(_redundant(tables, ranks, steps)) or _tiny(tables, ranks, steps)
    yield from _outside_model(tables, ranks)
