"""The folder keeps its limit while helpers come and go, or says that it cannot."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from tracewick import _core

MIB = 2**20
LIMIT = 32 * MIB  # For a --max-size of 1M.
# The main process's file, the totals, and the one helper by which the limit may be passed.
OTHER_FILES = 2 * MIB
CANNOT = "may pass its size limit"
BEHIND = "deleted unread"
TOOLS = """
import os, signal, subprocess, sys, time, tracewick

def tiny(): pass

def work(calls):
    for _ in range(calls):
        tiny()

def helpers(count, calls=10, together=1):
    '''Each file is made to take a mebibyte, which is much quicker than filling it.'''
    for _ in range(count // together):
        for _ in range(together):
            if os.fork() == 0:
                work(calls)
                tracewick._recorder.stop()
                for name in os.listdir("t.wick"):
                    if f"-{os.getpid()}-" in name and calls == 10:
                        os.truncate(f"t.wick/{name}", 4096 + 2**20)
                os._exit(0)
        for _ in range(together):
            assert os.wait()[1] == 0

def size():
    while True:
        try:
            return sum(os.stat(f"t.wick/{name}").st_size for name in os.listdir("t.wick"))
        except FileNotFoundError:
            pass

def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)

def pruners():
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                command = file.read()
            if b"without_launcher" in command and os.getcwdb() in command:
                found.append(int(pid))
        except OSError:
            pass
    return found
"""
BLOCK = "with tracewick.trace('t.wick', max_size='1M'):\n"


def source_of(body, before="", after="", block=BLOCK):
    body, before, after = map(textwrap.dedent, (body, before, after))
    return f"{TOOLS}{before}\n{block}{textwrap.indent(body, '    ')}\n{after}"


def size_of(folder):
    return sum(file.stat().st_size for file in folder.glob("*.rec"))


def pruners_of(folder):
    def is_one(process):
        try:
            command = (process / "cmdline").read_bytes()
        except OSError:
            return False
        return b"without_launcher" in command and bytes(folder) in command

    return [process for process in Path("/proc").glob("[0-9]*") if is_one(process)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(trace):
    return trace.losses.get("processes_retired", 0) + trace.losses.get("processes_dropped", 0)


def check_accounts(trace, helpers, calls=10):
    """Every helper has a file, is in the totals, or is counted as dropped."""
    dropped = trace.losses.get("processes_dropped", 0)
    assert trace.calls("work") == helpers - dropped
    assert trace.calls("tiny") == calls * (helpers - dropped)
    assert trace.result.stderr.count(BEHIND) == bool(dropped)
    assert CANNOT not in trace.result.stderr and "folder_over_limit" not in trace.losses


@pytest.fixture
def traced(python, open_trace):
    return lambda *parts, **named: open_trace("t.wick", python(source_of(*parts, **named)))


@pytest.fixture
def launched(tracewick, write, open_trace):
    def launched(body, **options):
        script = write(source_of(body, block="if True:\n"))
        result = tracewick("run", "-o", "t.wick", "--max-size", "1M", script, **options)
        return open_trace("t.wick", result)

    return launched


@pytest.fixture(params=["launched", "traced"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def unpruned(tracewick, write, open_trace):
    """A finished recording of this body that no pruner has touched."""

    def unpruned(body):
        result = tracewick("run", "-o", "t.wick", write(source_of(body, block="if True:\n")))
        return open_trace("t.wick", result)

    return unpruned


def test_helpers_are_reduced_to_totals_while_the_job_runs(either):
    trace = either(f"""
        for _ in range(20):
            helpers(2, calls=200_000)
            wait_until(lambda: size() < {LIMIT + OTHER_FILES})
    """)
    assert "processes_dropped" not in trace.losses
    assert len(trace.report["processes"]) == 42 - trace.losses["processes_retired"]
    check_accounts(trace, 40, calls=200_000)


def test_a_last_pass_runs_at_the_end(either):
    trace = either("helpers(80)")
    assert size_of(trace.folder) < LIMIT + OTHER_FILES
    assert [row["name"] for row in trace.report["processes"]].count("program.py") == 1
    assert len(trace.report["processes"]) == 82 - gone(trace)
    check_accounts(trace, 80)


def test_a_pruner_that_gets_no_core_holds_the_rings_back(traced):
    trace = traced("""
        helpers(1, calls=1_000_000)
        (pruner,) = pruners()
        os.kill(pruner, signal.SIGSTOP)
        helpers(60, calls=1_000_000, together=4)
        print(size())
        os.kill(pruner, signal.SIGCONT)
        wait_until(lambda: size() < 34 * 2**20)
    """)
    # Whole rings would take 75 MiB. A file with the least ring takes a quarter of one.
    assert int(trace.result.stdout) < LIMIT * 9 / 8 + 61 * MIB / 4
    check_accounts(trace, 61, calls=1_000_000)


def test_a_job_on_one_busy_core_stays_near_the_limit(either):
    trace = either("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        peak = 0
        for _ in range(25):
            helpers(4, calls=200_000, together=4)
            peak = max(peak, size())
        print(peak)
    """)
    assert int(trace.result.stdout) < 2 * LIMIT
    check_accounts(trace, 100, calls=200_000)


