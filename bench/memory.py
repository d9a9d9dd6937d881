"""What following every allocation costs, and how fast a large snapshot is read."""

import multiprocessing
import os
import pickle
import random
import shutil
import statistics
import subprocess
import time
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import tracewick
from bench import measure

TOOLS = ("untraced", "recording", "--extras memory", "profile_memory with stacks")
TURNS = 60
STEPS_IN_A_TURN = 2
SNAPSHOT_EVENTS = 1_000_000


def _tool(name: str, output: Path) -> AbstractContextManager[Any]:
    from torch.profiler import profile

    if name == "untraced":
        return nullcontext()
    if name.startswith("profile"):
        profiler: AbstractContextManager[Any] = profile(profile_memory=True, with_stack=True)
        return profiler
    return tracewick.trace(output, extras=["memory"] if "memory" in name else [])


def _take_turns(name: str, output: Path, pipe: Connection) -> None:
    from bench.workloads import tiny_ops

    with _tool(name, output):
        tiny_ops.work(8)
        while pipe.recv():
            start = time.perf_counter()
            tiny_ops.work(STEPS_IN_A_TURN)
            pipe.send(time.perf_counter() - start)
        os._exit(0)


def _ratios(scratch: Path) -> list[float]:
    """The tools take short turns, so that the machine's moods hit all alike."""
    forking = multiprocessing.get_context("fork")
    pipes, children = [], []
    for at, name in enumerate(TOOLS):
        shutil.rmtree(scratch / f"{at}.wick", ignore_errors=True)
        ours, theirs = forking.Pipe()
        children.append(
            forking.Process(target=_take_turns, args=(name, scratch / f"{at}.wick", theirs))
        )
        children[-1].start()
        pipes.append(ours)

    def turn(pipe: Connection) -> float:
        pipe.send(True)
        return float(pipe.recv())

    turns = [list(map(turn, pipes)) for _ in range(TURNS)]
    for pipe, child in zip(pipes, children, strict=True):
        pipe.send(False)
        child.join()
    return [statistics.median(times[at] / times[0] for times in turns) for at in range(len(TOOLS))]


def _write_snapshot(path: Path) -> None:
    """Like torch's: each event has a list of its own, of 30 frames that are shared."""
    luck = random.Random(0)
    frames = [
        {"name": f"f{at}", "filename": f"/job/m{at % 40}.py", "line": at} for at in range(2000)
    ]
    stacks = [luck.sample(frames, 30) for _ in range(3000)]
    events: list[dict[str, object]] = []
    living: list[dict[str, int]] = []
    while len(events) < SNAPSHOT_EVENTS:
        made = {"addr": 512 * len(events), "size": luck.randrange(1, 2**22), "stream": 0}
        living.append(made)
        actions = [("alloc", made)]
        if len(living) > 2000:
            freed = living.pop(luck.randrange(len(living)))
            actions += [("free_requested", freed), ("free_completed", freed)]
        for action, block in actions:
            stack = list(luck.choice(stacks))
            events.append(
                {"action": action, **block, "time_us": 10**15 + len(events), "frames": stack}
            )
    path.write_bytes(pickle.dumps({"segments": [], "device_traces": [events]}))


def memory(scratch: Path, rounds: int) -> None:
    from bench.workloads import tiny_ops

    tiny_ops.work(2)
    runs = [_ratios(scratch) for _ in range(rounds)]
    _, plain, ours, theirs = ratios = [
        statistics.median(column) for column in zip(*runs, strict=True)
    ]
    print(
        "tiny_ops.py:",
        ", ".join(f"{name} {ratio:.3f}x" for name, ratio in zip(TOOLS, ratios, strict=True)),
    )
    measure.at_most("the extra, over plain recording", ours / plain, 1.1)
    measure.at_most(
        "what it adds, over what torch.profiler adds", (ours - plain) / (theirs - 1), 0.25
    )

    path = scratch / "snapshot.pickle"
    writer = multiprocessing.get_context("fork").Process(target=_write_snapshot, args=(path,))
    writer.start()
    writer.join()
    start = time.perf_counter()
    subprocess.run([measure.TRACEWICK, "report", path], check=True, capture_output=True)
    what = (
        f"seconds to report on a snapshot of a million events ({path.stat().st_size / 1e6:.0f} MB)"
    )
    measure.at_most(what, time.perf_counter() - start, 10)
