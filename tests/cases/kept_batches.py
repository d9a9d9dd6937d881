"""True cause: the loop keeps each batch that a worker has sent, in shared memory."""

import sys
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Volumes(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * 150

    def __getitem__(self, i):
        return torch.rand(3, 128, 128), i % 4


net = nn.Sequential(
    nn.Conv2d(3, 32, 4, 4),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 4),
)
opt = torch.optim.SGD(net.parameters(), 0.01)
seen = []
t = time.time()
for x, y in torch.utils.data.DataLoader(Volumes(), 16, num_workers=1):
    loss = nn.functional.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    seen.append((loss.item(), None if "--fixed" in sys.argv else x))
print(f"loop: {time.time() - t:.2f} s")
