"""For programs that fork many jobs from one process, so that torch is imported once."""

import os
import subprocess
import sys
import traceback
from pathlib import Path

import tracewick


def recorded(name, job, **options):
    with tracewick.trace(name, **options):
        job()


def run(*jobs):
    """Side by side."""
    for job in jobs:
        if os.fork() == 0:
            try:
                job()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
    assert [os.wait()[1] for _ in jobs] == [0] * len(jobs), jobs


def run_program(program, folder):
    """One that imports this module, and leaves its traces in `folder`."""
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([sys.executable, program, folder], env=variables, check=True, timeout=900)
