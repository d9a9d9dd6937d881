"""`./dev gpu-check [PART | CHECK]...`: capture, collectives and the guard on a real GPU.

Without a GPU it rehearses on the CPU what it can, and fails.
"""

import os
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import across_ranks
import capture
import torch
from harness import HAS_GPU, failures, skip, skips, verdict

# Each part takes under ten minutes.
PARTS: dict[str, dict[str, Callable[[], None]]] = {
    "capture": {
        "doctor": capture.check_doctor,
        "eager": partial(capture.check_model, "eager"),
        "graphs": partial(capture.check_model, "graphs"),
        "compiled": partial(capture.check_model, "compiled"),
        "kill": capture.check_kill,
        "profiler": partial(capture.check_beside_profiler, "eager"),
        "profiler-graphs": partial(capture.check_beside_profiler, "graphs"),
        "profiler-first": capture.check_profiler_first,
        "no-compiler": capture.check_no_compiler,
        "memory": capture.check_memory,
        "launch-cost": capture.check_launch_cost,
    },
    "distributed": {
        "collective": across_ranks.check_collective,
        "messages": across_ranks.check_messages,
        "endless": capture.check_endless_kernel,
        "hang": partial(across_ranks.check_hang, "hang"),
        "async-hang": partial(across_ranks.check_hang, "async_hang"),
        "guard": across_ranks.check_guard,
    },
}
CHECKS = {name: check for part in PARTS.values() for name, check in part.items()}
NEED_A_GPU = ("graphs", "compiled", "profiler-graphs", "endless")
# What these leave is small, and shows what the vendor's libraries really do.
LEAVE_FIXTURES = ("collective", "messages", "endless", "hang")


def save_fixtures(scratch: Path, folder: Path) -> None:
    if checks := [name for name in LEAVE_FIXTURES if (scratch / name).exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        archive = folder / f"fixtures-{'-'.join(checks)}.tar.gz"
        with tarfile.open(archive, "w:gz") as fixtures:
            for name in checks:
                fixtures.add(scratch / name, name)
        print(f"saved {archive} ({archive.stat().st_size:,} bytes)")


def run_check(name: str, scratch: Path) -> None:
    if name in NEED_A_GPU and not HAS_GPU:
        return skip(name, "it needs a GPU")
    (scratch / name).mkdir()
    os.chdir(scratch / name)
    os.environ["TRACEWICK_SAVE_CUPTI"] = os.getcwd() if name in LEAVE_FIXTURES else ""
    began = time.monotonic()
    try:
        CHECKS[name]()
    except Exception:
        verdict(name, False, traceback.format_exc())
    return print(f"       {name} took {time.monotonic() - began:.0f} s", flush=True)


def main(chosen: list[str]) -> str | None:
    names = dict.fromkeys(name for one in chosen or PARTS for name in PARTS.get(one, [one]))
    if not CHECKS.keys() >= names.keys():
        return f"the parts are {', '.join(PARTS)}; the checks are {', '.join(CHECKS)}"
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if HAS_GPU else 'no GPU'}")
    output = Path(os.environ.get("OUT", sys.prefix)).resolve()
    with tempfile.TemporaryDirectory(prefix="tracewick-gpu-check-") as scratch:
        for name in names:
            run_check(name, Path(scratch))
        save_fixtures(Path(scratch), output)
    if failures:
        return f"failed: {'; '.join(failures)}"
    if not HAS_GPU:
        return f"the rehearsal passed, with {len(skips)} skipped, but there is no GPU to check"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
