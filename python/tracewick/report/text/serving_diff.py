"""What `tracewick diff` says of requests, engine steps and spans."""

from __future__ import annotations

from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.report.text.serving import METRICS
from tracewick.wording import duration, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Diff, LatencyChangeRow

SUBJECTS = ("request", "engine_step", "span")
VERDICTS = {True: "changed", False: "within noise", None: "too few"}


def _medians(row: LatencyChangeRow) -> str:
    return f"{duration(row['before_ns'])} -> {duration(row['after_ns'])}"


def _share(row: LatencyChangeRow) -> str:
    return f"{row['change_ns'] / row['before_ns']:+.1%}" if row["before_ns"] else "-"


def request_sentence(tables: Diff) -> list[str]:
    """Compares the median request, since a server's clients decide how long its run is."""
    rows = [
        row
        for row in tables["latencies"]
        if (row["subject"], row["metric"]) == ("request", "duration")
    ]
    if not rows or tables["summary"][0]["basis"] == "step":
        return []
    row = max(rows, key=lambda row: row["after_count"] * row["after_ns"])
    subject = f"The median {row['name']} request" if len(rows) > 1 else "The median request"
    figures = f"{_medians(row)} ({_share(row)})"
    if row["changed"] is None:
        return [printable(f"{subject}: {figures}; there are too few to tell that from noise")]
    change = "is slower" if row["change_ns"] > 0 else "is faster"
    verdict = change if row["changed"] else "did not change beyond noise"
    return [printable(f"{subject} {verdict}: {figures}")]


def _label(row: LatencyChangeRow) -> str:
    if row["subject"] == "request":
        return f"{METRICS[row['metric']]} ({row['name']})"
    return f"{row['name']} step" if row["subject"] == "engine_step" else f"span {row['name']}"


def latency_changes(tables: Diff) -> list[str]:
    rows = [row for row in tables["latencies"] if row["subject"] != "span" or row["changed"]]
    if not rows:
        return []
    rows.sort(
        key=lambda row: (
            SUBJECTS.index(row["subject"]),
            row["name"],
            [*METRICS].index(row["metric"]),
        )
    )
    cells = (
        (
            _share(row),
            _medians(row),
            VERDICTS[row["changed"]],
            f"{duration(row['before_p99_ns'])} -> {duration(row['after_p99_ns'])}",
            _label(row),
        )
        for row in rows[:TOP]
    )
    header = ("change", "median", "", "p99", "")
    return section(top_of("Latencies", TOP, len(rows)), columns(header, cells))
