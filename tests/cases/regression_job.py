"""After pytorch/pytorch#3021.
True cause: the script starts three compression jobs for each of its cores, and they take the CPU
from the training loop.
Right answer: the loop is ready to run but other processes have the cores; run fewer of them, or
lower their priority.
"""

import os
import subprocess
import sys
import time

import torch
from torch import nn

ARCHIVER = """
import os, time, zlib
os.nice({nice})
block, deadline = os.urandom(1 << 18), time.time() + 20
print(flush=True)
while time.time() < deadline:
    zlib.compress(block, 9)
"""

allocation = sorted(os.sched_getaffinity(0))[:2]
os.sched_setaffinity(0, allocation)
model = nn.Sequential(
    nn.Linear(512, 768), nn.SiLU(), nn.Linear(768, 768), nn.SiLU(), nn.Linear(768, 1)
)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
x, y = torch.randn(256, 512), torch.randn(256, 1)

code = ARCHIVER.format(nice=19 if "--fixed" in sys.argv else 0)
jobs = [
    subprocess.Popen([sys.executable, "-I", "-S", "-c", code], stdout=subprocess.PIPE)
    for _ in allocation * 3
]
try:
    for job in jobs:
        job.stdout.readline()
    start = time.perf_counter()
    for _ in range(45):
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(model(x), y).backward()
        optimizer.step()
    print(f"loop: {time.perf_counter() - start:.2f} s")
finally:
    for job in jobs:
        job.terminate()
    for job in jobs:
        job.wait()
