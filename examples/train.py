"""Trains a small convolutional network on generated images: `tracewick run examples/train.py`."""

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

CLASSES = 4
SIDE = 32


class Stripes(Dataset):  # type: ignore[misc]
    """Noisy stripes, whose spacing is the class."""

    def __len__(self) -> int:
        return 1280

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        label = index % CLASSES
        wave = torch.sin(torch.arange(SIDE) * (label + 1) / 2 + torch.rand(1) * 6)
        return wave.expand(3, SIDE, SIDE) + torch.randn(3, SIDE, SIDE), label


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, CLASSES),
    )


def train_one_epoch(
    model: nn.Module, loader: DataLoader, optimizer: torch.optim.Optimizer
) -> float:
    total = 0.0
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    loader = DataLoader(Stripes(), batch_size=32, shuffle=True, num_workers=2)
    for epoch in range(2):
        print(f"epoch {epoch}: loss {train_one_epoch(model, loader, optimizer):.3f}")


if __name__ == "__main__":
    main()
