"""After horovod/horovod#641 and pnnl/neuromancer#292.
True cause: a running metric is summed without detach(), so every step's activations stay alive (4
MiB a step).
Right answer: memory grows steadily by step.
"""

import resource
import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv

model = nn.Sequential(nn.Linear(64, 2048), nn.Tanh(), nn.Linear(2048, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.0)
running = 0
start = time.perf_counter()
for _ in range(150):
    optimizer.zero_grad()
    model(torch.randn(32, 64)).sum().backward()
    optimizer.step()
    held_out = model(torch.randn(512, 64)).mean()
    running += held_out.detach() if FIXED else held_out
print("peak MiB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
print(f"loop: {time.perf_counter() - start:.2f} s")
