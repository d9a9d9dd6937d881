"""After Lightning-AI/pytorch-lightning#189.
True cause: after each batch a callback runs a slow command-line tool (a stand-in for nvidia-smi)
and waits for its output.
Right answer: the loop is blocked on a subprocess in read_device_stats; ask less often, or in the
background.
"""

import subprocess
import sys
import time

import torch
from torch import nn

TOOL = ["sh", "-c", "sleep 0.02; echo 61, 10240"]


class LossHistory:
    def __init__(self):
        self.values = []

    def on_batch_end(self, step, loss):
        self.values.append(loss)


class DeviceMonitor:
    def __init__(self, every):
        self.every, self.rows = every, []

    def read_device_stats(self):
        return [int(field) for field in subprocess.check_output(TOOL, text=True).split(",")]

    def on_batch_end(self, step, loss):
        if step % self.every == 0:
            self.rows.append(self.read_device_stats())


class Trainer:
    def __init__(self, model, callbacks):
        self.model, self.callbacks = model, callbacks
        self.optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def fit(self, batches):
        for step, (images, labels) in enumerate(batches):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(images), labels)
            loss.backward()
            self.optimizer.step()
            for callback in self.callbacks:
                callback.on_batch_end(step, loss.item())


if __name__ == "__main__":
    net = nn.Sequential(nn.Flatten(), nn.Linear(784, 768), nn.ReLU(), nn.Linear(768, 10))
    trainer = Trainer(net, [LossHistory(), DeviceMonitor(50 if "--fixed" in sys.argv else 1)])
    data = [(torch.randn(256, 1, 28, 28), torch.randint(10, (256,))) for _ in range(6)]
    start = time.perf_counter()
    trainer.fit(data * 10)
    print(f"loop: {time.perf_counter() - start:.2f} s")
