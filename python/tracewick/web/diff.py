"""The document that the page of a comparison draws."""

from __future__ import annotations

from tracewick.text import diff
from tracewick.text.kernels import kernel_name
from tracewick.text.layout import located, shorten
from tracewick.web.tables import fitted, notes_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

TABLE_BYTES = 8_000_000
MOST_CHANGES = 30
MOST_LABEL = 200


def _chart(title: str, rows: list[Row], most: int) -> list[Row]:
    if not rows:
        return []
    changes = []
    for row in sorted(rows, key=lambda row: -abs(row["change_ns"]))[:most]:
        name = kernel_name(row["name"]) if row["category"] == "kernel" else row["name"]
        kind = diff.LABELS.get(row["category"]) or row["category"]
        changes.append(
            {
                "label": shorten(name, MOST_LABEL),
                "detail": shorten(located(kind, row["file"], row["line"]), MOST_LABEL),
                "before": row["before_ns"],
                "after": row["after_ns"],
                "noise": row["noise_ns"],
                "calls": [row["before_calls"], row["after_calls"]],
            }
        )
    note = f"The largest {most} of {len(rows):,}." * (len(rows) > most)
    return [{"title": title, "changes": changes, "note": note}]


def document(tables: Tables, payoff: Row | None, gate: str, titles: tuple[str, str]) -> Row:
    (summary,) = tables["summary"]
    rows = [row for kind in diff.KINDS for row in tables[kind]]
    in_loop = [row for row in rows if row["change_ns"] and not row["background"]]
    title = "Changes in self time" + " per step" * (summary["basis"] == "step")
    charts = _chart(title, [row for row in in_loop if row["changed"]], MOST_CHANGES)
    if summary["changed"] and not charts:
        charts = _chart("No single name stands out; the largest differences", in_loop, diff.HINTS)
    background = [row for row in rows if row["changed"] and row["background"]]
    charts += _chart("On other threads and in workers, waiting included", background, MOST_CHANGES)
    verdict, *sentences = diff.verdict(summary)
    shown = fitted({name: tables[name] for name in (*diff.KINDS, *tables)}, TABLE_BYTES)
    return {
        "kind": "diff",
        "title": " \N{RIGHTWARDS ARROW} ".join(titles),
        "runs": titles,
        "summary": summary,
        "verdict": verdict.partition(":")[0],
        "sentences": sentences + diff.compile_sentences(summary, payoff) + [gate] * bool(gate),
        "compared": len(rows),
        "charts": charts,
        "tables": shown,
        "notes": diff.caveats(tables, rows) + notes_on(shown),
    }
