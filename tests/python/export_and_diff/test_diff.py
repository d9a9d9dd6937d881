"""`tracewick diff`, on runs whose times are drawn from known distributions."""

import random

import pytest
from timelines import event, kernel, write_trace

KINDS = ("functions", "operators", "kernels", "others")
FORWARD = "/old/site-packages/net/model.py(10): forward"
USUAL = {FORWARD: 3000, "aten::mm": 5000, **{f"aten::op{n}": 200 for n in range(30)}}


def steps_of(times, count=12, seed=0, spread=0.03, stall=None):
    """In each step every name runs once, for about its time in microseconds."""
    luck, events, now = random.Random(seed), [], 0
    for step in range(count):
        start = now
        for name, time in times.items():
            length = round(time * luck.gauss(1, spread) * (30 if (step, name) == stall else 1))
            events.append(
                event("cpu_op" if "aten" in name else "python_function", name, now, length)
            )
            now += length
        events.append(event("user_annotation", f"ProfilerStep#{step}", start, now - start))
    return events


def changes(document):
    return {
        row["name"]: row["change_ns"] for kind in KINDS for row in document[kind] if row["changed"]
    }


@pytest.fixture
def runs(tmp_path):
    return lambda before, after: (
        write_trace(tmp_path / "before.json", before),
        write_trace(tmp_path / "after.json", after),
    )


def test_the_same_program_reports_next_to_nothing(tracewick, runs):
    alarms = []
    for seed in range(10):
        pair = runs(steps_of(USUAL, 8, seed, 0.2), steps_of(USUAL, 50, seed + 100, 0.2))
        alarms += changes(tracewick.json("diff", *pair))
    assert len(alarms) <= 1  # Of 320 comparisons.


def test_changes_are_found_and_ranked(tracewick, runs):
    after = {**USUAL, FORWARD: 5000, "aten::mm": 4000, "aten::new": 500}
    pair = runs(steps_of(USUAL), steps_of(after, 45, seed=1))
    document = tracewick.json("diff", *pair)
    expected = {"forward": 2e6, "aten::mm": -1e6, "aten::new": 5e5}
    assert changes(document) == pytest.approx(expected, rel=0.15)
    assert document["summary"]["change_ns"] == pytest.approx(1.5e6, rel=0.15)
    text = tracewick("diff", *pair).stdout
    assert "slower" in text.splitlines()[0]
    assert text.index("forward") < text.index("aten::mm") < text.index("aten::new")


def test_a_stall_counts_in_full_and_hides_no_other_change(tracewick, runs):
    after = steps_of({**USUAL, FORWARD: 4000}, seed=1, stall=(5, "aten::mm"))
    found = changes(tracewick.json("diff", *runs(steps_of(USUAL), after)))
    assert found == pytest.approx({"forward": 1e6, "aten::mm": 29 * 5e6 / 12}, rel=0.15)


def test_functions_are_followed_when_they_move(tracewick, runs):
    def program(root, shift, script, address):
        return {
            f"{root}/net/model.py({10 + shift}): forward": 1000,
            f"{root}/net/model.py({50 + shift}): forward": 4000,
            f"{root}/loss/model.py({10 + shift}): forward": 9000,
            f"{script}(3): main": 2000,
            f"<built-in method mm of type object at {address}>": 500,
        }

    before = steps_of(program("/old/lib", 0, "a.py", "0x7f00"), spread=0)
    after = steps_of(program("/new/env/lib64", 35, "b.py", "0x55aa"), spread=0)
    functions = tracewick.json("diff", *runs(before, after))["functions"]
    assert [row["change_ns"] for row in functions] == [0] * 5


def test_a_slower_machine_blames_no_name(tracewick, runs):
    slower = {name: 1.3 * time for name, time in USUAL.items()}
    document = tracewick.json("diff", *runs(steps_of(USUAL), steps_of(slower, seed=1)))
    assert document["summary"]["changed"]
    assert document["summary"]["host_drift"] == pytest.approx(0.3, abs=0.03)
    assert changes(document) == {}


