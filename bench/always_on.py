"""The budget on programs that we did not write, and a long job's use of memory, files and disk."""

import importlib.util
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import tracewick
from bench import measure

# Each runs for a few tenths of a second.
PROGRAMS: dict[str, Callable[[dict[str, Any]], object]] = {
    "richards": lambda names: names["Richards"]().run(10),
    "deltablue": lambda names: [names["delta_blue"](100) for _ in range(150)],
    "raytrace": lambda names: names["bench_raytrace"](2, 100, 100, None),
    "go": lambda names: [names["versus_cpu"]() for _ in range(4)],
    "hexiom": lambda names: names["main"](80, 25),
    "nbody": lambda names: names["bench_nbody"](5, "sun", 20_000),
    "generators": lambda names: names["bench_generators"](8),
    "coroutines": lambda names: names["bench_coroutines"](20),
    "deepcopy": lambda names: names["benchmark"](2000),
}
SOAK_MINUTES = float(os.environ.get("SOAK_MINUTES", "30"))
SOAKING_JOB = """
import sys, threading, time, torch
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Samples(torch.utils.data.Dataset):
    def __len__(self): return 256
    def __getitem__(self, index): return torch.randn(16) + fib(12)
torch.set_num_threads(1)
model = torch.nn.Linear(16, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
deadline = time.monotonic() + 60 * float(sys.argv[1])
while time.monotonic() < deadline:
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=8, num_workers=2):
        thread = threading.Thread(target=fib, args=(12,))
        thread.start()
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        thread.join()
    time.sleep(0.5)
"""


def _time_program(work: Callable[[], object], options: Any, folder: str, pipe: Connection) -> None:
    work()
    with nullcontext() if options is None else tracewick.trace(folder, **options):
        start = time.perf_counter()
        work()
        pipe.send(time.perf_counter() - start)
        os._exit(0)


def programs(scratch: Path, rounds: int) -> None:
    package = importlib.util.find_spec("pyperformance")
    assert package and package.origin
    sources = Path(package.origin).parent / "data-files/benchmarks"
    tools: dict[str, Any] = {"untraced": None, "tracewick": {}, "budget 2%": {"budget": "2%"}}
    forking = multiprocessing.get_context("fork")
    print(f"{'':12}{'ms':>8}{'tracewick':>11}{'budget 2%':>11}")
    worst = 0.0
    for name, run in PROGRAMS.items():
        names = runpy.run_path(str(sources / f"bm_{name}/run_benchmark.py"))
        best = dict.fromkeys(tools, float("inf"))
        for _ in range(rounds):
            for tool, options in tools.items():
                ours, theirs = forking.Pipe()
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    arguments = (lambda run=run, names=names: run(names), options, folder, theirs)
                    child = forking.Process(target=_time_program, args=arguments)
                    child.start()
                    theirs.close()
                    best[tool] = min(best[tool], ours.recv())
                    child.join()
        plain, whole, budgeted = best.values()
        print(
            f"{name:12}{plain * 1e3:8.0f}{whole / plain:11.2f}{budgeted / plain:11.3f}", flush=True
        )
        worst = max(worst, budgeted / plain)
    measure.at_most("worst slowdown with --budget 2%", worst, 1.05)


def _usage(launcher: int, trace: Path) -> tuple[float, int, float, int]:
    """The job's own memory in MB and its open files; the folder's MB and files."""
    job = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()[0]
    status = Path(f"/proc/{job}/status").read_text()
    anonymous = int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6
    sizes = subprocess.run(["du", "-sb", trace], capture_output=True, check=False).stdout
    descriptors = len(os.listdir(f"/proc/{job}/fd"))
    return anonymous, descriptors, int(sizes.split()[0]) / 1e6, len(os.listdir(trace))


def soak(scratch: Path, _: int) -> None:
    trace = scratch / "trace"
    command: measure.Command = [measure.TRACEWICK, "run", "-o", trace, "--max-size", "8M", "--"]
    job = subprocess.Popen([*command, sys.executable, "-c", SOAKING_JOB, str(SOAK_MINUTES + 0.2)])
    print(f"{'minute':>8}{'memory MB':>11}{'open files':>12}{'folder MB':>11}{'files':>7}")
    peaks = []
    for tenth in range(1, 11):
        samples = []
        deadline = time.monotonic() + 6 * SOAK_MINUTES
        while time.monotonic() < deadline:
            time.sleep(0.7)
            samples.append(_usage(job.pid, trace))
        memories, descriptor_counts, sizes, file_counts = zip(*samples, strict=True)
        # The loader itself has up to 15 open in an epoch, so a leak shows between epochs.
        memory, descriptors = max(memories), min(descriptor_counts)
        folder, files = max(sizes), max(file_counts)
        peaks.append((memory, descriptors, folder))
        minute = tenth * SOAK_MINUTES / 10
        print(f"{minute:8.1f}{memory:11.1f}{descriptors:12}{folder:11.1f}{files:7}", flush=True)
    assert job.wait() == 0
    for at, what in enumerate(("memory", "open files between epochs", "the folder's size")):
        early, late = (max(peak[at] for peak in half) for half in (peaks[:5], peaks[5:]))
        measure.at_most(f"peak of {what}, second half over first", late / early, 1.1)
