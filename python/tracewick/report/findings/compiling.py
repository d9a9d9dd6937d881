"""Findings on torch.compile. A single successful compilation is not a finding."""

from __future__ import annotations

from tracewick.report.findings.compilations import (
    break_key,
    break_place,
    costliest_process,
    function_key,
    longest_of,
    name_of,
    time_of,
)
from tracewick.report.findings.stakes import LEAST_NS, finding, place_of_rank, seen_on
from tracewick.report.model.ranks import list_named, ranks_in
from tracewick.report.model.rows import by_process, grouped, owner_of
from tracewick.wording import counted, duration, first_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from tracewick.report.findings.stakes import Place
    from tracewick.report.model.rows import Owned
    from tracewick.report.model.tables import (
        CompilationRow,
        CompileDifferenceRow,
        FindingRow,
        Report,
    )

SHARE_OF_ONE_RECOMPILE = 0.05
MANY_BREAKS = 5
LEAST_RANK_GAP_NS = 100_000_000


def _place(rows: list[CompilationRow]) -> Place:
    longest = longest_of(rows)
    return longest, longest["start_ns"], longest["total_ns"]


def _where(own: Sequence[Owned], everywhere: Sequence[Owned], tables: Report) -> str:
    affected = len(by_process(everywhere))
    return seen_on(owner_of(own[0], tables), affected, len(tables["compile_totals"]))


def _is_recompile(row: CompilationRow) -> bool:
    """Older logs give no recompile reason, but their ids number each frame's compilations."""
    later = (row["id"] or "").rpartition("/")[2].partition("_")[0] not in ("", "0")
    return bool(row["recompile_reason"] or later) and not row["hit_recompile_limit"]


def _usual_cause(rows: list[CompilationRow]) -> tuple[str, str, list[CompilationRow]]:
    """Returns the most frequent cause, its advice, and the compilations that it explains."""
    from tracewick.report.findings.recompile_causes import explain

    causes: dict[tuple[str, str], list[CompilationRow]] = {}
    for row in rows:
        causes.setdefault(explain(row["recompile_reason"]), []).append(row)
    (cause, advice), explained = max(causes.items(), key=lambda item: len(item[1]))
    return cause, advice, explained


def _limited(tables: Report) -> list[CompilationRow]:
    """Returns the compilations of the costliest function that hit the recompile limit."""
    functions = grouped(tables["compilations"], lambda row: (row["process"], function_key(row)))
    limited = (own for own in functions if any(row["hit_recompile_limit"] for row in own))
    return max(limited, key=time_of, default=[])


def _recompiles(tables: Report) -> Iterator[FindingRow]:
    limited = _limited(tables)  # That function has a finding of its own.
    rows = [
        row
        for row in tables["compilations"]
        if _is_recompile(row) and not (limited and function_key(row) == function_key(limited[0]))
    ]
    if not rows:
        return
    in_process = costliest_process(rows)
    functions = grouped(in_process, function_key)
    own = max(functions, key=time_of)
    run = max(process["duration_ns"] for process in tables["processes"])
    if time_of(own) < max(LEAST_NS, SHARE_OF_ONE_RECOMPILE * run if len(in_process) == 1 else 0):
        return
    cause, advice, explained = _usual_cause(own)
    if len(in_process) == 1 and cause == "because grad_mode changed":
        return  # Every job that evaluates recompiles once for this reason.
    times = "once" if len(own) == 1 else f"{len(own):,} times"
    if len(explained) < len(own):
        times += f", {len(explained):,} of them"
    evidence = [name_of(own[0]) + _where(own, rows, tables)]
    if reason := explained[-1]["recompile_reason"]:
        evidence.append(f"torch says: {first_line(reason)}")
    if others := len(functions) - 1:
        extra = duration(time_of(in_process) - time_of(own))
        evidence.append(f"recompiling {counted(others, 'other function')} took {extra}")
    yield finding(
        "recompiles",
        f"{own[0]['label']} recompiled {times} {cause}: {duration(time_of(own))}; {advice}.",
        "; ".join(evidence),
        time_of(in_process),
        _place(own),
    )


