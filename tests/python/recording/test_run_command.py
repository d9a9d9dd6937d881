import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest


def test_the_program_sees_and_says_what_it_would_untraced(tracewick, write, tmp_path):
    write("""
        import os, signal, sys, threading
        print(sys.argv, __name__, sys.path[0], sys.stdin.read(), sys.getprofile())
        print([signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(0, []))
        print(sorted(os.listdir("/proc/self/fd")), threading.active_count())
        print("tracewick._core" in sys.modules)
        sys.exit(5)
    """)
    arguments = ["program.py", "--help", "-o", "x"]
    plain = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, input="in", capture_output=True, text=True
    )
    traced = tracewick("run", *arguments, input="in", status=5)
    assert traced.stdout == plain.stdout
    assert traced.stderr.splitlines()[-1].endswith("tracewick report program.wick")


def test_earlier_traces_and_foreign_folders_are_left_alone(tracewick, write, tmp_path):
    write("print('ran')")
    write("precious", "notes/a.txt")
    tracewick("run", "program.py")
    before = {file: file.read_bytes() for file in tmp_path.glob("*/*")}

    assert "program-2.wick" in tracewick("run", "program.py").stderr
    for output, cause in [
        ("program.wick", "earlier trace"),
        ("notes", "not an empty folder"),
        ("program.py", "not an empty folder"),
        ("program.py/x", "Not a directory"),
    ]:
        result = tracewick("run", "-o", output, "program.py", status=1)
        assert cause in result.stderr and result.stdout == ""
    assert {
        file: file.read_bytes() for file in tmp_path.glob("*/*") if "-2" not in file.parent.name
    } == before


def test_launchers_of_one_job_share_a_folder(tracewick, write, open_trace):
    write("pass")
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2"}
    for rank in "01":
        tracewick(
            "run", "-o", "job", "program.py", env={**os.environ, **slurm, "SLURM_PROCID": rank}
        )
    assert [row["rank"] for row in open_trace("job").report["processes"]] == [0, 1]


def test_traces_are_private(record):
    trace = record("pass")
    assert [
        path.stat().st_mode & 0o077 for path in (trace.folder, *trace.folder.glob("*.rec"))
    ] == [0, 0]


def test_odd_folder_names_reach_the_children(tracewick, write, open_trace):
    write("def work(): pass\nwork()")
    assert "'a&b=%26 c'" in tracewick("run", "-o", "a&b=%26 c", "program.py").stderr
    assert open_trace("a&b=%26 c").calls("work") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a script"),
        (["--min-duration", "100", "program.py"], "such as 100us"),
        (["--max-size=1K", "program.py"], "too small"),
        (["--max-depth", "0", "program.py"], "depth of 1 or more"),
        (["--colour", "program.py"], "no option --colour"),
        (["-o"], "-o needs a value"),
        (["torchrun", "program.py"], "put -- before it"),
    ],
)
def test_wrong_usage(tracewick, write, tmp_path, arguments, message):
    write("pass")
    assert message in tracewick("run", *arguments, status=2).stderr
    assert not list(tmp_path.glob("*.wick"))


def test_a_missing_command_exits_as_in_a_shell(tracewick):
    assert (
        "cannot run no-such-program" in tracewick("run", "--", "no-such-program", status=127).stderr
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGKILL])
def test_signals_to_the_launcher_reach_the_program(tracewick, write, tmp_path, number):
    write("""
        import signal, sys, time
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            signal.signal(number, lambda number, _: sys.exit(100 + number))
        print("ready", flush=True)
        time.sleep(60)
        print("survived")
    """)
    command = [tracewick.executable, "run", "program.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(number)
        assert job.stdout.read() == ""
        assert job.wait() == (-number if number == signal.SIGKILL else 100 + number)


@pytest.mark.parametrize("leaves_the_group", [False, True])
def test_a_signal_to_the_whole_group_arrives_once(tracewick, write, tmp_path, leaves_the_group):
    write(f"""
        import os, signal
        awaited = signal.SIGUSR1, signal.SIGTERM
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        if {leaves_the_group}:
            os.setpgrp()
        print("ready", flush=True)
        while signal.sigwait(awaited) == signal.SIGUSR1:
            print("got it", flush=True)
    """)
    command = [tracewick.executable, "run", "program.py"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        assert job.stdout.readline() == "ready\n"
        # Stopped meanwhile, so that a second signal could not merge with the first.
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
        while len(children.read_text().split()) < 2:
            time.sleep(0.01)
        job.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)
        os.killpg(job.pid, signal.SIGUSR1)
        if leaves_the_group:
            job.send_signal(signal.SIGCONT)
        assert job.stdout.readline() == "got it\n"
        job.send_signal(signal.SIGCONT)
        job.send_signal(signal.SIGTERM)
        assert job.stdout.read() == "" and job.wait() == 0


def test_doctor_tries_each_source(tracewick):
    sources = {row["name"]: row for row in tracewick.json("doctor")["sources"]}
    assert list(sources) == ["python", "torch", "cuda", "rocm"]
    assert sources["python"]["available"]
    assert ("sys.monitoring" in sources["python"]["detail"]) == (sys.version_info >= (3, 12))
    assert all(row["detail"] for row in sources.values())
