"""What each extra costs while it is on, on a workload that makes it work hard."""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import tracewick
from bench.workloads import calls

EVENTS = 20_000
Work = Callable[[], object]


def _raising() -> None:
    def fail(number: int) -> None:
        raise ValueError(number)

    for number in range(EVENTS):
        with contextlib.suppress(ValueError):
            fail(number)


def _switching() -> None:
    async def take_turns() -> None:
        for _ in range(EVENTS // 10):
            await asyncio.sleep(0)

    async def main() -> None:
        await asyncio.gather(*(take_turns() for _ in range(10)))

    asyncio.run(main())


def _logging() -> None:
    with open(os.devnull, "w") as nowhere:
        logger = logging.Logger("bench")
        logger.addHandler(logging.StreamHandler(nowhere))
        for number in range(EVENTS):
            logger.warning("line %d", number)


def _printing() -> None:
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        for number in range(EVENTS):
            print("line", number)


WORKLOADS = {"exceptions": _raising, "tasks": _switching, "logging": _logging, "print": _printing}


def _time_once(work: Work, options: dict[str, Any] | None, output: Path, pipe: Connection) -> None:
    with contextlib.nullcontext() if options is None else tracewick.trace(output, **options):
        work()
        start = time.perf_counter()
        work()
        pipe.send(time.perf_counter() - start)


def seconds_of(work: Work, options: dict[str, Any] | None, output: Path) -> float:
    shutil.rmtree(output, ignore_errors=True)
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=_time_once, args=(work, options, output, theirs))
    child.start()
    theirs.close()
    seconds: float = ours.recv()
    child.join()
    return seconds


def _compare(
    title: str, work: Work, cases: dict[str, dict[str, Any]], scratch: Path, rounds: int
) -> None:
    every: dict[str, dict[str, Any] | None] = {"untraced": None, "no extra": {}, **cases}
    best = dict.fromkeys(every, float("inf"))
    for _ in range(rounds):
        for name, options in every.items():
            best[name] = min(best[name], seconds_of(work, options, scratch / "trace.wick"))
    untraced = best.pop("untraced")
    ratios = ", ".join(f"{name} {seconds / untraced:.2f}x" for name, seconds in best.items())
    print(f"{title} ({untraced * 1e3:.0f} ms untraced): {ratios}", flush=True)


def _each(*names: str) -> dict[str, dict[str, Any]]:
    return {name: {"extras": [name]} for name in names}


def extras(scratch: Path, rounds: int) -> None:
    least = {"--annotations-only": {"annotations_only": True}}
    watching = {"--watch fib:n": {"watch": ["fib:n"]}}
    on_calls = _each("args", "returns", "exceptions", "source", "resources")
    _compare("calls.py", calls.work, {**on_calls, **watching, **least}, scratch, rounds)
    for name, work in WORKLOADS.items():
        _compare(name, work, _each(name), scratch, rounds)

    from bench.workloads import tiny_ops

    on_operators = _each("args", "modules")
    _compare("tiny_ops.py", tiny_ops.work, {**on_operators, **least}, scratch, rounds)
