"""After vllm-project/vllm#45124 and triton-inference-server/server#6896.
True cause: torch has 16 intra-op threads, but the process may use one core.
Right answer: a finding with both numbers, and the cure (OMP_NUM_THREADS or torch.set_num_threads).
"""

import os
import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
torch.set_num_threads(1 if FIXED else 16)
model = nn.Sequential(
    *[nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.GELU()) for _ in range(4)]
)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
start = time.perf_counter()
for _ in range(30):
    optimizer.zero_grad()
    model(torch.randn(64, 256)).sum().backward()
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
