"""True cause: each request builds the model and loads its weights again."""

import functools
import sys
import tempfile
import time

import torch
from torch import nn

torch.set_num_threads(1)


def build():
    return nn.Sequential(
        nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 20)
    )


ckpt = tempfile.NamedTemporaryFile(suffix=".pt", dir=".")  # noqa: SIM115
torch.save(build().state_dict(), ckpt.name)


def get_model():
    model = build()
    model.load_state_dict(torch.load(ckpt.name))
    return model.eval()


if "--fixed" in sys.argv:
    get_model = functools.cache(get_model)


@torch.inference_mode()
def predict(rows):
    return get_model()(rows).argmax(1).tolist()


t = time.perf_counter()
for _ in range(170):
    predict(torch.randn(128, 512))
print(f"loop: {time.perf_counter() - t:.2f} s")
