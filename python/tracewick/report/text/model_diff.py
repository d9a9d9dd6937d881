"""What `tracewick diff` says of the model."""

from __future__ import annotations

from tracewick.report.model.layers import STEP_PHASES
from tracewick.report.text.layout import columns, section
from tracewick.wording import duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Diff, StepPartChangeRow

# A phase or a layer is shown if its change is at least this share of the step's change.
LEAST_SHARE = 0.1
MOST_MODULES = 5
# Only this many modules are examined, since each is compared with all the others.
MOST_CANDIDATES = 20 * MOST_MODULES


def _notable(rows: list[StepPartChangeRow], tables: Diff) -> list[StepPartChangeRow]:
    """Returns the large rows, and only if the whole step changed beyond noise.

    The rows themselves are not tested against the noise.
    """
    (summary,) = tables["summary"]
    least = LEAST_SHARE * abs(summary["change_ns"])
    return [row for row in rows if summary["changed"] and abs(row["change_ns"]) >= least]


def _change(row: StepPartChangeRow) -> str:
    return ("-" if row["change_ns"] < 0 else "+") + duration(abs(row["change_ns"]))


def phase_sentences(tables: Diff) -> list[str]:
    rows = _notable(tables["step_phases"], tables)
    changes = ", ".join(f"{STEP_PHASES[row['name']]} {_change(row)}" for row in rows)
    return [f"By phase: {changes}."] if any(row["name"] != "other" for row in rows) else []


def module_changes(tables: Diff) -> list[str]:
    rows = _notable(tables["modules"], tables)

    def is_passed_on(row: StepPartChangeRow) -> bool:
        inner = (one for one in rows if one["name"].startswith(f"{row['name']}."))
        return any(one["change_ns"] / row["change_ns"] > 1 - LEAST_SHARE for one in inner)

    cells = [
        (_change(row), duration(row["before_ns"]), duration(row["after_ns"]), row["name"])
        for row in rows[:MOST_CANDIDATES]
        if not is_passed_on(row)
    ]
    lines = columns(("change", "before", "after", "module"), cells[:MOST_MODULES]) if cells else []
    return section("Changes by layer, a step", lines)
