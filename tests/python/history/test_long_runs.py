"""Runs that outlive even the rings of their steps and collectives."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from rows import pick

MS = 1_000_000
MOST_ROWS = 516


@pytest.fixture
def run(tracewick, tmp_path):
    def run(source, *options, name="job"):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        result = tracewick("run", "-o", f"{name}.wick", *options, f"{name}.py")
        return result, f"{name}.wick"

    return run


def test_every_step_counts_after_its_mark_is_overwritten(tracewick, run):
    result, trace = run("""
        import time, tracewick
        def checkpoint(): time.sleep(0.4)
        for step in range(600_000):
            if step == 1234: checkpoint()
            tracewick.step()
    """)
    assert "600,000 steps" in result.stderr and "milestones_overwritten" in result.stderr
    text = tracewick("report", "--all", trace).stdout
    assert "600,000 steps: median" in text and "(step 1234)" in text and "in checkpoint" in text
    query = "select count(*) n, sum(steps) steps, max(max_ns) most from history"
    (row,) = tracewick.json("query", trace, query)
    assert (row["n"] <= MOST_ROWS, row["steps"]) == (True, 600_000) and row["most"] >= 400 * MS


def test_pauses_count_after_their_marks_are_overwritten(tracewick, run):
    result, trace = run(
        """
        import time, tracewick
        paused = 0
        for steps in (1, 1, 100_000):
            tracewick.resume()
            time.sleep(0.1)
            tracewick.pause()
            start = time.monotonic_ns()
            time.sleep(0.3)
            for _ in range(steps):
                tracewick.step()
            paused += time.monotonic_ns() - start
        print(paused)
        """,
        *("--max-size", "1M"),
    )
    assert "milestones_overwritten" in result.stderr
    (gaps,) = tracewick.json("query", trace, "select * from gaps")
    assert (gaps["kind"], gaps["count"]) == ("paused", 3)
    assert 0.99 * int(result.stdout) <= gaps["total_ns"] <= gaps["recording_ns"] - 299 * MS


@pytest.mark.parametrize("writes", ["mapped", "buffered"])
def test_the_history_survives_a_kill_at_any_moment(tracewick, tmp_path, writes):
    """The job writes how many steps it has ended, and is killed while rows merge or not."""
    (tmp_path / "job.py").write_text(
        "import itertools, os, tracewick\n"
        "with tracewick.trace('job.wick', max_size='64K'):\n"
        "    for step in itertools.count(1):\n"
        "        tracewick.step()\n"
        "        if step == int(os.environ['READY']): print(flush=True)\n"
    )
    for attempt, ready in enumerate((20, 510, 1020, 4090, 65_500)):
        folder = tmp_path / str(attempt)
        folder.mkdir()
        variables = os.environ | {"READY": str(ready), "TRACEWICK_WRITES": writes}
        with subprocess.Popen(
            [sys.executable, "../job.py"], cwd=folder, env=variables, stdout=subprocess.PIPE
        ) as job:
            job.stdout.readline()
            if writes == "buffered":
                time.sleep(1.5)
            job.send_signal(signal.SIGKILL)
        query = "select first_step, steps from history order by 1"
        rows = tracewick.json("query", folder / "job.wick", query)
        ends = [row["first_step"] + row["steps"] for row in rows]
        assert [row["first_step"] for row in rows] == [0, *ends[:-1]]
        assert ends[-1] >= ready and len(rows) <= MOST_ROWS + 1
        if writes == "buffered":
            break


def test_a_job_without_steps_gets_stretches_of_time(tracewick, run):
    source = """
        import gc, sys, time
        def prepare(seconds): time.sleep(seconds)
        def leaf(): pass
        def tail():
            for _ in range(300_000): leaf()
        prepare({})
        held = bytearray(b"x") * 100_000_000
        time.sleep(0.3)
        tail()
    """
    _, before = run(source.format(0.1), "--max-size", "64K", name="before")
    _, after = run(source.format(1.5), "--max-size", "64K", name="after")
    report = tracewick.json("report", after)
    rows = report["history"]
    assert len(rows) >= 2 and set(pick(rows, "first_step", "steps")) == {(None, 0)}
    assert sum(row["duration_ns"] for row in rows) == report["processes"][0]["duration_ns"]
    assert rows[-1]["resident_bytes"] > rows[0]["resident_bytes"] + 90_000_000
    assert report["time_split"][0]["duration_ns"] > 1700 * MS
    assert ("hot_spot", "prepare") in pick(report["culprits"], "kind", "name")
    changed = tracewick.json("diff", before, after)["functions"][0]
    assert (changed["name"], changed["change_ns"]) == ("prepare", pytest.approx(1400 * MS, rel=0.1))


def test_a_servers_idling_is_known_after_its_events_are_gone(tracewick, run):
    _, trace = run(
        """
        import threading, time, tracewick
        def leaf(): pass
        def prefill(): time.sleep(0.2)
        for request in range(150):
            threading.Event().wait(0.5 if request == 20 else 0.001)
            if request == 40: prefill()
            for _ in range(3000): leaf()
            time.sleep(0.002)
            tracewick.step()
        """,
        *("--max-size", "64K", "--snapshot-size", "0"),
    )
    report = tracewick.json("report", trace)
    assert pick(report["loops"], "slowest_step") == [(40,)]
    assert not report["steps"][20]["slow"] and report["history"][20]["idle_ns"] >= 490 * MS
    assert pick(report["culprits"], "kind", "name") == [("slowest_step", "prefill")]


RANKS = """
    import os, sys, time, torch, torch.distributed as dist, tracewick
    def first_day(): time.sleep(0.02)
    def leaf(): pass
    rank = int(os.fork() == 0)
    store = dist.FileStore("store", 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
    own, _ = dist.new_subgroups(1)
    tensors = [torch.ones(1) for _ in range(20)]
    for step in range(140):
        if rank == 1 and step < 50: first_day()
        if rank == 1 and step == 70: time.sleep(0.3)
        if step == 100:
            for _ in range(140_000): own.allreduce(tensors[:1]).wait()
            store.set(f"done{rank}", "")
            store.wait(["done0", "done1"])  # So that neither is late for that.
        for _ in range(2000): leaf()
        time.sleep(0.004)
        for work in [dist.all_reduce(one, async_op=True) for one in tensors]: work.wait()
        tracewick.step()
    dist.destroy_process_group()
    os.wait() if rank == 0 else os._exit(0)
"""


@pytest.mark.parametrize("size", ["256M", "1M"])
def test_overwritten_collectives_are_unknown_and_still_counted(tracewick, run, size):
    result, trace = run(RANKS, "--max-size", size)
    assert "collectives_overwritten" in result.stderr
    report = tracewick.json("report", trace)
    assert report["collective_mismatches"] == report["open_collectives"] == []
    assert set(pick(report["groups"], "group_ranks", "calls", "unmatched")) == {
        *(("0-1", 2800, 0), ("0", 140_000, 0), ("1", 140_000, 0))
    }
    assert ("0-1", 4, 2800) in pick(report["collectives"], "group_ranks", "bytes", "calls")
    (late,) = (row for row in report["stragglers"] if row["last_step"] is not None)
    assert (late["rank"], late["name"]) == (1, "first_day") and abs(late["last_step"] - 49) < 5
    assert late["delay_ns"] == pytest.approx(20 * MS, rel=0.3)
    waited = [row for row in report["history"] if row["rank"] == 0 and 0 < row["first_step"] < 50]
    assert sum(row["collective_ns"] for row in waited) > 49 * 15 * MS
    assert {row["estimated"] for row in report["history_waits"] if row["first_step"] < 50} >= {True}


def test_a_call_that_a_kill_ends_has_its_whole_length(tracewick, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, time\n"
        "def leaf(): pass\n"
        "def main():\n"
        "    time.sleep(1)\n"
        "    for _ in range(100_000): leaf()\n"
        "    os.kill(os.getpid(), 9)\n"
        "main()\n"
    )
    tracewick("run", "-o", "job.wick", "--max-size", "64K", "job.py", status=-signal.SIGKILL)
    calls = tracewick.json("report", "job.wick")["open_calls"]
    assert [(row["name"], row["duration_ns"] > 1000 * MS) for row in calls] == [
        ("<module>", True),
        ("main", True),
    ]
    tracewick("export", "job.wick", "-o", "exported.json")
    assert tracewick.json("report", "exported.json")["open_calls"] == calls


def test_a_diff_gives_no_false_figure_for_names_that_the_history_lacks(tracewick, run):
    """Sixty functions cost alike, so that each is among the costliest in only some rows."""
    _, trace = run(
        """
        import time, tracewick
        def leaf(): pass
        def audit(): time.sleep(0.02)
        source = "def f{}():\\n end = now() + 4e-5\\n while now() < end: pass"
        now = time.perf_counter
        for number in range(60): exec(compile(source.format(number), __file__, "exec"))
        for step in range(400):
            for _ in range(500): leaf()
            for number in range(60): globals()[f"f{number}"]()
            if step >= 300: audit()
            tracewick.step()
        """,
        *("--max-size", "128K", "--snapshot-size", "0"),
    )
    diff = tracewick.json("diff", trace, "--before-steps", "1-299", "--after-steps", "300-399")
    assert pick(diff["functions"][:1], "name", "changed") == [("audit", True)]
    for row in diff["functions"]:
        # A function that other load has stalled for long may stand out, and rightly.
        if row["name"].startswith("f") and abs(row["change_ns"]) < 300_000:
            assert min(row["before_ns"], row["after_ns"]) > 30_000, row


def test_no_function_is_blamed_for_more_than_an_overwritten_step_lost(tracewick, run):
    _, trace = run(
        """
        import time, tracewick
        def leaf(): pass
        def forward(): time.sleep(0.002)
        def save(): time.sleep(0.5)
        for step in range(1100):
            for _ in range(300): leaf()
            forward()
            if step == 250: save()
            tracewick.step()
        """,
        *("--max-size", "64K", "--snapshot-size", "0"),
    )
    report = tracewick.json("report", trace)
    (row,) = (row for row in report["culprits"] if row["kind"] == "slowest_step")
    assert (row["name"], row["duration_ns"]) == ("save", pytest.approx(500 * MS, rel=0.1))
    assert row["duration_ns"] <= row["whole_ns"] - 2 * MS


SPIN = """
        import time, tracewick
        def spin(name):
            scope = {"now": time.perf_counter}
            body = f"def {name}(ms):\\n end = now() + ms / 1e3\\n while now() < end: pass"
            exec(compile(body, __file__, "exec"), scope)
            return scope[name]
        def tiny(): pass
        def churn(calls):
            for _ in range(calls): tiny()
"""


def test_the_cost_of_recording_is_neither_a_slowdown_nor_the_jobs_memory(tracewick, run):
    source = """
        for step in range(600):
            if step == 300: tracewick.resume()
            churn(40_000)
            tracewick.step()
    """
    _, trace = run(SPIN + source, "--paused")
    report = tracewick.json("report", trace)
    assert not [row for row in report["changes"] if abs(row["step"] - 300) < 3]
    sizes = [row["resident_bytes"] for row in report["history"]]
    assert max(sizes) - min(sizes) < 8 * 2**20  # The ring has grown by 70 MiB.


def test_ranges_and_folded_stacks_of_overwritten_steps(tracewick, run):
    source = """
        augment = spin("augment")
        def checkpoint(): time.sleep(0.1)
        for step in range(2500):
            augment(0.5)
            churn(300)
            if 1300 <= step < 2400 and step % 100 == 0: checkpoint()
            tracewick.step()
    """
    _, trace = run(SPIN + source, "--max-size", "256K", "--snapshot-size", "0")

    def compared(before, after):
        diff = tracewick.json("diff", trace, "--before-steps", before, "--after-steps", after)
        return {row["name"]: row for row in diff["functions"]}

    new = compared("100-1199", "1300-2399")["checkpoint"]
    assert new["changed"] and new["after_ns"] >= 0.9 * MS
    between = compared("1301-1399", "1401-1499")
    assert "checkpoint" not in between and between["augment"]["after_calls"] == pytest.approx(
        1, 0.1
    )
    # One checkpoint lies in a row that reaches beyond its range, and the other does not.
    at_edge = compared("1450-1549", "1501-1600")["checkpoint"]
    assert min(at_edge["before_ns"], at_edge["after_ns"]) >= 0.9 * MS
    assert "augment" not in compared("1301-1399", "1400-1400")

    tracewick("export", trace, "-o", "out.folded")
    lines = (tracewick.folder / "out.folded").read_text().splitlines()
    ends = [line.rpartition(";")[2] for line in lines]
    folded = sum(int(end.split()[-1]) for end in ends if end.startswith("augment "))
    assert (folded, "augment") in pick(
        tracewick.json("report", trace)["functions"], "raw_self_ns", "name"
    )
