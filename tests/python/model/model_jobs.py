"""Real jobs whose phases, layers and FLOPs are known, forked from one process.

usage: model_jobs.py FOLDER   Each job leaves its trace in FOLDER, and its own figures beside it.
"""

import json
import os
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
import torch._dynamo  # The optimiser would import it in every job.
from forked_jobs import recorded, run
from torch import nn
from torch.nn import functional
from torch.profiler import profile
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode

clocks = Counter()


@contextmanager
def clocked(key):
    start = time.perf_counter_ns()
    yield
    clocks[key] += time.perf_counter_ns() - start


class Sleep(torch.autograd.Function):
    @staticmethod
    def forward(context, batch, name, seconds):
        context.name, context.seconds = name, seconds
        with clocked(f"{name} forward"):
            time.sleep(seconds)
        return batch.clone()

    @staticmethod
    def backward(context, gradient):
        with clocked(f"{context.name} backward"):
            time.sleep(2 * context.seconds)
        return gradient, None, None


class Sleeper(nn.Module):
    def __init__(self, name, seconds):
        super().__init__()
        self.arguments = name, seconds

    def forward(self, batch):
        return Sleep.apply(batch, *self.arguments)


class Block(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.mlp = Sleeper(f"layers.{number}.mlp", 0.03 if number == 2 else 0.004)

    def forward(self, batch):
        return self.mlp(self.linear(batch)).tanh()


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.reentrant = reentrant
        self.embedding = nn.Embedding(50, 8)
        self.layers = nn.ModuleList(map(Block, range(4)))

    def forward(self, tokens):
        batch = self.embedding(tokens)
        for layer in self.layers:
            if self.reentrant is None:
                batch = layer(batch)
            else:
                batch = checkpoint(layer, batch, use_reentrant=self.reentrant)
        return batch


class Tokens:
    def __len__(self):
        return 1000

    def __getitem__(self, _):
        time.sleep(0.002)
        return torch.zeros(16, dtype=torch.long)


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.15)
        return int, ()


def validate(model):
    for _ in range(3):
        with torch.no_grad():
            model(torch.zeros(4, 16, dtype=torch.long))


def trains(steps=6, passes=1, evaluation=None, model=None):
    model = model or Net()
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    optimizer.register_step_pre_hook(lambda *_: time.sleep(0.01))
    batches = iter(DataLoader(Tokens(), 4))
    for step in range(steps):
        if evaluation and step % 4 == 3:
            with clocked("evaluation"), torch.no_grad():
                for _ in range(3 * (evaluation == "inline")):
                    model(torch.zeros(4, 16, dtype=torch.long))
                if evaluation == "function":
                    validate(model)
            with clocked("checkpoint"):
                torch.save(SlowToSave(), os.devnull)
        for _ in range(passes):
            with clocked("data"):
                batch = next(batches)
            with clocked("forward"):
                output = model(batch)
            loss = output.sum()
            with clocked("backward"):
                loss.backward()
        with clocked("optimizer"):
            optimizer.step()


def profiled(name, job, **options):
    with profile(**options) as profiler:
        job()
    profiler.export_chrome_trace(f"{name}.json")


def residual(inner, outer, stride):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(
                *(
                    nn.Conv2d(inner, outer, 3, stride, 1, bias=False),
                    nn.BatchNorm2d(outer),
                    nn.ReLU(),
                ),
                *(nn.Conv2d(outer, outer, 3, 1, 1, bias=False), nn.BatchNorm2d(outer)),
            )
            self.skip = nn.Conv2d(inner, outer, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, batch):
            return (self.body(batch) + self.skip(batch)).relu()

    return Residual()


