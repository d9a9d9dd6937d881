"""After Lightning-AI/pytorch-lightning#17359 and yenchenlin/nerf-pytorch#42.
True cause: autograd's anomaly detection is on, so each operator formats a Python stack and each
gradient is checked for NaN.
Right answer: a finding that names anomaly detection and says to turn it off.
"""

import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
torch.autograd.set_detect_anomaly(not FIXED)
model = nn.Sequential(*[nn.Sequential(nn.Linear(64, 64), nn.ReLU()) for _ in range(12)])
optimizer = torch.optim.SGD(model.parameters(), 0.01)
start = time.perf_counter()
for _ in range(60):
    optimizer.zero_grad()
    model(torch.randn(32, 64)).sum().backward()
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
