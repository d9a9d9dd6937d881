"""One of the two ranks that torchrun starts for `./dev gpu-check`: rank.py SCENARIO"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from harness import HAS_GPU
from two_ranks import DEVICE, join, synchronize

CALLS = 5
ENDLESS_CYCLES = 10**12  # About ten minutes.


def all_reduces(_: int, values: torch.Tensor) -> None:
    for _ in range(CALLS):
        dist.all_reduce(values)
    assert values[0].item() == 2**CALLS


def messages(rank: int, values: torch.Tensor) -> None:
    """Exchanges messages whose tags differ, which NCCL ignores.

    The rank then idles, which must not look like a hang.
    """
    for _ in range(CALLS):
        send = dist.P2POp(dist.isend, values, 1 - rank, tag=int(HAS_GPU))
        receive = dist.P2POp(dist.irecv, torch.empty_like(values), 1 - rank)
        for work in dist.batch_isend_irecv([send, receive]):
            work.wait()
    synchronize()
    Path(f"ready{rank}").touch()
    time.sleep(600)


def hang(rank: int, values: torch.Tensor, async_op: bool = False) -> None:
    """Rank 1's GPU never reaches the all-reduce. Rank 0 blocks early, so it issues fewer calls."""
    all_reduces(rank, values)
    if rank == 1 and HAS_GPU:
        torch.cuda._sleep(ENDLESS_CYCLES)
    Path(f"ready{rank}").touch()
    if rank == 1 and not HAS_GPU:
        time.sleep(600)
    works = [dist.all_reduce(values, async_op=async_op) for _ in range(1 + 3 * rank)]
    for work in filter(None, works):
        work.wait()
    values[0].item()


def async_hang(rank: int, values: torch.Tensor) -> None:
    hang(rank, values, async_op=True)


def main() -> None:
    rank = int(os.environ["RANK"])
    join(rank, os.path.abspath("store"))
    globals()[sys.argv[1]](rank, torch.ones(1 << 16, device=DEVICE))
    dist.destroy_process_group()


main()
