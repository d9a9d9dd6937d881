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

import numpy as np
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


def profiled(name="profiled", recomputes=False):
    with profile(profile_memory=True, with_stack=True) as profiler:
        trains(name, recomputes=recomputes)
    profiler.export_chrome_trace(f"{name}.json")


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
    return b"x" * 4 * 2**20  # the bytes' line


def small_objects(_):
    thrown_away = [str(number) for number in range(30_000)]
    return [{"id": text} for text in thrown_away[:10_000]]  # the objects' line


def an_array(_):
    thrown_away = np.ones(2**21)
    return thrown_away[: 2**19].copy()  # the array's line


def a_swelling_tensor(_):
    alive[:] = [torch.cat([*alive, torch.ones(2**19)])]  # the concatenation's line


def a_c_library(_):
    library = ctypes.CDLL(None)
    library.malloc.restype = ctypes.c_void_p
    ctypes.memset(library.malloc(4 * 2**20), 1, 4 * 2**20)


def a_reserved_buffer(_):
    if not alive:
        alive.extend(np.zeros((80, 2**19)))
    alive.append(alive.pop(0))
    alive[-1].fill(1)


def sums_its_losses():
    weight = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.0)
    total = 0
    for _ in range(100):
        loss = weight
        for _ in range(3000):
            loss = loss.sin()
        loss.backward()
        optimizer.step()
        total += loss


def without_steps(load_seconds, leak_seconds):
    model = nn.Linear(8, 2**15)
    for _ in range(50 * load_seconds):
        alive.append(torch.ones(2**17))
        time.sleep(0.02)
    for _ in range(50 * leak_seconds):
        with torch.no_grad():
            alive.append(model(torch.ones(2, 8)))  # the answer's line
        time.sleep(0.02)
    for _ in range(0 if leak_seconds else 75):
        model(torch.ones(2, 8))
        time.sleep(0.02)


class Caching:
    def __init__(self):
        self.cache = []

    def __len__(self):
        return 120

    def __getitem__(self, _):
        self.cache.append(b"x" * 4 * 2**20)  # the cache's line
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
    run(partial(profiled, "profiled_recomputed", True))
    for count in (100, 20_000):
        run(partial(with_memory, f"steps_{count}", partial(many_steps, count)))
    for keep in (
        a_graph,
        a_tensor,
        a_spent_output,
        some_bytes,
        small_objects,
        an_array,
        a_swelling_tensor,
        a_c_library,
        a_reserved_buffer,
    ):
        run(partial(recorded, keep.__name__, partial(leaks, keep)))
    for keep in (a_graph, a_tensor):
        run(partial(with_memory, f"{keep.__name__}_whole", partial(leaks, keep, 40)))
    run(partial(recorded, "sums_its_losses", sums_its_losses))
    run(
        partial(recorded, "workers_leak", workers_leak),
        partial(recorded, "leaks_without_steps", partial(without_steps, 2, 10)),
        partial(recorded, "loads_without_steps", partial(without_steps, 11, 0)),
    )
    if os.fork() == 0:
        with_memory("killed", killed)
    os.wait()


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.collect()
    os.chdir(sys.argv[1])
    main()
