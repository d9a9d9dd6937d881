"""After rs-station/careless#77 and isl-org/Open3D-ML#385.
True cause: holdout_error runs the model over the whole validation set after every fourth step.
Right answer: evaluation (holdout_error) takes over half of the loop; run it less often, or on fewer
samples.
"""

import sys
import time

import torch
from torch import nn


def holdout_error(model, inputs, targets):
    model.eval()
    total = 0.0
    with torch.inference_mode():
        for x, y in zip(inputs.split(256), targets.split(256), strict=False):
            total += (model(x) - y).abs().sum().item()
    model.train()
    return total / len(inputs)


def main():
    interval = 64 if "--fixed" in sys.argv else 4
    inputs = torch.randn(6144, 128)
    targets = inputs[:, :4].sin()
    train_x, test_x = inputs.split([1024, 5120])
    train_y, test_y = targets.split([1024, 5120])
    model = nn.Sequential(
        nn.Linear(128, 640), nn.GELU(), nn.Linear(640, 640), nn.GELU(), nn.Linear(640, 4)
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    best = float("inf")
    start = time.perf_counter()
    for step in range(1, 81):
        rows = torch.randint(len(train_x), (192,))
        loss = nn.functional.mse_loss(model(train_x[rows]), train_y[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % interval == 0:
            best = min(best, holdout_error(model, test_x, test_y))
    print(f"loop: {time.perf_counter() - start:.2f} s")
    print(f"best {best:.3f}")


if __name__ == "__main__":
    main()
