"""What the sampler costs a loop."""

import importlib
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tracewick
from bench.measure import at_most
from tracewick import _recorder

# Each with the steps of one turn, and its target in percent.
WORKLOADS = {"tiny_ops": (10, 1), "decode": (2, 0.5)}
PAIRS_A_ROUND = 30
SECONDS_TO_SLOW_DOWN = 7


def _sampler_seconds() -> float:
    threads = Path("/proc/self/task").iterdir()
    ours = (one for one in threads if (one / "comm").read_text().strip() == "tracewick-look")
    return sum(int((one / "schedstat").read_text().split()[0]) for one in ours) / 1e9


def _share_of_a_core(work: Callable[[], object], seconds: float) -> float:
    start, used = time.perf_counter(), _sampler_seconds()
    while time.perf_counter() < start + seconds:
        work()
    return (_sampler_seconds() - used) / (time.perf_counter() - start)


def _turn(work: Callable[[], object], samples: bool) -> float:
    if samples:
        _recorder.resume_sampler()
    time.sleep(0.002)  # For its thread to start.
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    if samples:
        _recorder.suspend_sampler()
    return seconds


def _added(work: Callable[[], object], pairs: int) -> tuple[float, float]:
    """In percent, with its standard error. Short turns in one process cancel the host's load."""
    _recorder.suspend_sampler()
    ratios = []
    for at in range(pairs):
        times = {samples: _turn(work, samples) for samples in (at % 2 == 0, at % 2 == 1)}
        ratios.append(100 * (times[True] / times[False] - 1))
    _recorder.resume_sampler()
    lower, _, upper = statistics.quantiles(ratios)
    # For a median, a normal spread gives this multiple of the quartiles' distance.
    return statistics.median(ratios), 0.93 * (upper - lower) / pairs**0.5


def sampler(scratch: Path, rounds: int) -> None:
    """On one core, so that the loop pays for all of the sampler's work."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    for name, (steps, target) in WORKLOADS.items():
        work = partial(importlib.import_module(f"bench.workloads.{name}").work, steps)
        with tracewick.trace(scratch / f"{name}.wick"):
            early = _share_of_a_core(work, SECONDS_TO_SLOW_DOWN)
            later = _share_of_a_core(work, SECONDS_TO_SLOW_DOWN)
            added, error = _added(work, PAIRS_A_ROUND * rounds)
        at_most(f"% added to {name}, to within {error:.2f}", added, target)
        print(f"its thread uses {later:.2%} of a core, and in the first seconds {early:.2%}")
    os.sched_setaffinity(0, cores)
