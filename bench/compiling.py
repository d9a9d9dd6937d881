"""How much recording adds to the time of torch.compile.

A traced and an untraced process compile on one core at once, so that the host's noise meets both
alike, and each gives its CPU time.
"""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from bench.measure import TRACEWICK, Command, at_most

WORKLOAD = Path(__file__).parent / "workloads/compile_model.py"


def compile_time(scratch: Path, rounds: int) -> None:
    """The hard case: all of the compiler's Python runs, but its C++ builds, which we cannot slow,
    are cached."""
    environment = {
        **os.environ,
        "PYTHONHASHSEED": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "cache"),
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
        "TORCHINDUCTOR_VEC_ISA_OK": "1",
    }

    def seconds(*commands: Command) -> list[float]:
        shutil.rmtree(scratch / "trace", ignore_errors=True)
        jobs = [
            subprocess.Popen(
                ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            for command in commands
        ]
        for job in jobs:
            assert job.stdout and job.stdout.readline()
        for job in jobs:
            assert job.stdin and job.stdin.write(b"\n")
        return [float(job.communicate()[0]) for job in jobs]

    plain: Command = [sys.executable, WORKLOAD]
    traced: Command = [TRACEWICK, "run", "-o", scratch / "trace", WORKLOAD]
    seconds(plain)
    pairs = [seconds(plain, traced) for _ in range(rounds)]
    added = [(recorded / untraced - 1) * 100 for untraced, recorded in pairs]
    error = statistics.stdev(added) / rounds**0.5
    print(f"{statistics.median(pair[0] for pair in pairs):.2f} s untraced")
    at_most(f"% added with cached builds, ± {error:.1f}", statistics.median(added), 2)
