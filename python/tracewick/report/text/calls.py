"""The report's sections on functions, operators and annotations."""

from __future__ import annotations

from tracewick.report.model.rows import has_loss
from tracewick.report.model.steps import changes_thread
from tracewick.report.text.alike import FEW_PROCESSES
from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.wording import duration, located

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracewick.report.model.tables import AnnotationRow, FunctionRow, OperatorRow, Report

    Called = FunctionRow | OperatorRow | AnnotationRow

API_CATEGORIES = ("cuda_runtime", "cuda_driver")


def _name(row: Called) -> str:
    return located(row["name"], row["file"], row["line"]) if "file" in row else row["name"]


def _is_estimate(row: Called) -> bool:
    return "estimated" in row and row["estimated"]


def _top(
    title: str,
    rows: Sequence[Called],
    figures: dict[str, list[int]],
    most: int = TOP,
    names: list[str] | None = None,
) -> list[str]:
    """`figures` maps each heading to a time for each row.

    The first column that is not all zero ranks the rows.
    """
    shown = {heading: times for heading, times in figures.items() if any(times)}
    if not shown:
        return []
    ranking = next(iter(shown.values()))
    top = sorted(range(len(rows)), key=lambda at: -ranking[at])[:most]
    cells = (
        (
            *(
                ("~" if _is_estimate(rows[at]) else "") + duration(times[at])
                for times in shown.values()
            ),
            f"{rows[at]['calls']:,}{'+' if rows[at]['partial'] else ''}",
            names[at] if names else _name(rows[at]),
        )
        for at in top
    )
    title = top_of(title, most, len(rows))
    if any(rows[at]["partial"] for at in top):
        title += "; + marks a partial count"
    if any(_is_estimate(rows[at]) for at in top):
        title += "; ~ an estimate"
    return section(title, columns((*shown, "calls", "name"), cells))


def _total(rows: Sequence[Called]) -> dict[str, list[int]]:
    return {"total": [row["total_ns"] for row in rows]}


def _gpu(rows: Sequence[OperatorRow | AnnotationRow]) -> dict[str, list[int]]:
    return {"GPU": [row["gpu_ns"] for row in rows]}


def _times(rows: Sequence[FunctionRow | OperatorRow], tables: Report) -> dict[str, list[int]]:
    """Returns the time columns.

    Time in steps is known only for the events that are still held, while the other times cover the
    whole run.
    """
    times = {"self": [row["self_ns"] for row in rows], **_total(rows)}
    if has_loss(tables, "ring_overwritten") or changes_thread(tables):
        return times
    return {"self time in steps": [row["self_in_steps_ns"] for row in rows], **times}


def _titled(subject: str, tables: Report) -> str:
    count = len(tables["processes"])
    return f"{subject}, summed over {count:,} processes" if count > FEW_PROCESSES else subject


def functions(tables: Report) -> list[str]:
    rows = [row for row in tables["functions"] if not row["idle"]]
    title = "Functions" if len(rows) == len(tables["functions"]) else "Functions, idle waits aside"
    return _top(_titled(title, tables), rows, _times(rows, tables))


def modules(tables: Report) -> list[str]:
    rows = [row for row in tables["functions"] if row["module"] is not None]
    return _top(
        "Modules, on the host", rows, _total(rows), names=[row["module"] or "" for row in rows]
    )


def operators(tables: Report) -> list[str]:
    rows = tables["operators"]
    return _top(_titled("Operators", tables), rows, _times(rows, tables) | _gpu(rows))


def runtime_calls(tables: Report) -> list[str]:
    rows = [row for row in tables["annotations"] if row["category"] in API_CATEGORIES]
    return _top("GPU API calls", rows, _total(rows), TOP // 2)


def other_slices(tables: Report) -> list[str]:
    rows = [
        row
        for row in tables["annotations"]
        if row["category"] not in (*API_CATEGORIES, "compile") and row["role"] != "step"
    ]
    return _top("Annotations and other slices", rows, _total(rows) | _gpu(rows))
