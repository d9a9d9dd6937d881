import os
import random
import signal
import subprocess
import time

import pytest

DYING = """
    import ctypes, os, signal, sys
    def tick(): pass
    def die():
        {ending}
    def work():
        for _ in range(30_000): tick()
        die()
    work()
"""
BUSY = """
    import mmap, os, threading
    progress = memoryview(mmap.mmap(os.open("progress", os.O_RDWR), 0)).cast("q")
    def tick0(): pass
    def tick1(): pass
    def spin(slot, tick):
        for count in range(1, 10**9):
            tick()
            progress[slot] = count
    threading.Thread(target=spin, args=(1, tick1)).start()
    spin(0, tick0)
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("ending", "status", "state"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "died"),
        ("ctypes.string_at(0)", -signal.SIGSEGV, "died"),
        ("os._exit(7)", 7, "exited"),
        ("ctypes.CDLL(None).exit(8)", 8, "exited"),
    ],
)
def test_an_abrupt_end_loses_nothing_and_shows_open_calls(record, ending, status, state):
    trace = record(DYING.format(ending=ending), status=status)
    assert trace.calls("tick") == 30_000
    assert trace.open_calls()[:3] == ["<module>", "work", "die"]
    assert trace.only("die").args["open"]
    assert [row["state"] for row in trace.report["processes"]] == [state]
    assert ("die (" in trace.tracewick("report", trace.folder).stdout.split("Functions")[0]) == (
        state == "died"
    )


def test_an_uncaught_exception_prints_and_exits_as_usual(record):
    trace = record(DYING.format(ending="raise KeyError('gone')"), status=1)
    assert trace.calls("tick") == 30_000
    assert trace.open_calls() == []
    assert trace.result.stderr.count('  File "') == 3


def test_calls_open_at_a_kill_survive_min_duration(record):
    ending = "os.kill(os.getpid(), signal.SIGKILL)"
    trace = record(DYING.format(ending=ending), "--min-duration", "10s", status=-9)
    assert trace.open_calls() == ["<module>", "work", "die"]


@pytest.fixture
def busy_job(tracewick, write, tmp_path):
    """Two threads that count their calls in a file of their own."""
    jobs = []

    def progress():
        return list(memoryview((tmp_path / "progress").read_bytes()).cast("q"))

    def start(folder, *options):
        (tmp_path / "progress").write_bytes(bytes(16))
        command = [tracewick.executable, "run", "-o", folder, *options, write(BUSY)]
        jobs.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        wait_until(lambda: all(progress()))
        return jobs[-1], progress

    yield start
    for job in jobs:
        job.kill()
        job.wait()


def test_kills_at_random_moments_keep_every_completed_call(busy_job, open_trace):
    moments = random.Random(1)
    for attempt in range(6):
        job, progress = busy_job(f"{attempt}.wick")
        time.sleep(moments.uniform(0, 0.05))
        trace = open_trace(f"{attempt}.wick")
        (file,) = trace.folder.glob("*.rec")
        os.kill(int(file.name.split("-")[-2]), signal.SIGKILL)
        assert job.wait() == -signal.SIGKILL
        for slot, completed in enumerate(progress()):
            assert trace.calls(f"tick{slot}") - completed in (0, 1)


def test_a_live_job_can_be_read_while_its_ring_wraps(busy_job, open_trace):
    _, progress = busy_job("live.wick", "--max-size", "4M")
    wait_until(lambda: sum(progress()) > 1_000_000)
    for _ in range(3):
        trace = open_trace("live.wick")
        assert trace.report["processes"][0]["state"] == "running"
        assert trace.calls("tick0") + trace.calls("tick1") > 0
        assert trace.calls("(unnamed)") == 0
        assert set(trace.losses) <= {"ring_overwritten", "damaged_chunks"}


def test_buffered_writes_reach_the_disk_while_the_job_hangs(record):
    buffered = {**os.environ, "TRACEWICK_WRITES": "buffered"}
    ending = "__import__('time').sleep(1.5); os.kill(os.getpid(), signal.SIGKILL)"
    trace = record(DYING.format(ending=ending), status=-9, env=buffered)
    assert trace.calls("tick") == 30_000
    assert trace.open_calls() == ["<module>", "work", "die"]
    assert trace.losses == {"buffered_writes": 1}

    ending = "os._exit(0) if os.fork() else tick()"
    assert record(DYING.format(ending=ending), env=buffered).calls("tick") == 30_001


@pytest.mark.parametrize(
    "trouble",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))",
    ],
)
def test_a_file_that_cannot_grow_costs_old_events_and_one_warning(record, trouble):
    trace = record(f"""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        {trouble}
        def tick(): pass
        def last(): print("done")
        for _ in range(200_000): tick()
        last()
    """)
    assert trace.result.stdout == "done\n"
    assert trace.result.stderr.count("cannot grow") == 1
    assert trace.calls("last") == 1
    assert trace.losses["ring_overwritten"] > 100_000


def test_a_deleted_folder_does_not_stop_the_job_or_its_children(record):
    trace = record(
        """
        import shutil, subprocess, sys
        shutil.rmtree("trace0.wick")
        for _ in range(100_000): (lambda: 0)()
        sys.exit(subprocess.call([sys.executable, "-c", "print('child')"]) + 3)
        """,
        status=3,
    )
    assert trace.result.stdout == "child\n"
    assert "is not recorded" in trace.result.stderr
