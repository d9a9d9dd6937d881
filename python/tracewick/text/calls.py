"""The report's sections on functions, operators and annotations."""

from __future__ import annotations

from tracewick.text.alike import FEW_PROCESSES
from tracewick.text.layout import TOP, columns, duration, located, section, top_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

API_CATEGORIES = ("cuda_runtime", "cuda_driver")
MODULE_PREFIX = "nn.Module: "
HEADINGS = {
    "self_in_steps_ns": "self in steps",
    "self_ns": "self",
    "total_ns": "total",
    "gpu_ns": "GPU",
}


def _top(title: str, rows: list[Row], keys: list[str], most: int = TOP) -> list[str]:
    """Ranked by the first of `keys` that is not zero throughout."""
    keys = [key for key in keys if any(row[key] for row in rows)]
    if not keys:
        return []
    top = sorted(rows, key=lambda row: -row[keys[0]])[:most]
    cells = (
        (
            *(duration(row[key]) for key in keys),
            f"{row['calls']:,}{'+' * row['partial']}",
            located(row["name"], row.get("file", ""), row.get("line", 0)),
        )
        for row in top
    )
    title = top_of(title, most, len(rows))
    if any(row["partial"] for row in top):
        title += "; + marks a partial count"
    return section(title, columns((*(HEADINGS[key] for key in keys), "calls", "name"), cells))


def _time_keys(tables: Tables) -> list[str]:
    """Time in steps is known only for the events still held, the rest for the whole run."""
    wrapped = any(row["kind"] == "ring_overwritten" for row in tables["losses"])
    return ["self_ns", "total_ns"] if wrapped else ["self_in_steps_ns", "self_ns", "total_ns"]


def _titled(subject: str, tables: Tables) -> str:
    count = len(tables["processes"])
    return f"{subject}, summed over {count:,} processes" if count > FEW_PROCESSES else subject


def functions(tables: Tables) -> list[str]:
    return _top(_titled("Functions", tables), tables["functions"], _time_keys(tables))


def modules(tables: Tables) -> list[str]:
    rows = [
        {**row, "name": row["name"].removeprefix(MODULE_PREFIX)}
        for row in tables["functions"]
        if row["name"].startswith(MODULE_PREFIX)
    ]
    return _top("Modules, on the host", rows, ["total_ns"])


def operators(tables: Tables) -> list[str]:
    return _top(_titled("Operators", tables), tables["operators"], [*_time_keys(tables), "gpu_ns"])


def runtime_calls(tables: Tables) -> list[str]:
    rows = [row for row in tables["annotations"] if row["category"] in API_CATEGORIES]
    return _top("GPU API calls", rows, ["total_ns"], TOP // 2)


def other_slices(tables: Tables) -> list[str]:
    rows = [
        row
        for row in tables["annotations"]
        if row["category"] not in (*API_CATEGORIES, "compile")
        and not row["name"].startswith("ProfilerStep#")
    ]
    return _top("Annotations and other slices", rows, ["total_ns", "gpu_ns"])
