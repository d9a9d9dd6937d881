"""Real jobs whose memory is known, forked from one process so that torch is imported once.

usage: memory_jobs.py FOLDER   Each job leaves its trace in FOLDER, under its own name.
"""

import ctypes
import gc
import json
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # The optimiser would import it in every job.
from forked_jobs import recorded, run
from torch import nn
from torch.profiler import profile
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import tracewick
from tracewick import _recorder

ROWS, WIDTH, BLOCKS = 2048, 128, 6
alive = []


class Net(nn.Module):
    def __init__(self, recomputes=False):
        super().__init__()
        self.recomputes = recomputes
        self.frozen = nn.Parameter(torch.ones(1000), requires_grad=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.Tanh(), nn.Linear(4 * WIDTH, WIDTH))
            for _ in range(BLOCKS)
        )

    def forward(self, batch):
        for block in self.blocks:
            if self.recomputes:
                batch = checkpoint(block, batch, use_reentrant=False)
            else:
                batch = block(batch)  # the block's line
        return batch


def size_of(tensors):
    return sum(tensor.untyped_storage().nbytes() for tensor in tensors)


def trains(name, steps=3, recomputes=False):
    model = Net(recomputes)
    optimizer = torch.optim.Adam(model.parameters())
    alive.extend((model, optimizer))
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(ROWS, WIDTH)).sum().backward()
        optimizer.step()
    sizes = {
        "parameter": size_of(model.parameters()),
        "gradient": size_of(one.grad for one in model.parameters() if one.requires_grad),
        "optimizer": size_of(one for state in optimizer.state.values() for one in state.values()),
    }
    Path(f"{name}.sizes").write_text(json.dumps(sizes))


def killed():
    trains("killed")
    alive.append(torch.empty(300_000_000, dtype=torch.uint8))  # the last allocation
    os.kill(os.getpid(), signal.SIGKILL)


def profiled():
    with profile(profile_memory=True, with_stack=True) as profiler:
        trains("profiled")
    profiler.export_chrome_trace("profiled.json")


def leaks(keep, steps=80):
    model = nn.Sequential(nn.Linear(8, 1024), nn.Tanh(), nn.Linear(1024, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    kept = []
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(4, 8)).sum().backward()
        kept.append(keep(model))
        time.sleep(0.02)
        optimizer.step()


def a_graph(model):
    return model(torch.ones(1024, 8)).mean()  # the graph's line


def a_tensor(model):
    return model[0](torch.ones(1024, 8)).detach()  # the tensor's line


def a_spent_output(model):
    output = model[0](torch.ones(1024, 8))  # the output's line
    output.sum().backward()
    return output


def some_bytes(_):
    return b"x" * 4 * 2**20


class Caching:
    def __init__(self):
        self.cache = []

    def __len__(self):
        return 120

    def __getitem__(self, _):
        self.cache.append(b"x" * 4 * 2**20)
        return torch.ones(8)


def workers_leak():
    model = nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    for batch in DataLoader(Caching(), num_workers=2):
        model(batch).sum().backward()
        time.sleep(0.1)
        optimizer.step()


class Allocation(ctypes.Structure):
    _fields_ = [
        *(("address", ctypes.c_uint64), ("bytes", ctypes.c_int64), ("nodes", ctypes.c_uint64)),
        *(("gpu", ctypes.c_int32), ("gradients", ctypes.c_bool), ("backward", ctypes.c_bool)),
    ]


def on_a_gpu():
    """Stands for torch's allocator on a GPU, as the adapter passes it on."""
    recorder = ctypes.PyDLL(_recorder.__file__)
    recorder.tw_note_earlier_allocations(1, ctypes.c_int64(5000))
    for address in (16, 32):
        recorder.tw_note_allocation(ctypes.byref(Allocation(address, 700, 0, 1)))  # the GPU's line
    for address, size in ((16, 700), (48, 2000)):
        recorder.tw_note_release(ctypes.byref(Allocation(address, size, 0, 1)))


def many_steps(count):
    alive.append(torch.ones(1000))
    for _ in range(count):
        torch.ones(10)
        tracewick.step()


def main():
    with_memory = partial(recorded, extras=["memory"])
    run(partial(with_memory, "plain", partial(trains, "plain")))
    run(partial(with_memory, "wrapped", partial(trains, "wrapped", 20), max_size="64K"))
    run(partial(with_memory, "recomputed", partial(trains, "recomputed", recomputes=True)))
    run(partial(with_memory, "on_a_gpu", on_a_gpu))
    run(profiled)
    for count in (100, 20_000):
        run(partial(with_memory, f"steps_{count}", partial(many_steps, count)))
    for keep in (a_graph, a_tensor, a_spent_output, some_bytes):
        run(partial(recorded, keep.__name__, partial(leaks, keep)))
    for keep in (a_graph, a_tensor):
        run(partial(with_memory, f"{keep.__name__}_whole", partial(leaks, keep, 40)))
    run(partial(recorded, "workers_leak", workers_leak))
    if os.fork() == 0:
        with_memory("killed", killed)
    os.wait()


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.collect()
    os.chdir(sys.argv[1])
    main()
