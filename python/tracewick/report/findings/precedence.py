"""Which findings only describe the effect of another, and the order of the rest."""

from __future__ import annotations

from tracewick.report.findings.stakes import blames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow

ON_THE_HOST = (
    "slow_function",
    "checkpoint",
    "gil",
    "off_cpu",
    "oversubscription",
    "debugging_mode",
)
OF_WAITING = (
    "straggler",
    "redundant_all_reduce",
    "tiny_collectives",
    "pipeline",
    "uneven_inputs",
    "ranks_take_turns",
)
# For a kind of finding, the kinds that can be its cause.
CAUSES = {
    "host_bound": (*ON_THE_HOST, "straggler", "slow_optimizer", "gpu_allocator"),
    "gpu_sync": ("debugging_mode",),
    "exposed_communication": (*OF_WAITING, "extra_collectives"),
    "extra_collectives": OF_WAITING,
    "slow_function": ("debugging_mode",),
    "slow_step": ("gil", "off_cpu", "oversubscription", "slowdown", "debugging_mode"),
    "slowdown": ("gil", "off_cpu", "oversubscription"),
    "garbage_collection": ("ranks_take_turns",),
    "data_wait": ("gil",),
    "tiny_collectives": ("debugging_mode", "straggler"),
}
SYNCHRONISING = ("slow_function", "checkpoint", "exposed_copies")
# A cause explains a finding if it has at least this share of that finding's time at stake.
EXPLAINS = 0.5
# Growing memory costs little time but ends the job, so it ranks as a loss of this share of time.
WEIGHT_OF_GROWTH = 0.25


def _share_code(one: FindingRow, other: FindingRow) -> bool:
    return blames(one, other["function"], other["file"])


def _without_leaking_lines(found: list[FindingRow]) -> list[FindingRow]:
    """Merges the finding on a slow function into that on its leak, since one fix cures both."""
    leak = next((row for row in found if row["kind"] == "memory_growth"), None)
    kept = []
    for row in found:
        if leak and row["kind"] == "slow_function" and _share_code(row, leak):
            leak["at_stake_ns"] = max(leak["at_stake_ns"], row["at_stake_ns"])
            leak["evidence"] += f"; that function takes {row['evidence']}"
        else:
            kept.append(row)
    return kept


def _without_own_syncs(found: list[FindingRow]) -> list[FindingRow]:
    """Merges the finding on synchronising into another finding on the same code.

    Fixing that code removes its synchronisation too.
    """
    sync = next((row for row in found if row["kind"] == "gpu_sync"), None)
    if sync is None:
        return found
    for row in found:
        is_cause = row["kind"] in SYNCHRONISING and row["at_stake_ns"] >= sync["at_stake_ns"]
        if is_cause and _share_code(row, sync):
            if row["kind"] != "exposed_copies":
                row["text"] += " It also synchronises with the GPU."
                row["evidence"] += f"; synchronising costs {sync['evidence']}"
            return [one for one in found if one is not sync]
    return found


def without_symptoms(found: list[FindingRow]) -> list[FindingRow]:
    def is_symptom(row: FindingRow) -> bool:
        causes = CAUSES.get(row["kind"], ())
        explained = sum(one["at_stake_ns"] for one in found if one["kind"] in causes)
        if row["kind"] == "slow_function":
            allocating = (one for one in found if one["kind"] == "gpu_allocator")
            explained += sum(one["at_stake_ns"] for one in allocating if _share_code(row, one))
        return explained > 0 and explained >= EXPLAINS * row["at_stake_ns"]

    return _without_own_syncs(_without_leaking_lines([row for row in found if not is_symptom(row)]))


def in_order(found: list[FindingRow], loops: list[Loop]) -> list[FindingRow]:
    growth = WEIGHT_OF_GROWTH * max((loop.time for loop in loops), default=0)
    # A leak ranks above a busy host: it is the job's own fault, and the host may be free next time.
    growth = max([growth, *(row["at_stake_ns"] + 1 for row in found if row["kind"] == "off_cpu")])
    return sorted(
        found,
        key=lambda row: (
            not row["failure"],
            -max(row["at_stake_ns"], growth if row["kind"] == "memory_growth" else 0),
        ),
    )
