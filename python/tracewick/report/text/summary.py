"""The few lines with which `tracewick run` ends."""

from __future__ import annotations

from tracewick.report.text.overview import gpu_warnings, process_sentence
from tracewick.wording import byte_size, counted, duration, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import Report


def _for_shell(path: str) -> str:
    if all(char.isalnum() or char in "_-./" for char in path):
        return path
    import shlex

    return shlex.quote(path)


def summary(outline: Report, path: str, size: int) -> list[str]:
    if not outline["processes"]:
        return ["no Python process was recorded; tracewick must be installed in the job's Python"]
    lines = [f"recorded {process_sentence(outline)} ({byte_size(size)})"]
    if loops := outline["loops"]:
        count = counted(max(loop["steps"] for loop in loops), "step")
        median = duration(max(loop["busy_median_ns"] for loop in loops))
        slowest = duration(max(loop["slowest_ns"] for loop in loops))
        lines.append(
            f"{count}: median {'up to ' if len(loops) > 1 else ''}{median}, slowest {slowest}"
        )
    if outline["request_latencies"]:
        from tracewick.report.text.serving import usual_sentence

        lines += (sentence.rstrip(".") for sentence in usual_sentence(outline))
    if outline["compilations"]:
        from tracewick.report.text.compiling import total_sentence

        lines.append(f"compiling took {total_sentence(outline)}")
    if outline["losses"]:
        losses = ", ".join(f"{row['kind']} {row['count']:,}" for row in outline["losses"])
        lines.append(f"missing data: {losses}")
    lines += gpu_warnings(outline)
    if any(row["ends_job"] for row in outline["first_failure"]) or any(
        row["state"] == "died" for row in outline["processes"]
    ):
        lines.append(f"see how it ended: tracewick status {_for_shell(path)}")
    lines.append(f"see where the time went: tracewick report {_for_shell(path)}")
    return [printable(line) for line in lines]