def resnet18():
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    blocks = (residual(inner, outer, outer // inner) for inner, outer in pairwise(widths))
    stem = nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(*stem, *blocks, *head), torch.ones(2, 3, 64, 64)


def transformer():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.ones(3, 24, 64)


def odd_convolutions():
    layers = (
        nn.Conv1d(4, 8, 3, 2, 2, dilation=2),
        nn.ConvTranspose1d(8, 6, 4, 3, 1, 2),
        nn.Conv1d(6, 6, 1),
    )
    return nn.Sequential(*layers), torch.ones(2, 4, 50)


class Attention(nn.Module):
    def __init__(self, is_fused):
        super().__init__()
        self.is_fused, self.weight = is_fused, nn.Parameter(torch.ones(8))

    def forward(self, batch):
        query = batch * self.weight
        if self.is_fused:
            return functional.scaled_dot_product_attention(query, query, query)
        return functional.dropout((query @ query.mT / 3).softmax(-1)) @ query


def attention(is_fused):
    return Attention(is_fused), torch.ones(1, 4, 512, 8)


def counts_flops(name, make, tracer=None):
    model, batch = make()
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    with FlopCounterMode(display=False) as counter:
        model(batch).sum().backward()
    clocks["flops"] = counter.get_total_flops()

    def loop():
        for _ in range(8):
            model(batch).sum().backward()
            optimizer.step()

    (tracer or recorded)(name, loop)


def uneven():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    for _ in range(5):
        with torch.no_grad():
            model(torch.ones(1000, 8))
        for rows in (32, 16, 2):
            model.forward(torch.ones(rows, 8)).sum().backward()
        optimizer.step()


def only_infers():
    model = nn.Linear(32, 16)
    with torch.no_grad():
        for _ in range(5):
            model(torch.ones(4, 32))


def compiled():
    model = nn.Sequential(nn.Linear(8, 8), torch.compile(nn.Linear(8, 8), backend="aot_eager"))
    whole = torch.compile(nn.Bilinear(8, 8, 2), backend="aot_eager")
    for _ in range(3):
        whole(*[model(torch.ones(2, 8))] * 2).sum().backward()


def compiled_blocks():
    blocks = [nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(4)]
    blocks[0] = torch.compile(blocks[0], backend="aot_eager")
    blocks[1] = torch.compile(blocks[1], backend="aot_eager")
    model = nn.Sequential(*blocks, nn.Linear(8, 1))
    for _ in range(3):
        model(torch.ones(2, 8, requires_grad=True)).sum().backward()


def with_figures(name, job):
    job()
    Path(f"{name}.figures").write_text(json.dumps(clocks))


def main():
    jobs = {
        "plain": trains,
        "accumulating": partial(trains, 4, 2),
        "evaluating": partial(trains, 9, evaluation="function"),
        "evaluating_inline": partial(trains, 9, evaluation="inline"),
        "recomputing": lambda: trains(model=Net(False)),
        "reentrant": lambda: trains(model=Net(True)),
        "only_infers": only_infers,
        "compiled": compiled,
        "compiled_blocks": compiled_blocks,
        "uneven": uneven,
    }
    jobs = {name: partial(recorded, name, job) for name, job in jobs.items()}
    jobs["named"] = partial(recorded, "named", trains, extras=["modules"])
    jobs["wrapped"] = partial(recorded, "wrapped", partial(trains, 60), max_size="64K")
    long = partial(trains, 40, evaluation="inline")
    jobs["wrapped_inline"] = partial(recorded, "wrapped_inline", long, max_size="64K")
    jobs["stacks"] = partial(profiled, "stacks", trains, with_stack=True)
    jobs["no_stacks"] = partial(profiled, "no_stacks", trains)
    waiting = [partial(with_figures, *pair) for pair in jobs.items()]
    for at in range(0, len(waiting), 4):
        run(*waiting[at : at + 4])  # They mostly sleep.
    models = {make.__name__: make for make in (resnet18, transformer, odd_convolutions)}
    models |= {"fused": partial(attention, True), "unfused": partial(attention, False)}
    for name, make in models.items():
        run(partial(with_figures, name, partial(counts_flops, name, make)))
    for name, tracer in (
        ("imported", partial(profiled, record_shapes=True)),
        ("all_shapes", partial(recorded, shapes=True)),
    ):
        run(partial(with_figures, name, partial(counts_flops, name, resnet18, tracer)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.chdir(sys.argv[1])
    main()
