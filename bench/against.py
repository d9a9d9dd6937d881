"""What this build costs a loop beyond another, whose package lies in the folder `BENCH_BASELINE`.

Each records in a process of its own, and they take short turns on one core. Two processes of one
build differ by about 1%, so a figure is the mean of many pairs.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.measure import at_most

# The size of a turn, and the number of turns.
WORKLOADS = {"tiny_ops": (2, 110), "decode": (4, 30)}
PROGRAM = """
import os, sys, time, tracewick
from bench.workloads.{name} import work
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
work(2)
with tracewick.trace(sys.argv[1]):
    work(2)
    for _ in sys.stdin:
        start = time.thread_time()
        work({size})
        print(time.thread_time() - start, flush=True)
"""


def _turn(process: subprocess.Popen[str]) -> float:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _seconds(name: str, paths: list[str], scratch: Path) -> list[float]:
    """For each path of packages."""
    size, turns = WORKLOADS[name]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [
                        sys.executable,
                        "-c",
                        PROGRAM.format(name=name, size=size),
                        tempfile.mkdtemp(dir=scratch),
                    ],
                    env=os.environ | {"PYTHONPATH": path},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                )
            )
            for path in paths
        ]
        times = [list(map(_turn, processes)) for _ in range(turns)]
    return list(map(sum, zip(*times[1:], strict=True)))


def against(scratch: Path, rounds: int) -> None:
    paths = [os.environ["BENCH_BASELINE"], ""]
    for name in WORKLOADS:
        added = []
        for order in (1, -1) * rounds:
            theirs, ours = _seconds(name, paths[::order], scratch)[::order]
            added.append(100 * (ours / theirs - 1))
        error = statistics.stdev(added) / len(added) ** 0.5
        at_most(f"% added to {name}, to within {error:.2f}", statistics.mean(added), 1)
