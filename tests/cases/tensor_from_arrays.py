"""After pytorch/pytorch#13918 and #30460.
True cause: sample_replay calls torch.tensor on a list of NumPy arrays.
Right answer: most of each step is in sample_replay (in torch.tensor).
"""

import sys
import time

import numpy as np
import torch
from torch import nn

FIXED = "--fixed" in sys.argv

replay = [np.zeros(4096, np.float32) for _ in range(64)]


def sample_replay():
    return torch.tensor(np.array(replay) if FIXED else replay)


model = nn.Linear(4096, 64)
optimizer = torch.optim.SGD(model.parameters(), 0.0)
start = time.perf_counter()
for _ in range(40):
    optimizer.zero_grad()
    model(sample_replay()).sum().backward()
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
