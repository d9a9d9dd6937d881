"""Ordinary loops with nothing to fix. Right answer: no finding, and a first line that says what a
step is spent on.

Usage: healthy.py plain|validation|wgan|skipped_steps
"""

import sys

import torch
from torch import nn

kind = sys.argv[1]
model, generator = (
    nn.Sequential(nn.Linear(768, 768), nn.GELU(), nn.Linear(768, 768)) for _ in range(2)
)
optimizer, generator_optimizer = (torch.optim.SGD(m.parameters(), 0.0) for m in (model, generator))
scaler = torch.amp.GradScaler("cpu", enabled=kind == "skipped_steps")
batch = torch.randn(256, 768)


@torch.no_grad()
def validate():
    model.eval()
    for _ in range(10):
        model(batch)
    model.train()


for step in range(120):
    optimizer.zero_grad()
    loss = model(batch).mean() * (float("inf") if kind == "skipped_steps" and step % 15 == 7 else 1)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    if kind == "validation" and step % 30 == 29:
        validate()
    if kind == "wgan" and step % 5 == 4:
        generator_optimizer.zero_grad()
        model(generator(batch)).mean().backward()
        generator_optimizer.step()
