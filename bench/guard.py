"""What the guard on time-outs costs a collective, and what the store can serve."""

import importlib
import multiprocessing
import os
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path

import tracewick
from bench.measure import at_most

BLOCKS = 100
CALLS = 20


def _rank(rank: int, store: Path, guarded_first: bool, pipe: Connection) -> None:
    """Two groups take turns in one job, since jobs differ by more than the guard costs."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    groups = [dist.new_group(), dist.new_group()]
    plain, guarded = reversed(groups) if guarded_first else groups
    names = dist.distributed_c10d._world.pg_names
    name = names.pop(plain)  # Hides it from the guard.
    tracewick.guard_timeouts()
    names[plain] = name
    tensor = torch.zeros(1)

    def microseconds(group: object) -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            dist.all_reduce(tensor, group=group)
        return (time.perf_counter() - start) / CALLS * 1e6

    pairs = [(microseconds(plain), microseconds(guarded)) for _ in range(BLOCKS)]
    if rank == 0:
        pipe.send(pairs)
    dist.barrier()


def _store_reads_per_second() -> float:
    """One client that waits for each answer, so a lower bound on the server."""
    import torch.distributed as dist

    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    keys = [f"tracewick/group/0/gloo/{part}" for part in range(4)]
    store.multi_set(keys, ["1000"] * len(keys))
    start = time.perf_counter()
    for _ in range(5000):
        store.multi_get(keys)
    return 5000 / (time.perf_counter() - start)


def small_all_reduce(scratch: Path, rounds: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    importlib.import_module("tracewick.job.guard.groups").load()
    forking = multiprocessing.get_context("fork")
    pairs: list[tuple[float, float]] = []
    for turn in range(2 * rounds):
        ours, theirs = forking.Pipe()
        ranks = [
            forking.Process(target=_rank, args=(rank, scratch / f"store{turn}", turn % 2, theirs))
            for rank in range(2)
        ]
        for process in ranks:
            process.start()
        theirs.close()
        pairs += ours.recv()
        for process in ranks:
            process.join()
    plain, guarded = map(statistics.median, zip(*pairs, strict=True))
    print(f"4 bytes between two Gloo ranks: {plain:.1f} us stock, {guarded:.1f} us guarded")
    ratio = statistics.median(second / first for first, second in pairs)
    at_most("% added to a small all-reduce", (ratio - 1) * 100, 2)
    print(f"a TCPStore answers one client {_store_reads_per_second():,.0f} times a second")
