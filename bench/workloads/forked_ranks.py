"""A real Gloo job of four ranks, of which the last is late. usage: forked_ranks.py FOLDER STEPS

The ranks are forked, so that torch is imported once. Each leaves a trace in FOLDER/RANK.
"""

import os
import sys
import time
import traceback
from datetime import timedelta

import torch
import torch._dynamo  # The optimiser would import it in every rank.
import torch.distributed as dist
from torch import nn

import tracewick

RANKS = 4


def decode_images() -> None:
    time.sleep(0.08)


def train(rank: int, steps: int) -> None:
    dist.init_process_group(
        "gloo", f"file://{os.getcwd()}/store", timedelta(minutes=2), RANKS, rank
    )
    layers = nn.Sequential(*(nn.TransformerEncoderLayer(32, 2, 64) for _ in range(2)))
    model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.008)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(steps):
        if rank == RANKS - 1:
            decode_images()
        optimizer.zero_grad()
        loss = model(torch.ones(8, 4, 32)).sum()
        loss.backward()
        dist.all_reduce(loss.detach())
        optimizer.step()
    dist.barrier()


def main(folder: str, steps: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    os.chdir(folder)
    for rank in range(RANKS):
        if os.fork() == 0:
            try:
                with tracewick.trace(str(rank)):
                    train(rank, steps)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
    sys.exit(any(os.wait()[1] for _ in range(RANKS)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
