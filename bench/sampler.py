"""What the sampler costs a loop."""

import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import tracewick
from bench.measure import at_most
from tracewick import _recorder

# Each with the steps of one measurement, and its target in percent.
WORKLOADS = {"tiny_ops": (None, 1), "decode": (8, 0.5)}


def _sampler_seconds() -> float:
    threads = Path("/proc/self/task").iterdir()
    ours = (one for one in threads if (one / "comm").read_text().strip() == "tracewick-look")
    return sum(int((one / "schedstat").read_text().split()[0]) for one in ours) / 1e9


def _measure(work: Callable[[], object], samples: bool, output: Path, pipe: Connection) -> None:
    with tracewick.trace(output):
        if not samples:
            _recorder.stop_sampling()
        work()
        start, used = time.perf_counter(), _sampler_seconds()
        work()
        pipe.send((time.perf_counter() - start, _sampler_seconds() - used))


def _in_child(work: Callable[[], object], samples: bool, output: Path) -> tuple[float, float]:
    """The seconds of the work, and of the sampler's thread."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=_measure, args=(work, samples, output, theirs))
    child.start()
    seconds, used = ours.recv()
    child.join()
    return seconds, used


def sampler(scratch: Path, rounds: int) -> None:
    """In a job's first seconds, when it samples most often. The runs take turns."""
    for name, (steps, target) in WORKLOADS.items():
        work = importlib.import_module(f"bench.workloads.{name}").work
        work = partial(work, steps) if steps else work
        ratios, shares = [], []
        for at in range(6 * rounds):
            order = (True, False) if at % 2 else (False, True)
            runs = {one: _in_child(work, one, scratch / f"{name}{at}{one}") for one in order}
            ratios.append(runs[True][0] / runs[False][0])
            shares.append(runs[True][1] / runs[True][0])
        error = 100 * statistics.stdev(ratios) / len(ratios) ** 0.5
        added = 100 * (statistics.median(ratios) - 1)
        at_most(f"% added to {name}, to within {error:.1f}", added, target)
        print(f"its thread uses {statistics.median(shares):.2%} of a core")
