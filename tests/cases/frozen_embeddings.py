"""After deepchem/deepchem#458 and facebookresearch/PyTorch-BigGraph#222.
True cause: epochs are five steps long, and after each one keep_progress saves the whole model,
large frozen table included.
Right answer: checkpoints (torch.save in keep_progress) take over half of the loop; save less often,
or only what trains.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingBag.from_pretrained(torch.rand(70_000, 256))
        self.head = nn.Sequential(
            nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 256), nn.ReLU(), nn.Linear(256, 1)
        )

    def forward(self, items):
        return self.head(self.table(items))


class Run:
    def __init__(self, folder, part):
        self.folder, self.model = Path(folder), Ranker()
        self.kept = self.model.get_submodule(part)
        self.optimizer = torch.optim.Adam(self.model.head.parameters(), 1e-4)

    def one_epoch(self):
        for _ in range(5):
            self.optimizer.zero_grad()
            (self.model(torch.randint(70_000, (256, 8))) - 1).square().mean().backward()
            self.optimizer.step()

    def keep_progress(self, epoch):
        partial = self.folder / "last.tmp"
        torch.save(
            {
                "epoch": epoch,
                "model": self.kept.state_dict(),
                "optimizer": self.optimizer.state_dict(),
            },
            partial,
        )
        partial.replace(self.folder / "last.pt")


with tempfile.TemporaryDirectory() as scratch:
    run = Run(scratch, "head" if "--fixed" in sys.argv else "")
    start = time.perf_counter()
    for epoch in range(14):
        run.one_epoch()
        run.keep_progress(epoch)
    print(f"loop: {time.perf_counter() - start:.2f} s")
