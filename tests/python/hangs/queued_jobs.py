"""Jobs of four ranks on queued_backend.cpp, forked from one process that has imported torch.

usage: queued_jobs.py LIBRARY FOLDER   Each job runs in FOLDER/NAME until standard input closes.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # Registers the back end that is replaced.

import tracewick

SIZE = 4
FOREVER_MS = 3_600_000
device = ctypes.CDLL(sys.argv[1])
x = torch.ones(4)


def item():
    device.synchronize()


def steps(count, group=None):
    for _ in range(count):
        dist.all_reduce(x, group=group)
        item()
        tracewick.step()


def load_batch():
    time.sleep(3600)


def broken_device(rank, groups):
    """Rank 0 blocks early, so its host has issued the fewest calls."""
    if rank == 2:
        device.break_in_next()
    for _ in range(2 if rank == 0 else 700):
        dist.all_reduce(x)


def chain(rank, groups):
    """Rank 3 holds up rank 2 in their pair, and so everyone."""
    if rank == 3:
        load_batch()
    dist.all_reduce(x, group=groups[rank // 2])
    dist.all_reduce(x)


def pipeline(rank, groups):
    if rank == 0:
        load_batch()
    dist.recv(x, rank - 1)
    if rank + 1 < SIZE:
        dist.send(x, rank + 1)


def disagreement(rank, groups):
    dist.broadcast(x, 0) if rank == 1 else dist.all_reduce(x)
    for _ in range(3 * rank):
        dist.all_reduce(x)


def all_entered(rank, groups):
    device.launch_kernel(FOREVER_MS * (rank == 2))
    for _ in range(1 if rank == 0 else 5):
        dist.all_reduce(x)


def time_out(rank, groups):
    device.time_out_after(3000)
    chain(rank, groups)


def captured(rank, groups):
    """Healthy, and idle after capturing a graph whose work it keeps."""
    device.capture(True)
    global kept
    kept = dist.all_reduce(x, async_op=True)
    device.capture(False)


def late(rank, groups):
    for _ in range(20):
        device.launch_kernel(60 if rank == 1 else 10)
        steps(1)


JOBS = (broken_device, chain, pipeline, disagreement, all_entered, time_out, captured, late)


def run_rank(job, rank):
    os.environ["TRACEWICK_JOB"] = job.__name__
    with tracewick.trace("job.wick"):
        dist.init_process_group("fake", store=dist.HashStore(), rank=rank, world_size=SIZE)
        pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])]
        for number, group in ((0, dist.group.WORLD), (1 + rank // 2, pairs[rank // 2])):
            device.take_over(group.group_name.encode(), number)
        steps(5)
        Path(f"began{rank}").touch()
        job(rank, pairs)
        item()
        Path(f"ended{rank}").touch()
        if job is not late:
            time.sleep(3600)


def start(job, rank):
    if os.fork():
        return
    os.chdir(Path(sys.argv[2], job.__name__))
    run_rank(job, rank)
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for job in JOBS:
        Path(sys.argv[2], job.__name__).mkdir()
        for rank in range(SIZE):
            start(job, rank)
    sys.stdin.read()
    os.killpg(0, signal.SIGKILL)
