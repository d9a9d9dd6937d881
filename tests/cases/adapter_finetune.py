"""After huggingface/peft#2894.
True cause: tidy_up calls gc.collect() after every optimizer step, and each call walks the whole
heap.
Right answer: explicit garbage collection in tidy_up takes most of the loop; remove the call.
"""

import contextlib
import gc
import sys
import time

import torch
from torch import nn


class Adapted(nn.Module):
    def __init__(self, width, rank=8):
        super().__init__()
        self.base = nn.Linear(width, width).requires_grad_(False)
        self.down, self.up = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)

    def forward(self, x):
        return x + torch.tanh(self.base(x) + self.up(self.down(x)))


def tidy_up():
    gc.collect()


@contextlib.contextmanager
def update(optimizer, low_memory):
    yield
    optimizer.step()
    optimizer.zero_grad()
    if low_memory:
        tidy_up()


def finetune(low_memory):
    model = nn.Sequential(*(Adapted(640) for _ in range(4)))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4)
    start = time.perf_counter()
    for _ in range(18):
        with update(optimizer, low_memory):
            for _ in range(2):
                model(torch.randn(192, 640)).square().mean().backward()
    print(f"loop: {time.perf_counter() - start:.2f} s")


finetune(low_memory="--fixed" not in sys.argv)
