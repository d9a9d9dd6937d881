"""How much time a problem costs, and whether that is worth a finding."""

from __future__ import annotations

from tracewick.text.layout import counted, duration, owner_of, percent
from tracewick.text.steps import steady

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tracewick._core import Row

LEAST_NS = 1_000_000


class Stake:
    """The time that one process or device loses, out of the time in its `rows`."""

    def __init__(self, rows: list[Row], lost: int) -> None:
        self.rows = rows
        self.lost = lost
        self.whole: int = sum(row.get("duration_ns") or row.get("span_ns", 0) for row in rows)
        self.where = ""

    def total(self, key: str) -> int:
        return sum(row[key] for row in self.rows)

    def sentence(self) -> str:
        """`12.0 ms of a 30.0 ms step (40.0%) on rank 3`"""
        share = percent(self.lost, self.whole)
        if self.rows[0].get("step") is None:
            return f"{duration(self.lost)} of {duration(self.whole)} ({share}){self.where}"
        lost, whole = (duration(time / len(self.rows)) for time in (self.lost, self.whole))
        return f"{lost} of a {whole} step ({share}){self.where}"


def owners(rows: list[Row]) -> list[list[Row]]:
    """The rows of each process, or device, without its warm-up."""
    groups: dict[tuple[int, int | None, int | None], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["pid"], row["rank"], row.get("device")), []).append(row)
    return [steady(group) if "warm_up" in group[0] else group for group in groups.values()]


def worst(
    groups: list[list[Row]], lost_in: Callable[[list[Row]], float], least_share: float
) -> Stake | None:
    """Of the groups that lose `least_share` of their time or more, the one that loses most."""
    stakes = (Stake(rows, round(lost_in(rows))) for rows in groups)
    serious = [stake for stake in stakes if stake.lost >= max(LEAST_NS, least_share * stake.whole)]
    if not serious:
        return None
    stake = max(serious, key=lambda stake: stake.lost)
    if len(groups) > 1:
        row = stake.rows[0]
        noun = "GPU" if "device" in row else "process"
        affected = f"{len(serious):,} of {counted(len(groups), noun)}"
        stake.where = f" on {owner_of(row)} (seen on {affected})"
    return stake


def column(*keys: str) -> Callable[[list[Row]], int]:
    return lambda rows: sum(row[key] for row in rows for key in keys)


def finding(kind: str, text: str, evidence: str, at_stake_ns: int, rank: int | None) -> Row:
    return {
        "kind": kind,
        "text": text,
        "evidence": evidence,
        "at_stake_ns": at_stake_ns,
        "rank": rank,
    }


def finding_of(stake: Stake, kind: str, text: str, *details: str) -> Row:
    evidence = "; ".join(filter(None, (stake.sentence(), *details)))
    return finding(kind, text, evidence, stake.lost, stake.rows[0]["rank"])
