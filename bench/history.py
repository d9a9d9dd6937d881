"""What the history costs a step, and the report on many ranks of a very long run."""

import os
import shutil
import statistics
import struct
import subprocess
import sys
from pathlib import Path

from bench import measure
from bench.measure import TRACEWICK

RANKS = 64
STEPS = 2_000_000
RANK_OFFSET = 208
PID_OFFSET = 80
# It fills the stream of step marks, and has calls in all the steps that this holds.
STEPPING_JOB = """
import sys, time, tracewick
def work(): pass
for _ in range(int(sys.argv[1]) - 500_000):
    tracewick.step()
start = time.perf_counter()
for _ in range(500_000):
    work()
    tracewick.step()
print((time.perf_counter() - start) / 500_000 * 1e6)
"""


def _record(folder: Path, steps: int) -> float:
    """Returns the microseconds of a step."""
    command: measure.Command = [TRACEWICK, "run", "-o", folder, "--"]
    job = [sys.executable, "-c", STEPPING_JOB, str(steps)]
    return float(subprocess.run([*command, *job], capture_output=True, check=True).stdout)


def _as_ranks(folder: Path) -> None:
    """Each rank is a copy of the one process."""
    (original,) = folder.glob("*.rec")
    for rank in range(RANKS):
        with Path(shutil.copy(original, folder / f"rank{rank}.rec")).open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack("<q", rank), RANK_OFFSET)
            os.pwrite(file.fileno(), struct.pack("<I", rank + 1), PID_OFFSET)
    original.unlink()


def history(scratch: Path, rounds: int) -> None:
    costs = []
    for _ in range(rounds):
        costs.append(_record(scratch / "step", 500_000))
        shutil.rmtree(scratch / "step")
    measure.at_most("us of a whole step mark, history included", statistics.median(costs), 2)

    usages = []
    for steps in (STEPS, 10 * STEPS):
        folder = scratch / "job"
        _record(folder, steps)
        _as_ranks(folder)
        usage = measure.typical(measure.run([TRACEWICK, "report", folder]) for _ in range(3))
        print(f"{RANKS} ranks of {steps:,} steps: {usage.seconds:.1f} s, {usage.peak_mb:.0f} MB")
        usages.append(usage)
        metrics = measure.typical(
            measure.run([TRACEWICK, "metrics", folder]) for _ in range(rounds)
        )
        shutil.rmtree(folder)
    measure.at_most("seconds of the report", usages[0].seconds, 10)
    measure.at_most("MB of the report", usages[0].peak_mb, 300)
    measure.at_most("memory at ten times the steps", usages[1].peak_mb / usages[0].peak_mb, 1)
    measure.at_most("seconds of metrics", metrics.seconds, 1)