def test_the_block_ends_only_after_the_last_pass(traced):
    trace = traced("helpers(80)", after="print(size())")
    assert int(trace.result.stdout) < LIMIT + OTHER_FILES


def test_a_job_without_helpers_starts_nothing(traced):
    trace = traced("subprocess.run(['true']); print(pruners())")
    assert trace.result.stdout == "[]\n"
    assert [file.name for file in trace.folder.glob(".*")] == []


def test_a_spawned_helper_starts_the_one_pruner(traced):
    trace = traced("""
        for _ in range(3):
            child = subprocess.run([sys.executable, "-c", "print(1)"], capture_output=True)
            assert (child.stdout, child.stderr) == (b"1\\n", b"")
        print(len(pruners()), "tracewick._core" in sys.modules)
    """)
    assert trace.result.stdout == "1 False\n"
    assert len(trace.report["processes"]) == 4 and trace.losses == {}


SUBREAPER = "import ctypes; assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0"


@pytest.mark.parametrize("before", ["", SUBREAPER], ids=["plain", "subreaper"])
def test_the_job_sees_only_its_own_children(traced, before):
    trace = traced(
        """
        signals = []
        signal.signal(signal.SIGCHLD, lambda *_: signals.append(os.getpid()))
        descriptors = os.listdir("/proc/self/fd")
        reading, writing = os.pipe()
        os.set_inheritable(writing, True)
        if os.fork() == 0:
            os._exit(len(signals) or 2 * has_children())
        assert os.wait()[1] == 0
        os.close(writing)
        assert os.read(reading, 1) == b""
        os.close(reading)
        helpers(80)
        assert not has_children() and os.listdir("/proc/self/fd") == descriptors
        """,
        before=textwrap.dedent("""
        import warnings
        warnings.simplefilter("error")
        def has_children():
            try:
                return os.waitpid(-1, os.WNOHANG) is not None
            except ChildProcessError:
                return False
        """)
        + before,
        after="wait_until(lambda: not pruners()); print(len(signals), has_children())",
    )
    assert trace.result.stdout == "81 False\n"
    assert size_of(trace.folder) < LIMIT + OTHER_FILES
    check_accounts(trace, 80)


def test_a_job_that_adopts_orphans_is_pruned_by_its_helpers(traced):
    traced(
        f"""
        helpers(60)
        wait_until(lambda: helpers(1) or size() < {LIMIT + 2 * OTHER_FILES})
        assert not pruners()
        """,
        before=SUBREAPER,
    )