def _limit(tables: Report) -> Iterator[FindingRow]:
    hits = [row for row in tables["compilations"] if row["hit_recompile_limit"]]
    if not hits:
        return
    own = _limited(tables)
    compiled = [row for row in own if not row["hit_recompile_limit"]]
    cause, advice, _ = _usual_cause([row for row in own if row["recompile_reason"]] or own)
    yield finding(
        "recompile_limit",
        f"{own[0]['label']} recompiled {cause} until it hit the recompile limit, and now runs "
        f"uncompiled for new inputs; {advice}.",
        f"{name_of(own[0])} compiled {counted(len(compiled), 'time')} in {duration(time_of(own))}"
        f"{_where(own, hits, tables)}; raise torch._dynamo.config.cache_size_limit only if it "
        "needs just a few more variants",
        time_of([row for row in own if row["hit_recompile_limit"] or _is_recompile(row)]),
        _place(own),
    )


def _failures(tables: Report) -> Iterator[FindingRow]:
    rows = [r for r in tables["compilations"] if r["failure"] and not r["hit_recompile_limit"]]
    if not rows:
        return
    own = costliest_process(rows)
    longest = longest_of(own)
    yield finding(
        "compile_failure",
        f"{counted(len(own), 'compilation')} failed. Fix the cause, or exclude the code with "
        "torch.compiler.disable.",
        f"{name_of(longest)}{_where(own, rows, tables)}: {first_line(longest['failure'] or '')}",
        time_of(own),
        _place(own),
    )


def _breaks(tables: Report) -> Iterator[FindingRow]:
    processes = by_process(tables["graph_breaks"])
    own = max(processes, key=lambda rows: len(grouped(rows, break_key)), default=[])
    places = grouped(own, break_key)
    if len(places) < MANY_BREAKS:
        return
    broken = {(row["process"], row["id"]) for row in own}
    pieces = [row for row in tables["compilations"] if (row["process"], row["id"]) in broken]
    usual = max(grouped([place[0] for place in places], lambda row: row["reason"]), key=len)
    yield finding(
        "graph_breaks",
        f"The graph breaks in {len(places):,} places, and nothing is fused across a break. "
        "Remove them; fullgraph=True makes each an error.",
        f"{len(usual):,} like that at {break_place(usual[0])}"
        f"{_where(own, tables['graph_breaks'], tables)}: {first_line(usual[0]['reason'])}",
        time_of(pieces),
        _place(pieces),
    )


def _ranks(tables: Report) -> Iterator[FindingRow]:
    def gap(variants: list[CompileDifferenceRow]) -> int:
        times = [row["total_ns"] for row in variants]
        return max(times) - min(times)

    functions = grouped(tables["compile_differences"], function_key)
    widest = max(functions, key=gap, default=None)
    if widest is None or gap(widest) < LEAST_RANK_GAP_NS:
        return
    slow, *_, fast = sorted(widest, key=lambda row: -row["total_ns"])
    advice = "the same warm cache" if slow["kind"] == "cache" else "the same shapes and code paths"
    rank = ranks_in(slow["ranks"])[0]
    same = [
        row
        for row in tables["compilations"]
        if (row["rank"], row["function"]) == (rank, slow["function"])
    ]
    sides = (
        f"{duration(row['total_ns'])} on {list_named(row['ranks'])} "
        f"({first_line(row['variant'], 60)})"
        for row in (slow, fast)
    )
    yield finding(
        "ranks_compile_differently",
        f"Ranks compiled {counted(len(functions), 'function')} differently, and in a collective "
        f"the others wait for the one that compiles. Give all ranks {advice}.",
        f"{name_of(slow)} took {' and '.join(sides)}",
        gap(widest),
        _place(same) if same else place_of_rank(tables, rank),
    )


def find(tables: Report) -> Iterator[FindingRow]:
    for finder in (_recompiles, _limit, _failures, _breaks, _ranks):
        yield from finder(tables)
