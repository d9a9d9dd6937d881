"""What `run` adds around a program, and how fast `report` folds our own traces."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench import measure
from bench.measure import TRACEWICK, Command

# Says when its own work began and ended, on a clock that we share.
PROGRAM = """
import sys, time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
start = time.monotonic()
fib(int(sys.argv[1]))
print(start, time.monotonic())
"""
FULL_RING = 37  # 78 million calls, which wrap the ring.
NEARLY_FULL = 35
NEARLY_FULL_CALLS = 29_860_703


def _write_program(scratch: Path) -> Path:
    program = scratch / "program.py"
    program.write_text(PROGRAM)
    return program


def _before_and_after(command: Command, trace: Path, rounds: int) -> tuple[float, float]:
    """Milliseconds from the launch to the program's first line, and from its last to the exit."""
    before, after = [], []
    for _ in range(rounds):
        launched = time.monotonic()
        result = subprocess.run(command, capture_output=True, check=True)
        ended = time.monotonic()
        first_line, last_line = map(float, result.stdout.split())
        before.append(first_line - launched)
        after.append(ended - last_line)
        shutil.rmtree(trace, ignore_errors=True)
    return statistics.median(before) * 1e3, statistics.median(after) * 1e3


def start_and_exit(scratch: Path, rounds: int) -> None:
    program, trace = _write_program(scratch), scratch / "trace"
    plain = _before_and_after([sys.executable, program, "1"], trace, rounds)
    print(f"untraced: {plain[0]:.1f} ms to start, {plain[1]:.1f} ms to exit")
    for what, size, count in (("nothing", 1, rounds), ("a full ring", FULL_RING, 3)):
        traced = _before_and_after(
            [TRACEWICK, "run", "-o", trace, program, str(size)], trace, count
        )
        measure.at_most(f"ms added to start-up, recording {what}", traced[0] - plain[0], 50)
        measure.at_most(f"ms added to exit, recording {what}", traced[1] - plain[1], 50)


def report(scratch: Path, rounds: int) -> None:
    trace = scratch / "trace"
    measure.run([TRACEWICK, "run", "-o", trace, _write_program(scratch), str(NEARLY_FULL)])
    usage = measure.typical(measure.run([TRACEWICK, "report", trace]) for _ in range(rounds))
    measure.at_least("million calls a second", NEARLY_FULL_CALLS / usage.seconds / 1e6, 20)
    measure.at_most("peak MB", usage.peak_mb, 200)
