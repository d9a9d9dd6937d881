"""The tutorial's program: it trains a small network to find discs in noisy images, too slowly."""

import gc
import time

import torch
from torch import Tensor, nn

SIDE = 48
STEPS = 40


def make_batch() -> tuple[Tensor, Tensor]:
    grid = torch.arange(SIDE)
    x, y = torch.randint(10, SIDE - 10, (2, 16, 1, 1))
    masks = (grid[:, None] - x) ** 2 + (grid[None, :] - y) ** 2 < 64
    return (masks + torch.randn(masks.shape) / 2).unsqueeze(1), masks.long()


def pixel_accuracy(predicted: Tensor, masks: Tensor) -> float:
    right = 0
    for guess, truth in zip(predicted.flatten(0, 1), masks.flatten(0, 1), strict=True):
        for start in range(0, SIDE, 4):
            right += int((guess[start : start + 4] == truth[start : start + 4]).sum())
    return right / (len(masks) * SIDE * SIDE)


def train() -> None:
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 2, 1),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    start = time.perf_counter()
    for _ in range(STEPS):
        images, masks = make_batch()
        scores = model(images)
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, masks).backward()
        optimizer.step()
        accuracy = pixel_accuracy(scores.argmax(1), masks)
        gc.collect()
    print(f"accuracy {accuracy:.1%} after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    train()
