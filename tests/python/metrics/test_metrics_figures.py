"""The figures of real jobs, against those jobs' own clocks."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import time

import pytest
from pytest import approx
from scraping import MANUAL, OBEDIENT, ROOT, Scrape, eventually

from tracewick.report.findings.metrics import HELP

HOST_OFFSET, BOOT_ID_OFFSET = 144, 104


def stalled(figures, **who):
    return max((value for _, value in figures.all("stalled_seconds", **who)), default=0)


def noted(folder, name):
    """What the job has written to this file."""
    path = folder / name
    return json.loads(eventually(lambda: path.exists() and path.read_text()))


def assert_stalled_since(moment, scrape, **who):
    """`moment` is the job's own monotonic time, from just before it stood still."""
    time.sleep(max(0, moment + 2 - time.monotonic()))
    before = time.monotonic()
    figures = scrape()
    assert before - moment - 0.7 <= stalled(figures, **who) <= time.monotonic() - moment + 0.3
    return figures


def test_steps_split_and_memory_of_a_job_that_ends_well(start, scrape, tracewick, tmp_path):
    source = """
        import gc, json, time, tracewick

        ballast = b"x" * (64 << 20)
        cycles = [[] for _ in range(300_000)]
        marks, collecting = [], 0
        for step in range(120):
            time.sleep(0.002 if step < 85 else 0.02)
            if step == 50:
                began = time.monotonic()
                for _ in range(5):
                    gc.collect()
                collecting = time.monotonic() - began
            tracewick.step()
            marks.append(time.monotonic())
        resident = int(open("/proc/self/statm").read().split()[1]) * 4096
        json.dump([marks, collecting, resident], open("truth", "w"))
    """
    began = time.time()
    assert start(source).wait() == 0
    marks, collecting, resident = noted(tmp_path, "truth")
    lengths = [later - earlier for earlier, later in itertools.pairwise(marks)]
    figures = scrape()
    assert figures("steps_total") == 120
    assert figures("recent_step_seconds") == approx(statistics.median(lengths[-32:]), rel=0.1)
    assert figures("median_step_seconds") == approx(statistics.median(lengths), rel=0.3)
    split = sum(value for _, value in figures.all("split_seconds_total"))
    assert sum(lengths) * 0.95 <= figures("step_seconds_total") <= split + 0.01
    assert split <= time.time() - began
    assert collecting * 0.7 <= figures("split_seconds_total", part="gc") < split / 2 + collecting
    assert figures("resident_memory_bytes") == approx(resident, rel=0.2)
    assert began <= figures("process_start_time_seconds") <= figures("updated_timestamp_seconds")
    ending = [figures(name) for name in ("job_running", "job_failed", "stalled_seconds")]
    assert ending == [0, 0, 0]
    assert not figures.names & {"missing_ranks", "gpu_busy_seconds_total", "allocated_memory_bytes"}

    (loop,) = tracewick.json("status", "job.wick")["progress"]["loops"]
    assert (loop["steps"], loop["recent_step_ns"] / 1e9) == (120, figures("recent_step_seconds"))
    figures.check()


def test_a_job_that_is_busy_without_stepping_and_then_dies(start, scrape, tmp_path):
    job = start(
        """
        import pathlib, time, tracewick

        def poll(): time.sleep(0.01)

        for _ in range(3):
            moment = time.monotonic()
            tracewick.step()
        pathlib.Path("moment").write_text(str(moment))
        while True:
            poll()
        """
    )
    figures = assert_stalled_since(noted(tmp_path, "moment"), scrape)
    assert (figures("job_running"), figures("job_failed")) == (1, 0)

    # The same file, as another host sees it.
    (file,) = (tmp_path / "job.wick").glob("*.rec")
    data = bytearray(file.read_bytes())
    data[BOOT_ID_OFFSET : BOOT_ID_OFFSET + 5] = b"other"
    data[HOST_OFFSET : HOST_OFFSET + 6] = b"node7\0"
    (tmp_path / "remote").write_bytes(data)
    time.sleep(0.5)
    remote = scrape(trace="remote")
    assert remote("job_running") == 1 and stalled(remote) >= stalled(figures) + 0.4

    ((labels, _),) = figures.all("process_info")
    os.kill(int(labels["pid"]), signal.SIGKILL)
    job.wait()
    dead = scrape()
    assert (dead("job_running"), dead("job_failed"), dead("process_failed")) == (0, 1, 1)
    assert dead("stalled_seconds") is None


