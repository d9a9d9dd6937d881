"""Jobs of three ranks that hang. The launcher saves `status`, stops them, and exits with 1.

usage: gloo_waits.py [JOB]   Without one, it lists them.
"""

import multiprocessing
import subprocess
import sys
import threading
import time
from pathlib import Path

import tracewick


def stuck():
    time.sleep(600)


def stuck_after_async_calls(rank, pair):
    if rank == 1:
        works = dist.all_reduce(torch.ones(4), group=pair, async_op=True), dist.irecv(one(), 0)
        stuck()
        return works
    return dist.barrier()


def receive_posted_ahead(rank, _):
    work = dist.irecv(one(), 0) if rank == 1 else None
    for _ in range(3):
        dist.all_reduce(one())
    if rank == 2:
        stuck()
    dist.barrier()
    return work


def past_a_gather(rank, _):
    if rank == 2:
        stuck()
    dist.gather(one(), None if rank else [one() for _ in range(3)])
    dist.all_reduce(one())


def cycle(rank, _):
    if rank < 2:
        dist.recv(one(), 1 - rank)
    dist.barrier()


def polled_chain(rank, pair):
    if rank == 0:
        dist.recv(one(), 1)
    elif rank == 1:
        work = dist.all_reduce(one(), group=pair, async_op=True)
        while not work.is_completed():
            time.sleep(0.01)
    stuck()


def healthy(rank, pair):
    """Rank 0 waits for the two that train, and one of those listens on a thread."""
    if rank == 0:
        dist.barrier()
    if rank == 1:
        threading.Thread(target=dist.recv, args=(one(), 2), daemon=True).start()
    while True:
        dist.all_reduce(one(), group=pair)
        time.sleep(0.02)
        tracewick.step()


def listens_and_trains(rank):
    if rank:
        threading.Thread(target=dist.recv, args=(one(), 0), daemon=True).start()
    for _ in range(5):
        time.sleep(0.05)
        dist.all_reduce(one())


def stuck_beside_a_listener(rank, _):
    listens_and_trains(rank)
    stuck() if rank == 2 else dist.barrier()


def pause_beside_listeners(rank, _):
    listens_and_trains(rank)
    time.sleep(600)


JOBS = {
    job.__name__: job
    for job in (
        stuck_after_async_calls,
        receive_posted_ahead,
        past_a_gather,
        cycle,
        polled_chain,
        healthy,
        stuck_beside_a_listener,
        pause_beside_listeners,
    )
}


def one():
    return torch.ones(4)


def enter(rank, ready):
    dist.init_process_group("gloo", store=dist.FileStore("store", 3), rank=rank, world_size=3)
    pair = dist.new_group([1, 2])
    dist.all_reduce(one())
    ready.wait()
    JOBS[sys.argv[1]](rank, pair)


if not sys.argv[1:]:
    print(*JOBS)
    sys.exit()

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

fork = multiprocessing.get_context("fork")
ready = fork.Barrier(4)
ranks = [fork.Process(target=enter, args=(rank, ready)) for rank in range(3)]
for process in ranks:
    process.start()
ready.wait(200)
time.sleep(3)
status = [Path(sys.executable).with_name("tracewick"), "status", "all.wick"]
Path("status.json").write_bytes(subprocess.check_output([*status, "--json"]))
Path("status.txt").write_bytes(subprocess.check_output(status))
for process in ranks:
    process.terminate()
for process in ranks:
    process.join()
sys.exit(1)
