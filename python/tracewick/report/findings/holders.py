"""Sentences on what holds a process's memory, and what would free it."""

from __future__ import annotations

from tracewick.report.findings.claims import MOST_NAME
from tracewick.report.model.memory import PHASES, by_category, by_line, holders_of, label_of
from tracewick.wording import byte_size, located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import MemoryHolderRow, MemoryRow, MemorySurvivorRow, Report

CURES = {
    "activations": "Use a smaller batch with gradient accumulation, or activation checkpointing.",
    "parameters": "Use a lower precision, or shard the model with FSDP.",
    "gradients": "Use a lower precision, or shard the model with FSDP.",
    "optimiser state": "Shard it with ZeRO or FSDP, or use an optimiser with less state.",
    "other tensors": "Make that tensor smaller, or work on it in pieces.",
}


def place_of(row: MemoryHolderRow | MemorySurvivorRow) -> str:
    """`forward (model.py:21)`, or else the operator, or nothing."""
    if row["name"] is None:
        return shorten(row["operator"] or "", MOST_NAME)
    return located(shorten(row["name"], MOST_NAME), row["file"] or "", row["line"] or 0)


def moment_of(peak: MemoryRow) -> str:
    """` in the backward pass of step 3`"""
    step = "" if peak["peak_step"] is None else f"step {peak['peak_step']:,}"
    words = " of ".join(filter(None, (PHASES.get(peak["peak_phase"] or ""), step)))
    return f" in {words}" if words else ""


def peak_sentence(peak: MemoryRow, tables: Report, with_cure: bool = False) -> str:
    holders = holders_of(peak, tables)
    (size, label), *_ = by_category(holders)
    text = (
        f"Tensors on {peak['device']} peak at {byte_size(peak['peak_bytes'])}{moment_of(peak)}; "
        f"{size / sum(row['bytes'] for row in holders):.0%} of that is {label}"
    )
    size, row = by_line([row for row in holders if label_of(row) == label])[0]
    if place := place_of(row):
        text += f", above all from {place}, with {byte_size(size)}"
    return f"{text}. {CURES.get(label, '') if with_cure else ''}".rstrip()
