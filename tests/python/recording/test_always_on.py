"""Totals beyond the ring, snapshots and pauses."""

import os
import subprocess
import sys
import time

import pytest

HISTORY_BYTES = 18 * 32768
TOOLS = """
    import os, subprocess, sys, threading, time, tracewick

    def tiny(): pass

    def churn(calls=100_000):
        for _ in range(calls):
            tiny()

    def command(name):
        launcher = os.path.join(os.path.dirname(sys.executable), "tracewick")
        subprocess.run([launcher, name, "trace0.wick"], check=True, env={})

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)
            tiny()
"""


def function(trace, name):
    (row,) = (row for row in trace.report["functions"] if row["name"] == name)
    return row


@pytest.mark.parametrize("writes", ["mapped", "buffered"])
def test_totals_are_exact_after_many_wraps(record, writes):
    trace = record(
        TOOLS
        + """
    def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

    def work():
        for _ in range(5):
            with tracewick.span("round"):
                fib(22)
                churn(20_000)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    start = time.perf_counter_ns()
    def alone(): time.sleep(0.2), churn()
    alone()
    print(time.perf_counter_ns() - start)
    """,
        *("--max-size", "192K"),
        env={**os.environ, "TRACEWICK_WRITES": writes},
    )
    assert trace.losses["ring_overwritten"] > 1_000_000
    counts = {name: trace.calls(name) for name in ("fib", "tiny", "churn", "work", "round")}
    assert counts == {"fib": 15 * 57_313, "tiny": 400_000, "churn": 16, "work": 3, "round": 15}
    fib, alone = function(trace, "fib"), function(trace, "alone")
    assert not fib["partial"]
    assert 0.9 * fib["raw_total_ns"] < fib["raw_self_ns"] <= fib["raw_total_ns"] * 1.001
    assert alone["raw_self_ns"] < alone["raw_total_ns"] < int(trace.result.stdout) * 1.001
    assert 0.199e9 < alone["self_ns"] <= alone["total_ns"] < alone["raw_total_ns"]
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 635_000


def test_totals_survive_a_kill(record):
    trace = record(
        TOOLS + "\n    churn(500_000)\n    os.kill(os.getpid(), 9)", "--max-size", "64K", status=-9
    )
    assert trace.calls("tiny") == 500_000


def test_an_export_of_a_wrapped_ring_has_its_totals_unless_it_is_cut(record, tracewick):
    trace = record(TOOLS + "\n    churn()", "--max-size", "64K")
    tracewick("export", trace.folder, "-o", "out.json")
    assert tracewick.json("report", "out.json")["functions"] == trace.report["functions"]
    tracewick("export", trace.folder, "-o", "cut.json", "--from", "1ms")
    assert all(row["partial"] for row in tracewick.json("report", "cut.json")["functions"])


def test_snapshots_outlive_the_ring(record, tracewick):
    trace = record(
        TOOLS
        + """
    def stall(): time.sleep(1.5)
    def before_call(): pass
    def before_command(): pass
    def fail(): raise KeyError
    def forgotten(): pass

    forgotten(); churn(1_000_000)
    for step in range(40):
        churn(2_000)
        if step == 30: stall()
        tracewick.step()
    churn(1_000_000)
    before_call(); tracewick.snapshot("by hand")
    thread = threading.Thread(target=fail); thread.start(); thread.join()
    time.sleep(1.1); churn(2_000_000)
    before_command(); command("snapshot"); time.sleep(0.3); churn(1_000_000)
    """,
        *("--max-size", "256K", "--snapshot-size", "8M"),
    )
    reasons = {row["reason"] for row in trace.report["snapshots"] if row["held_ns"]}
    assert reasons >= {
        "step 30 was slow",
        "by hand",
        "uncaught KeyError in a thread",
        "tracewick snapshot",
    }
    assert "damaged_chunks" not in trace.losses
    assert (trace.calls("tiny"), trace.calls("churn")) == (5_080_000, 44)
    assert trace.calls("<module>") >= 1 and not trace.open_calls()
    (slow,) = (row for row in trace.report["steps"] if row["step"] == 30)
    assert slow["python_ns"] >= 1.5e9
    assert "step 30 was slow" in tracewick("report", "--all", trace.folder).stdout
    tracewick("export", trace.folder, "-o", "out.folded")
    stacks = (tracewick.folder / "out.folded").read_text()
    held = "".join(line for line in stacks.splitlines() if ";(overwritten events);" not in line)
    assert all(name in held for name in ("stall", "before_call", "before_command", "fail"))
    assert "forgotten" not in held and "(overwritten events);forgotten" in stacks


