"""What the checks of `./dev gpu-check` share: running jobs, and telling how each check went."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
TRACEWICK = Path(sys.executable).with_name("tracewick")
HAS_GPU = torch.cuda.device_count() > 0
PASSED = "ok    " if HAS_GPU else "dry run"
LONGEST_SECONDS = 240
# This is longer than GPU capture waits before it flushes the records of a stalled GPU.
STALL_SECONDS = 12

# These options keep a trace small enough to serve as a fixture.
SMALL = ("--max-size", "1M", "--snapshot-size", "64K")

SHOWN_OUTPUT = 3000  # An error shows this many characters from the end of a job's output.

failures: list[str] = []


def verdict(what: str, passed: bool, detail: object = "") -> None:
    print(f"{PASSED if passed else 'FAILED'} {what}: {detail}", flush=True)
    if not passed:
        failures.append(what)


def skip(what: str, reason: str) -> None:
    print(f"SKIPPED {what}: {reason}", flush=True)


def output_of(*command: str | Path, status: int = 0, **variables: str) -> str:
    result = subprocess.run(
        command,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=LONGEST_SECONDS,
        check=False,
    )
    if result.returncode != status:
        raise RuntimeError(
            f"{command} gave status {result.returncode}:\n{result.stderr[-SHOWN_OUTPUT:]}"
        )
    return result.stdout


def clocks_in(output: str) -> Any:
    """The measurements that a job printed with `turn.report`."""
    return json.loads(output.rpartition("CLOCKS ")[2].partition("\n")[0])


def json_of(command: str, trace: str) -> Any:
    return json.loads(output_of(TRACEWICK, command, trace, "--json"))


@contextlib.contextmanager
def stalled_job(trace: str, processes: int, *job: str | Path) -> Iterator[None]:
    """Records a job, and enters the block once the job has stalled.

    That is STALL_SECONDS after each process has written its file `readyN`. After the block, the job
    gets SIGTERM.
    """
    with Path("job.log").open("w+") as log:
        run = (TRACEWICK, "run", "-o", trace, *SMALL, *job)
        launcher = subprocess.Popen(run, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + LONGEST_SECONDS
            while len(list(Path().glob("ready?"))) < processes:
                if launcher.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(
                        f"{job} never got ready:\n{Path(log.name).read_text()[-SHOWN_OUTPUT:]}"
                    )
                time.sleep(0.1)
            time.sleep(STALL_SECONDS)
            yield
        finally:
            launcher.terminate()
            try:
                launcher.wait(LONGEST_SECONDS / 4)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(launcher.pid, signal.SIGKILL)
