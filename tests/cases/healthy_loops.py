"""Ordinary loops with nothing to fix. Right answer: no finding.

Usage: healthy_loops.py validation|checkpoints|lengths|gan|accumulation|loader
`accumulation` also has two idle helper threads. --fixed changes nothing. Each run prints the time
of its loop.
"""

import contextlib
import os
import queue
import random
import sys
import tempfile
import threading
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


@contextlib.contextmanager
def timed():
    start = time.perf_counter()
    yield
    print(f"loop: {time.perf_counter() - start:.2f} s")


def mlp(inputs=512, outputs=10):
    model = nn.Sequential(
        nn.Linear(inputs, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, outputs)
    )
    return model, torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)


def samples(count):
    return torch.randn(count, 512), torch.randint(10, (count,))


def learn(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def validation():
    (model, optimizer), (x, y), (held_x, held_y) = mlp(), samples(320), samples(2560)
    with timed():
        for step in range(1, 101):
            learn(optimizer, F.cross_entropy(model(x), y))
            if step % 20 == 0:
                model.eval()
                with torch.no_grad():
                    correct = sum(
                        (model(a).argmax(1) == b).sum().item()
                        for a, b in zip(held_x.split(320), held_y.split(320), strict=False)
                    )
                model.train()
    print(f"{correct} correct")


def checkpoints():
    (model, optimizer), (x, y) = mlp(), samples(320)
    with tempfile.TemporaryDirectory() as folder, timed():
        for step in range(1, 101):
            learn(optimizer, F.cross_entropy(model(x), y))
            if step % 12 == 0:
                torch.save(
                    [model.state_dict(), optimizer.state_dict()], os.path.join(folder, f"{step}.pt")
                )


def lengths():
    model = nn.Sequential(
        *(nn.TransformerEncoderLayer(256, 4, 768, dropout=0.0, batch_first=True) for _ in range(2))
    )
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    with timed():
        for length in random.Random(3).choices([32, 48, 64, 96, 160], k=50):
            learn(optimizer, model(torch.randn(4, length, 256))[..., 0].square().mean())


def gan():
    (generator, generator_optimizer), (critic, critic_optimizer) = mlp(64, 512), mlp(512, 1)
    real = torch.randn(256, 512)
    with timed():
        for _ in range(36):
            fake = generator(torch.randn(256, 64))
            learn(
                critic_optimizer,
                F.softplus(-critic(real)).mean() + F.softplus(critic(fake.detach())).mean(),
            )
            learn(generator_optimizer, F.softplus(-critic(fake)).mean())


def accumulation():
    (model, optimizer), (x, y) = mlp(), samples(1024)
    stop, messages, seen = threading.Event(), queue.Queue(), []

    def heartbeat():
        while not stop.wait(0.25):
            seen.append(time.time())

    def listen():
        while (message := messages.get()) is not None:
            seen.append(message)

    helpers = [threading.Thread(target=target) for target in (heartbeat, listen)]
    for helper in helpers:
        helper.start()
    with timed():
        for _ in range(32):
            for a, b in zip(x.split(256), y.split(256), strict=False):
                loss = F.cross_entropy(model(a), b) / 4
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            messages.put(loss.item())
    stop.set()
    messages.put(None)
    for helper in helpers:
        helper.join()


def loader():
    model, optimizer = mlp()
    batches = DataLoader(
        TensorDataset(*samples(384 * 30)), 384, shuffle=True, num_workers=1, persistent_workers=True
    )
    with timed():
        for _ in range(3):
            for x, y in batches:
                learn(optimizer, F.cross_entropy(model(x), y))


if __name__ == "__main__":
    {f.__name__: f for f in (validation, checkpoints, lengths, gan, accumulation, loader)}[
        sys.argv[1]
    ]()
