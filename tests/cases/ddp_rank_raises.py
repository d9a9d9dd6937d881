"""After pytorch/pytorch#196968.
True cause: rank 1 raises ValueError in check_batch in step 6, while rank 0 waits in all_reduce.
Right answer: `report` says so, as `status` does, and does not advise looking for a branch.
"""

import torch
import torch.distributed as dist


def check_batch(step):
    if (step, dist.get_rank()) == (6, 1):
        raise ValueError("bad batch")


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
optimizer = torch.optim.SGD(model.parameters(), 0.0)
for step in range(12):
    check_batch(step)
    model(torch.ones(2, 8)).sum().backward()
    optimizer.step()
