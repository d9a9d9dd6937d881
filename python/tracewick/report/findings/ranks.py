"""The finding on a rank that holds up the others."""

from __future__ import annotations

from tracewick.report.findings.stakes import finding, place_of
from tracewick.report.model.rows import first_windows, grouped, steady
from tracewick.wording import counted, duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.findings.stakes import Place
    from tracewick.report.model.tables import FindingRow, Report, StragglerRow

SHARE_IT = "Share that work among the ranks, or take it out of the loop."
ADVICE = {
    "function": SHARE_IT,
    "operator": "Compare its inputs and its processor with the other ranks'.",
    "data": "Give its loader more workers, or balance the samples.",
    "gc": "Call gc.disable(), and gc.collect() in the same step on every rank.",
    "compile": "Give all ranks the same shapes, or compile them in the warm-up.",
    "kernel": "Compare its inputs, and its GPU's clock rate, with the other ranks'.",
    "unknown": "Record more steps, and check the load on its host.",
}


NEARLY_ALL = 0.95
FEW_ROUNDS = 8


def period(row: StragglerRow) -> str:
    """Empty if it was late throughout the run."""
    first, last = row["first_step"], row["last_step"]
    return "" if first is None or last is None else f" in steps {first:,} to {last:,}"


def consistency(row: StragglerRow) -> str:
    text = f"late in {row['late_rounds']:,} of {counted(row['rounds'], row['per'])}"
    if row["rounds"] < FEW_ROUNDS:
        text += ", which is too few to rule out chance"
    text += f"; {duration(row['total_ns'])} in all"
    if row["cause_share"] is not None and row["cause_share"] < NEARLY_ALL:
        text += f", {row['cause_share']:.0%} of it in {row['name']}"
    return text


def _most_awaited_step(tables: Report, straggler: StragglerRow) -> Place:
    own = steady([row for row in tables["history"] if row["process"] == straggler["process"]])
    if not own or not own[0]["steps"]:
        return straggler, None, 0
    return place_of(max(own, key=lambda row: (row["late_ns"] or 0) / row["steps"]))


def over_all_windows(tables: Report) -> list[StragglerRow]:
    """The stragglers, with one row for the windows in which a process was late for one reason."""
    firsts = first_windows(tables["processes"]) if tables["stragglers"] else {}
    merged = []
    for rows in grouped(tables["stragglers"], lambda row: (firsts[row["process"]], row["cause"])):
        row = rows[0].copy()
        for key in ("rounds", "late_rounds", "total_ns"):
            row[key] = sum(one[key] for one in rows)
        row["delay_ns"] = row["total_ns"] // row["rounds"]
        merged.append(row)
    return merged


def find(tables: Report) -> Iterator[FindingRow]:
    if rows := over_all_windows(tables):
        worst = max(rows, key=lambda row: row["total_ns"])
        count = len({row["rank"] for row in rows})  # A rank may have several files.
        others = f"; {counted(count, 'rank')} are stragglers" if count > 1 else ""
        yield finding(
            "straggler",
            f"Rank {worst['rank']} holds up the others{period(worst)}. "
            + ADVICE[worst["cause_kind"]],
            f"{duration(worst['delay_ns'])} a {worst['per']}; {consistency(worst)}{others}",
            worst["total_ns"],
            _most_awaited_step(tables, worst),
        )
