"""One of two ranks that make a few all-reduces, through NCCL if there is a GPU."""

import os

import torch
import torch.distributed as dist

CALLS = 5

rank = int(os.environ["RANK"])
gpus = torch.cuda.device_count()
if gpus == 1:
    # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
    os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
if gpus:
    torch.cuda.set_device(rank % gpus)
dist.init_process_group("nccl" if gpus else "gloo")
values = torch.ones(1 << 16, device="cuda" if gpus else "cpu")
for _ in range(CALLS):
    dist.all_reduce(values)
assert values[0].item() == 2**CALLS
dist.destroy_process_group()
