"""The report's sections on requests, engine steps and spans."""

from __future__ import annotations

from tracewick.report.model.rows import owner_of
from tracewick.report.model.serving import is_server, latencies_by_name
from tracewick.report.text.layout import TOP, columns, section, top_of, wrapped
from tracewick.wording import counted, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import (
        EngineStepKindRow,
        Report,
        RequestLatencyRow,
        SlowestRequestRow,
        SpanRow,
    )

METRICS = {
    "duration": "whole request",
    "queue": "in the queue",
    "first_token": "to the first token",
    "per_token": "per later token",
}
PERCENTILES = ("median", "p90", "p99", "max")
MOST_NAMES = 3
# A smaller part of a request does not explain it.
NOTABLE_SHARE = 0.1


def _times(row: RequestLatencyRow | EngineStepKindRow | SpanRow) -> list[str]:
    return [duration(row[key]) for key in ("p50_ns", "p90_ns", "p99_ns", "max_ns")]


def _prefills(count: int, tokens: int | None) -> str:
    if count == 1:
        return f"a prefill of {counted(tokens, 'token')}" if tokens else "a prefill"
    return f"{count:,} prefills" + (
        f", the longest of {counted(tokens, 'token')}" if tokens else ""
    )


def _queued(row: SlowestRequestRow, queue: int) -> str:
    text = f"queued {duration(queue)}"
    if 2 * row["behind_prefill_ns"] > queue:
        return f"{text} behind {_prefills(row['behind_prefills'], row['behind_prefill_tokens'])}"
    if 2 * row["behind_ns"] > queue:
        return f"{text} behind {counted(row['behind_requests'], 'other request')}"
    return f"{text}, mostly while no other request ran"


def _prefilled(row: SlowestRequestRow, time: int) -> str:
    if tokens := row["input_tokens"]:
        return f"{duration(time)} for its prefill of {counted(tokens, 'token')}"
    return f"{duration(time)} to its first token"


def _decoded(row: SlowestRequestRow, time: int) -> str:
    later_tokens = (row["output_tokens"] or 0) - row["sequences"]
    if later_tokens <= 0 or row["per_token_ns"] is None:
        return f"{duration(time)} after its first token"
    text = f"{duration(time)} to decode {counted(later_tokens, 'more token')}"
    if row["beside_prefill_ns"] >= NOTABLE_SHARE * row["duration_ns"]:
        prefills = _prefills(row["beside_prefills"], row["beside_prefill_tokens"])
        text += f" ({duration(row['beside_prefill_ns'])} of that beside {prefills})"
    return text


def causes_of(row: SlowestRequestRow) -> list[str]:
    """The notable parts of a request's time, longest first."""
    whole, queue, first = row["duration_ns"], row["queue_ns"] or 0, row["first_token_ns"]
    parts = [(queue, _queued(row, queue))]
    if first is not None:
        parts += [(first - queue, _prefilled(row, first - queue))]
        parts += [(whole - first, _decoded(row, whole - first))]
    elif row["queue_ns"] is not None:
        parts += [(whole - queue, f"{duration(whole - queue)} of work")]
    return [text for time, text in sorted(parts, reverse=True) if time > NOTABLE_SHARE * whole]


def slowest_sentence(tables: Report) -> list[str]:
    """`The slowest took 2.00 s: queued 1.70 s behind a prefill of 400 tokens.`"""
    if not tables["slowest_requests"]:
        return []
    row = tables["slowest_requests"][0]
    whole, queue, causes = row["duration_ns"], row["queue_ns"] or 0, causes_of(row)
    where = f" (on {owner_of(row, tables)})" if len(tables["servers"]) > 1 else ""
    text = f"The slowest request{where} took {duration(whole)}"
    text += f": {'; '.join(causes)}." if causes else "."
    if row["beside_requests"] and 2 * queue < whole:
        text += f" It ran beside {counted(row['beside_requests'], 'other request')}."
    if row["compile_ns"] > NOTABLE_SHARE * whole:
        text += f" The process compiled for {duration(row['compile_ns'])} of that."
    return [text]


