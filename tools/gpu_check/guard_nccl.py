"""Tests the time-out guard on real NCCL, with one GPU or two. With none it is a dry run on Gloo."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from harness import HAS_GPU, PASSED
from two_ranks import DEVICE, join, synchronize

import tracewick

TIMEOUT = 5
CAP = 15
LONG = 2 * TIMEOUT
# A time-out may come this many seconds late, as torch reports finished work only once a second.
LATEST = 3
LATEST_EXIT = 10  # The process must exit within this many seconds of the time-out.
CORES_FOR_A_JOB = 4
BEGAN = "the last collective begins at "


def compile_for(seconds: float, saved_seconds: int = 0) -> None:
    def backend(graph: torch.fx.GraphModule, _: object) -> object:
        if saved_seconds:
            logger = torch._dynamo.utils.get_chromium_event_logger()
            logger.log_instant_event(
                "fx_graph_cache_hit", 0, {"time_saved_ns": saved_seconds * 10**9}
            )
        time.sleep(seconds)
        return graph.forward

    torch.compile(lambda x: x + 1, backend=backend)(torch.ones(2))


def all_reduce() -> None:
    tensor = torch.ones(4, device=DEVICE)
    dist.all_reduce(tensor)
    assert tensor.tolist() == [2] * 4


def every_form() -> None:
    one, two = torch.ones(4, device=DEVICE), torch.ones(8, device=DEVICE)
    works = [dist.all_reduce(one.clone(), async_op=True) for _ in range(3)]
    dist.broadcast(one, 1)
    dist.reduce(one, 0)
    dist.all_gather([one.clone(), one.clone()], one)
    dist.all_gather_into_tensor(two, one)
    dist.reduce_scatter_tensor(one, two)
    dist.all_to_all_single(two.clone(), two)
    dist.group.WORLD.allreduce_coalesced([one, two]).wait()
    dist.barrier()
    for work in works:
        work.wait()
    synchronize()


def recompile(rank: int) -> None:
    if rank == 1:
        compile_for(LONG)
    every_form()


def cache(rank: int) -> None:
    if rank == 0:
        compile_for(0, saved_seconds=LONG)
    else:
        time.sleep(LONG)
    all_reduce()


def idle(_: int) -> None:
    """Neither finished work nor a captured collective may look like a hang."""
    every_form()
    tensor = torch.ones(4, device=DEVICE)
    if HAS_GPU:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dist.all_reduce(tensor)
    time.sleep(LONG)
    if HAS_GPU:
        graph.replay()
        assert tensor.tolist() == [2] * 4
        del graph
    all_reduce()


def hang(rank: int, stall: Callable[[float], None] = time.sleep) -> None:
    if rank == 1:
        stall(100)
    print(f"{BEGAN}{time.time()}", flush=True)
    all_reduce()


def stuck(rank: int) -> None:
    hang(rank, compile_for)


def run_rank(scenario: str, rank: int, store: str) -> None:
    compile_for(0)
    join(rank, store)
    every_form()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=TIMEOUT))
    globals()[scenario](rank)
    dist.destroy_process_group()


def run_job(scenario: str, guarded: bool) -> tuple[int, str, float]:
    """Rank 0's exit status, its output, and when it ended."""
    environment = {
        **os.environ,
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000",
        "TRACEWICK_GUARD_TIMEOUTS": str(int(guarded)),
        "TRACEWICK_GUARD_CAP": f"{CAP}s",
    }
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, scenario, str(rank), f"{scratch}/store"],
                env=environment,
                cwd=scratch,
                stdout=log,
                stderr=log,
            )
            for rank in range(2)
        ]
        try:
            status = ranks[0].wait(90)
            ended = time.time()
        finally:
            for process in ranks:
                process.kill()
                process.wait()
        log.seek(0)
        return status, log.read(), ended


def passes(scenario: str, guarded: bool, words: str, fails_after: float | None) -> bool:
    status, output, ended = run_job(scenario, guarded)
    is_right = (status == 0) == (
        guarded and fails_after is None
    ) and words.lower() in output.lower()
    if is_right and fails_after is not None:
        # The process ends later than this, once torch has dumped its flight recorder.
        took = float(output.partition("timed out after ")[2].split()[0])
        exited = ended - float(output.partition(BEGAN)[2].split()[0])
        print(f"  timed out after {took:.1f} s, exited after {exited:.1f} s")
        is_right = fails_after <= took < fails_after + LATEST and exited < fails_after + LATEST_EXIT
    print(f"{PASSED if is_right else 'FAILED'} {scenario}, {'guarded' if guarded else 'stock'}")
    if not is_right:
        print(output)
    return is_right


def main() -> int:
    print(f"tracewick in {Path(tracewick.__file__).parent}, torch {torch.__version__}")
    importlib.import_module("tracewick.job.guard.groups").load()
    cases = [
        ("recompile", False, "timeout", None),
        ("recompile", True, "rank 1 has been compiling", None),
        ("cache", True, "a cache hit put this rank", None),
        ("idle", True, "", None),
        ("hang", True, "Never arrived: rank 1 (neither", TIMEOUT),
        ("stuck", True, "Never arrived: rank 1 (compiling", TIMEOUT + CAP),
    ]
    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // CORES_FOR_A_JOB)) as pool:
        results = list(pool.map(lambda case: passes(*case), cases))
    return 0 if all(results) else 1


if __name__ == "__main__":
    if sys.argv[1:]:
        run_rank(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main())