def test_a_failed_gate_says_whether_to_suspect_the_machine(tracewick, runs):
    everything = {name: 1.3 * time for name, time in USUAL.items()}
    busier = {name: 1.2 * time for name, time in USUAL.items()} | {FORWARD: 5400}
    for after, is_suspect in (everything, True), (busier, False):
        pair = runs(steps_of(USUAL), steps_of(after, seed=1))
        result = tracewick("diff", *pair, "--fail-above", "5%", status=1)
        for text in result.stdout.splitlines()[1], result.stderr:
            assert ("suspect the machine" in text) == is_suspect


def test_tiny_calls_that_slowed_beside_a_function_do_not_excuse_it(tracewick, runs):
    tiny = {f"aten::op{n}": 5 for n in range(30)}
    after = {FORWARD: 6000, "aten::mm": 5000, **dict.fromkeys(tiny, 11)}
    document = tracewick.json("diff", *runs(steps_of(USUAL | tiny), steps_of(after, seed=1)))
    assert document["summary"]["host_drift"] < 0.05
    assert list(changes(document)) == ["forward"]


def test_a_slowdown_in_mid_run_is_not_its_own_noise(tracewick, runs):
    def run(late_time):
        luck, events, now = random.Random(late_time), [], 0
        for step in range(400):
            length = round(luck.gauss(late_time if step >= 260 else 8000, 100))
            events.append(event("python_function", "/project/train.py(3): read", now, length))
            events.append(event("user_annotation", f"ProfilerStep#{step}", now, length))
            now += length
        return events

    pair = runs(run(8000), run(16_000))
    document = tracewick.json("diff", *pair, "--fail-above", "5%", status=1)
    assert changes(document) == {"read": pytest.approx(2_800_000, rel=0.02)}
    assert document["summary"]["noise_ns"] < 400_000


def test_device_work_belongs_to_the_step_of_its_launch(tracewick, runs):
    def run(length):
        events = []
        for step in range(4):
            events += (
                event("user_annotation", f"ProfilerStep#{step}", 100 * step, 100),
                event("cuda_runtime", "cudaLaunchKernel", 100 * step, 5, correlation=step + 1),
                kernel("gemm", 1000 + 100 * step, length, correlation=step + 1),
            )
        return events

    assert changes(tracewick.json("diff", *runs(run(40), run(70)))) == {"gemm": 30_000}


def test_more_ranks_are_not_more_time(tracewick, tmp_path):
    write_trace(tmp_path / "one.json", steps_of(USUAL))
    for rank in range(3):
        write_trace(tmp_path / "three" / f"{rank}.json", steps_of(USUAL, seed=rank + 1), rank)
    document = tracewick.json("diff", "one.json", "three")
    assert changes(document) == {}
    assert document["functions"][0]["after_ns"] == pytest.approx(3e6, rel=0.03)


def test_a_worker_is_compared_by_the_steps_of_its_job(tracewick, tmp_path):
    for name, time in (("before", 100), ("after", 400)):
        write_trace(tmp_path / name / "main.json", steps_of({"aten::mm": 1000}, spread=0))
        work = [event("cpu_op", "aten::stack", 1000 * n, time, pid=5, tid=5) for n in range(12)]
        write_trace(tmp_path / name / "worker.json", work)
    row = tracewick.json("diff", "before", "after")["operators"][0]
    assert (row["name"], row["change_ns"], row["background"]) == ("aten::stack", 300_000, True)


def test_what_one_run_did_not_record_is_not_compared(tracewick, runs):
    pair = runs(steps_of({"aten::mm": 10}), steps_of({"aten::mm": 10, FORWARD: 5}))
    document = tracewick.json("diff", *pair)
    assert document["not_compared"] == [{"kind": "functions", "only_in": "after"}]
    assert document["functions"] == []


def test_without_steps_totals_are_compared(tracewick, runs):
    pair = runs([event("cpu_op", "aten::mm", 0, 100)], [event("cpu_op", "aten::mm", 0, 120)])
    document = tracewick.json("diff", *pair)
    assert (document["summary"]["basis"], document["summary"]["noise_ns"]) == ("total", None)
    assert changes(document) == {"aten::mm": 20_000}
    assert "Noise is unknown" in tracewick("diff", *pair, "--fail-above", "10%", status=1).stdout
    tracewick("diff", *pair, "--fail-above", "20%")


