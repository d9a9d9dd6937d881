"""After xuhuihuang/ts-dar#1.
True cause: move_prototypes updates the class prototypes one sample at a time: thousands of tiny
operators in each step.
Right answer: most of a step is a swarm of small operators in move_prototypes; do the update for the
whole batch at once.
"""

import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

CLASSES, BATCH = 12, 640
encoder = nn.Sequential(nn.Linear(256, 512), nn.ELU(), nn.Linear(512, 32))
optimizer = torch.optim.Adam(encoder.parameters(), 1e-4)
prototypes = F.normalize(torch.randn(CLASSES, 32), dim=1)


@torch.no_grad()
def move_prototypes(features, labels):
    for feature, label in zip(features, labels, strict=False):
        prototypes[label] = F.normalize(prototypes[label] * 0.99 + feature * 0.01, dim=0)


@torch.no_grad()
def move_all_at_once(features, labels):
    prototypes.copy_(F.normalize(prototypes.index_add(0, labels, features, alpha=0.01), dim=1))


update = move_all_at_once if "--fixed" in sys.argv else move_prototypes
x, y = torch.randn(BATCH, 256), torch.randint(CLASSES, (BATCH,))
start = time.perf_counter()
for _ in range(60):
    z = F.normalize(encoder(x), dim=1)
    loss = F.cross_entropy(z @ prototypes.T / 0.1, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    update(z.detach(), y)
print(f"loop: {time.perf_counter() - start:.2f} s")
