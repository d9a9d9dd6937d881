"""After vllm-project/vllm#45124 and kubernetes/kubernetes#67577. A child stands in for the CFS
quota: it stops this process for 60 ms in each 100.
True cause: the process is not allowed to run. No function is slow.
Right answer: the loop was off the CPU in the slow steps; look at the container's CPU limit.
"""

import os
import subprocess
import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
QUOTA = """
import os, signal, sys, time
job = int(sys.argv[1])
for _ in range(20):
    time.sleep(0.04)
    os.kill(job, signal.SIGSTOP)
    time.sleep(0.06)
    os.kill(job, signal.SIGCONT)
"""
model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(8)])
optimizer = torch.optim.SGD(model.parameters(), 0.0)
quota = subprocess.Popen([sys.executable, "-c", "" if FIXED else QUOTA, str(os.getpid())], env={})
start = time.perf_counter()
for _ in range(150):
    optimizer.zero_grad()
    model(torch.randn(64, 256)).sum().backward()
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
quota.wait()
