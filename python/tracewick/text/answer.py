"""The sentences that lead a report in which nothing is wrong."""

from __future__ import annotations

from tracewick.text.layout import duration, located, median, percent, wrapped
from tracewick.text.steps import PARTS, busiest_process, steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Row, Tables

NOTABLE_IMPORTS = 0.2
# Self time in these is that of an idle event loop or thread.
WAITING_FILES = (
    "/subprocess.py",
    "/selectors.py",
    "/threading.py",
    "/concurrent/futures/thread.py",
)


def _costliest(rows: list[Row], key: str) -> str:
    row = max(rows, key=lambda row: row[key], default=None)
    if row is None or not row[key]:
        return ""
    return located(row["name"], row.get("file", ""), row.get("line", 0))


def _of_steps(tables: Tables) -> list[str]:
    usual = steady(tables["steps"])
    rows = [step for step in usual if step["python_ns"] is not None]
    if not (whole := sum(row["duration_ns"] for row in rows)):
        return []
    parts = {key: sum(row[key] for row in rows) for key in PARTS}
    key = max(parts, key=parts.__getitem__)
    text = (
        f"A step takes {duration(median(step['duration_ns'] for step in usual))}, and "
        f"{percent(parts[key], whole)} of that goes on {PARTS[key]}"
    )
    if key == "operator_ns" and (name := _costliest(tables["operators"], "self_in_steps_ns")):
        text += f", above all {name}"
    return [f"{text}."]


def _without_steps(tables: Tables) -> list[str]:
    if not tables["time_split"]:
        return []
    pid = busiest_process(tables)["pid"]
    life = sum(row["duration_ns"] for row in tables["processes"] if row["pid"] == pid)
    imports = [row for row in tables["culprits"] if (row["kind"], row["pid"]) == ("imports", pid)]
    lines = []
    if imports and (row := imports[-1])["whole_ns"] >= NOTABLE_IMPORTS * life:
        lines.append(
            f"Imports took {duration(row['whole_ns'])} ({percent(row['whole_ns'], life)}), "
            f"above all {row['name']} ({duration(row['duration_ns'])})."
        )
    else:
        busy = [row for row in tables["functions"] if not row["file"].endswith(WAITING_FILES)]
        if name := _costliest(busy + tables["operators"], "self_ns"):
            lines.append(f"Idle threads and event loops aside, the most time goes on {name}.")
    if tables["operators"] and any(row["kind"] == "imports" for row in tables["culprits"]):
        lines.append(
            "No optimiser stepped. To set a loop apart from start-up, call tracewick.step() "
            "at the end of each pass."
        )
    return lines


def answer(tables: Tables) -> list[str]:
    """A finding is a better answer, and on a GPU the host's time is none."""
    if tables["findings"] or tables["gpu"]:
        return []
    sentences = _of_steps(tables) if tables["steps"] else _without_steps(tables)
    return [*(line for text in sentences for line in wrapped(text)), ""] if sentences else []