def test_a_hang_before_the_first_step_is_not_hidden_by_a_heartbeat(start, scrape, tmp_path):
    start(
        """
        import threading, time

        def beat(): time.sleep(0.02)

        def heart():
            while True:
                beat()

        def load():
            beat()
            with open("moment", "w") as file:
                file.write(str(time.monotonic()))
            time.sleep(600)

        threading.Thread(target=heart).start()
        for _ in range(30):
            beat()
        load()
        """
    )
    figures = assert_stalled_since(noted(tmp_path, "moment"), scrape)
    assert figures("steps_total") == 0 and "recent_step_seconds" not in figures.names


@pytest.mark.parametrize(
    "way",
    [
        "work()",
        "thread = threading.Thread(target=work); thread.start(); thread.join()",
        "threading.Thread(target=work).start()",
        "work() if sys.argv[1:] else os.system(f'{sys.executable} job.py child')",
    ],
)
def test_a_job_without_steps_is_stalled_only_when_its_work_stops(start, scrape, tmp_path, way):
    start(
        f"""
        import os, sys, threading, time

        def unit(): time.sleep(0.01)

        def work():
            with open("began", "w") as file:
                file.write(str(time.monotonic()))
            while not os.path.exists("hang"):
                unit()
            with open("moment", "w") as file:
                file.write(str(time.monotonic()))
            time.sleep(600)

        {way}
        """
    )
    time.sleep(max(0, noted(tmp_path, "began") + 2 - time.monotonic()))
    assert 0 < stalled(scrape()) < 1.5
    (tmp_path / "hang").touch()
    assert stalled(scrape(lambda figures: stalled(figures) > 0.5)) <= (
        time.monotonic() - noted(tmp_path, "moment") + 0.3
    )


def test_a_server_is_stalled_only_while_a_request_is(start, scrape, tmp_path):
    start("""
        import socketserver, time, tracewick

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                if self.rfile.readline() == b"hang\\n":
                    time.sleep(600)
                tracewick.step()

        with socketserver.ThreadingUnixStreamServer("socket", Handler) as server:
            with open("up", "w") as file:
                file.write("1")
            server.serve_forever()
    """)
    noted(tmp_path, "up")

    def request(line):
        with contextlib.chdir(tmp_path), socket.socket(socket.AF_UNIX) as client:
            client.connect("socket")
            client.sendall(line)

    request(b"quick\n")
    scrape(lambda figures: figures("steps_total") == 1)
    time.sleep(1)
    scrape(lambda figures: figures("stalled_seconds") == 0)
    request(b"hang\n")
    scrape(lambda figures: stalled(figures) > 0.5)


def test_a_servers_idle_time_and_heartbeat_are_no_stall(start, scrape, tmp_path):
    start("""
        import socket, threading, time, tracewick

        def heartbeat(): time.sleep(600)
        def handle():
            with open("moment", "w") as file:
                file.write(str(time.monotonic()))
            time.sleep(600)

        threading.Thread(target=heartbeat).start()
        with socket.socket(socket.AF_UNIX) as server:
            server.bind("socket")
            server.listen()
            tracewick.step()
            with open("up", "w") as file:
                file.write("1")
            server.accept()
            handle()
    """)
    noted(tmp_path, "up")
    time.sleep(2)
    assert "stalled_seconds" not in scrape().names
    with contextlib.chdir(tmp_path), socket.socket(socket.AF_UNIX) as client:
        client.connect("socket")
    assert_stalled_since(noted(tmp_path, "moment"), scrape)


