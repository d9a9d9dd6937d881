"""How much recording adds to the time of torch.compile."""

import os
import shutil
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
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "cache"),
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
        "TORCHINDUCTOR_VEC_ISA_OK": "1",
    }

    def seconds(command: Command) -> float:
        shutil.rmtree(scratch / "trace", ignore_errors=True)
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
        return float(result.stdout.partition("=")[2])

    plain: Command = [sys.executable, WORKLOAD]
    traced: Command = [TRACEWICK, "run", "-o", scratch / "trace", WORKLOAD]
    cold = seconds(plain)
    untraced, recorded = map(
        min, zip(*((seconds(plain), seconds(traced)) for _ in range(rounds)), strict=True)
    )
    print(f"with cached builds: {untraced:.2f} s untraced, {recorded:.2f} s recorded")
    at_most("% added with cached builds", (recorded / untraced - 1) * 100, 3)
    at_most(f"that as % of the cold compile ({cold:.1f} s)", (recorded - untraced) / cold * 100, 3)
