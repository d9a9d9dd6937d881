"""Real jobs without torch. A sleep lasts at least as long as asked, and may last far longer."""

import json
import subprocess
import sys
import textwrap

import pytest
from rows import pick

MS = 1_000_000


@pytest.fixture
def record(tracewick, tmp_path):
    def record(source, *arguments, name="job.wick", launcher=()):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        command = [*launcher, tracewick.executable, "run", "-o", name, "job.py", *arguments]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
        return name

    return record


def words(result):
    return " ".join(result.stdout.split())


def test_a_gate_fails_for_work_in_every_tenth_step(tracewick, record):
    job = """
    import sys, time, tracewick
    def train(): time.sleep(0.01)
    def evaluate(): time.sleep(float(sys.argv[1]))
    tracewick.step()
    for step in range(50):
        train()
        if step % 10 == 5: evaluate()
        tracewick.step()
    """
    pair = record(job, "0", name="before.wick"), record(job, "0.4", name="after.wick")
    diff = tracewick.json("diff", *pair, "--fail-above", "5%", status=1)
    summary = diff["summary"]
    assert (summary["before_steps"], summary["after_steps"]) == (50, 50)
    assert summary["after_ns"] >= 50 * MS
    assert summary["after_ns"] - summary["after_median_ns"] > 30 * MS
    top = diff["functions"][0]
    assert (top["name"], top["changed"]) == ("evaluate", True) and top["after_ns"] >= 40 * MS
    text = words(tracewick("diff", *pair))
    assert "slower" in text and "median" in text
    tracewick("diff", *reversed(pair), "--fail-above", "5%")


