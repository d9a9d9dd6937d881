"""A long job's use of memory, files and disk."""

import os
import subprocess
import sys
import time
from pathlib import Path

from bench import measure

SOAK_MINUTES = float(os.environ.get("SOAK_MINUTES", "30"))
SOAKING_JOB = """
import sys, threading, time, torch
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Samples(torch.utils.data.Dataset):
    def __len__(self): return 256
    def __getitem__(self, index): return torch.randn(16) + fib(12)
torch.set_num_threads(1)
model = torch.nn.Linear(16, 16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
deadline = time.monotonic() + 60 * float(sys.argv[1])
while time.monotonic() < deadline:
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=8, num_workers=2):
        thread = threading.Thread(target=fib, args=(12,))
        thread.start()
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
        thread.join()
    time.sleep(0.5)
"""


def _usage(launcher: int, trace: Path) -> tuple[float, int, float, int]:
    """The job's own memory in MB and its open files; the folder's MB and files."""
    job = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()[0]
    status = Path(f"/proc/{job}/status").read_text()
    anonymous = int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6
    sizes = subprocess.run(["du", "-sb", trace], capture_output=True, check=False).stdout
    descriptors = len(os.listdir(f"/proc/{job}/fd"))
    return anonymous, descriptors, int(sizes.split()[0]) / 1e6, len(os.listdir(trace))


def soak(scratch: Path, _: int) -> None:
    trace = scratch / "trace"
    command: measure.Command = [measure.TRACEWICK, "run", "-o", trace, "--max-size", "8M", "--"]
    job = subprocess.Popen([*command, sys.executable, "-c", SOAKING_JOB, str(SOAK_MINUTES + 0.2)])
    print(f"{'minute':>8}{'memory MB':>11}{'open files':>12}{'folder MB':>11}{'files':>7}")
    peaks = []
    for tenth in range(1, 11):
        samples = []
        deadline = time.monotonic() + 6 * SOAK_MINUTES
        while time.monotonic() < deadline:
            time.sleep(0.7)
            samples.append(_usage(job.pid, trace))
        memories, descriptor_counts, sizes, file_counts = zip(*samples, strict=True)
        # The loader itself has up to 15 open in an epoch, so a leak shows between epochs.
        memory, descriptors = max(memories), min(descriptor_counts)
        folder, files = max(sizes), max(file_counts)
        peaks.append((memory, descriptors, folder))
        minute = tenth * SOAK_MINUTES / 10
        print(f"{minute:8.1f}{memory:11.1f}{descriptors:12}{folder:11.1f}{files:7}", flush=True)
    assert job.wait() == 0
    for at, what in enumerate(("memory", "open files between epochs", "the folder's size")):
        early, late = (max(peak[at] for peak in half) for half in (peaks[:5], peaks[5:]))
        measure.at_most(f"peak of {what}, second half over first", late / early, 1.1)
