"""`tracewick status` on real processes, alive and killed."""

import contextlib
import os
import signal
import struct
import subprocess
import textwrap
import time

import pytest

STARTING_SECONDS = 280
START_TIME_OFFSET, BOOT_ID_OFFSET, HOST_OFFSET = 88, 104, 144

# Forks the ranks after one import of torch, and stops the survivors as torchrun does.
RANKS = """
import multiprocessing, multiprocessing.connection, os, time
from datetime import timedelta
import torch
import torch.distributed as dist

def wait_for_checkpoint():
    time.sleep(600)

{body}

def enter(rank):
    store = dist.FileStore("store", {size})
    dist.init_process_group("gloo", store=store, rank=rank, world_size={size})
    main(rank)

fork = multiprocessing.get_context("fork")
ranks = [fork.Process(target=enter, args=(rank,)) for rank in range({size})]
for process in ranks:
    process.start()
multiprocessing.connection.wait([process.sentinel for process in ranks])
for process in ranks:
    if process.exitcode is None:
        process.join(0.2)
for process in ranks:
    process.terminate()
    process.join()
"""


class Job:
    def __init__(self, tracewick, script, *options):
        self.tracewick = tracewick
        self.launcher = subprocess.Popen(
            [tracewick.executable, "run", "-o", "job.wick", *options, script],
            cwd=tracewick.folder,
            start_new_session=True,
        )

    def status(self):
        return self.tracewick.json("status", "job.wick")

    def text(self):
        return " ".join(self.tracewick("status", "job.wick").stdout.split())

    def wait_until(self, condition):
        deadline = time.monotonic() + STARTING_SECONDS
        while True:
            is_readable = self.tracewick("status", "job.wick", status=None).returncode == 0
            status = self.status() if is_readable else None
            if status and condition(status):
                return status
            assert time.monotonic() < deadline and self.launcher.poll() is None, status
            time.sleep(0.3)

    def end(self):
        self.launcher.wait(STARTING_SECONDS)
        return self.status()


@pytest.fixture
def start(tracewick, write):
    jobs = []

    def start(source, *options):
        jobs.append(Job(tracewick, write(source), *options))
        return jobs[-1]

    yield start
    for job in jobs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.launcher.pid, signal.SIGKILL)
        job.launcher.wait()


@pytest.fixture
def start_ranks(start):
    pytest.importorskip("torch")
    return lambda size, body: start(RANKS.format(size=size, body=textwrap.dedent(body)))


def innermost(status):
    return [
        thread["stack"][-1]
        for process in status["processes"]
        for thread in process["threads"]
        if thread["stack"]
    ]


def of_rank(status, rank):
    (process,) = (row for row in status["processes"] if row["rank"] == rank)
    return process


HOLDING_THE_GIL = """
    import re, threading, time, tracewick

    def listen():
        time.sleep(600)

    def busy(): pass

    def parse():
        re.search(r"(a+)+$", "a" * 99 + "b")

    threading.Thread(target=listen, name="listener\\x1b[2J").start()
    time.sleep(0.1)
    for step in range(3):
        for _ in range(50_000):
            busy()
        tracewick.step()
    with tracewick.span("validation"):
        parse()
"""


def test_a_job_that_holds_the_gil_with_a_wrapped_ring_then_killed(start):
    job = start(HOLDING_THE_GIL, "--max-size", "128K")
    job.wait_until(lambda status: "search" in innermost(status))
    time.sleep(1)
    (process,) = job.status()["processes"]
    main, listener = process["threads"]
    assert (process["state"], process["step"]) == ("running", 3)
    assert (main["stack"], main["ranges"]) == (["<module>", "parse", "search"], ["validation"])
    assert listener["stack"][-1] == "listen"
    whole, parsing, _ = (frame["duration_ns"] for frame in main["frames"])
    assert 1e9 <= parsing <= process["step_ns"] < whole - 1e8
    assert "\x1b" not in job.text()

    os.kill(process["pid"], signal.SIGKILL)
    status = job.end()
    assert status["processes"][0]["state"] == "died"
    assert status["processes"][0]["threads"][0]["stack"] == main["stack"]
    assert status["missing_ranks"] == []


