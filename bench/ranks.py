"""What recording adds to a collective, and how fast `status` answers for a large job."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import timeit
from multiprocessing.connection import Connection
from pathlib import Path

from bench import measure
from bench.measure import TRACEWICK
from bench.tools import Tool, available_tools

CALLS = 1000
RANKS = 64
# Each rank wraps its ring, and then all but the last enter a barrier.
HANGING_JOB = f"""
import os, sys, time, torch.distributed as dist
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
for rank in range({RANKS}):
    if os.fork() == 0:
        store = dist.FileStore(sys.argv[1], {RANKS})
        dist.init_process_group("gloo", store=store, rank=rank, world_size={RANKS})
        fib(36)
        os.write(1, b"full\\n")
        time.sleep(3600) if rank == {RANKS - 1} else dist.barrier()
        os._exit(0)
os.wait()
"""


def _time_all_reduce(tool: Tool, folder: Path, pipe: Connection) -> None:
    """One rank on one core: the work of both of Gloo's threads counts, and no network blurs it."""
    import torch
    import torch.distributed as dist

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tool(folder):
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        tensor = torch.ones(16)
        best = min(timeit.repeat(lambda: dist.all_reduce(tensor), number=CALLS, repeat=10))
    pipe.send(best / CALLS * 1e6)
    os._exit(0)


def collective(scratch: Path, rounds: int) -> None:
    import torch.distributed  # noqa: F401

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    forking = multiprocessing.get_context("fork")
    best = dict.fromkeys(("untraced", "empty hooks", "tracewick"), float("inf"))
    tools = available_tools(scratch, with_torch=True)
    for _ in range(rounds):
        for tool in best:
            ours, theirs = forking.Pipe()
            folder = Path(tempfile.mkdtemp(dir=scratch))
            child = forking.Process(target=_time_all_reduce, args=(tools[tool], folder, theirs))
            child.start()
            theirs.close()
            best[tool] = min(best[tool], ours.recv())
            child.join()
    print(", ".join(f"{tool} {micros:.1f} us" for tool, micros in best.items()))
    measure.at_most("us added to dist.all_reduce", best["tracewick"] - best["untraced"], 5)


def status(scratch: Path, rounds: int) -> None:
    if shutil.disk_usage(scratch).free < 25e9:
        print("skipped: this needs 25 GB free in TMPDIR")
        return
    trace = scratch / "trace"
    command: measure.Command = [TRACEWICK, "run", "-o", trace, "--", sys.executable]
    with subprocess.Popen(
        [*command, "-c", HANGING_JOB, scratch / "store"],
        stdout=subprocess.PIPE,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        start_new_session=True,
    ) as job:
        try:
            assert job.stdout and all(job.stdout.readline() for _ in range(RANKS))
            time.sleep(1)
            usages = [measure.run([TRACEWICK, "status", trace]) for _ in range(rounds)]
            answer = json.loads(subprocess.check_output([TRACEWICK, "status", trace, "--json"]))
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    assert answer["missing_ranks"] == [RANKS - 1]
    usual = measure.typical(usages)
    print(f"{measure.folder_bytes(trace) / 1e9:.1f} GB; usually {usual.seconds:.2f} s")
    measure.at_most("seconds, slowest run", max(usage.seconds for usage in usages), 1)
