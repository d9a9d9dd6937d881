"""Real Gloo jobs, forked from one process so that torch is imported once.

usage: gloo_jobs.py FOLDER SCENARIO...   Each leaves FOLDER/SCENARIO/RANK.
"""

import contextlib
import gc
import os
import sys
import time
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch._dynamo  # The optimiser would import it in every rank.
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

import tracewick

STEPS = 12
DELAY = 0.08


def decode_images():
    time.sleep(DELAY)


def train(before_step):
    # The buffers cost two broadcasts a step, which some ranks leave before the late one comes.
    layers = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64, affine=False))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(STEPS):
        before_step(step)
        optimizer.zero_grad()
        model(torch.ones(8, 64)).sum().backward()
        optimizer.step()


def loop(body, steps=STEPS):
    for step in range(steps):
        body(step)
        dist.all_reduce(torch.ones(256))
        tracewick.step()


def slow(rank):
    train(lambda step: rank == 3 and decode_images())


def overlaps(rank):
    """Rank 0 is busy until just after the collective has ended. Then it waits for another."""
    for _ in range(STEPS):
        if rank == 1:
            decode_images()
        work = dist.all_reduce(torch.ones(4), async_op=True)
        if rank == 0:
            time.sleep(1.1 * DELAY)
        work.wait()
        if rank == 1:
            decode_images()
        dist.all_reduce(torch.ones(4), async_op=True).get_future().wait()
        tracewick.step()


def even(rank):
    train(lambda step: None)


def chain(rank):
    """Rank 0 meets only rank 1, which meets rank 2."""
    left, right = dist.new_group([0, 1]), dist.new_group([1, 2])
    for _ in range(STEPS):
        if rank == 2:
            decode_images()
        if rank != 0:
            dist.all_reduce(torch.ones(4), group=right)
        if rank != 2:
            dist.all_reduce(torch.ones(8), group=left)
        tracewick.step()


def pipeline(rank):
    for _ in range(STEPS):
        if rank == 0:
            decode_images()
        else:
            dist.recv(torch.ones(16), rank - 1)
        if rank < 2:
            dist.send(torch.ones(16), rank + 1)
        tracewick.step()


class Images:
    def __init__(self, are_large):
        self.are_large = are_large

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if self.are_large:
            decode_images()
        return index


def workers(rank):
    batches = iter(DataLoader(Images(rank == 1), num_workers=1, collate_fn=list))
    loop(lambda step: next(batches))


def collects(rank):
    gc.unfreeze()
    gc.disable()
    loop(lambda step: rank == 1 and step in (3, 7) and gc.collect())


def recompiles(rank):
    @torch.compile(backend="eager", dynamic=False)
    def forward(x):
        for _ in range(100):
            x = x + 1
        return x

    loop(lambda step: forward(torch.ones(3 if rank == 1 and step == 5 else 2)))


def regroups(rank):
    loop(lambda step: None, steps=2)
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{os.getcwd()}/again", rank=rank, world_size=2)
    loop(lambda step: None, steps=3)


def leaves(rank):
    loop(lambda step: None, steps=2)
    if rank == 0:
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(256))


def long(rank):
    loop(lambda step: time.sleep(0.005), steps=400)


def profiled(rank):
    with torch.profiler.profile(record_shapes=True) as profiler:
        for step in range(STEPS):
            with torch.profiler.record_function(f"ProfilerStep#{step}"):
                if rank == 1:
                    with torch.profiler.record_function("decode"):
                        decode_images()
                    dist.send(torch.ones(4), 0, tag=3)
                else:
                    dist.recv(torch.ones(4), 1, tag=3)
                dist.all_reduce(torch.ones(256))
    profiler.export_chrome_trace(f"rank{rank}.json")


SIZES = {"slow": 4, "even": 4, "long": 4, "chain": 3, "pipeline": 3}


def run_rank(scenario, rank, size):
    with contextlib.nullcontext() if scenario == "profiled" else tracewick.trace(str(rank)):
        store = f"file://{os.getcwd()}/store"
        dist.init_process_group("gloo", store, timedelta(minutes=2), size, rank)
        dist.barrier()
        globals()[scenario](rank)
        if scenario != "leaves":
            dist.barrier()


def run_job(folder, scenario):
    folder.mkdir()
    os.chdir(folder)
    size = SIZES.get(scenario, 2)
    for rank in range(size):
        if os.fork() == 0:
            try:
                run_rank(scenario, rank, size)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
    assert [os.wait()[1] for _ in range(size)] == [0] * size, scenario


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    gc.freeze()
    root = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:]:
        run_job(root / name, name.rstrip("2"))
