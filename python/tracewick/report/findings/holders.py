"""Sentences on what holds a process's memory, and what would free it."""

from __future__ import annotations

from tracewick.report.findings.claims import MOST_NAME
from tracewick.report.model.memory import PHASES, by_category, by_line, holders_of, label_of
from tracewick.wording import byte_size, located, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import MemoryHolderRow, MemoryRow, MemorySurvivorRow, Report

GRAPHS_SHARE = 0.25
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


def survivors_of(process: int, on_gpu: bool, tables: Report) -> list[MemorySurvivorRow]:
    """The largest first."""
    rows = (
        row
        for row in tables["memory_survivors"]
        if row["process"] == process and (row["device"] != "cpu") == on_gpu
    )
    return sorted(rows, key=lambda row: -row["bytes_per_step"])


def leak_sentence(survivors: list[MemorySurvivorRow]) -> str:
    """The largest comes first. A graph keeps what fed it too, so it is the cause of both."""
    in_graph = [row for row in survivors if row["category"] == "activation"]
    if sum(row["bytes"] for row in in_graph) >= GRAPHS_SHARE * survivors[0]["bytes"]:
        rate = byte_size(sum(row["bytes_per_step"] for row in in_graph))
        return (
            f"The leak is autograd's graph of {place_of(in_graph[0]) or 'the model'}, which is "
            f"kept with {rate} of activations a step. Call .detach() or .item() on the result that "
            "you keep or add up, or compute it under torch.no_grad()."
        )
    operator = survivors[0]["name"] and survivors[0]["operator"]
    return (
        f"The leak is the tensors that {place_of(survivors[0]) or 'a library'} makes"
        f"{f' with {operator}' if operator else ''}: "
        f"{byte_size(survivors[0]['bytes_per_step'])} of them a step are kept themselves, not by "
        "a graph. Keep fewer, or reduce them to numbers first."
    )
