"""What the sampler costs a loop.

The host's load hides so small a cost in the times of whole runs. So each pass of the model in which
the sampler woke is compared with the pass beside it in which it did not.
"""

import importlib
import os
import statistics
import time
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import tracewick
from bench.measure import at_most

TARGETS_IN_PERCENT = {"tiny_ops": 1, "decode": 0.5}
SECONDS_TO_SLOW_DOWN = 22
SECONDS_A_ROUND = 10


class Counters(NamedTuple):
    wall_ns: int
    sampler_ns: int
    wakes: int


def _passes(workload: ModuleType, seconds: float) -> list[Counters]:
    threads = Path("/proc/self/task").iterdir()
    (ours,) = (one for one in threads if (one / "comm").read_text().strip() == "tracewick-look")
    readings = []

    def read(*_: object) -> None:
        used, _waited, wakes = map(int, (ours / "schedstat").read_text().split())
        readings.append((time.perf_counter_ns(), used, wakes))

    end = time.perf_counter() + seconds
    with workload.model.register_forward_hook(read):
        while time.perf_counter() < end:
            workload.work()
    return [Counters(*map(int.__sub__, later, earlier)) for earlier, later in pairwise(readings)]


def _share_of_a_core(passes: list[Counters]) -> float:
    return sum(one.sampler_ns for one in passes) / sum(one.wall_ns for one in passes)


def _added(passes: list[Counters]) -> tuple[float, float]:
    """In percent, with its standard error."""
    costs = [
        (second.wall_ns - first.wall_ns) / (second.wakes - first.wakes)
        for first, second in pairwise(passes)
        if first.wakes != second.wakes
    ]
    rate = 100 * sum(one.wakes for one in passes) / sum(one.wall_ns for one in passes)
    lower, middle, upper = statistics.quantiles(costs)
    # For a median, a normal spread gives this multiple of the quartiles' distance. Most passes are
    # in two pairs.
    return rate * middle, rate * 0.93 * (upper - lower) / (len(costs) / 2) ** 0.5


def sampler(scratch: Path, rounds: int) -> None:
    """On one core, so that the loop pays for all of the sampler's work."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    for name, target in TARGETS_IN_PERCENT.items():
        workload = importlib.import_module(f"bench.workloads.{name}")
        with tracewick.trace(scratch / f"{name}.wick"):
            workload.work(2)
            early = _passes(workload, SECONDS_TO_SLOW_DOWN)
            later = _passes(workload, SECONDS_A_ROUND * rounds)
        added, error = _added(later)
        at_most(f"% added to {name}, to within {error:.2f}", added, target)
        shares = f"{_share_of_a_core(later):.2%}, and at first {_share_of_a_core(early):.2%}"
        print(f"of a core, its thread uses {shares}")
    os.sched_setaffinity(0, cores)
