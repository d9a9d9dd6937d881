"""Times whole processes, and prints figures beside their targets."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

TRACEWICK = Path(sys.executable).with_name("tracewick")
Command = Sequence[str | Path]


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run(command: Command, cores: int | None = None) -> Usage:
    """GNU time reports the peak: the kernel's own figure would start from our size at the fork."""
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    start = time.perf_counter()
    result = subprocess.run(
        [*(pinned if cores else ()), "time", "-f", "%U %S %M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    seconds = time.perf_counter() - start
    if result.returncode != 0:
        sys.exit(f"{command} failed:\n{result.stderr}")
    user, system, peak_kb = map(float, result.stderr.splitlines()[-1].split())
    return Usage(seconds, user + system, peak_kb * 1024 / 1e6)


def typical(usages: Iterable[Usage]) -> Usage:
    columns = zip(*((u.seconds, u.cpu_seconds, u.peak_mb) for u in usages), strict=True)
    return Usage(*map(statistics.median, columns))


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def at_most(what: str, figure: float, target: float) -> None:
    _verdict(what, figure, f"at most {target:g}", figure <= target)


def at_least(what: str, figure: float, target: float) -> None:
    _verdict(what, figure, f"at least {target:g}", figure >= target)


def _verdict(what: str, figure: float, target: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {what}: {figure:,.2f} (target: {target})", flush=True)
