"""True cause: two balanced pipeline stages get only two micro-batches, so each idles for a third of
a step.
Right answer: the pipeline's bubble, and more micro-batches as the cure. No rank is at fault. Pass
--fixed for 16.
"""

import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

dist.init_process_group("gloo")
rank = dist.get_rank()
model = nn.Sequential(
    *[nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)) for _ in range(4)]
)
stage = PipelineStage(model, rank, 2, torch.device("cpu"))
schedule = ScheduleGPipe(stage, 16 if "--fixed" in sys.argv else 2, loss_fn=nn.functional.mse_loss)
optimizer = torch.optim.SGD(model.parameters(), 0.0)
batch = torch.randn(2048, 256)
start = time.perf_counter()
for _ in range(20):
    optimizer.zero_grad()
    schedule.step(target=batch) if rank else schedule.step(batch)
    optimizer.step()
print(f"loop: {time.perf_counter() - start:.2f} s")
dist.destroy_process_group()
