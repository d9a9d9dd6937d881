"""How much time a problem costs, and whether that is worth a finding."""

from __future__ import annotations

from tracewick.report.model.rows import (
    has_loss,
    lacks_gpu_records,
    length_of,
    owner_of,
    split_steps,
    split_time,
    step_of,
)
from tracewick.wording import counted, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    from tracewick.report.model.rows import Owned, Timed
    from tracewick.report.model.tables import (
        ChangeRow,
        FindingRow,
        KeptGraphRow,
        LoopCostRow,
        MemorySurvivorRow,
        Report,
        StragglerRow,
    )

    TimedRow = TypeVar("TimedRow", bound=Timed)
    Place = tuple[Owned, int | None, int]  # A process, a start if it is known, and a length.
    Code = tuple[str | None, str | None, int | None]  # A function, its file and a line in it.
    CodeRow = ChangeRow | KeptGraphRow | LoopCostRow | MemorySurvivorRow | StragglerRow

LEAST_NS = 1_000_000


class Stake:
    """The time that one process or device loses, out of the time in its `rows`."""

    def __init__(self, rows: Sequence[Timed], losses: list[float]) -> None:
        self.rows = rows
        self.lost = round(sum(losses))
        self.whole = sum(map(split_time, rows))
        self.worst = rows[losses.index(max(losses))]
        self.where = ""

    def sentence(self) -> str:
        """`12.0 ms of a 30.0 ms step (40.0%) on rank 3`"""
        share = percent(self.lost, self.whole)
        if step_of(self.worst) is None:
            return f"{duration(self.lost)} of {duration(self.whole)} ({share}){self.where}"
        steps = sum(map(split_steps, self.rows)) or 1
        lost, whole = (duration(time / steps) for time in (self.lost, self.whole))
        return f"{lost} of a {whole} step ({share}){self.where}"


def seen_on(owner: str, affected: int, among: int, noun: str = "process") -> str:
    """` on rank 3 (seen on 1 of 4 processes)`, or nothing if there is only one."""
    return f" on {owner} (seen on {affected:,} of {counted(among, noun)})" if among > 1 else ""


def worst(
    groups: Sequence[Sequence[TimedRow]],
    lost_in: Callable[[TimedRow], float],
    least_share: float,
    tables: Report,
) -> Stake | None:
    """Picks the group that loses most, among those that lose `least_share` or more."""
    stakes = (Stake(rows, list(map(lost_in, rows))) for rows in groups if rows)
    serious = [stake for stake in stakes if stake.lost >= max(LEAST_NS, least_share * stake.whole)]
    if not serious:
        return None
    stake = max(serious, key=lambda stake: stake.lost)
    noun = "GPU" if "device" in stake.worst else "process"
    stake.where = seen_on(owner_of(stake.worst, tables), len(serious), len(groups), noun)
    return stake


def place_of(row: Timed) -> Place:
    if "start_ns" in row:
        return row, row["start_ns"], length_of(row)
    return row, None, 0


def finding(
    kind: str,
    text: str,
    evidence: str,
    at_stake_ns: int,
    place: Place | None,
    failure: bool = False,
) -> FindingRow:
    owner, start, length = place or (None, None, 0)
    return {
        "kind": kind,
        "text": text,
        "evidence": evidence,
        "at_stake_ns": at_stake_ns,
        "rank": None if owner is None else owner["rank"],
        "failure": failure,
        "process": None if owner is None else owner["process"],
        "start_ns": start,
        "duration_ns": None if start is None else length,
        "function": None,
        "file": None,
        "line": None,
    }


def code_in(row: CodeRow | None) -> Code | None:
    return None if row is None else (row["name"], row["file"], row["line"])


def blaming(code: Code | None, row: FindingRow) -> FindingRow:
    """Sets the finding's `function`, `file` and `line`. Operators have no file, and are skipped."""
    if code and code[0] and code[1]:
        row["function"], row["file"], row["line"] = code[0], code[1], code[2] or None
    return row


def blames(row: FindingRow, function: str | None, file: str | None) -> bool:
    return function is not None and (row["function"], row["file"]) == (function, file)


def over_whole_run(row: FindingRow, stake: Stake, tables: Report) -> FindingRow:
    """Scales the time at stake from the steps that have GPU records up to the whole run."""
    if step_of(stake.worst) is None or not lacks_gpu_records(tables):
        return row
    own = [one for one in tables["history"] if one["process"] == stake.worst["process"]]
    whole = sum(one["duration_ns"] for one in own if not one["warm_up"])
    times, which = whole / stake.whole, "the last "
    if has_loss(tables, "gpu_sampled"):  # The recorded steps are longer than the others.
        times, which = sum(one["steady_steps"] for one in own) / len(stake.rows), ""
    row["at_stake_ns"] = round(stake.lost * max(1, times))
    row["evidence"] += f"; measured in {which}{counted(len(stake.rows), 'step')}"
    return row


def finding_of(stake: Stake, kind: str, text: str, *details: str) -> FindingRow:
    evidence = "; ".join(filter(None, (stake.sentence(), *details)))
    return finding(kind, text, evidence, stake.lost, place_of(stake.worst))


def place_of_rank(tables: Report, rank: int | None) -> Place | None:
    """Returns a place that spans the whole life of the rank's process."""
    rows = [row for row in tables["processes"] if row["leads_rank"] and row["rank"] == rank]
    return (rows[0], rows[0]["start_ns"], rows[0]["duration_ns"]) if rows else None
