"""A job of `./dev gpu-check` whose kernel never ends."""

from pathlib import Path

import torch


def launch_endless() -> None:
    torch.cuda._sleep(10**12)  # About ten minutes.


values = torch.ones(1 << 10, device="cuda")
for _ in range(100):
    values.add_(1)
launch_endless()
values.add_(1)
Path("ready0").touch()
values[0].item()
