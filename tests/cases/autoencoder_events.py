"""After pytorch/pytorch#35188.
True cause: the writer thread (drain) reopens a file on a slow mount for every event, so its bounded
queue is always full and add_scalar blocks in put. A sleep stands in for the mount's latency.
Right answer: the loop waits on a queue in add_scalar, held up by the thread in drain; write many
events at once.
"""

import json
import os
import queue
import sys
import tempfile
import threading
import time

import torch
from torch import nn


def open_on_mount(path):
    time.sleep(0.005)
    return open(path, "a")


class EventLog:
    def __init__(self, path, events_per_write):
        self.path, self.events_per_write = path, events_per_write
        self.pending = queue.Queue(maxsize=10)
        self.worker = threading.Thread(target=self.drain)
        self.worker.start()

    def add_scalar(self, tag, value, step):
        self.pending.put({"tag": tag, "value": value, "step": step})

    def drain(self):
        lines = []
        while (event := self.pending.get()) is not None:
            lines.append(json.dumps(event) + "\n")
            if len(lines) == self.events_per_write:
                with open_on_mount(self.path) as file:
                    file.writelines(lines)
                lines.clear()
        with open_on_mount(self.path) as file:
            file.writelines(lines)

    def close(self):
        self.pending.put(None)
        self.worker.join()


def main(folder):
    model = nn.Sequential(nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 784))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    log = EventLog(os.path.join(folder, "events.jsonl"), 100 if "--fixed" in sys.argv else 1)
    images = torch.rand(256, 784)
    start = time.perf_counter()
    for step in range(70):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(images), images)
        loss.backward()
        optimizer.step()
        log.add_scalar("loss", loss.item(), step)
        for name, parameter in model.named_parameters():
            log.add_scalar(f"grad/{name}", parameter.grad.norm().item(), step)
    print(f"loop: {time.perf_counter() - start:.2f} s")
    log.close()


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
