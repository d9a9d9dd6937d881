"""After Lightning-AI/torchmetrics#1823 (slower with each epoch) and #1461 (AUROC keeps all it is
given).
True cause: the metric is never reset, so area_under_curve sorts every prediction since the start,
in every step.
Right answer: steps get slower and slower, and the growth is in area_under_curve; reset the metric.
"""

import sys
import time

import torch
from torch import nn


class RocMeter:
    def __init__(self):
        self.reset()

    def reset(self):
        self.scores, self.truths = [], []

    def add(self, scores, truths):
        self.scores.append(scores.detach().flatten())
        self.truths.append(truths.flatten())

    def area_under_curve(self):
        truths = torch.cat(self.truths)[torch.cat(self.scores).argsort(descending=True)]
        hits = truths.cumsum(0)
        return float((hits * (1 - truths)).sum() / (hits[-1] * (len(truths) - hits[-1])))


def run_epoch(model, optimizer, batches, meter):
    for features, tags in batches:
        logits = model(features)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, tags).backward()
        optimizer.step()
        meter.add(logits, tags)
        auc = meter.area_under_curve()
    return auc


def main():
    model = nn.Sequential(nn.Linear(600, 800), nn.ReLU(), nn.Linear(800, 16))
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    batches = [(torch.randn(160, 600), torch.rand(160, 16).round()) for _ in range(6)]
    meter = RocMeter()
    start = time.perf_counter()
    for _ in range(20):
        if "--fixed" in sys.argv:
            meter.reset()
        auc = run_epoch(model, optimizer, batches, meter)
    print(f"loop: {time.perf_counter() - start:.2f} s")
    print(f"auc {auc:.3f}")


main()
