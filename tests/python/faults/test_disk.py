"""Disks that are full, folders that are gone or forbidden, and limits on files."""

import os
import subprocess
from pathlib import Path

import pytest

WORK = """
        def tick(): pass
        def last(): print("done")
        def work(calls=300_000):
            for _ in range(calls): tick()
"""
FORK = """
        def in_a_fork(action):
            if os.fork() == 0:
                action()
                os._exit(5)
            print(os.wait()[1], flush=True)
"""
FILL = """
        def fill():
            with open(os.environ["FOLDER"] + ".filler", "wb", buffering=0) as file:
                try:
                    while file.write(bytes(4096)): pass
                except OSError as error:
                    print(error.strerror, flush=True)
"""


@pytest.fixture
def disk(tmp_path):
    """Mounts a small tmpfs, which only a helper's private namespace has, and gives a way in."""
    holders = []

    def disk(options):
        place = tmp_path / "disk"
        place.mkdir()
        script = 'mount -t tmpfs -o "$0" tmpfs "$1" && echo mounted && read -r _'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, options, place]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holders.append(holder)
        if not holder.stdout.readline():
            pytest.skip("mounting a tmpfs in a private namespace is not permitted here")
        return Path(f"/proc/{holder.pid}/root{place}")

    yield disk
    for holder in holders:
        holder.communicate()


@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_with_no_way_to_make_the_folder_the_job_runs_unrecorded(unharmed, disk, options):
    place = disk(options)
    if options != "ro":
        (place / "filler").write_bytes(bytes(4096))
    run = unharmed("print('done'); raise SystemExit(3)", status=3, folder=place / "job.wick")
    assert f"nothing is recorded: {run.folder}" in run.stderr


def test_with_no_room_for_a_file_the_report_says_so(unharmed, disk):
    run = unharmed("print('done')", folder=disk("size=16k") / "job.wick")
    assert "is not recorded" in run.stderr
    assert "had no room" in run.tracewick("report", run.folder, status=1).stderr


def test_the_trace_leaves_room_for_the_jobs_own_files(unharmed, disk):
    run = unharmed(
        f"""
        import os
        {WORK}
        work(1_500_000)
        with open(os.environ["FOLDER"] + ".checkpoint", "wb") as file: file.write(bytes(2 << 20))
        os.remove(file.name)
        last()
        """,
        folder=disk("size=5m") / "job.wick",
    )
    assert run.stderr.count("cannot grow") == 1
    assert (run.calls("tick"), run.calls("last")) == (1_500_000, 1)
    assert set(run.losses) == {"growth_stopped", "ring_overwritten"}


def test_a_disk_that_fills_up_costs_old_events_and_new_processes(unharmed, disk, writes):
    run = unharmed(
        f"""
        import atexit, os, subprocess, sys
        {WORK}{FORK}{FILL}
        work(50_000)
        fill()
        work()
        in_a_fork(tick)
        subprocess.run([sys.executable, "-c", "print('child')"])
        last()
        if "TRACEWICK_RECORD" not in os.environ: os.remove(os.environ["FOLDER"] + ".filler")
        """,
        folder=disk("size=4m") / "job.wick",
    )
    assert (run.losses["forks_unrecorded"], run.losses["unreadable_files"]) == (1, 2)
    if writes == "mapped":
        assert run.calls("last") == 1
        assert run.calls("tick") == 350_000
        assert {"growth_stopped", "ring_overwritten"} < set(run.losses)
    else:
        assert {"growth_stopped", "writes_failed"} & set(run.losses)


@pytest.mark.parametrize("limit", [0, 300_000])
def test_a_file_size_limit_raises_no_signal(unharmed, writes, limit):
    run = unharmed(f"""
        import os, resource, signal, warnings
        {WORK}{FORK}
        work(100_000)
        warnings.simplefilter("ignore")  # Python warns of the buffer's thread at a fork.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        with open("log", "wb") as log:  # Our warnings cannot be written either.
            log.write(bytes({limit}))
            os.dup2(log.fileno(), 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
        work()
        in_a_fork(work)
        last()
    """)
    if (writes, limit) == ("buffered", 0):  # Not even the header can be written.
        assert "buffered_writes" in run.losses and "exited" not in run.states
    else:
        assert ("growth_stopped" if writes == "mapped" else "writes_failed") in run.losses
        assert run.losses.get("forks_unrecorded", 0) == (limit == 0)


def test_a_job_that_loses_the_right_to_the_folder(unharmed):
    forbid = "os.setuid(65534)" if os.getuid() == 0 else "os.system('chmod -fR a-w $FOLDER')"
    run = unharmed(f"""
        import os
        {WORK}{FORK}
        work(50_000)
        {forbid}
        work()
        in_a_fork(tick)
        in_a_fork(tick)
        last()
    """)
    assert "Permission denied" in run.stderr
    assert (run.calls("tick"), run.calls("last")) == (350_000, 1)
    assert run.losses["forks_unrecorded"] == 2


def test_a_deleted_folder(unharmed, writes):
    run = unharmed(
        f"""
        import os, shutil, subprocess, sys
        {WORK}{FORK}
        shutil.rmtree(os.environ["FOLDER"], ignore_errors=True)
        work()
        in_a_fork(work)
        sys.exit(subprocess.call([sys.executable, "-c", "print('child')"]) + 3)
        """,
        status=3,
    )
    assert "the trace cannot be read" in run.stderr
    assert not run.folder.exists()


def test_exhausted_descriptors_cost_nothing_once_they_are_back(unharmed, writes):
    run = unharmed(f"""
        import os, resource
        {WORK}{FORK}
        work(50_000)
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        try:
            while True: os.dup(0)
        except OSError as error:
            print(error.strerror, flush=True)
        work()
        in_a_fork(tick)
        os.closerange(3, 20)
        work()
        last()
    """)
    assert run.losses["forks_unrecorded"] == 1
    assert (run.calls("tick"), run.calls("last")) == (650_000, 1)


def test_a_job_that_closes_every_descriptor_keeps_its_files_to_itself(unharmed, writes):
    """As a daemon does. Its files get the numbers that it expects, and nothing of ours."""
    run = unharmed(
        f"""
        import os, resource, time
        {WORK}
        output = os.dup2(1, 100)
        paths = [os.path.abspath(f"data{{number}}") for number in range(6)]
        os.chdir("/")
        numbers, until = set(), time.monotonic() + 0.7
        while time.monotonic() < until:
            os.closerange(0, 100)
            numbers.add(tuple(os.open(path, os.O_RDWR | os.O_CREAT) for path in paths))
            work(100)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))  # Gives us something to warn of.
        work(3_000_000)
        os.write(output, repr((numbers, [os.path.getsize(path) for path in paths])).encode())
        """,
        "--extras",
        "resources",
    )
    assert run.stdout == "({(0, 1, 2, 3, 4, 5)}, [0, 0, 0, 0, 0, 0])"
    assert run.calls("tick") > 0
