"""After pytorch/pytorch#43201 and Lightning-AI/pytorch-lightning#4092.
True cause: gradients are all-reduced after each of 8 micro-batches, because no_sync() is not used.
Right answer: a finding on the time blocked in all_reduce, with 8 reductions of the same gradients a
step; use no_sync().
"""

import contextlib
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

FIXED = "--fixed" in sys.argv

dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(3)])
)
optimizer = torch.optim.SGD(model.parameters(), 0.0)
start = time.perf_counter()
for _ in range(12):
    optimizer.zero_grad()
    for part in range(8):
        with model.no_sync() if FIXED and part < 7 else contextlib.nullcontext():
            model(torch.randn(4, 1024)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
print(f"loop: {time.perf_counter() - start:.2f} s")
