"""The instructions that each tool adds to a Python call. Unlike times, these have no noise."""

import os
import re
import subprocess
import sys
from pathlib import Path

from bench.overhead import FIB_CALLS
from bench.tools import available_tools

PROGRAM = """
import os, sys, tempfile
from pathlib import Path
from bench.tools import available_tools
from bench.workloads import calls
scratch, label, repeats = sys.argv[1:]
with available_tools(Path(scratch), with_torch=False)[label](Path(tempfile.mkdtemp(dir=scratch))):
    for _ in range(int(repeats)):
        calls.work()
    os._exit(0)
"""


def _count(scratch: Path, label: str, repeats: int) -> int:
    valgrind = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        "--cachegrind-out-file=/dev/null",
    ]
    result = subprocess.run(
        [*valgrind, sys.executable, "-c", PROGRAM, scratch, label, str(repeats)],
        env=os.environ | {"PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
        check=True,
    )
    return int(re.findall(r"I +refs: +([\d,]+)", result.stderr)[-1].replace(",", ""))


def instructions(scratch: Path, _: int) -> None:
    """The difference between two lengths of the workload leaves start-up out. Needs valgrind."""
    for label in available_tools(scratch, with_torch=False):
        if label != "torch.profiler":  # Importing torch under valgrind takes minutes.
            added = _count(scratch, label, 2) - _count(scratch, label, 1)
            print(f"{label:24}{added / FIB_CALLS:6.0f} instructions a call", flush=True)
