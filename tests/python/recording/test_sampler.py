"""The sampler's thread: what it sees without privileges, and that it disturbs no job."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SPINS = """
    import time, tracewick
    for _ in range(40):
        end = time.thread_time() + 0.01
        while time.thread_time() < end:
            pass
        tracewick.step()
"""
# Each version of cgroups: its folder, and the file and text for a fifth of a core.
QUOTAS = (
    ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "20000"),
    ("/sys/fs/cgroup", "cpu.max", "20000 100000"),
)


@pytest.fixture
def fifth_of_a_core():
    """The file into which a process writes its pid to get that."""
    for root, file, text in QUOTAS:
        folder = Path(root, f"tracewick-test-{os.getpid()}")
        if not Path(root, "cgroup.procs").exists():
            continue
        try:
            folder.mkdir()
        except OSError:
            continue
        try:
            if (folder / file).exists():
                (folder / file).write_text(text)
                yield folder / "cgroup.procs"
                return
        finally:
            folder.rmdir()
    pytest.skip("no cgroup with a CPU quota can be made here")


def test_a_real_cpu_quota(record, fifth_of_a_core):
    program = f"\n    open({str(fifth_of_a_core)!r}, 'w').write('0')" + SPINS
    report = record(program).report
    (state,) = report["loop_states"]
    assert state["quota_cores"] == 0.2
    assert state["computing_ns"] == pytest.approx(390_000_000, rel=0.2)
    assert state["throttled_ns"] > state["duration_ns"] / 2
    assert "throttled by a CPU quota of 0.2 cores" in report["findings"][0]["text"]


def test_other_processes_on_the_loop_s_only_core(record):
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    rivals = [
        subprocess.Popen([sys.executable, "-c", f"{pin}\nwhile True: pass"]) for _ in range(2)
    ]
    try:
        report = record(f"\n    {pin}{SPINS}").report
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    if "run_queue" in report["loop_states"][0]["hidden"]:
        pytest.skip("this kernel keeps no scheduler statistics")
    assert "other processes that compete for its 1 core" in report["findings"][0]["text"]


def test_a_fork_gets_no_warning_and_python_sees_no_thread(record):
    record(
        """
        import os, threading, time, warnings
        time.sleep(0.1)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(20):
                if os.fork() == 0:
                    os._exit(0)
                os.wait()
        assert not caught and threading.active_count() == 1, caught
        """
    )


def test_the_sampler_takes_no_descriptor_and_no_signal(record):
    record(
        """
        import os, signal, time
        before = os.listdir("/proc/self/fd")
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for _ in range(200):
            time.sleep(0.001)
            assert os.listdir("/proc/self/fd") == before
        os.kill(os.getpid(), signal.SIGUSR1)
        assert signal.sigtimedwait([signal.SIGUSR1], 5)
        """
    )


def test_status_has_the_running_line_and_its_time(tracewick, write):
    script = write(
        """import time
def main():
    time.sleep(1.5)
    print(flush=True)
    time.sleep(600)
main()
"""
    )
    command = [tracewick.executable, "run", "-o", "job.wick", script]
    job = subprocess.Popen(
        command, cwd=tracewick.folder, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        job.stdout.readline()
        start = time.monotonic_ns()
        time.sleep(1)
        (process,) = tracewick.json("status", "job.wick")["processes"]
        assert process["running_line"] == 5
        assert 500_000_000 < process["running_line_ns"] < time.monotonic_ns() - start + 500_000_000
        assert re.search(
            r"on line 5 for .*main \(\S*program.py:5\)",
            tracewick("status", "job.wick").stdout,
            re.S,
        )
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def test_an_exception_s_message_is_only_in_status(tracewick, record):
    trace = record(
        "raise KeyError('token ' + 'hunter' + '2\\x1b[2J' + 'x' * 5000)", status=1
    ).folder
    text = tracewick("status", trace).stdout
    assert "token hunter2" in text and "\x1b" not in text and text.count("x") < 400
    assert "hunter2" in tracewick.json("status", trace)["processes"][0]["message"]
    sent_on = [tracewick("report", trace, flag).stdout for flag in ("--all", "--json")]
    sent_on.append(tracewick("metrics", trace).stdout)
    tracewick("report", trace, "--html", "page.html")
    for name in ("out.json", "out.folded"):
        tracewick("export", trace, "-o", name)
    sent_on += (
        (tracewick.folder / name).read_text() for name in ("page.html", "out.json", "out.folded")
    )
    assert not any("hunter2" in text for text in sent_on)
