"""After facebookresearch/fairscale#117 and NVIDIA/waveglow#92. Two ranks.
True cause: share_gradients sends each of 96 small gradients in an all-reduce of its own.
Right answer: many tiny collectives in share_gradients, each paying the latency; flatten them into
one. No rank is at fault.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn


def share_gradients(parameters):
    for parameter in parameters:
        dist.all_reduce(parameter.grad)
        parameter.grad /= dist.get_world_size()


def share_as_one(parameters):
    flat = torch.cat([p.grad.flatten() for p in parameters])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for parameter, piece in zip(
        parameters, flat.split([p.numel() for p in parameters]), strict=False
    ):
        parameter.grad.copy_(piece.view_as(parameter))


dist.init_process_group("gloo")
torch.manual_seed(0)
model = nn.Sequential(
    *(nn.Sequential(nn.Linear(48, 48), nn.LayerNorm(48), nn.Tanh()) for _ in range(24))
)
parameters = list(model.parameters())
optimizer = torch.optim.SGD(parameters, 1e-3)
torch.manual_seed(1 + dist.get_rank())
share = share_as_one if "--fixed" in sys.argv else share_gradients
dist.barrier()
start = time.perf_counter()
for _ in range(30):
    optimizer.zero_grad()
    model(torch.randn(128, 48)).square().mean().backward()
    share(parameters)
    optimizer.step()
if dist.get_rank() == 0:
    print(f"loop: {time.perf_counter() - start:.2f} s")
dist.destroy_process_group()
