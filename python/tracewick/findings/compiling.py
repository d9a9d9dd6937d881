"""Findings on torch.compile. One compilation that went well is none."""

from __future__ import annotations

from tracewick.findings.stakes import LEAST_NS, finding
from tracewick.text.compiling import break_place, costliest_process, function_of, name_of, time_of
from tracewick.text.layout import counted, duration, first_line, grouped, owner_of
from tracewick.text.ranks import list_named, ranks_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick._core import Row, Tables

SHARE_OF_ONE_RECOMPILE = 0.05
MANY_BREAKS = 5
LEAST_RANK_GAP_NS = 100_000_000
FUNCTION = ("function", "file", "line")


def _where(own: list[Row], everywhere: list[Row], tables: Tables) -> str:
    if (count := len(tables["compile_totals"])) == 1:
        return ""
    seen = len(grouped(everywhere, "rank", "pid"))
    return f" on {owner_of(own[0])} (seen on {seen:,} of {count:,} processes)"


def _is_recompile(row: Row) -> bool:
    """Older logs give no reason, but number a frame's compilations."""
    later = (row["id"] or "").rpartition("/")[2].partition("_")[0] not in ("", "0")
    return bool(row["recompile_reason"] or later) and not row["hit_recompile_limit"]


def _usual_cause(rows: list[Row]) -> tuple[str, str, list[Row]]:
    """The cause, the advice, and the compilations that it explains."""
    from tracewick.findings.recompile_causes import explain

    causes: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        causes.setdefault(explain(row["recompile_reason"]), []).append(row)
    (cause, advice), explained = max(causes.items(), key=lambda item: len(item[1]))
    return cause, advice, explained


def _recompiles(tables: Tables) -> Iterator[Row]:
    rows = list(filter(_is_recompile, tables["compilations"]))
    if not rows:
        return
    in_process = costliest_process(rows)
    functions = grouped(in_process, *FUNCTION)
    own = max(functions, key=time_of)
    run = max(process["duration_ns"] for process in tables["processes"])
    if time_of(own) < max(LEAST_NS, SHARE_OF_ONE_RECOMPILE * run if len(in_process) == 1 else 0):
        return
    cause, advice, explained = _usual_cause(own)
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
        f"{function_of(own[0])} recompiled {times} {cause}: {duration(time_of(own))}; {advice}.",
        "; ".join(evidence),
        time_of(in_process),
        own[0]["rank"],
    )


def _limit(tables: Tables) -> Iterator[Row]:
    hits = [row for row in tables["compilations"] if row["hit_recompile_limit"]]
    if not hits:
        return
    functions = grouped(tables["compilations"], "rank", "pid", *FUNCTION)
    own = max((f for f in functions if any(row["hit_recompile_limit"] for row in f)), key=time_of)
    compiled = [row for row in own if not row["hit_recompile_limit"]]
    cause, _, _ = _usual_cause([row for row in own if row["recompile_reason"]] or own)
    yield finding(
        "recompile_limit",
        f"{function_of(own[0])} hit the recompile limit, so it runs uncompiled for new inputs. "
        "Remove the cause, or raise torch._dynamo.config.cache_size_limit.",
        f"{name_of(own[0])} compiled {counted(len(compiled), 'time')} in {duration(time_of(own))}"
        f"{_where(own, hits, tables)}, mostly {cause}",
        time_of(own),
        own[0]["rank"],
    )


def _failures(tables: Tables) -> Iterator[Row]:
    rows = [r for r in tables["compilations"] if r["failure"] and not r["hit_recompile_limit"]]
    if not rows:
        return
    own = costliest_process(rows)
    longest = max(own, key=lambda row: row["total_ns"])
    yield finding(
        "compile_failure",
        f"{counted(len(own), 'compilation')} failed. Fix the cause, or exclude the code with "
        "torch.compiler.disable.",
        f"{name_of(longest)}{_where(own, rows, tables)}: {first_line(longest['failure'])}",
        time_of(own),
        longest["rank"],
    )


def _breaks(tables: Tables) -> Iterator[Row]:
    processes = grouped(tables["graph_breaks"], "rank", "pid")
    own = max(processes, key=lambda rows: len(grouped(rows, "file", "line", "reason")), default=[])
    places = grouped(own, "file", "line", "reason")
    if len(places) < MANY_BREAKS:
        return
    broken = {(row["rank"], row["pid"], row["id"]) for row in own}
    pieces = [
        row for row in tables["compilations"] if (row["rank"], row["pid"], row["id"]) in broken
    ]
    usual = max(grouped([place[0] for place in places], "reason"), key=len)
    yield finding(
        "graph_breaks",
        f"The graph breaks in {len(places):,} places, and nothing is fused across a break. "
        "Remove them; fullgraph=True makes each an error.",
        f"{len(usual):,} like that at {break_place(usual[0])}"
        f"{_where(own, tables['graph_breaks'], tables)}: {first_line(usual[0]['reason'])}",
        time_of(pieces),
        own[0]["rank"],
    )


def _ranks(tables: Tables) -> Iterator[Row]:
    def gap(variants: list[Row]) -> int:
        times: list[int] = [row["total_ns"] for row in variants]
        return max(times) - min(times)

    functions = grouped(tables["compile_differences"], *FUNCTION)
    widest = max(functions, key=gap, default=None)
    if widest is None or gap(widest) < LEAST_RANK_GAP_NS:
        return
    slow, *_, fast = sorted(widest, key=lambda row: -row["total_ns"])
    advice = "the same warm cache" if slow["kind"] == "cache" else "the same shapes and code paths"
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
        ranks_in(slow["ranks"])[0],
    )


def find(tables: Tables) -> Iterator[Row]:
    for finder in (_recompiles, _limit, _failures, _breaks, _ranks):
        yield from finder(tables)