def usual_sentence(tables: Report) -> list[str]:
    """Gives the median latencies for the request name that took the most time."""
    names = latencies_by_name(tables)
    if not names:
        return []
    rows = names[0]
    whole = rows["duration"]
    count = counted(whole["count"], f"{whole['name']} request" if len(names) > 1 else "request")
    if any(row["overwritten"] for row in tables["servers"]):
        count = f"The last {count}"
    medians = [duration(whole["p50_ns"])]
    medians += (
        f"{duration(rows[metric]['p50_ns'])} {METRICS[metric]}"
        for metric in ("first_token", "per_token")
        if metric in rows
    )
    return [f"{count}: median {', '.join(medians)}."]


def leads(tables: Report) -> bool:
    """Whether the report opens with its requests."""
    return is_server(tables) and bool(tables["slowest_requests"]) and not tables["findings"]


def _load(tables: Report) -> str:
    servers = tables["servers"]
    counts = [
        f"{count:,} {key}"
        for key in ("finished", "failed", "unfinished")
        if (count := sum(row[key] for row in servers))
    ]
    text = ", ".join(counts)
    if tokens := sum(row["output_tokens"] or 0 for row in servers):
        text += f"; {counted(tokens, 'token')} generated"
    if overwritten := sum(row["overwritten"] for row in servers):
        text += f"; {overwritten:,} earlier ones were overwritten"
    busy, whole = (sum(row[key] for row in servers) for key in ("busy_ns", "duration_ns"))
    if is_server(tables) and whole - busy > NOTABLE_SHARE * whole:
        text += f". None ran for {percent(whole - busy, whole)} of the time"
    return f"{text}."


def requests(tables: Report) -> list[str]:
    if not tables["servers"]:
        return []
    names = latencies_by_name(tables)
    cells = [
        (*_times(rows[metric]), label + (f" ({rows[metric]['name']})" if len(names) > 1 else ""))
        for rows in names[:MOST_NAMES]
        for metric, label in METRICS.items()
        if metric in rows
    ]
    sentences = [_load(tables), *([] if leads(tables) else slowest_sentence(tables))]
    lines = [line for text in sentences for line in wrapped(text)]
    lines += columns((*PERCENTILES, ""), cells) if cells else []
    if len(names) > MOST_NAMES:
        lines.append(f"... and {counted(len(names) - MOST_NAMES, 'more name')}; see --json")
    return section("Requests", lines)


def engine_steps(tables: Report) -> list[str]:
    rows = tables["engine_step_kinds"]
    if not rows:
        return []
    whole = sum(row["total_ns"] for row in rows)
    cells = (
        (
            f"{row['count']:,}",
            percent(row["total_ns"], whole),
            *_times(row),
            f"{row['mean_batch_size']:,.1f}",
            "-" if row["tokens"] is None else f"{row['tokens']:,}",
            row["kind"],
        )
        for row in rows
    )
    header = ("steps", "share", *PERCENTILES, "mean batch", "tokens", "")
    title = "Engine steps" + (" (the latest only)" if rows[0]["partial"] else "")
    return section(title, columns(header, cells))


def _spans(rows: list[SpanRow]) -> list[str]:
    if not rows:
        return []
    cells = ((f"{row['count']:,}", *_times(row), row["name"]) for row in rows[:TOP])
    title = "Spans" + (" in the events that are held" if rows[0]["partial"] else "")
    return section(top_of(title, TOP, len(rows)), columns(("count", *PERCENTILES, "name"), cells))


def spans(tables: Report) -> list[str]:
    """Lists the spans that ran more than once. The section on other slices has the rest."""
    return _spans([row for row in tables["spans"] if row["count"] > 1])


def overlapping_spans(tables: Report) -> list[str]:
    """Lists the spans whose instances overlap.

    The section on other slices counts overlapping time once, so it does not show their durations.
    """
    totals = {row["name"]: row["total_ns"] for row in tables["annotations"]}
    return _spans([row for row in tables["spans"] if row["total_ns"] > totals.get(row["name"], 0)])
