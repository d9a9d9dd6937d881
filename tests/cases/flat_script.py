"""True cause: one line of a long main() blocks for most of each step, in a call that is not
Python's.
Right answer: the loop is blocked, not computing, at that line, and not at the line of the def.
"""

import select
import sys
import time

import torch
from torch import nn


def main():
    model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(8)])
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    start = time.perf_counter()
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(64, 256)).sum().backward()
        optimizer.step()
        select.select([], [], [], 0 if "--fixed" in sys.argv else 0.015)
    print(f"loop: {time.perf_counter() - start:.2f} s")


main()
