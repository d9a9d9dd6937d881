"""The document that the page of a comparison draws."""

from __future__ import annotations

from tracewick.report.text import diff, memory_diff, model_diff
from tracewick.report.text.kernels import kernel_name
from tracewick.report.web.tables import fitted, notes_on
from tracewick.wording import capitalized, located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Diff, NameChangeRow
    from tracewick.report.web.places import Document

TABLE_BYTES = 8_000_000
MOST_CHANGES = 30
MOST_LABEL = 200


def _chart(title: str, rows: list[NameChangeRow], most: int, note: str = "") -> list[Document]:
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
    if len(rows) > most:
        note = f"The largest {most} of {len(rows):,}. {note}".strip()
    return [{"title": title, "changes": changes, "note": note}]


def document(tables: Diff, limit: float | None, titles: tuple[str, str]) -> Document:
    (summary,) = tables["summary"]
    rows = diff.all_names(tables)
    title, in_loop = diff.shown_changes(tables)
    charts = _chart(title, in_loop, MOST_CHANGES, diff.remainder(tables, in_loop[:MOST_CHANGES]))
    background = [row for row in rows if row["changed"] and row["background"]]
    charts += _chart(diff.BACKGROUND, background, MOST_CHANGES)
    peaks = memory_diff.peak_sentences(tables)
    verdict, *sentences = peaks if diff.are_snapshots(tables) else diff.verdict(tables) + peaks
    sentences = [f"{capitalized(part.strip())}." for part in verdict.split(";")[1:]] + sentences
    sentences += (
        diff.part_sentence(tables)
        + model_diff.phase_sentences(tables)
        + diff.compile_sentences(summary)
    )
    if limit is not None:
        sentences.append(f"The {diff.gate_sentence(tables, limit)}.")
    names = {key: tables[key] for key in ("functions", "operators", "kernels", "others")}
    shown = fitted({**names, **tables}, TABLE_BYTES)
    return {
        "kind": "diff",
        "title": " \N{RIGHTWARDS ARROW} ".join(titles),
        "runs": titles,
        "summary": summary,
        "verdict": verdict.partition(":")[0],
        "sentences": sentences,
        "compared": len(rows),
        "charts": charts,
        "tables": shown,
        "notes": diff.caveats(tables) + notes_on(shown),
    }
