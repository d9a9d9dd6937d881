"""The text of `tracewick diff`: the verdict, the changes by size, then the caveats."""

from __future__ import annotations

from tracewick.text.layout import (
    TOP,
    columns,
    counted,
    duration,
    located,
    loss_line,
    section,
    top_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

KINDS = ("functions", "operators", "kernels", "others")
LABELS = {"python_function": "function", "cpu_op": "operator"}
NOTABLE_DRIFT = 0.05
HINTS = 3


def _subject(summary: Row) -> str:
    return "the median step" if summary["basis"] == "step" else "the whole run"


def _slower_or_faster(share: float) -> str:
    return f"{abs(share):.1%} {'slower' if share > 0 else 'faster'}"


def _noise(summary: Row) -> str:
    return f"{summary['noise_ns'] / summary['before_ns']:.1%}"


def verdict(summary: Row) -> list[str]:
    share = summary["change_ns"] / summary["before_ns"]
    times = f"{duration(summary['before_ns'])} -> {duration(summary['after_ns'])}"
    steps = f"{summary['before_steps']:,} before and {summary['after_steps']:,} after"
    subject = _subject(summary).capitalize()
    if summary["changed"]:
        first = f"{subject} is {_slower_or_faster(share)}: {times}"
    else:
        within = "" if summary["noise_ns"] is None else " beyond noise"
        first = f"{subject} did not change{within}: {times} ({share:+.1%})"
    if summary["noise_ns"] is None:
        return [first, f"Noise is unknown: it takes 3 steps after warm-up, and there are {steps}."]
    return [first, f"Noise is {_noise(summary)}, from the spread between steps ({steps})."]


def compile_sentences(summary: Row, payoff: Row | None) -> list[str]:
    before, after = summary["before_compile_ns"], summary["after_compile_ns"]
    if not before and not after:
        return []
    times = f"Compile time: {duration(before)} -> {duration(after)}."
    if payoff is None:
        return [times]
    saved = payoff["saved_per_step_ns"]
    if payoff["steps"] is not None:
        steps = counted(payoff["steps"], "step")
        return [f"{times} Compiling pays off after {steps}, at {duration(saved)} saved in each."]
    if summary["changed"]:
        return [f"{times} Compiling never pays off: it adds {duration(-saved)} to each step."]
    return [f"{times} Compiling never pays off here: steps are no faster beyond noise."]


def _calls(row: Row) -> str:
    before, after = (
        f"{calls:,.0f}" if calls >= 10 else f"{calls:.2g}"
        for calls in (row["before_calls"], row["after_calls"])
    )
    return before if before == after else f"{before} -> {after}"


def _cells(row: Row) -> tuple[str, ...]:
    before, after, change = row["before_ns"], row["after_ns"], row["change_ns"]
    return (
        f"{'+' if change > 0 else ''}{duration(change)}",
        "new" if not before else "gone" if not after else f"{change / before:+,.0%}",
        duration(before),
        duration(after),
        _calls(row),
        LABELS.get(row["category"]) or row["category"],
        located(row["name"], row["file"], row["line"]),
    )


def _changes(title: str, rows: list[Row], most: int) -> list[str]:
    if not rows:
        return []
    title = top_of(title, most, len(rows))
    top = sorted(rows, key=lambda row: -abs(row["change_ns"]))[:most]
    header = ("change", "", "before", "after", "calls", "kind", "name")
    return section(title, columns(header, map(_cells, top)))


def caveats(tables: Tables, rows: list[Row]) -> list[str]:
    (summary,) = tables["summary"]
    notes = [
        f"{row['kind'].capitalize()} are not compared: only the run {row['only_in']} has any."
        for row in tables["not_compared"]
    ]
    if abs(drift := summary["host_drift"]) >= NOTABLE_DRIFT:
        notes.append(
            f"The usual call on the host is {_slower_or_faster(drift)} (another machine, load or "
            "input size?). A name must exceed that."
        )
    if summary["noise_ns"] is not None and rows and rows[0]["noise_ns"] is None:
        notes.append("The noise of names is unknown: the events of fewer than 3 steps are held.")
    return notes


def render(tables: Tables, payoff: Row | None) -> str:
    (summary,) = tables["summary"]
    rows = [row for kind in KINDS for row in tables[kind]]
    changed = [row for row in rows if row["changed"]]
    in_loop = [row for row in changed if not row["background"]]
    background = [row for row in changed if row["background"]]
    title = "Changes in self time" + (" per step" if summary["basis"] == "step" else "")
    if summary["changed"] and not in_loop:
        title = "No single name stands out; the largest differences"
        in_loop = [row for row in rows if row["change_ns"] and not row["background"]]
        in_loop = sorted(in_loop, key=lambda row: -abs(row["change_ns"]))[:HINTS]
    losses = (f"{row['run']}: {loss_line(row)}" for row in tables["losses"])
    lines = [
        *verdict(summary),
        *compile_sentences(summary, payoff),
        "",
        *_changes(title, in_loop, 2 * TOP),
        *_changes("On other threads and in workers, waiting included", background, TOP),
        *(
            []
            if in_loop or background
            else [f"No change among {counted(len(rows), 'name')} compared.", ""]
        ),
        *section("Notes", caveats(tables, rows)),
        *section("Losses", losses),
    ]
    return "\n".join(lines).rstrip()


def gate_sentence(summary: Row, limit: float, failed: bool) -> str:
    share = summary["change_ns"] / summary["before_ns"]
    change = _slower_or_faster(share) if share else "unchanged"
    finding = f"{_subject(summary)} is {change}"
    the_limit = f"the limit of {100 * limit:g}%"
    if not failed and share <= limit:
        return f"gate passed: {finding}, within {the_limit}"
    if summary["noise_ns"] is None:
        return f"gate failed: {finding}, above {the_limit} (noise unknown)"
    if failed:
        return f"gate failed: {finding}, above {the_limit} and the noise of {_noise(summary)}"
    return (
        f"gate passed: {finding}, above {the_limit} but not told apart from the noise of "
        f"{_noise(summary)}; record more steps"
    )
