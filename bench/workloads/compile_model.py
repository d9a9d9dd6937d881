"""Compiles a small transformer layer, forward and backward, and prints the CPU seconds."""

import time

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)

if __name__ == "__main__":
    compiled = torch.compile(model)
    input("Press Enter to compile.\n")
    start = time.process_time()
    compiled(torch.randn(2, 16, 32)).sum().backward()
    print(time.process_time() - start)
