"""After karpathy/nanochat#477 and pytorch/torchtitan#696. Two ranks.
True cause: each rank keeps a rolling buffer of many small lists, which sets off Python's full
garbage collection at different steps on each rank. The other rank waits for it in the gradient
all-reduce.
Right answer: automatic garbage collection stalls the ranks in turn; disable it and collect at the
same step on all.
"""

import collections
import gc
import sys
import time

import torch
import torch.distributed as dist
from torch import nn


def document_batches(per_refill):
    buffer = collections.deque(maxlen=3)
    while True:
        buffer.append([[1, 2] for _ in range(per_refill)])
        yield torch.tensor(buffer[0][:256])


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    net = nn.Sequential(
        nn.EmbeddingBag(8, 256), nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)
    )
    model = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    batches = document_batches(30_000)
    for _ in range(3 + 4 * rank):  # Each rank starts at its own place in the stream.
        next(batches)
    if "--fixed" in sys.argv:
        gc.disable()
    dist.barrier()
    start = time.perf_counter()
    for step in range(1, 71):
        optimizer.zero_grad()
        model(next(batches)).square().mean().backward()
        optimizer.step()
        if not gc.isenabled() and step % 50 == 0:
            gc.collect(1)
    if rank == 0:
        print(f"loop: {time.perf_counter() - start:.2f} s")
    dist.destroy_process_group()


main()
