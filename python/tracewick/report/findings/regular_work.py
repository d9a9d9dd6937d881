"""The finding on evaluation or checkpoints that take too much of a loop."""

from __future__ import annotations

from tracewick.report.findings.claims import code_of, largest, own_time, period_of
from tracewick.report.findings.stakes import blaming, code_in
from tracewick.report.model.loops import REGULAR_KINDS
from tracewick.wording import duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

REGULAR_SHARE = 0.25
WORDS = {
    "evaluation": ("Evaluation", "Evaluate less often, or on fewer batches."),
    "checkpoint": ("Saving checkpoints", "Save less often, or write them in the background."),
}
# The setting that spaces such work, by the function of Transformers or Lightning that does it.
SETTINGS = {
    "evaluation": {"Trainer.evaluate": "eval_steps", "_EvaluationLoop.run": "val_check_interval"},
    "checkpoint": {
        "Trainer._save_checkpoint": "save_steps",
        "ModelCheckpoint._save_checkpoint": "every_n_train_steps",
    },
}


def _setting(kind: str, lost: int, tables: Report) -> str:
    """Names the framework's setting, if it is the framework that spends the time."""
    for row in tables["functions"]:
        if row["name"] in SETTINGS[kind] and 2 * row["total_ns"] > lost:
            return f" The setting is {SETTINGS[kind][row['name']]}."
    return ""


def _find(kind: str, loops: list[Loop], tables: Report) -> Iterator[FindingRow]:
    def lost(loop: Loop) -> int:
        return sum(min(own_time(row), loop.without_lead(row)) for row in loop.of_kind(kind))

    # An evaluation keeps a GPU busy, and still holds up the training.
    claim = largest(loops, lost, REGULAR_SHARE, on_host=kind != "evaluation")
    if claim is None:
        return
    row = claim.loop.of_kind(kind)[0]
    subject, cure = WORDS[kind]
    if row["runs"] == 1:
        cure = f"If a long run does that as often: {cure[0].lower()}{cure[1:]}"
    cure += _setting(kind, claim.lost, tables)
    code = f" in {code_of(row)}" if row["name"] else ""
    text = f"{subject}{code} takes {claim.share()} of the loop, and runs {period_of(row)}. {cure}"
    each = row["runs"] and f"each takes {duration(claim.loop.without_lead(row) / row['runs'])}"
    yield blaming(code_in(row), claim.finding(kind, text, each or None))


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    for kind in REGULAR_KINDS:
        yield from _find(kind, [loop for loop in loops if loop.steps], tables)
