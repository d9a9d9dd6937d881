"""The job that `./dev gpu-check` records: a small transformer in training. It prints its clocks."""

import argparse
import contextlib
import json
import os
import signal
import time
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # Otherwise an optimiser would import it while others wait for the GPU.
from turn import report, wait_for_turn

import tracewick

WARM_UP_STEPS = 5
STEPS = 30
LAUNCHES = 1000  # The number of launches in one step of the mode `launches`.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def make_step(mode: str) -> Callable[[], None]:
    if mode == "launches":
        tiny = torch.ones(1, device=DEVICE)

        def launch() -> None:
            for _ in range(LAUNCHES):
                tiny.add_(1)

        return launch
    torch.manual_seed(0)
    width, layers = (512, 4) if DEVICE == "cuda" else (16, 1)
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(8, width // 4, width, device=DEVICE)
    forward = torch.compile(model) if mode == "compiled" else model

    def step() -> None:
        optimizer.zero_grad()
        forward(batch).square().mean().backward()
        optimizer.step()

    if mode != "graphs":
        return step
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def measure(step: Callable[[], None]) -> float:
    """Returns the seconds for one step. All GPU work lies within the span `measured`."""
    synchronize()
    with tracewick.span("measured"):
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        synchronize()
        return (time.perf_counter() - start) / STEPS


def profiled_kernels(profiler: Any, path: str) -> list[tuple[str, float]]:
    profiler.export_chrome_trace(path)
    with open(path) as file:
        events = json.load(file)["traceEvents"]
    return [(event["name"], event["dur"]) for event in events if event.get("cat") == "kernel"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("eager", "compiled", "graphs", "launches"))
    parser.add_argument("--profile", metavar="FILE", help="use torch.profiler, and export it here")
    parser.add_argument("--kill", action="store_true", help="end by SIGKILL")
    parser.add_argument("--profile-first", action="store_true", help="before the GPU is used")
    parser.add_argument("--warm-up-seconds", type=float, default=0)
    options = parser.parse_args()

    if options.profile_first:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
            torch.ones(4).sum()
    if options.mode == "compiled":
        step = make_step(options.mode)
        step()  # The compiler hardly uses the GPU.
        wait_for_turn()
    else:
        wait_for_turn()
        step = make_step(options.mode)
    for _ in range(WARM_UP_STEPS):
        step()
    deadline = time.monotonic() + options.warm_up_seconds
    while time.monotonic() < deadline:
        step()
        synchronize()
    synchronize()
    with torch.profiler.profile() if options.profile else contextlib.nullcontext() as profiler:
        result: dict[str, Any] = {"step_seconds": measure(step)}
    if profiler is not None:
        result["kernels"] = profiled_kernels(profiler, options.profile)
        measure(step)  # Native capture resumes here.
        with torch.profiler.profile() as profiler:
            for _ in range(STEPS):
                step()
            synchronize()
        result["later_kernels"] = profiled_kernels(profiler, options.profile)
    elif DEVICE == "cuda":
        with torch.cuda.nvtx.range("nvtx range"):
            torch.ones(1 << 20).to(DEVICE).sum().item()
    if DEVICE == "cuda":
        result["peak_bytes"] = torch.cuda.max_memory_allocated()
    report(**result)
    if options.kill:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)


main()
