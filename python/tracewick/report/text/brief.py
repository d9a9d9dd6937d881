"""The default report: the answer on the first screen, and then what fits on two more."""

from __future__ import annotations

import re
from functools import partial

from tracewick.report.model.serving import is_server
from tracewick.report.text import (
    answer,
    calls,
    collectives,
    compiling,
    findings,
    gpu,
    history,
    kernels,
    loop,
    memory,
    model,
    omissions,
    overview,
    serving,
    start_up,
    steps,
    stragglers,
    unreadable,
)
from tracewick.report.text.layout import WIDTH
from tracewick.wording import shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tracewick.report.model.tables import Report

    Section = Callable[[Report], list[str]]

MOST_LINES = 60
FOOTER = "`tracewick report --all` has every section, and `--json` every row."


def _heading_only(section: Section) -> Section:
    return lambda tables: [*lines[:1], ""] if (lines := section(tables)) else []


def _unless_training(section: Section) -> Section:
    """The samples that a training job generates now and then are not what it is about."""
    return lambda tables: [] if _only_trains(tables) else section(tables)


def _only_trains(tables: Report) -> bool:
    return any(row["trains"] for row in tables["loops"]) and not is_server(tables)


def _functions(tables: Report) -> list[str]:
    """The functions are left out if the section on the user's code in the loop is there."""
    return [] if tables["loops"] and loop.own_code(tables) else calls.functions(tables)


def _operators(tables: Report) -> list[str]:
    """The operators are left out with a GPU, or if waits for the GIL or a CPU inflate them."""
    is_misleading = any(row["kind"] in ("gil", "off_cpu") for row in tables["findings"])
    return [] if is_misleading or tables["gpu"] else calls.operators(tables)


def _other_slices(tables: Report) -> list[str]:
    """These are left out beside the user's code in the loop, whose steps and loader they repeat."""
    return [] if tables["loops"] and loop.own_code(tables) else calls.other_slices(tables)


# The sections in order, each with its limit of lines under the title. A section that does not fit
# in the report is left out.
DETAILS: tuple[tuple[Section, int], ...] = (
    (collectives.mismatches, 4),
    (stragglers.stragglers, 4),
    (collectives.caveats, 5),
    (omissions.left_out, 3),
    (_unless_training(serving.requests), 12),
    (_unless_training(serving.engine_steps), 4),
    (serving.overlapping_spans, 5),
    (memory.at_peak, 8),
    (partial(gpu.devices, is_brief=True), 4),
    (loop.own_code, 6),
    (model.phases, 5),
    (loop.background_threads, 4),
    (compiling.unfinished, 4),
    (gpu.idle, 6),
    (kernels.kernels, 6),
    (history.history, 11),
    (collectives.waits, 4),
    (_heading_only(compiling.total), 0),
    (compiling.recompiles, 5),
    (compiling.failures, 3),
    (collectives.collectives, 4),
    (model.layers, 7),
    (_operators, 6),
    (_functions, 7),
    (overview.open_calls, 9),
    (start_up.phases, 6),
    (_heading_only(start_up.start_up), 0),
    (_other_slices, 4),
)


def _clipped(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most + 2:
        return lines
    title, ranked = re.subn(r"\(top \d+ of", f"(top {most - 1} of", lines[0])
    return [title, *lines[1 : most + 1], ""] if ranked else [title, *lines[1:most], "  ...", ""]


def _first_screen(tables: Report) -> list[str]:
    return [
        *findings.first(tables),
        *answer.answer(tables),
        *findings.others_in_brief(tables),
        *overview.headline(tables),
        *_clipped(unreadable.unreadable(tables), 6),
        *omissions.unanalysed(tables),
        *steps.step_times(tables, is_brief=True),
        *steps.time_split(tables, is_brief=True),
    ]


def render(tables: Report) -> str:
    lines = _first_screen(tables)
    losses = [shorten(line, 2 * WIDTH) for line in _clipped(overview.losses(tables), 4)]
    for section, most in DETAILS:
        more = _clipped(section(tables), most)
        if len(lines) + len(more) + len(losses) < MOST_LINES:
            lines += more
    return "\n".join([*lines, *losses, FOOTER])
