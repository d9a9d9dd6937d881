"""Jobs that run out of memory: under a real limit, where a cgroup can be made, and by an error."""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest
from rows import pick

MIB = 2**20
LEAKING = """
import time, tracewick
kept = []
for _ in range(1000):
    kept.append(b"x" * 2**20)
    time.sleep(0.01)
    tracewick.step()
"""


@pytest.fixture
def limited():
    """The start of a command that may use 200 MiB. Its cgroup lies within the test's own."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    is_first_version = "memory" in paths
    own = f"memory{paths['memory']}" if is_first_version else paths.get("", "").lstrip("/")
    folder = Path("/sys/fs/cgroup", own, f"tracewick-test-{os.getpid()}")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this user may not make a cgroup")
    try:
        limit = folder / ("memory.limit_in_bytes" if is_first_version else "memory.max")
        if not limit.exists() or len(Path("/proc/swaps").read_text().splitlines()) > 1:
            pytest.skip("a cgroup cannot limit memory here, or the job would only swap")
        limit.write_text(str(200 * MIB))
        yield ["sh", "-c", f'echo $$ > {folder}/cgroup.procs && exec "$@"', "sh"]
    finally:
        folder.rmdir()


@pytest.mark.parametrize("witness", ["launcher", "parent"])
def test_the_oom_killer_is_named_and_was_foreseen(tracewick, tmp_path, limited, witness):
    (tmp_path / "job.py").write_text(LEAKING)
    command = [*limited, sys.executable, "job.py"]
    if witness == "parent":
        command = [
            sys.executable,
            "-c",
            f"import subprocess; subprocess.run({command}, check=True)",
        ]
    tracewick("run", "-o", "job.wick", "--", *command, status=None)
    report = tracewick.json("report", "job.wick")
    failure, growth = (
        row["text"] for row in report["findings"] if row["kind"] in ("failure", "memory_growth")
    )
    assert "out of memory, killed by the OOM killer" in failure and "limit is 200.0 MiB" in failure
    assert "OOM killer" in tracewick("status", "job.wick").stdout
    foreseen = re.search(
        r"grows by [\d.,]+ [KM]iB a step.* the limit of 200\.0 MiB at step (\d+)", growth
    )
    # The last sample may be a second old.
    assert int(foreseen[1]) == pytest.approx(report["loops"][0]["steps"], abs=60)


def test_another_sigkill_is_not_the_oom_killers(tracewick, tmp_path):
    (tmp_path / "job.py").write_text("import os, time\ntime.sleep(0.05)\nos.kill(os.getpid(), 9)")
    kills = re.compile(r"oom_kill \d+")
    before = kills.findall(Path("/proc/vmstat").read_text())
    tracewick("run", "-o", "job.wick", "job.py", status=None)
    if kills.findall(Path("/proc/vmstat").read_text()) != before:
        pytest.skip("the kernel has just killed another process for memory")
    assert pick(tracewick.json("report", "job.wick")["first_failure"], "oom_killed") == [(False,)]


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("import torch\ntorch.empty(2**46, dtype=torch.uint8)", "It asked for 65,536.0 GiB."),
        ("import numpy\nnumpy.empty(2**46, dtype='u1')", "It asked for 65,536.0 GiB."),
        (
            """
            raise RuntimeError(
                "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of "
                "79.15 GiB of which 1.06 GiB is free. Of the allocated memory 70.10 GiB is "
                "allocated by PyTorch, and 7.50 GiB is reserved by PyTorch but unallocated."
            )
            """,
            "It asked for 2.0 GiB, while 7.5 GiB was reserved but unused. That would be enough",
        ),
    ],
    ids=["torch", "numpy", "cuda"],
)
def test_an_allocators_error_gives_its_sizes(tracewick, tmp_path, program, words):
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    tracewick("run", "-o", "job.wick", "job.py", status=1)
    assert words in tracewick("report", "job.wick").stdout.splitlines()[0]
