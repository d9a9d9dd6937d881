"""After open-mmlab/mmpretrain#196 and metatensor/metatrain#1271.
True cause: the loader's workers are started, and open their index, anew in each epoch. Samples are
cheap.
Right answer: the wait is at the start of each epoch; set persistent_workers=True. More workers do
not help.
"""

import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv


def open_index(worker):
    time.sleep(0.25)


data = torch.utils.data.TensorDataset(torch.randn(320, 256))
loader = torch.utils.data.DataLoader(
    data, 32, num_workers=2, worker_init_fn=open_index, persistent_workers=FIXED
)
model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(8)])
optimizer = torch.optim.SGD(model.parameters(), 0.0)
start = time.perf_counter()
for _epoch in range(8):
    for (batch,) in loader:
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
