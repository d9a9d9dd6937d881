"""How much each tool slows the workloads down."""

import importlib
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import tracewick
from bench.measure import at_most, folder_bytes
from bench.tools import Tool, available_tools

FIB_CALLS = 635_621


@dataclass
class Timing:
    work: float
    saving: float = 0
    size: int = 0


def _time_once(name: str, tool: Tool, output: Path, save: bool, pipe: Connection) -> None:
    work = sys.modules[f"bench.workloads.{name}"].work
    warm_up = (lambda: None) if name == "calls" else (lambda: work(2))
    warm_up()  # Takes the page faults that follow the fork.
    with tool(output):
        warm_up()  # As the workloads do when run by themselves.
        start = time.perf_counter()
        work()
        worked = time.perf_counter()
        if not save:
            pipe.send(Timing(worked - start))
            os._exit(0)
    pipe.send(Timing(worked - start, time.perf_counter() - worked, folder_bytes(output)))


def _time_in_child(name: str, tool: Tool, output: Path, save: bool) -> Timing:
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=_time_once, args=(name, tool, output, save, theirs))
    child.start()
    theirs.close()
    timing: Timing = ours.recv()
    child.join()
    return timing


def _compare(name: str, scratch: Path, rounds: int) -> dict[str, Timing]:
    """Each measurement has a fresh fork of one prepared process, and the tools take turns."""
    os.environ["KINETO_LOG_LEVEL"] = "6"  # Silent.
    importlib.import_module("torch")
    importlib.import_module(f"bench.workloads.{name}")
    tools = available_tools(scratch, with_torch=name != "calls")
    output = scratch / "output"
    timings = {}
    for label, tool in tools.items():  # Saving takes the peers seconds, so it is timed once.
        timings[label] = _time_in_child(name, tool, output, save=True)
    works = {label: [timing.work] for label, timing in timings.items()}
    for _ in range(rounds - 1):
        for label, tool in tools.items():
            works[label].append(_time_in_child(name, tool, output, False).work)
    # Not the best: on a shared host, that goes to whichever tool met a rare quiet moment.
    for label, timing in timings.items():
        timing.work = statistics.median(works[label])

    plain = timings["untraced"].work
    print(f"{'':22}{'ms':>9}{'slowdown':>10}{'with saving':>13}{'MB':>8}")
    for label, timing in timings.items():
        print(
            f"{label:22}{timing.work * 1e3:9.1f}{timing.work / plain:10.2f}"
            f"{(timing.work + timing.saving) / plain:13.2f}{timing.size / 1e6:8.1f}"
        )
    return timings


def _beside_empty_hooks(
    name: str, scratch: Path, labels: list[str], rounds: int
) -> tuple[float, list[float]]:
    """The seconds under empty hooks, and what each tool adds to them.

    The differences are small, so each is the median of many, between runs that follow each other.
    """
    tools = available_tools(scratch, with_torch=name != "calls")
    turns = [
        [
            _time_in_child(name, tools[label], scratch / "output", save=False).work
            for label in ("empty hooks", *labels)
        ]
        for _ in range(rounds)
    ]
    added = zip(*([work - floor for work in works] for floor, *works in turns), strict=True)
    return statistics.median(turn[0] for turn in turns), list(map(statistics.median, added))


def _share_of_added(name: str, scratch: Path, peer: str, rounds: int) -> tuple[float, float]:
    """What tracewick and empty hooks add, over what the peer adds. Medians of runs side by side."""
    tools = available_tools(scratch, with_torch=name != "calls")
    shares = []
    for _ in range(rounds):
        plain, ours, floor, theirs = (
            _time_in_child(name, tools[label], scratch / "output", save=False).work
            for label in ("untraced", "tracewick", "empty hooks", peer)
        )
        shares.append([(time - plain) / (theirs - plain) for time in (ours, floor)])
    of_ours, of_floor = map(statistics.median, zip(*shares, strict=True))
    return of_ours, of_floor


def _check_share(name: str, scratch: Path, peer: str, rounds: int, target: float) -> None:
    share, floor = _share_of_added(name, scratch, peer, rounds)
    at_most(f"share of {peer}'s added time (empty hooks have {floor:.2f})", share, target)


def calls(scratch: Path, rounds: int) -> None:
    timings = _compare("calls", scratch, 3 * rounds)
    target = 0.3 if sys.version_info >= (3, 12) else 1
    _check_share("calls", scratch, "VizTracer", 6 * rounds, target)
    if "trace0" in timings:
        _check_share("calls", scratch, "trace0", 6 * rounds, 0.55)
    at_most("bytes a call", timings["tracewick"].size / FIB_CALLS, 8)
    labels = ["tracewick", "hooks reading a clock", "with a full ring"]
    _, added = _beside_empty_hooks("calls", scratch, labels, 10 * rounds)
    ours, clock, full_ring = (seconds / FIB_CALLS * 1e9 for seconds in added)
    at_most("ns a call above empty hooks", ours, 15)
    print(
        f"reading the clock takes {clock:.1f} ns of that; with a full ring, it is {full_ring:.1f}"
    )


def tiny_ops(scratch: Path, rounds: int) -> None:
    _compare("tiny_ops", scratch, 2 * rounds)
    _check_share("tiny_ops", scratch, "torch.profiler", 2 * rounds, 0.35)
    floor, (added,) = _beside_empty_hooks("tiny_ops", scratch, ["tracewick"], 6 * rounds)
    at_most("% above empty hooks", added / floor * 100, 5)


def decode(scratch: Path, rounds: int) -> None:
    timings = _compare("decode", scratch, rounds)
    at_most("slowdown", timings["tracewick"].work / timings["untraced"].work, 1.03)


def marks(scratch: Path, rounds: int) -> None:
    """What the Python API costs while nothing records, and while something does."""
    names = {"tracewick": tracewick, "empty": lambda: None}

    def nanoseconds(statement: str) -> float:
        return min(timeit.repeat(statement, globals=names, number=10**5, repeat=rounds)) * 1e4

    print(f"{'ns':36}{'idle':>6}{'recording':>11}")
    for statement in ("empty()", "with tracewick.span('a'): pass", "tracewick.counter('a', 1)"):
        idle = nanoseconds(statement)
        with tracewick.trace(tempfile.mkdtemp(dir=scratch)):
            recording = nanoseconds(statement)
        print(f"{statement:36}{idle:6.0f}{recording:11.0f}")
