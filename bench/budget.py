"""What `--budget 2%` costs, beside the samplers that people would use instead."""

import contextlib
import ctypes
import importlib
import importlib.util
import multiprocessing
import os
import runpy
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import tracewick
from bench import extras, gpu_capture, measure
from bench.tools import Tool
from bench.workloads import calls

Work = Callable[[], object]
TARGET = 1.03
SECONDS_OF_A_RUN = 0.5
SAMPLES_A_SECOND = "100"
# Each takes some tens of milliseconds.
PROGRAMS: dict[str, Callable[[dict[str, Any]], object]] = {
    "richards": lambda names: names["Richards"]().run(1),
    "deltablue": lambda names: [names["delta_blue"](100) for _ in range(10)],
    "raytrace": lambda names: names["bench_raytrace"](1, 40, 40, None),
    "go": lambda names: names["versus_cpu"](),
    "hexiom": lambda names: names["main"](8, 25),
    "nbody": lambda names: names["bench_nbody"](1, "sun", 10_000),
    "generators": lambda names: names["bench_generators"](1),
    "coroutines": lambda names: names["bench_coroutines"](2),
    "deepcopy": lambda names: names["benchmark"](150),
}


def _sampler(command: Callable[[Path], list[str]]) -> Tool:
    """One that attaches to this process from outside."""

    @contextlib.contextmanager
    def tool(output: Path) -> Iterator[None]:
        with subprocess.Popen(
            [*command(output), str(os.getpid())], stdout=subprocess.DEVNULL
        ) as sampler:
            time.sleep(0.4)
            assert sampler.poll() is None, "the sampler could not attach"
            yield
            sampler.send_signal(signal.SIGKILL)

    return tool


def _peers() -> dict[str, Tool]:
    peers = {}
    if spy := shutil.which("py-spy", path=Path(sys.executable).parent):
        peers["py-spy"] = _sampler(
            lambda output: [spy, "record", "-r", SAMPLES_A_SECOND, "-o", f"{output}.svg", "-p"]
        )
    if sys.version_info >= (3, 15):
        own = [sys.executable, "-m", "profiling.sampling", "attach", "-r", SAMPLES_A_SECOND]
        peers["Python's"] = _sampler(lambda _: own)
    return peers


def _time_run(work: Work, repeats: int, tool: Tool, output: Path, pipe: Connection) -> None:
    work()  # Takes the page faults that follow the fork.
    with tool(output):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        pipe.send(time.perf_counter() - start)


def _seconds(work: Work, repeats: int, tool: Tool, output: Path) -> float:
    shutil.rmtree(output, ignore_errors=True)
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=_time_run, args=(work, repeats, tool, output, theirs))
    child.start()
    theirs.close()
    seconds: float = ours.recv()
    child.join()
    return seconds


def _compare(title: str, work: Work, tools: dict[str, Tool], scratch: Path, rounds: int) -> float:
    """The first tool's slowdown. Each run lies between two untraced ones, and the median counts."""
    time_with = partial(_seconds, work, output=scratch / "trace.wick")

    def untraced(repeats: int) -> float:
        return time_with(repeats, lambda _: contextlib.nullcontext())

    repeats = max(1, round(SECONDS_OF_A_RUN / untraced(1)))
    ratios: dict[str, list[float]] = {label: [] for label in tools}
    before = untraced(repeats)
    for turn in range(3 * rounds):
        for label in list(tools)[: None if turn < rounds else 1]:
            seconds, after = time_with(repeats, tools[label]), untraced(repeats)
            ratios[label].append(2 * seconds / (before + after))
            before = after
    figures = (
        f"{label} {statistics.median(own):.3f} ± {statistics.stdev(own) / len(own) ** 0.5:.3f}"
        for label, own in ratios.items()
    )
    print(f"{title:28}{', '.join(figures)}", flush=True)
    return statistics.median(next(iter(ratios.values())))


def _within_budget(**options: Any) -> dict[str, Tool]:
    return {"--budget 2%": partial(tracewick.trace, budget="2%", **options)}


def _programs() -> Iterator[tuple[str, Work]]:
    yield "calls.py", calls.work
    package = importlib.util.find_spec("pyperformance")
    assert package and package.origin
    sources = Path(package.origin).parent / "data-files/benchmarks"
    for name, run in PROGRAMS.items():
        yield name, partial(run, runpy.run_path(str(sources / f"bm_{name}/run_benchmark.py")))
    if importlib.util.find_spec("torch"):
        yield "tiny_ops.py", partial(importlib.import_module("bench.workloads.tiny_ops").work, 10)


def programs(scratch: Path, rounds: int) -> None:
    tools = {**_within_budget(), "everything": tracewick.trace, **_peers()}
    worst = max(_compare(name, work, tools, scratch, rounds) for name, work in _programs())
    measure.at_most("worst slowdown with --budget 2%", worst, TARGET)


def _launch(library: ctypes.CDLL) -> None:
    """Steps of 200 launches, each after some 15 µs of the host's own work."""
    for _ in range(10):
        for _ in range(200):
            sum(range(1500))
            library.fake_burst(ctypes.c_uint64(1))
        tracewick.step()


def sources(scratch: Path, rounds: int) -> None:
    """Each extra on a workload that makes it work hard, and GPU capture through the fakes."""
    cases: list[tuple[str, Work, dict[str, Any]]] = [
        ("args, returns", calls.work, {"extras": ["args", "returns"]}),
        ("--watch", calls.work, {"watch": ["fib:n"]}),
        *((name, work, {"extras": [name]}) for name, work in extras.WORKLOADS.items()),
    ]
    slowdowns = [
        _compare(title, work, _within_budget(**options), scratch, rounds)
        for title, work, options in cases
    ]
    if gpu_capture.FAKES.is_dir():
        gpu_capture.build_fakes()
        for driver in ("libcuda.so.1", "libamdhip64.so"):
            ctypes.CDLL(str(gpu_capture.FAKES / driver))
        for name in gpu_capture.LIBRARIES:
            os.environ["TRACEWICK_GPU_LIBRARY"] = path = str(gpu_capture.FAKES / name)
            tools = {**_within_budget(), "everything": tracewick.trace}
            slowdowns.append(
                _compare(name, partial(_launch, ctypes.CDLL(path)), tools, scratch, rounds)
            )
        del os.environ["TRACEWICK_GPU_LIBRARY"]
    work = partial(importlib.import_module("bench.workloads.tiny_ops").work, 10)
    slowdowns.append(_compare("modules", work, _within_budget(extras=["modules"]), scratch, rounds))
    measure.at_most("worst slowdown with --budget 2%", max(slowdowns), TARGET)