def test_an_event_loop_without_work_may_be_idle_or_stalled(start, scrape, tmp_path):
    start("import asyncio\nopen('up', 'w').write('1')\nasyncio.run(asyncio.sleep(600))")
    noted(tmp_path, "up")
    assert scrape(lambda figures: "stalled_seconds" not in figures.names)("job_running") == 1


def test_a_paused_job_without_steps_is_not_called_stalled(start, scrape, tmp_path):
    start("import time\nopen('up', 'w').write('1')\ntime.sleep(600)", "--paused")
    noted(tmp_path, "up")
    figures = scrape()
    assert figures("job_running") == 1 and "stalled_seconds" not in figures.names


def test_ranks_that_wait_for_a_late_one_and_then_for_a_missing_one(
    start, scrape, spawn, tracewick, tmp_path
):
    pytest.importorskip("torch")
    start(
        """
        import json, multiprocessing, time, torch, tracewick
        import torch.distributed as dist

        def main(rank):
            store = dist.FileStore("store", 2)
            dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
            loader = torch.utils.data.DataLoader(range(99), num_workers=1)
            waited = 0
            for step, batch in enumerate(loader):
                if rank == 1:
                    time.sleep(600 if step == 10 else 0.05)
                began = time.monotonic()
                if step == 10:
                    with open("truth", "w") as file:
                        json.dump([waited, began], file)
                dist.all_reduce(batch)
                waited += time.monotonic() - began
                tracewick.step()

        for rank in range(2):
            multiprocessing.get_context("fork").Process(target=main, args=(rank,)).start()
        """
    )
    waited, began = noted(tmp_path, "truth")
    figures = assert_stalled_since(began, scrape, rank=0)
    assert [labels["rank"] for labels, _ in figures.all("process_info")] == ["0", "1"]
    assert figures("missing_ranks") == 1 and figures("unseen_ranks") == 0
    waiting = figures("waiting_seconds", rank=0)
    assert waiting == approx(stalled(figures, rank=0), abs=0.5)
    assert [value for _, value in figures.all("missing_seconds")] == [0, waiting]
    assert figures("waiting_seconds", rank=1) == 0
    assert figures("collectives_total", rank=0, group=0) == 11
    assert figures("collective_wait_seconds_total", rank=0, group=0) == approx(waited, rel=0.2)
    assert figures("split_seconds_total", rank=0, part="collective") == approx(waited, rel=0.2)
    assert figures("split_seconds_total", rank=0, part="data") > 0

    command = tracewick.executable, "status", "--watch", "job.wick"
    lines = iter(spawn(*command, stdout=subprocess.PIPE, text=True).stdout)

    def table(title):
        next(line for line in lines if line == f"2 ranks, split since {title}\n")
        return [next(lines) for _ in range(4)]

    header, first, _, missing = table("the start")
    assert "coll. wait" in header and "%" in first and missing == "  missing: rank 1\n"
    assert "%" not in table("the last refresh")[1]
    figures.check()


def test_a_restarted_rank_keeps_its_series_and_its_counts(start, scrape, tmp_path):
    start(
        """
        import os, subprocess, sys, time, tracewick

        if not sys.argv[1:]:
            for attempt in "12":
                subprocess.run([sys.executable, "job.py", attempt], env={**os.environ, "RANK": "0"})
        else:
            for _ in range(7 if sys.argv[1] == "1" else 2):
                time.sleep(0.02)
                tracewick.step()
            assert sys.argv[1] == "2"
            open("up", "w").write("1")
            time.sleep(600)
        """
    )
    eventually((tmp_path / "up").exists)
    figures = scrape()
    assert (figures("steps_total", rank=0), figures("restarts_total")) == (9, 1)
    assert figures("step_seconds_total") >= 8 * 0.02
    assert (figures("job_running"), figures("job_failed"), figures("process_failed")) == (1, 0, 0)