@pytest.mark.parametrize(
    ("factor", "spread", "status", "words"),
    [
        (1.2, 0.01, 1, "gate failed"),
        (1.03, 0.001, 0, "within the limit"),
        (0.5, 0.01, 0, "faster"),
        (1.1, 0.3, 0, "not told apart from the noise"),
    ],
)
def test_the_gate_needs_both_the_limit_and_the_noise(
    tracewick, runs, factor, spread, status, words
):
    pair = runs(*(steps_of({"aten::mm": 1000 * one}, 5, 0, spread) for one in (1, factor)))
    assert words in tracewick("diff", *pair, "--fail-above", "5%", status=status).stderr


def test_unusable_input_and_wrong_usage(tracewick, runs):
    before, after = runs(steps_of(USUAL), [])
    assert "missing.json" in tracewick("diff", before, "missing.json", status=1).stderr
    assert "after.json" in tracewick("diff", before, after, status=1).stderr
    tracewick("diff", before, before, "--fail-above", "0.05", status=2)


def test_one_call_of_a_new_function_is_no_accident(tracewick, runs):
    usual = {"/project/train.py(3): forward": 10_000}
    after = steps_of(usual, 200, seed=1, spread=0.01)
    end = after[-1]["ts"] + after[-1]["dur"]
    after[-1]["dur"] += 170_000
    after.append(event("python_function", "/project/train.py(9): checkpoint", end, 170_000))
    pair = runs(steps_of(usual, 200, spread=0.01), after)
    assert list(changes(tracewick.json("diff", *pair))) == ["checkpoint"]
    tracewick("diff", *pair, "--fail-above", "5%", status=1)


def test_a_run_that_failed_leads_and_fails_the_gate(tracewick, tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys, tracewick\nfor _ in range(20): tracewick.step()\n1 / int(sys.argv[1])\n"
    )
    tracewick("run", "-o", "good.wick", "job.py", "1")
    tracewick("run", "-o", "bad.wick", "job.py", "0", status=1)
    result = tracewick("diff", "good.wick", "bad.wick", "--fail-above", "99%", status=1)
    assert result.stdout.startswith("The run after failed")
    assert result.stderr.endswith("gate failed: the run after failed\n")
    tracewick("diff", "bad.wick", "bad.wick", "--fail-above", "5%")


@pytest.mark.parametrize(
    ("after", "is_change"), [((140, 141, 139), True), ((100, 220, 99), False)], ids=["all", "one"]
)
def test_rare_calls_that_all_got_slower_are_no_stalls(tracewick, runs, after, is_change):
    def run(milliseconds):
        events, now = [], 0
        for step in range(100):
            start, now = now, now + 15_000 + step % 3
            events.append(event("python_function", "/job/train.py(3): train", start, now - start))
            if step % 33 == 30:
                length = 1000 * milliseconds[step // 33]
                events.append(event("python_function", "/job/train.py(9): evaluate", now, length))
                now += length
            events.append(event("user_annotation", f"ProfilerStep#{step}", start, now - start))
        return events

    pair = runs(run((100, 101, 99)), run(after))
    diff = tracewick.json("diff", *pair, "--fail-above", "5%", status=int(is_change))
    assert list(changes(diff)) == ["evaluate"] * is_change


def test_a_shape_that_both_runs_share_is_no_noise(tracewick, runs):
    def run(extra, seed):
        luck, events, now = random.Random(seed), [], 0
        for step in range(300):
            length = round((1000 + 400 * (step // 100) + extra) * luck.gauss(1, 0.02))
            events.append(event("user_annotation", f"ProfilerStep#{step}", now, length))
            now += length
        return events

    tracewick("diff", *runs(run(0, 1), run(0, 2)), "--fail-above", "1%")
    tracewick("diff", *runs(run(0, 1), run(150, 2)), "--fail-above", "5%", status=1)
