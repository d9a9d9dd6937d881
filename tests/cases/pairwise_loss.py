"""True cause: the loss goes through all pairs of a batch in Python, inside a module."""

import sys
import time

import torch
import torch.nn as nn

torch.set_num_threads(1)
B = 40


class PairLoss(nn.Module):
    def forward(self, z, y):
        if "--fixed" in sys.argv:
            d = (z[:, None] - z[None]).pow(2).sum(-1)
            return torch.where(y[:, None] == y[None], d, (1 - d).relu()).triu(1).sum() / B
        total = 0
        for i in range(B):
            for j in range(i + 1, B):
                d = (z[i] - z[j]).pow(2).sum()
                total = total + (d if y[i] == y[j] else (1 - d).relu())
        return total / B


enc = nn.Sequential(
    nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 1024), nn.ReLU(), nn.Linear(1024, 32)
)
criterion, opt = PairLoss(), torch.optim.SGD(enc.parameters(), 1e-3)
t0 = time.time()
for _ in range(45):
    x, y = torch.randn(B, 784), torch.randint(5, (B,))
    loss = criterion(enc(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"loop: {time.time() - t0:.2f} s")
