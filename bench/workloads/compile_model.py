"""Compiles a small transformer layer, forward and backward, and prints how long that took."""

import time

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)

if __name__ == "__main__":
    compiled = torch.compile(model)
    start = time.perf_counter()
    compiled(torch.randn(2, 16, 32)).sum().backward()
    print(f"work_s={time.perf_counter() - start:.6f}")
