"""After huggingface/peft#1126 and Oldpan/Pytorch-Memory-Utils#21 (memory tracking left on while
training).
True cause: the settings still turn on tracemalloc with deep tracebacks, which taxes every Python
allocation.
Right answer: tracemalloc is on; turn it off. No one layer or function is at fault.
"""

import sys
import time
import tracemalloc
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Settings:
    width: int = 32
    depth: int = 6
    steps: int = 50
    report_peak: bool = True


class Experiment:
    def __init__(self, settings):
        self.settings = settings
        layers = [
            nn.TransformerEncoderLayer(settings.width, 2, 64, batch_first=True)
            for _ in range(settings.depth)
        ]
        self.model = nn.Sequential(
            nn.Embedding(100, settings.width), *layers, nn.Linear(settings.width, 100)
        )
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-3)
        if settings.report_peak:
            tracemalloc.start(40)

    def train_step(self, tokens):
        logits = self.model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def run(self):
        start = time.perf_counter()
        for _ in range(self.settings.steps):
            self.train_step(torch.randint(100, (2, 13)))
        print(f"loop: {time.perf_counter() - start:.2f} s")


Experiment(Settings(report_peak="--fixed" not in sys.argv)).run()
