"""A job's own count of its progress, against its trace: after a kill, and while it runs."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from invariants import report_of

from tracewick import _core, load

THREADS = 8
PROGRAM = Path(__file__).with_name("counting_job.py")


def has_ended(pid):
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True
    return "State:\tZ" in status and "Threads:\t1\n" in status


class Job:
    def __init__(self, tracewick, work, *options):
        self.tracewick, self.folder = tracewick, tracewick.folder / "job.wick"
        self._counts = tracewick.folder / "counts"
        self._counts.write_bytes(bytes(8 * THREADS))
        shutil.rmtree(self.folder, ignore_errors=True)
        self._launcher = subprocess.Popen(
            [tracewick.executable, "run", "-o", self.folder, *options, PROGRAM, self._counts, work],
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *details):
        os.killpg(self._launcher.pid, signal.SIGKILL)
        assert self._launcher.communicate()[1] == b""
        (file,) = self.folder.glob("*.rec")
        self.wait_until(lambda: has_ended(int(file.name.split("-")[-2])))

    def counts(self):
        return list(memoryview(self._counts.read_bytes()).cast("q"))

    def wait_until(self, condition, pause=0.005):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(pause)


def calls_in(report):
    calls = Counter()
    for row in report["functions"]:
        calls[row["name"]] += row["calls"]
    return calls


def check_nesting(stacks):
    """Every call of the job's has the one caller that it can have."""
    for line in stacks.splitlines():
        if ";(overwritten events);" in line:
            continue
        names = [frame.split(" ")[0] for frame in line.rsplit(";", 3)[-3:]]
        for caller, callee in pairwise(names):
            assert not caller.startswith("leaf") or callee == "garbage", line
            if callee.startswith("leaf"):
                assert caller == callee.replace("leaf", "round"), line
            elif re.fullmatch(r"round[\d_]+", callee):
                assert caller in ("repeat", "invent", "start_threads.<locals>.<lambda>"), line


def check_rounds(calls, suffix, least, most):
    assert least <= calls[f"round{suffix}"] <= most
    assert 2 * least <= calls[f"leaf{suffix}"] <= 2 * most


def check_killed(job, work):
    """In this process, since starting the command would take most of the time."""
    counts, paths = job.counts(), [str(job.folder)]
    try:
        report = report_of(*paths)
    except _core.FileError as error:
        assert "killed as it began" in str(error) and not any(counts)
        return "before the header"
    assert [row["state"] for row in report["processes"]] == ["died"]
    losses = {row["kind"] for row in report["losses"]}
    assert losses <= {"ring_overwritten", "totals_incomplete"}
    stacks = job.folder.with_suffix(".folded")
    everything = _core.Cut(None, None, None, [])
    _core.export(paths, everything, _core.Format.FOLDED, str(stacks), _core.Progress())
    check_nesting(stacks.read_text())

    calls = calls_in(report)
    assert "(unnamed)" not in calls
    # A kill while a chunk moves into the totals costs at most that chunk, and is reported.
    missing = 32768 // 12 if "totals_incomplete" in losses else 0
    for slot, count in enumerate(counts):
        if work == "naming" and slot != 0:
            for number in range(count):
                check_rounds(calls, f"{slot}_{number}", 1 - missing, 1)
            check_rounds(calls, f"{slot}_{count + 1}", 0, 0)
        else:
            check_rounds(calls, slot, count - missing, count + 1)
    return ", ".join(sorted(losses)) or "no loss"


def test_kills_during_start_up(tracewick, size):
    moments, seen = random.Random(1), Counter()
    for _ in range(size(8, 200)):
        with Job(tracewick, "plain") as job:
            job.wait_until(lambda job=job: any(job.folder.glob("*.rec")), pause=0.0002)
            time.sleep(0.03 * moments.random() ** 4)
        seen[check_killed(job, "plain")] += 1
    print(dict(seen))


@pytest.mark.parametrize(
    ("work", "ring"), [("naming", "256M"), ("deep", "256M"), ("plain", "512K"), ("deep", "64K")]
)
def test_kills_at_random_moments_keep_every_completed_call(tracewick, size, work, ring):
    moments, seen = random.Random(work + ring), Counter()
    rounds_to_wrap = 0 if ring == "256M" else 50_000
    for _ in range(size(5, 200)):
        with Job(tracewick, work, "--max-size", ring) as job:
            job.wait_until(lambda job=job: all(job.counts()) and sum(job.counts()) > rounds_to_wrap)
            time.sleep(moments.uniform(0, 0.03))
        seen[check_killed(job, work)] += 1
    print(dict(seen))
    assert all(("ring_overwritten" in losses) == (ring != "256M") for losses in seen)


def test_every_reader_copes_with_a_ring_that_wraps_under_it(tracewick, size):
    with Job(tracewick, "plain", "--max-size", "1M") as job:
        job.wait_until(lambda: all(job.counts()) and sum(job.counts()) > 100_000)
        for _ in range(size(1, 20)):
            report = tracewick.json("report", job.folder)
            calls = calls_in(report)
            for slot, count in enumerate(job.counts()):
                check_rounds(calls, slot, 0, count + 2)
            assert calls["round1"] > 0 and "(unnamed)" not in calls
            assert {row["kind"] for row in report["losses"]} - {"damaged_chunks"} == {
                "ring_overwritten"
            }
            assert [row["state"] for row in report["processes"]] == ["running"]

            tracewick("export", job.folder, "-o", "live.folded")
            check_nesting((tracewick.folder / "live.folded").read_text())
            tracewick("export", job.folder, "-o", "live.pftrace")
            assert "running" in tracewick("status", job.folder, status=None).stdout
            assert "python_function" in repr(load(job.folder).slices)
    check_killed(job, "plain")
