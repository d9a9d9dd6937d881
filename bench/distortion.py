"""How far each tool's answer lies from the truth: the shares of a program's parts, and its cost.

The program runs untraced in this process and traced in a fork. They take turns on one core.
"""

from __future__ import annotations

import cProfile
import json
import multiprocessing
import os
import pstats
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.measure import TRACEWICK, at_most
from bench.tools import Tool, available_tools

Parts = Sequence[Callable[[], None]]
PEERS = ("cProfile", "VizTracer", "torch.profiler")
# Their files grow too large for more.
TURNS_OF_A_PEER = 4


def _seconds_of(parts: Parts) -> list[float]:
    seconds = []
    for part in parts:
        start = time.perf_counter()
        part()
        seconds.append(time.perf_counter() - start)
    return seconds


def _trace(parts: Parts, tool: Tool, output: Path, pipe: Connection) -> None:
    _seconds_of(parts)  # Takes the page faults that follow the fork.
    with tool(output) as running:
        while pipe.recv():
            pipe.send(sum(_seconds_of(parts)))
    if isinstance(running, cProfile.Profile):
        running.dump_stats(output / "profile")


def _run(parts: Parts, tool: Tool, output: Path, turns: int) -> tuple[list[float], float]:
    """The untraced seconds of each part, and the traced seconds of all."""
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=_trace, args=(parts, tool, output, theirs))
    child.start()
    _seconds_of(parts)
    plain, traced = [], 0.0
    for _ in range(turns):
        ours.send(True)
        traced += ours.recv()
        plain.append(_seconds_of(parts))
    ours.send(False)
    child.join()
    return list(map(sum, zip(*plain, strict=True))), traced


def _report(trace: Path) -> Any:
    command = [str(TRACEWICK), "report", str(trace), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def _totals(output: Path) -> dict[str, float]:
    if (output / "profile").exists():
        functions = pstats.Stats(str(output / "profile")).get_stats_profile().func_profiles
        return {name: figures.cumtime for name, figures in functions.items()}
    return {row["name"]: row["total_ns"] for row in _report(output)["functions"]}


def _worst_points(parts: Parts, plain: list[float], totals: dict[str, float]) -> float:
    stated = [totals[part.__name__] for part in parts]
    return 100 * max(
        abs(one / sum(stated) - true / sum(plain)) for one, true in zip(stated, plain, strict=True)
    )


def distortion(scratch: Path, rounds: int) -> None:
    from bench.workloads.mixed import PROGRAMS

    os.environ["KINETO_LOG_LEVEL"] = "6"  # Silent.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    tools = available_tools(scratch, with_torch=True)
    for name, parts in PROGRAMS.items():
        errors = {}
        for label in ("tracewick", *PEERS):
            output = Path(tempfile.mkdtemp(dir=scratch))
            turns = TURNS_OF_A_PEER if label in PEERS else 20 * rounds
            plain, traced = _run(parts, tools[label], output, turns)
            errors[label] = _worst_points(parts, plain, _totals(output))
            if label == "tracewick":
                stated = _report(output)["processes"][0]["tracing_cost_ns"] / 1e9
                cost_error = 100 * (stated / (traced - sum(plain)) - 1)
        print(f"{name}: " + ", ".join(f"{label} {error:.1f}" for label, error in errors.items()))
        at_most("points by which the worst share is off", errors["tracewick"], 3)
        at_most(
            f"% by which the stated cost is too {'high' if cost_error > 0 else 'low'}",
            abs(cost_error),
            25,
        )
    os.sched_setaffinity(0, cores)