def test_recordings_of_two_containers_with_one_pid_stay_apart(tracewick, record):
    launcher = ["unshare", "--pid", "--fork"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a pid namespace")
    job = """
    import sys, time, tracewick
    for step in range(int(sys.argv[1])):
        time.sleep(0.005 * int(sys.argv[1]))
        tracewick.step()
    """
    traces = [record(job, steps, name=f"{steps}.wick", launcher=launcher) for steps in ("4", "9")]
    short, long = sorted(tracewick.json("report", *traces)["loops"], key=lambda row: row["steps"])
    assert short["pid"] == long["pid"] and short["process"] != long["process"]
    assert (short["steps"], long["steps"]) == (4, 9)
    assert short["median_ns"] >= 20 * MS and long["median_ns"] >= 45 * MS
    text = tracewick("report", "--all", *traces).stdout
    assert all(f"pid {row['pid']} [process {row['process']}]" in text for row in (short, long))


IDLE_LOOP = """
import asyncio
def parse():
    total = 0
    for number in range(3_000_000): total += number
async def main():
    await asyncio.sleep(1)
    parse()
asyncio.run(main())
"""


@pytest.mark.parametrize("recorder", ["tracewick", "viztracer"])
def test_an_idle_event_loop_is_not_the_hot_spot(tracewick, record, tmp_path, recorder):
    if recorder == "tracewick":
        trace = record(IDLE_LOOP)
    else:
        (tmp_path / "job.py").write_text(IDLE_LOOP)
        command = [
            sys.executable,
            "-m",
            "viztracer",
            "--quiet",
            "-o",
            trace := "job.json",
            "job.py",
        ]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    report = tracewick.json("report", trace)
    assert [row["name"] for row in report["culprits"] if row["kind"] == "hot_spot"] == ["parse"]
    assert sum(row["self_ns"] for row in report["functions"] if row["idle"]) >= 900 * MS
    headline = tracewick("report", trace).stdout.split("\n\n")[0]
    assert "poll" not in headline and "select" not in headline


def test_gevents_hub_is_not_the_hot_spot(tracewick, record):
    job = """
        import gevent
        def parse():
            total = 0
            for number in range(10_000_000): total += number
        gevent.sleep(1.5)
        parse()
    """
    report = tracewick.json("report", record(job))
    assert [row["name"] for row in report["culprits"] if row["kind"] == "hot_spot"] == ["parse"]


def test_a_daemon_that_ends_with_its_parent_has_not_died(tracewick, record):
    trace = record("""
    import multiprocessing, time
    multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,), daemon=True).start()
    time.sleep(0.5)
    """)
    text = tracewick("report", trace).stdout
    assert "2 processes over" in text and "died" not in text


def test_a_thread_for_each_request(tracewick, record):
    trace = record("""
    import threading, time, tracewick
    def predict():
        total = 0
        for number in range(300_000): total += number
    def serve():
        predict()
        tracewick.step()
    for request in range(24):
        threading.Event().wait(0.5 if request % 8 == 4 else 0.02)
        (thread := threading.Thread(target=serve)).start()
        thread.join()
    """)
    report = tracewick.json("report", trace)
    assert pick(report["loops"], "steps", "changes_thread") == [(24, True)]
    assert report["findings"] == [] and {row["python_ns"] for row in report["steps"]} == {None}
    assert "the most time goes on predict" in tracewick("report", trace).stdout.splitlines()[0]


def test_a_server_that_waits_for_requests_is_not_slow(tracewick, record):
    """A request makes nine steps. The third comes after a long pause, and the fourth is slow."""
    trace = record("""
    import queue, threading, time, tracewick
    requests, answers = queue.Queue(), queue.Queue()
    def forward(seconds):
        time.sleep(seconds)
        tracewick.step()
    def client():
        for pause, prefill in [(0, 0.01), (0.1, 0.01), (1.1, 0.01), (0.1, 0.5), (0.1, 0.01)]:
            time.sleep(pause)
            requests.put(prefill)
            answers.get()
        requests.put(None)
    threading.Thread(target=client).start()
    while prefill := requests.get():
        forward(prefill)
        for _ in range(8): forward(0.01)
        answers.put(None)
    """)
    report = tracewick.json("report", trace)
    assert pick(report["loops"], "steps", "slowest_step") == [(45, 27)]
    idle = dict(pick(report["idle_steps"], "step", "idle_ns"))
    assert idle[18] >= 1000 * MS and set(idle) <= {0, 9, 18, 27, 36}
    (finding,) = report["findings"]
    assert finding["kind"] == "slow_step" and finding["evidence"].startswith("step 27 took")
    waited = sum(time for step, time in idle.items() if step)
    in_loop = sum(row["duration_ns"] for row in report["steps"][1:])
    assert 400 * MS < finding["at_stake_ns"] < in_loop - waited
    costs = {(row["kind"], row["name"]): row["total_ns"] for row in report["loop_costs"]}
    assert costs["idle", "<module>"] == pytest.approx(waited, rel=0.1)
    assert costs["function", "forward"] == pytest.approx(in_loop - waited, rel=0.1)
    assert "Regular work: <module>" not in tracewick("report", trace).stdout


def test_a_program_that_replaces_itself_three_times(tracewick, record, tmp_path):
    trace = record("""
    import os, sys, time
    count = int(os.environ.get("COUNT", 0))
    if count < 3:
        os.environ["COUNT"] = str(count + 1)
        os.execl(sys.executable, sys.executable, *sys.argv)
    def rest(): time.sleep(0.3)
    rest()
    """)
    report = tracewick.json("report", trace)
    processes = report["processes"]
    assert (len(processes), len({row["pid"] for row in processes})) == (4, 1)
    assert not any(row["failure"] for row in report["findings"])
    assert "rest" in tracewick("report", trace, "--html", "page.html").stdout
    assert "rest" in (tmp_path / "page.html").read_text()
    pytest.importorskip("duckdb")
    tracewick("export", trace, "-o", "tables.parquet")
    query = "select count(distinct process) as count from time_split"
    assert json.loads(tracewick("query", trace, query, "--json").stdout) == [{"count": 4}]
