"""`./dev gpu-check [PART | CHECK]...`: capture, collectives, the guard and findings on a real GPU.

Without a GPU it makes a dry run of what it can on the CPU, and then fails.
"""

import contextlib
import io
import multiprocessing
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import across_ranks
import capture
import causes
import torch
from harness import HAS_GPU, failures, skip, verdict
from turn import TURN_VARIABLE

# The checks of a part run side by side, and the parts one after another.
PARTS: dict[str, dict[str, Callable[[], None]]] = {
    "capture": {
        "compiled": partial(capture.check_model, "compiled"),
        "eager": partial(capture.check_model, "eager"),
        "graphs": partial(capture.check_model, "graphs"),
        "doctor": capture.check_doctor,
        "kill": capture.check_kill,
        "profiler": partial(capture.check_beside_profiler, "eager"),
        "profiler-graphs": partial(capture.check_beside_profiler, "graphs"),
        "profiler-first": capture.check_profiler_first,
        "no-compiler": capture.check_no_compiler,
        "memory": capture.check_memory,
        "launch-cost": capture.check_launch_cost,
    },
    "distributed": {
        "guard": across_ranks.check_guard,
        "collective": across_ranks.check_collective,
        "messages": across_ranks.check_messages,
        "endless": capture.check_endless_kernel,
        "hang": partial(across_ranks.check_hang, "hang"),
        "async-hang": partial(across_ranks.check_hang, "async_hang"),
    },
    "causes": {name: partial(causes.check_case, name) for name in causes.CASES},
}
CHECKS = {name: check for part in PARTS.values() for name, check in part.items()}
NEED_A_GPU = ("graphs", "compiled", "profiler-graphs", "endless", *causes.CASES)
# These checks save CUPTI's buffers, which are small and show what the vendor's libraries really do.
SAVE_BUFFERS = ("collective", "messages", "endless", "hang")
# Each check leaves its traces and logs in a folder here.
RESULTS = Path(sys.prefix) / "results"
CORES_FOR_A_CHECK = 2


def run_check(name: str) -> tuple[str, list[str]]:
    """Runs one check, in a process of its own. Returns what it printed, and what failed."""
    shutil.rmtree(RESULTS / name, ignore_errors=True)
    (RESULTS / name).mkdir(parents=True)
    os.chdir(RESULTS / name)
    os.environ["TRACEWICK_SAVE_CUPTI"] = os.getcwd() if name in SAVE_BUFFERS else ""
    os.environ[TURN_VARIABLE] = str(RESULTS / "turn")
    began = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            if name in NEED_A_GPU and not HAS_GPU:
                skip(name, "it needs a GPU")
            else:
                CHECKS[name]()
        except Exception:
            verdict(name, False, traceback.format_exc())
        print(f"       {name} took {time.monotonic() - began:.0f} s")
    return printed.getvalue(), failures


def main(chosen: list[str]) -> str | None:
    names = {name for one in chosen or PARTS for name in PARTS.get(one, [one])}
    if not CHECKS.keys() >= names:
        return f"the parts are {', '.join(PARTS)}; the checks are {', '.join(CHECKS)}"
    print(f"torch {torch.__version__}, with {torch.cuda.device_count()} GPUs", flush=True)
    at_once = max(1, len(os.sched_getaffinity(0)) // CORES_FOR_A_CHECK)
    failed = []
    with multiprocessing.get_context("fork").Pool(at_once, maxtasksperchild=1) as pool:
        for part in PARTS.values():
            for printed, found in pool.imap_unordered(run_check, [n for n in part if n in names]):
                print(printed, end="", flush=True)
                failed += found
    if failed:
        return f"failed: {'; '.join(failed)}. The traces are in {RESULTS}"
    return None if HAS_GPU else "the dry run passed, but there is no GPU to check"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
