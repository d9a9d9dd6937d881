"""After greentfrapp/lucent#45 and huggingface/peft#2761.
True cause: each step adds forward hooks and none is removed, so steps get steadily slower.
Right answer: step time grows through the run, and the calls of keep_features per step grow with it.
"""

import sys
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
features = {}


def keep_features(module, inputs, output):
    features[module] = output.detach().mean()


model = nn.Sequential(*[nn.Linear(64, 64) for _ in range(8)])
optimizer = torch.optim.SGD(model.parameters(), 0.0)
start = time.perf_counter()
for _ in range(200):
    handles = [layer.register_forward_hook(keep_features) for layer in model]
    optimizer.zero_grad()
    model(torch.randn(32, 64)).sum().backward()
    optimizer.step()
    if FIXED:
        for handle in handles:
            handle.remove()
print(f"loop: {time.perf_counter() - start:.2f} s")