def test_reused_pids_other_hosts_and_watching(start, tracewick, tmp_path):
    job = start("import time\ndef nap(): time.sleep(600)\nnap()")
    (process,) = job.wait_until(lambda status: innermost(status) == ["nap"])["processes"]
    (file,) = (tmp_path / "job.wick").glob("*.rec")

    def copy_with(name, *changes):
        data = bytearray(file.read_bytes())
        for offset, value in changes:
            data[offset : offset + len(value)] = value
        (tmp_path / name).write_bytes(data)
        return tracewick.json("status", name)["processes"][0]

    assert copy_with("reused", (START_TIME_OFFSET, struct.pack("<Q", 1)))["state"] == "died"
    elsewhere = copy_with("remote", (BOOT_ID_OFFSET, b"other"), (HOST_OFFSET, b"node7\0"))
    assert (elsewhere["state"], elsewhere["threads"][0]["stack"][-1]) == ("unknown", "nap")
    assert "another host" in tracewick("status", "remote").stdout

    command = [tracewick.executable, "status", "--watch", "job.wick"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as watcher:
        shown = 0
        while shown < 2:
            shown += "1 running" in watcher.stdout.readline()
        os.kill(process["pid"], signal.SIGKILL)
        assert "1 died" in watcher.communicate(timeout=60)[0]
    assert watcher.returncode == 0


def test_buffered_writes(start, monkeypatch):
    monkeypatch.setenv("TRACEWICK_WRITES", "buffered")
    job = start(HOLDING_THE_GIL, "--max-size", "128K")
    status = job.wait_until(lambda status: "search" in innermost(status))
    assert status["processes"][0]["step"] == 3


def test_an_uncaught_exception_is_named_apart_from_its_message(record, tracewick):
    trace = record("def load():\n    raise KeyError('secret')\nload()", status=1)
    (process,) = tracewick.json("status", trace.folder)["processes"]
    assert process["exception"] == "KeyError in load (program.py:2)"
    assert process["message"] == "secret"


def test_an_imported_trace(tracewick, write):
    write('[{"ph": "B", "name": "stuck", "pid": 1, "tid": 1, "ts": 5}]', "trace.json")
    status = tracewick.json("status", "trace.json")
    assert (status["processes"][0]["state"], innermost(status)) == ("unknown", ["stuck"])


def test_the_rank_that_hangs_under_ddp_and_then_dies_first(start_ranks):
    job = start_ranks(
        3,
        """
        def main(rank):
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for step in range(9):
                if (rank, step) == (2, 5):
                    wait_for_checkpoint()
                model(torch.ones(8)).sum().backward()
                optimizer.step()
        """,
    )
    status = job.wait_until(
        lambda status: (
            "wait_for_checkpoint" in innermost(status)
            and [len(wait["waiting"]) for wait in status["waits"]] == [2]
            and [row["step"] for row in status["processes"][1:]] == [5, 5, 5]
        )
    )
    assert status["missing_ranks"] == [2]
    call = of_rank(status, 0)["collective"]
    assert (call["kind"], call["bytes"], call["group"]) == ("all_reduce", 72 * 4, "0")
    assert "for rank 2, which is in wait_for_checkpoint (" in job.text()
    assert "ranks 0-1: running, in step 5" in job.text()

    os.kill(of_rank(status, 2)["pid"], signal.SIGKILL)
    status = job.end()
    assert (status["first_failure"]["rank"], status["missing_ranks"]) == (2, [2])
    assert of_rank(status, 2)["exit_status"] == -signal.SIGKILL
    report = job.tracewick.json("report", "job.wick")
    assert [row["ranks"] for row in report["collective_mismatches"]] == ["2"]
    assert "collective_mismatch" not in [row["kind"] for row in report["findings"]]


def test_a_chain_of_waits_through_a_subgroup_and_a_message(start_ranks):
    job = start_ranks(
        4,
        """
        def main(rank):
            pair = dist.new_group([1, 2])
            if rank == 3:
                dist.send(torch.ones(1), 2)
                wait_for_checkpoint()
            if rank == 2:
                dist.recv(torch.ones(1), 3)
                dist.recv(torch.ones(2), 3)
            if rank == 1:
                dist.broadcast(torch.ones(1), 2, group=pair)
            dist.barrier()
        """,
    )
    status = job.wait_until(
        lambda status: (
            "wait_for_checkpoint" in innermost(status)
            and sorted(wait["waiting"][0]["bytes"] for wait in status["waits"]) == [0, 4, 8]
        )
    )
    waits = {
        (call["rank"], call["kind"], call["peer"]): wait["missing_ranks"]
        for wait in status["waits"]
        for call in wait["waiting"]
    }
    assert waits == {(0, "barrier", None): [1, 2, 3], (1, "broadcast", 2): [2], (2, "recv", 3): [3]}
    assert status["missing_ranks"] == [1, 2, 3]


def test_after_a_time_out_the_missing_rank_is_not_the_first_to_fail(start_ranks):
    job = start_ranks(
        2,
        """
        def main(rank):
            dist.barrier()
            dist.destroy_process_group()
            store = dist.FileStore("second", 2)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
            dist.barrier()
            impatient = dist.new_group(timeout=timedelta(seconds=5))
            dist.barrier(impatient)
            if rank == 1:
                wait_for_checkpoint()
            dist.all_reduce(torch.ones(1), group=impatient)
        """,
    )
    status = job.end()
    assert (status["first_failure"]["rank"], status["missing_ranks"]) == (0, [1])
    call = of_rank(status, 0)["collective"]
    assert call["failed"] and call["sequence"] == 1 and call["duration_ns"] >= 1e9


def test_a_rank_that_has_finished_no_step(record, tracewick):
    source = "import os; os.kill(os.getpid(), 9)"
    trace = record(source, env={**os.environ, "RANK": "0"}, status=None)
    assert "before the end of any step" in tracewick("status", trace.folder).stdout


def test_a_clean_exit_shows_no_daemon_threads(record, tracewick):
    source = """
        import threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    """
    trace = record(source, env={**os.environ, "RANK": "0"})
    assert tracewick("status", trace.folder).stdout.endswith("rank 0: exited\n")
