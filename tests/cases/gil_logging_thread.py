"""After pytorch/pytorch#101962 and #77139.
True cause: a background thread (encode_summaries) holds the GIL; the loop waits 5 ms to get it back
after each operator.
Right answer: the loop waits for the GIL, which that thread holds. The operators themselves are
fast.
"""

import sys
import threading
import time

import torch
from torch import nn

FIXED = "--fixed" in sys.argv

done = False


def encode_summaries():
    while not done:
        crc = 0
        for byte in range(200_000):
            crc = (crc * 31 + byte) & 0xFFFF


model = nn.Sequential(*[nn.Sequential(nn.Linear(256, 256), nn.ReLU()) for _ in range(4)])
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if not FIXED:
    threading.Thread(target=encode_summaries, daemon=True).start()
start = time.perf_counter()
for _ in range(30):
    optimizer.zero_grad()
    model(torch.randn(64, 256)).sum().backward()
    optimizer.step()
done = True
print(f"loop: {time.perf_counter() - start:.2f} s")
