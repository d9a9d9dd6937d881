"""True cause: each rank draws its own sequence lengths, so in most steps one waits for the other.
No rank is at fault.
Right answer: the waiting follows the sizes of the inputs; batch by length. Pass --fixed for equal
lengths in each step.
"""

import random
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
random.seed(0 if "--fixed" in sys.argv else dist.get_rank())
layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True)
model = nn.parallel.DistributedDataParallel(nn.TransformerEncoder(layer, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.0)
start = time.perf_counter()
for _ in range(60):
    optimizer.zero_grad()
    model(torch.randn(4, random.choice([32, 48, 384]), 128)).square().mean().backward()
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
dist.destroy_process_group()
