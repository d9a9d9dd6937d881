"""Joins two ranks through NCCL, on one GPU or two; or through Gloo, if there is none."""

import os

import torch
import torch.distributed as dist
from harness import HAS_GPU

DEVICE = "cuda" if HAS_GPU else "cpu"


def synchronize() -> None:
    if HAS_GPU:
        torch.cuda.synchronize()


def join(rank: int, store: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    gpus = torch.cuda.device_count()
    if gpus == 1:
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_IB_DISABLE="1")
    if gpus:
        torch.cuda.set_device(rank % gpus)
    dist.init_process_group("nccl" if gpus else "gloo", f"file://{store}", rank=rank, world_size=2)