def test_snapshots_have_their_own_limit_and_keep_the_slowest(record):
    trace = record(
        TOOLS
        + """
    for step in range(400):
        churn(10_000)
        time.sleep(1.5 if step == 50 else 0.02 if step % 20 == 0 else 0)
        tracewick.step()
    """,
        *("--max-size", "256K", "--snapshot-size", "512K"),
    )
    assert trace.losses["snapshots_cut"] and trace.calls("tiny") == 4_000_000
    assert trace.report["steps"][50]["python_ns"] >= 1.5e9
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 1.1 * 2**20 + HISTORY_BYTES


def test_a_range_of_steps(record):
    trace = record(
        TOOLS
        + """
    def body(): tiny()
    def main():
        for step in range(10):
            with tracewick.span(f"span {step}"):
                body()
            tracewick.step()
    main()
    """,
        *("--steps", "4-6"),
    )
    assert [call.callers for call in trace.named("tiny")] == [["<module>", "main", "body"]] * 3
    assert {row["name"] for row in trace.report["annotations"] if "span" in row["name"]} == {
        f"span {step}" for step in (4, 5, 6)
    }
    steps = trace.report["steps"]
    assert len(steps) == 10 and function(trace, "tiny")["partial"]
    assert [row["step"] for row in steps if row["python_ns"] is not None] == [4, 5, 6]


@pytest.mark.parametrize("writes", ["mapped", "buffered"])
def test_pausing_from_outside_and_inside(record, writes):
    trace = record(
        TOOLS
        + """
    is_paused = tracewick._recorder.poll_pause
    def first(): pass
    def second(): pass
    def third(): pass
    def fourth(): pass
    def in_child(): pass
    def all_four(): first(), second(), third(), fourth()

    all_four()
    if os.fork() == 0:
        in_child()
        wait_until(lambda: not is_paused())
        in_child()
        os._exit(0)
    time.sleep(0.3)
    command("resume"); os.wait(); wait_until(lambda: not is_paused())
    second()
    command("pause"); wait_until(is_paused)
    third()
    tracewick.resume(); fourth(); tracewick.pause(); fourth()
    """,
        "--paused",
        env={**os.environ, "TRACEWICK_WRITES": writes},
    )
    counts = [trace.calls(name) for name in ("first", "second", "third", "fourth", "in_child")]
    assert counts == [0, 1, 0, 1, 1]
    assert trace.only("second").callers == ["<module>"]
    assert "stack_repaired" not in trace.losses


def test_a_paused_job_without_events_notices_resume(tracewick, write, open_trace, tmp_path):
    script = write(
        """
        import os, time
        def tick(): pass
        print(flush=True)
        while not os.path.exists("done"):
            tick(); time.sleep(0.01)
        """
    )
    command = [tracewick.executable, "run", "-o", "t.wick", "--paused", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            assert open_trace("t.wick").calls("tick") == 0
            assert "recording paused" in tracewick("status", "t.wick").stdout
            tracewick("resume", "t.wick")
            deadline = time.monotonic() + 60
            while open_trace("t.wick").calls("tick") == 0:
                assert time.monotonic() < deadline
        finally:
            (tmp_path / "done").touch()


@pytest.mark.parametrize("option", [("--budget", "2"), ("--budget", "0%"), ("--steps", "5-3")])
def test_wrong_values(tracewick, write, option):
    assert repr(option[1]) in tracewick("run", *option, write(""), status=2).stderr


def test_attach(tracewick, write, open_trace, tmp_path):
    script = write(
        """
        import os, time
        def tick(): time.sleep(0.01)
        print(flush=True)
        while not os.path.exists("done"):
            tick()
        tick()
        """
    )
    with subprocess.Popen(
        [sys.executable, "-S", script], cwd=tmp_path, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        result = tracewick("attach", "-o", "t.wick", job.pid, status=None)
        again = tracewick("attach", "-o", "again.wick", job.pid, status=1)
        (tmp_path / "done").touch()
    assert job.returncode == 0
    if sys.version_info < (3, 14):
        assert "needs Python 3.14" in result.stderr
        return
    assert result.returncode == 0, result.stderr
    assert "recorded already" in again.stderr and not (tmp_path / "again.wick").exists()
    assert open_trace("t.wick").named("tick")[-1].callers == ["<module>"]