def test_a_signal_to_the_first_helper_is_not_lost(traced):
    trace = traced("""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        child = os.fork()
        if child == 0:
            time.sleep(30)
            os._exit(0)
        def is_starting():
            with open(f"/proc/{child}/status") as status:
                mask = int(status.read().partition("SigBlk:")[2].split()[0], 16)
            # All signals are blocked for moments at other times too.
            return mask and not mask & 1 << signal.SIGUSR2 - 1
        deadline = time.monotonic() + 3
        while not is_starting() and time.monotonic() < deadline:
            pass
        os.kill(child, signal.SIGTERM)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert trace.result.stdout == "7\n"


def test_the_pruner_of_a_killed_job_does_a_last_pass_and_ends(write, tmp_path):
    script = write(source_of("helpers(80); os.kill(os.getpid(), signal.SIGKILL)"))
    assert subprocess.run([sys.executable, script], cwd=tmp_path).returncode == -9
    wait_until(lambda: not pruners_of(tmp_path))
    assert size_of(tmp_path / "t.wick") < LIMIT + OTHER_FILES


def test_the_helpers_of_a_job_that_never_stops_recording(write, tmp_path):
    """This is how `attach` begins, which needs Python 3.14 for the rest."""
    from tracewick.cli import attach

    (tmp_path / "t.wick").mkdir()
    script = attach.SCRIPT.format(
        package="", settings=f"folder={tmp_path}/t.wick&max_size=1M", answer="answer"
    )
    program = write(f"{TOOLS}\nexec({script!r})\nhelpers(80)")
    subprocess.run([sys.executable, program], cwd=tmp_path, check=True)
    assert (tmp_path / "answer").read_text() == ""
    assert size_of(tmp_path / "t.wick") < LIMIT + OTHER_FILES


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs sys.remote_exec")
def test_an_attached_job(tracewick, write, tmp_path):
    script = write(
        f"{TOOLS}\nprint(flush=True)\nwait_until(lambda: os.path.exists('go'))\nhelpers(80)"
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        tracewick("attach", "-o", "t.wick", "--max-size", "1M", job.pid)
        (tmp_path / "go").touch()
    assert job.returncode == 0 and size_of(tmp_path / "t.wick") < LIMIT + OTHER_FILES


def test_the_forks_of_a_rank_with_steps_and_groups_are_helpers(traced):
    pytest.importorskip("torch")
    trace = traced(
        """
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        tracewick.step(); tracewick.step()
        helpers(40)
        dist.destroy_process_group()
        """,
        before="import torch.distributed as dist",
    )
    assert gone(trace) >= 8


def test_ranks_that_share_a_folder_share_its_limit(write, open_trace, tmp_path):
    script = write(source_of("helpers(40)"))
    ranks = [
        subprocess.Popen(
            [sys.executable, script],
            cwd=tmp_path,
            env={**os.environ, "TRACEWICK_JOB": "one", "RANK": str(rank)},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(3)
    ]
    stderr = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [0, 0, 0], stderr
    trace = open_trace("t.wick", subprocess.CompletedProcess([], 0, "", stderr))
    assert size_of(trace.folder) < LIMIT + OTHER_FILES
    mains = [row["rank"] for row in trace.report["processes"] if row["name"] == "program.py"]
    assert sorted(mains) == [0, 1, 2]
    check_accounts(trace, 120)


def test_a_killed_pruner_is_replaced(traced):
    trace = traced(f"""
        helpers(1)
        os.kill(*pruners(), signal.SIGKILL)
        wait_until(lambda: not pruners())
        helpers(60)
        wait_until(lambda: size() < {LIMIT + OTHER_FILES})
    """)
    check_accounts(trace, 61)


@pytest.mark.skipif(not shutil.which("pgrep"), reason="needs pgrep")
def test_a_launcher_replaces_a_killed_pruner(launched):
    trace = launched(f"""
        def siblings():
            command = ["pgrep", "-P", str(os.getppid()), "tracewick"]
            return subprocess.run(command, capture_output=True).stdout.split()
        wait_until(siblings)
        os.kill(int(siblings()[0]), signal.SIGKILL)
        helpers(60)
        wait_until(lambda: size() < {LIMIT + OTHER_FILES})
    """)
    check_accounts(trace, 60)


@pytest.mark.parametrize("has_launcher", [True, False])
def test_a_folder_that_cannot_be_changed(tracewick, write, open_trace, tmp_path, has_launcher):
    body = """
        helpers(2)
        os.chmod("t.wick", 0o500)
        newest = max(os.scandir("t.wick"), key=lambda file: file.stat().st_size)
        os.truncate(newest, 4096 + 40 * 2**20)
    """
    launcher = [tracewick.executable, "run", "-o", "t.wick", "--max-size", "1M"]
    script = write(source_of(body, block="if True:\n" if has_launcher else BLOCK))
    command = [*(launcher if has_launcher else [sys.executable]), script]
    if os.geteuid() == 0:
        command = ["setpriv", "--bounding-set", "-dac_override", *command]
        if not shutil.which("setpriv"):
            pytest.skip("root may write anywhere")
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    (tmp_path / "t.wick").chmod(0o700)
    assert result.stderr.count(CANNOT) == 1 and "Permission denied" in result.stderr
    assert open_trace("t.wick").losses["folder_over_limit"] == 1


def test_pruning_is_not_recorded_as_the_jobs_work(traced):
    trace = traced("helpers(80)", before=SUBREAPER)
    files = {Path(row["file"]).name for row in trace.report["functions"]}
    assert files <= {"program.py", "threading.py", "_weakrefset.py"}  # They have hooks on forks.


def test_a_failing_pruner_is_told_once_and_counted(either):
    trace = either("""
        with open("/proc/sys/kernel/random/boot_id") as boot:
            os.mkdir(f"t.wick/.retired-{boot.read().strip()}.lock")
        helpers(80)
    """)
    assert trace.result.stderr.count(CANNOT) == 1 and "Is a directory" in trace.result.stderr
    assert trace.losses["folder_over_limit"] == 1 and trace.calls("work") == 80


def test_children_with_steps_are_kept_and_the_limit_says_so(either):
    trace = either("""
        def work(calls): tracewick.step()
        helpers(40)
    """)
    assert trace.result.stderr.count(CANNOT) == 1 and "with steps" in trace.result.stderr
    assert trace.losses == {"folder_over_limit": 1} and len(trace.report["loops"]) == 40


def test_without_a_python_to_run_it_says_so(traced):
    trace = traced("helpers(40)", before="sys.executable = '/opt/server'")
    assert trace.result.stderr.count(CANNOT) == 1 and "/opt/server" in trace.result.stderr
    assert trace.losses["folder_over_limit"] == 1


def test_a_small_folder_needs_no_pruner(traced):
    trace = traced("helpers(5)", before="sys.executable = '/opt/server'")
    assert (trace.result.stderr, trace.losses) == ("", {})


def test_a_removed_folder_is_no_failure(python, tmp_path):
    result = python(source_of("helpers(4); import shutil; shutil.rmtree('t.wick')"))
    wait_until(lambda: not pruners_of(tmp_path))
    assert CANNOT not in result.stderr and not (tmp_path / "t.wick").exists()


def test_what_there_is_no_time_to_read_is_dropped_and_counted(unpruned):
    trace = unpruned("helpers(10)")
    _core.Pruner(str(trace.folder), 7 * MIB + MIB // 2, 1).prune_all(60)
    pruner = _core.Pruner(str(trace.folder), 2 * MIB + MIB // 2, 1)
    pruner.prune_all(0)
    assert pruner.dropped == trace.losses["processes_dropped"] == 5
    assert trace.losses["processes_retired"] == 3 and trace.calls("work") == 5
    assert [row["partial"] for row in trace.report["functions"] if row["name"] == "work"] == [True]


def test_a_backlog_is_dropped_down_to_a_quarter_over_the_limit(unpruned):
    trace = unpruned("helpers(20)")
    pruner = _core.Pruner(str(trace.folder), 8 * MIB + MIB // 4, 1)
    while pruner.prune_some():
        pass
    assert pruner.dropped == trace.losses["processes_dropped"] == 10
    assert gone(trace) >= 12 and trace.calls("work") == 10


def test_helpers_that_end_together_are_all_read(tracewick, write, open_trace, tmp_path):
    body = """
        for _ in range(12):
            if os.fork() == 0:
                work(10)
                os.write(1, b"\\n")
                os.read(0, 1)
                os._exit(0)
        for _ in range(12):
            os.wait()
    """
    script = write(source_of(body, block="if True:\n"))
    with subprocess.Popen(
        [tracewick.executable, "run", "-o", "t.wick", script],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as job:
        job.stdout.read(12)
        pruner = _core.Pruner(str(tmp_path / "t.wick"), 1, 1)
        assert not pruner.prune_some()
    while pruner.prune_some():
        pass
    assert open_trace("t.wick").losses == {"processes_retired": 12}


def test_steps_are_kept_and_deaths_go_last(unpruned):
    trace = unpruned("""
        if os.fork() == 0:
            tracewick.step(); tracewick.step(); os._exit(0)
        if os.fork() == 0:
            work(1); os.kill(os.getpid(), signal.SIGKILL)
        os.wait(); os.wait()
        helpers(3)
    """)
    _core.Pruner(str(trace.folder), MIB, 1).prune_all(60)
    assert trace.losses == {"processes_retired": 3}
    assert sorted(row["state"] for row in trace.report["processes"]) == ["died", *["exited"] * 3]


def test_a_child_whose_file_was_pruned_is_no_alarm(record, write):
    write(f'#!/bin/sh\nexec {sys.executable} "$@"', "shims/python").chmod(0o755)
    write("print('child ran')", "child.py")
    trace = record("""
        import os, subprocess
        from tracewick import _core
        child = subprocess.Popen(["shims/python", "child.py"])
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        _core.Pruner("trace0.wick", 0, 1).prune_all(60)
        child.wait()
    """)
    assert trace.losses == {"processes_retired": 1}