FORKING = """
    import os, sys, time, tracewick

    for number in range(40):
        if os.fork() == 0:
            for _ in range(3):
                time.sleep(0.001)
                tracewick.step()
            sys.exit()
        os.wait()
"""


def test_ended_processes_without_ranks_are_bounded_and_watched_compactly(start, scrape, tracewick):
    start(FORKING).wait()
    assert [value for _, value in scrape().all("steps_total")] == [3] * 32
    lines = tracewick("status", "--watch", "job.wick").stdout.strip().splitlines()
    titles = [line.split("  ")[0] for line in map(str.strip, lines[4:])]
    assert lines[2] == "32 processes, split since the start"
    assert titles == ["least", "median", "most", "least in", "most in"]
    assert tracewick("status", "job.wick").stdout == "41 processes: 41 exited\n"


def test_equal_pids_and_strange_names_stay_apart_and_stay_text(tracewick, tmp_path):
    (tmp_path / "job.py").write_text("import tracewick\ntracewick.step()")
    tracewick("run", "-o", "job.wick", "job.py")
    (file,) = (tmp_path / "job.wick").glob("*.rec")
    for number, host in enumerate([b'a"} 1\nup{b="\\', b"\x1b[2J", b"\\x1b[2J"]):
        data = bytearray(file.read_bytes())
        data[HOST_OFFSET : HOST_OFFSET + len(host) + 1] = host + b"\0"
        data[BOOT_ID_OFFSET] = ord("x") + number
        file.with_name(f"{number}.rec").write_bytes(data)
    figures = Scrape(tracewick("metrics", "job.wick", "--name", os.fsdecode(b'"\xff\n')).stdout)
    infos = [labels for labels, _ in figures.all("process_info")]
    assert {labels["host"] for labels in infos} == {
        os.uname().nodename,
        'a"} 1\nup{b="\\',
        "\\x1b[2J",
    }
    assert {labels["trace"] for labels in infos} == {'"\\udcff\n'}
    assert len(figures.all("steps_total")) >= 3 and "\x1b" not in figures.text
    figures.check()


def test_a_recording_of_the_first_release_has_only_what_it_knows(scrape, tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.tar.gz", tmp_path, filter="data")
    figures = scrape(trace="format-1.wick")
    assert (figures("job_running"), figures("job_failed"), figures("missing_ranks")) == (0, 1, 1)
    assert figures("steps_total", rank=0) > 0 and figures("recent_step_seconds", rank=0) > 0
    assert not figures.names & {"split_seconds_total", "step_seconds_total", "median_step_seconds"}
    figures.check()


def test_an_imported_trace_has_only_what_it_knows(scrape, tmp_path):
    step = {"ph": "X", "cat": "user_annotation", "pid": 1, "tid": 1, "dur": 2000}
    events = [{**step, "name": f"ProfilerStep#{50 + at}", "ts": 2000 * at} for at in range(4)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    figures = scrape(trace="trace.json")
    assert (figures("steps_total"), figures("recent_step_seconds")) == (4, 0.002)
    always = {"updated_timestamp_seconds", "trace_readable", "process_info"}
    assert figures.names == {"steps_total", "recent_step_seconds", *always}


def test_no_counter_falls_between_the_readings_of_a_live_job(start, keep, tmp_path):
    start(OBEDIENT)
    keep()
    file, versions = tmp_path / "job.prom", {}

    def has_enough():
        figures = Scrape(file.read_text() if file.exists() else "")
        if figures("steps_total"):
            versions[figures("updated_timestamp_seconds")] = figures.series
        return len(versions) >= 8

    eventually(has_enough)
    readings = list(versions.values())
    for series in (one for one in readings[0] if one[0].endswith("_total")):
        values = [reading[series] for reading in readings if series in reading]
        assert values == sorted(values), series


def test_the_manual_lists_every_metric_and_no_other():
    cells = re.findall(r"^\| (`.*?) \|", MANUAL.partition("## The metrics")[2], re.M)
    assert {name for cell in cells for name in re.findall(r"`(\w+)`", cell)} == set(HELP)
