"""Hangs of real processes whose collectives return at once, and complete late or never."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from invariants import report_of
from rows import pick

torch = pytest.importorskip("torch")
HERE = Path(__file__).parent
MS = 1_000_000


@pytest.fixture(scope="module")
def library(filled_once):
    def build(folder):
        root = Path(torch.__file__).parent
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-w", "-DNDEBUG"]
        command += [HERE / "queued_backend.cpp", "-o", folder / "queued.so", f"-I{root}/include"]
        subprocess.run([*command, f"-L{root}/lib", "-ltorch_cpu", "-lc10"], check=True)

    return filled_once("queued_backend", build) / "queued.so"


@pytest.fixture(scope="module")
def jobs(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("queued")
    command = [sys.executable, HERE / "queued_jobs.py", library, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as launcher:
        deadline = time.monotonic() + 280
        while len([*folder.glob("*/began?"), *folder.glob("late/ended?")]) < 9 * 4:
            assert launcher.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        time.sleep(5)  # Longer than a hang must last, and than the time-out.
        yield folder


@pytest.fixture
def look(tracewick, jobs):
    """The status, and the first line of the report."""

    def look(job):
        trace = jobs / job / "job.wick"
        return tracewick.json("status", trace), tracewick("report", trace).stdout.splitlines()[0]

    return look


def waits_of(status):
    return [
        ([call["rank"] for call in wait["waiting"]], wait["missing_ranks"], wait["finished_ranks"])
        for wait in status["waits"]
    ]


def test_the_rank_whose_device_broke_is_blamed_and_not_the_one_that_blocked_early(look):
    status, line = look("broken_device")
    assert status["suspect_ranks"] == [2]
    assert waits_of(status) == [([2], [], [0, 1, 3]), ([0, 1, 3], [2], [])]
    assert line.startswith("Rank 2 never completed a call that others did")
    assert "all_reduce #5 of group 0" in line


def test_waits_are_followed_across_groups(look):
    status, line = look("chain")
    assert (status["suspect_ranks"], status["missing_ranks"]) == ([3], [2, 3])
    assert line.startswith("Rank 3 never issued") and "which is in load_batch (" in line


def test_waits_are_followed_along_a_pipeline(look):
    status, line = look("pipeline")
    assert (status["suspect_ranks"], status["missing_ranks"]) == ([0], [0])
    assert "in recv from rank 0" in line and "load_batch" in line


def test_calls_that_disagree(look, tracewick, jobs):
    status, line = look("disagreement")
    assert (status["suspect_ranks"], waits_of(status)) == ([], [([0, 1, 2, 3], [], [])])
    assert line.startswith("Rank 1 called broadcast")
    text = " ".join(tracewick("status", jobs / "disagreement/job.wick").stdout.split())
    assert "They disagree: ranks 0, 2-3 called all_reduce on 16 B, rank 1 called broadcast" in text


def test_a_call_that_every_host_has_issued_blames_no_host(look):
    status, line = look("all_entered")
    assert (status["suspect_ranks"], status["missing_ranks"]) == ([], [])
    assert "in all_reduce #5 of group 0, which every rank has entered" in line


def test_a_job_that_its_watchdog_aborted(look, tracewick, jobs):
    status, line = look("time_out")
    assert [row["state"] for row in status["processes"]].count("died") == 3
    assert status["suspect_ranks"] == [3]
    assert line.startswith("Rank 3 never issued") and "load_batch" in line
    tracewick("export", jobs / "time_out/job.wick", "-o", "exported.json")
    assert tracewick.json("status", "exported.json")["suspect_ranks"] == [3]


def test_a_captured_call_is_not_pending(look, jobs):
    assert look("captured")[0]["waits"] == []
    assert not any(row["failure"] for row in report_of(jobs / "captured/job.wick")["findings"])


def test_waiting_lasts_until_a_call_really_completes(jobs):
    report = report_of(jobs / "late/job.wick")
    (calls,) = report["collectives"]
    assert calls["calls"] == 25 and calls["total_ns"] / 25 > 40 * MS
    assert pick(report["suspects"], "rank") == []
