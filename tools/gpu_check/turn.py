"""Lets several jobs start up together, and use the GPU one at a time."""

import fcntl
import json
import os
from typing import Any

import torch

TURN_VARIABLE = "GPU_TURN_FILE"


def wait_for_turn() -> None:
    """Waits for sole use of the GPU, which lasts until `report` or the end of the process."""
    if torch.cuda.is_available():
        torch.cuda.init()
        torch.cuda.synchronize()
    if path := os.environ.get(TURN_VARIABLE):
        fcntl.lockf(os.open(path, os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX)


def report(**clocks: Any) -> None:
    """Prints the job's own measurements."""
    print("CLOCKS", json.dumps(clocks), flush=True)
    if path := os.environ.get(TURN_VARIABLE):
        os.close(os.open(path, os.O_WRONLY))  # Closing any descriptor ends a POSIX lock.
