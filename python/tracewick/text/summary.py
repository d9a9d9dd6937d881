"""The few lines with which `tracewick run` ends."""

from __future__ import annotations

from tracewick.text.layout import byte_size, counted, duration, printable
from tracewick.text.overview import gpu_warnings, process_sentence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick._core import Tables


def _for_shell(path: str) -> str:
    if all(char.isalnum() or char in "_-./" for char in path):
        return path
    import shlex

    return shlex.quote(path)


def summary(outline: Tables, path: str, size: int) -> list[str]:
    if not outline["processes"]:
        return ["no Python process was recorded; tracewick must be installed in the job's Python"]
    lines = [f"recorded {process_sentence(outline['processes'])} ({byte_size(size)})"]
    if outline["step_times"]:
        rows = outline["step_times"]
        most = {key: max(row[key] for row in rows) for key in rows[0]}
        median = f"median {'up to ' * (len(rows) > 1)}{duration(most['median_ns'])}"
        slowest = f"slowest {duration(most['slowest_ns'])}"
        lines.append(f"{counted(most['steps'], 'step')}: {median}, {slowest}")
    if outline["compilations"]:
        from tracewick.text.compiling import total_sentence

        lines.append(f"compiling took {total_sentence(outline)}")
    if outline["losses"]:
        losses = ", ".join(f"{row['kind']} {row['count']:,}" for row in outline["losses"])
        lines.append(f"losses: {losses}")
    lines += gpu_warnings(outline)
    if any(row["state"] == "died" for row in outline["processes"]):
        lines.append(f"see how it ended: tracewick status {_for_shell(path)}")
    lines.append(f"see where the time went: tracewick report {_for_shell(path)}")
    return [printable(line) for line in lines]
