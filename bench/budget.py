"""What `--budget 2%` costs, beside the samplers that people would use instead.

A traced and an untraced process share one core, so that the host's noise meets both alike, and each
gives the CPU time of the same work. That includes the tool's threads or process. Each runs for
half of the time, so the budget and the samplers' rates are halved too.
"""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import math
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
from functools import cache, partial
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import tracewick
from bench import extras, gpu_capture, measure
from bench.tools import Tool
from bench.workloads import calls

Work = Callable[[], object]
TARGET = 1.03
SECONDS_OF_A_RUN = 2
HALF_OF_THE_BUDGET = "1%"
HALF_OF_100_HZ = "50"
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
            lambda output: [spy, "record", "-r", HALF_OF_100_HZ, "-o", f"{output}.svg", "-p"]
        )
    if sys.version_info >= (3, 15):
        own = [sys.executable, "-m", "profiling.sampling", "attach", "-r", HALF_OF_100_HZ]
        peers["Python's"] = _sampler(lambda _: own)
    return peers


def _cpu_seconds() -> float:
    """With those of a sampler that this process has started."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    threads = (one for pid in children for one in Path(f"/proc/{pid}/task").iterdir())
    others = sum(int((one / "schedstat").read_text().split()[0]) for one in threads)
    return time.process_time() + others / 1e9


def _run(
    work: Work, pieces: int, tool: Tool, output: Path, ready: Barrier, pipe: Connection
) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    work()  # Takes the page faults that follow the fork.
    with tool(output):
        gc.collect()  # So that both collect at the same places.
        ready.wait()
        start = _cpu_seconds()
        for _ in range(pieces):
            work()
        pipe.send(_cpu_seconds() - start)


def _slowdown(work: Work, pieces: int, tool: Tool, output: Path) -> float:
    shutil.rmtree(output, ignore_errors=True)
    forking = multiprocessing.get_context("fork")
    ready, runs = forking.Barrier(2), []
    for one in (tool, lambda _: contextlib.nullcontext()):
        ours, theirs = forking.Pipe()
        child = forking.Process(target=_run, args=(work, pieces, one, output, ready, theirs))
        child.start()
        theirs.close()
        runs.append((child, ours))
    traced, untraced = (float(ours.recv()) for _, ours in runs)
    for child, _ in runs:
        child.join()
    return traced / untraced


def _compare(title: str, work: Work, tools: dict[str, Tool], scratch: Path, rounds: int) -> float:
    """The first tool's slowdown. The others get a third of the rounds."""
    pieces = math.ceil(SECONDS_OF_A_RUN / extras.seconds_of(work, None, scratch / "trace.wick"))
    medians: list[float] = []
    figures = []
    for label, tool in tools.items():
        count = max(1, rounds // 3) if medians else rounds
        ratios = [_slowdown(work, pieces, tool, scratch / "trace.wick") for _ in range(count)]
        medians.append(statistics.median(ratios))
        error = f" ± {statistics.stdev(ratios) / count**0.5:.3f}" if count > 2 else ""
        figures.append(f"{label} {medians[-1]:.3f}{error}")
    print(f"{title:28}{', '.join(figures)}", flush=True)
    return medians[0]


def _within_budget(**options: Any) -> dict[str, Tool]:
    return {"--budget 2%": partial(tracewick.trace, budget=HALF_OF_THE_BUDGET, **options)}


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


@cache
def _fake(name: str) -> ctypes.CDLL:
    """In the process that launches, since a fake refuses to work in a fork."""
    return ctypes.CDLL(str(gpu_capture.FAKES / name))


def _launch(name: str) -> None:
    """Steps of 200 launches, each after some 15 µs of the host's own work."""
    library = _fake(name)
    for _ in range(10):
        for _ in range(200):
            sum(range(1500))
            library.fake_burst(ctypes.c_uint64(1))
        tracewick.step()


def sources(scratch: Path, rounds: int) -> None:
    """Each extra on a workload that makes it work hard."""
    cases: list[tuple[str, Work, dict[str, Any]]] = [
        ("args, returns", calls.work, {"extras": ["args", "returns"]}),
        ("--watch", calls.work, {"watch": ["fib:n"]}),
        *((name, work, {"extras": [name]}) for name, work in extras.WORKLOADS.items()),
    ]
    slowdowns = [
        _compare(title, work, _within_budget(**options), scratch, rounds)
        for title, work, options in cases
    ]
    work = partial(importlib.import_module("bench.workloads.tiny_ops").work, 10)
    slowdowns.append(_compare("modules", work, _within_budget(extras=["modules"]), scratch, rounds))
    measure.at_most("worst slowdown with --budget 2%", max(slowdowns), TARGET)


def gpus(scratch: Path, rounds: int) -> None:
    """GPU capture, through the fakes."""
    gpu_capture.build_fakes()
    for driver in ("libcuda.so.1", "libamdhip64.so"):
        ctypes.CDLL(str(gpu_capture.FAKES / driver))
    tools = {**_within_budget(), "everything": tracewick.trace}
    slowdowns = []
    for name in gpu_capture.LIBRARIES:
        os.environ["TRACEWICK_GPU_LIBRARY"] = str(gpu_capture.FAKES / name)
        slowdowns.append(_compare(name, partial(_launch, name), tools, scratch, rounds))
    del os.environ["TRACEWICK_GPU_LIBRARY"]
    measure.at_most("worst slowdown with --budget 2%", max(slowdowns), TARGET)
