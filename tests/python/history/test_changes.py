"""Which series of step times hold a change. The examples are seeded."""

import itertools
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from invariants import report_of
from rows import pick
from seeded import seeded

STEP_NS = 20_000_000
EPOCH_NS = 1_800_000_000 * 10**9
lengths = st.sampled_from([300, 500, 2000, 9000])
seeds = st.integers(0, 10**6)


def report_on(folder, factors, seed, noise=0.03):
    """Each step takes its factor times the usual, with some noise and a rare stall."""
    luck = random.Random(seed)
    times = [
        round(
            STEP_NS * factor * luck.lognormvariate(0, noise) * (8 if luck.random() < 0.004 else 1)
        )
        for factor in factors
    ]
    borders = list(itertools.accumulate(times, initial=EPOCH_NS))
    steps = [[number, *pair] for number, pair in enumerate(itertools.pairwise(borders))]
    process = {"pid": 1, "state": "exited", "start_ns": borders[0], "end_ns": borders[-1]}
    process["steps"] = {"source": "optimizer", "tid": 1, "list": steps}
    path = folder / "job.json"
    header = {"version": 1, "processes": [process]}
    path.write_text(json.dumps({"tracewick": header, "traceEvents": []}))
    return report_of(path)


@settings(seeded, max_examples=60)
@given(lengths, seeds, st.floats(0.2, 0.8), st.sampled_from([0.6, 1.2, 1.4, 3]))
def test_a_jump_is_found_at_its_step(tmp_path, count, seed, share, factor):
    first = round(count * share)
    report = report_on(tmp_path, [1] * first + [factor] * (count - first), seed)
    after = pytest.approx(STEP_NS * factor, rel=0.04)
    assert pick(report["changes"], "kind", "step", "before_ns", "after_ns") == [
        ("jump", pytest.approx(first, abs=3), pytest.approx(STEP_NS, rel=0.04), after)
    ]
    slowdowns = [row for row in report["findings"] if row["kind"] == "slowdown"]
    assert len(slowdowns) == (factor > 1)
    # Only the stalls are slow steps, however much slower the later ones all are.
    assert report["loops"][0]["slow_steps"] <= 5 + count // 100


@settings(seeded, max_examples=30)
@given(lengths, seeds)
def test_two_jumps_are_not_a_drift(tmp_path, count, seed):
    third = count // 3
    report = report_on(tmp_path, [1] * third + [1.4] * third + [1.8] * third, seed)
    assert pick(report["changes"], "kind", "step") == [
        ("jump", pytest.approx(step, abs=3)) for step in (third, 2 * third)
    ]


@settings(seeded, max_examples=60)
@given(lengths, seeds, st.sampled_from([0, 0.4]), st.sampled_from([0.3, 1, 4]))
def test_a_drift_is_found_with_its_start(tmp_path, count, seed, flat, growth):
    first = round(count * flat)
    ramp = [1 + growth * max(0, step - first) / (count - first) for step in range(count)]
    report = report_on(tmp_path, ramp, seed)
    assert pick(report["changes"], "kind", "step", "after_ns") == [
        (
            "drift",
            pytest.approx(first, abs=0.08 * count),
            pytest.approx(STEP_NS * (1 + growth), rel=0.05),
        )
    ]
    assert "grows steadily" in report["findings"][0]["text"]


@settings(seeded, max_examples=20)
@given(st.sampled_from([2000, 9000]), seeds)
def test_work_that_begins_to_come_every_few_steps_is_a_jump(tmp_path, count, seed):
    first = count // 2
    factors = [12 if step >= first and step % 20 == 0 else 1 for step in range(count)]
    assert pick(report_on(tmp_path, factors, seed)["changes"], "step", "after_ns") == [
        (pytest.approx(first, abs=0.04 * count), pytest.approx(1.55 * STEP_NS, rel=0.15))
    ]


RHYTHMS = {
    "none": lambda place: 1,
    "slow start of each epoch": lambda place: 30 if place == 0 else 1,
    "evaluation": lambda place: 0.4 if place > 0.8 else 1,
    "slower second half": lambda place: 1.5 if place > 0.5 else 1,
    "batches sorted by length": lambda place: 1 + place,
}


@settings(seeded, max_examples=300)
@given(
    lengths,
    seeds,
    st.sampled_from(sorted(RHYTHMS)),
    st.floats(2, 40),
    st.sampled_from([0.01, 0.1, 0.4]),
)
def test_noise_and_the_rhythm_of_epochs_are_no_change(tmp_path, count, seed, rhythm, epochs, noise):
    epoch = round(count / epochs)
    factors = [RHYTHMS[rhythm](step % epoch / epoch) for step in range(count)]
    assert report_on(tmp_path, factors, seed, noise)["changes"] == []


def test_a_passing_slowness_is_no_change(tmp_path):
    assert report_on(tmp_path, [1] * 400 + [2] * 200 + [1] * 400, seed=0)["changes"] == []


@settings(seeded, max_examples=20)
@given(seeds)
def test_an_earlier_slowness_does_not_hide_a_lasting_one(tmp_path, seed):
    factors = [1] * 100 + [1.4] * 170 + [1] * 210 + [1.4] * 720
    changes = report_on(tmp_path, factors, seed)["changes"]
    assert pick(changes, "step") == [(pytest.approx(480, abs=3),)]


@pytest.mark.parametrize("period", [50, 55])
def test_rare_work_is_given_its_true_cost(tmp_path, period):
    factors = [24 if step >= 600 and step % period == 0 else 1 for step in range(1200)]
    (change,) = report_on(tmp_path, factors, seed=1)["changes"]
    assert change["after_ns"] - change["before_ns"] == pytest.approx(
        23 * STEP_NS / period, rel=0.12
    )


def report_on_calls(folder, calls_of_step, count=1500):
    """`calls_of_step` gives the microseconds of each function that a step calls, or a list."""
    events, now = [], 0

    def add(category, name, start):
        times = {"ts": start, "dur": now - start}
        events.append({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, **times})

    for step in range(count):
        start = now
        for line, (name, times) in enumerate(calls_of_step(step).items(), 1):
            for time in times if isinstance(times, list) else [times]:
                now += round(time)
                if name.endswith("Backward0"):
                    add("cpu_op", name, now - round(time))
                else:
                    add("python_function", f"/project/train.py({line}): {name}", now - round(time))
        add("user_annotation", f"ProfilerStep#{step}", start)
    path = folder / "calls.json"
    path.write_text(json.dumps({"traceEvents": events}))
    return report_of(path)


def test_a_function_that_grew_is_the_cause_though_small_calls_grew_beside_it(tmp_path):
    def calls(step):
        small = {f"small{at}": 30 if step >= 450 else 20 for at in range(12)}
        return {"forward": 8000, "augment": 4000 if step >= 450 else 1000, **small}

    (change,) = report_on_calls(tmp_path, calls)["changes"]
    assert (change["step"], change["name"], change["is_uniform"]) == (450, "augment", False)


def test_the_machine_is_the_cause_when_all_calls_grow_alike(tmp_path):
    def calls(step):
        usual = {"forward": 16_000, **{f"small{at}": 300 for at in range(12)}}
        return {name: time * (1.4 if step >= 750 else 1) for name, time in usual.items()}

    assert pick(report_on_calls(tmp_path, calls)["changes"], "step", "is_uniform") == [(750, True)]


def busy_spells(seed):
    """Microseconds that other load adds to each step, in spells of 30 to 150 steps."""
    luck, added = random.Random(seed), []
    while len(added) < 1500:
        added += [luck.uniform(0, 4000)] * luck.randint(30, 150)
    return added


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["jump", "drift"])
def test_a_change_is_placed_by_its_cause_on_a_busy_machine(tmp_path, kind, seed):
    noise = busy_spells(seed)

    def calls(step):
        growth = 6000 * (step >= 450) if kind == "jump" else 9000 * step / 1500
        return {"forward": 10_000 + noise[step], "augment": 1000 + growth}

    changes = report_on_calls(tmp_path, calls)["changes"]
    step = pytest.approx(450, abs=4) if kind == "jump" else pytest.approx(0, abs=150)
    assert [(row["kind"], row["step"]) for row in changes if row["name"] == "augment"] == [
        (kind, step)
    ]


def test_calls_that_pile_up_are_a_drift_whatever_each_takes(tmp_path):
    def calls(step):
        pace = 1.8 if 135 < step < 165 else 1
        return {"forward": 1000, "hook": [50 * pace] * (step + 1)}

    changes = report_on_calls(tmp_path, calls, 200)["changes"]
    assert pick(changes, "kind", "name") == [("drift", "hook")]


def test_a_short_spell_just_before_a_jump_does_not_move_it(tmp_path):
    factors = [0.2] * 140 + [0.3] * 24 + [0.45] * 300
    (change,) = report_on(tmp_path, factors, seed=0)["changes"]
    assert (change["step"], change["before_ns"]) == (164, pytest.approx(0.2 * STEP_NS, rel=0.04))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("period", [10, 50, 90])
def test_rare_new_work_is_found_on_a_busy_machine(tmp_path, period, seed):
    noise = busy_spells(seed)

    def calls(step):
        is_due = step >= 900 and step % period == 0
        return {"forward": 12_000 + noise[step], **({"save": 6000 * period} if is_due else {})}

    changes = report_on_calls(tmp_path, calls)["changes"]
    found = [(row["step"], row["is_new"]) for row in changes if row["name"] == "save"]
    assert found == [(pytest.approx(900, abs=period), True)]


@pytest.mark.parametrize("seed", range(5))
def test_a_jump_is_found_after_another_slowness_on_a_busy_machine(tmp_path, seed):
    noise = busy_spells(seed)

    def calls(step):
        usual = {"forward": 12_000 + noise[step] / 2, "augment": 5000 if step >= 450 else 1000}
        return usual | ({"neighbour": 7000} if 150 <= step < 300 else {})

    changes = report_on_calls(tmp_path, calls)["changes"]
    assert [row["step"] for row in changes if row["name"] == "augment"] == [
        pytest.approx(450, abs=4)
    ]


@pytest.mark.parametrize(
    "calls",
    [
        lambda step: {"forward": 9000, "fine_tune" if step >= 700 else "pretrain": 5000},
        lambda step: {"forward": 9000, **({"evaluate": 900_000} if step % 350 == 349 else {})},
        lambda step: {
            "forward": 9000,
            **({"save": 900_000} if step in (700, 720, 740, 760) else {}),
        },
    ],
    ids=["takes another's place", "comes with each epoch", "passes"],
)
def test_new_work_that_is_no_change(tmp_path, calls):
    assert report_on_calls(tmp_path, calls)["changes"] == []


@pytest.mark.parametrize("first", [10, 12, 288])
def test_a_jump_near_an_end_of_the_run_is_found_at_its_step(tmp_path, first):
    factors = [2] * first + [6] * (300 - first)
    assert pick(report_on(tmp_path, factors, seed=0)["changes"], "step") == [(first,)]


def test_a_jump_does_not_hide_a_drift_nor_take_its_blame(tmp_path):
    def calls(step):
        return {"compute": 10_000 + 10 * step, **({"audit": 10_000} if step >= 1050 else {})}

    drift, jump = report_on_calls(tmp_path, calls)["changes"]
    assert pick([drift, jump], "kind", "name") == [("drift", "compute"), ("jump", "audit")]
    assert jump["step"] == 1050 and jump["before_ns"] == pytest.approx(20_000_000, rel=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_work_that_grows_from_nothing_is_a_drift_whatever_the_machine_s_pace(tmp_path, seed):
    luck = random.Random(seed)
    paces = [luck.choice([1, 1, 1.5]) for _ in range(12)]

    def calls(step):
        pace = paces[step // 200]
        return {"compute": round(10_000 * pace), "log": round((1 + 12 * step) * pace)}

    changes = report_on_calls(tmp_path, calls)["changes"]
    assert pick(changes, "kind", "name") == [("drift", "log")]


def test_a_jump_is_measured_from_the_level_just_before_it(tmp_path):
    def calls(step):
        cold = {"cold_read": 10_000} if step < 600 else {}
        return {"compute": 10_000, **({"audit": 10_000} if step >= 1050 else {}), **cold}

    change = report_on_calls(tmp_path, calls)["changes"][-1]
    assert pick([change], "step", "before_ns", "after_ns") == [(1050, 10_000_000, 20_000_000)]


def test_a_function_that_grows_late_is_found_though_the_start_was_as_slow(tmp_path):
    def calls(step):
        return {
            "augment": 12_000 if step >= 1050 else 2000,
            "wait": 20_000 if step < 380 else 10_000,
        }

    assert (1050, "augment") in pick(report_on_calls(tmp_path, calls)["changes"], "step", "name")


def test_rare_work_that_begins_late_is_placed_at_its_first_call(tmp_path):
    def calls(step):
        return {"forward": 5000, **({"save": 300_000} if step >= 1250 and step % 25 == 0 else {})}

    assert pick(report_on_calls(tmp_path, calls)["changes"], "step", "name") == [(1250, "save")]


def test_new_work_is_found_although_a_busy_spell_follows_it(tmp_path):
    luck = random.Random(0)

    def calls(step):
        pace = luck.choice([1600, 2100, 2700]) if 637 <= step < 924 else luck.choice([1500, 1750])
        return {"forward": pace, **({"histogram": 570} if step >= 637 else {})}

    changes = report_on_calls(tmp_path, calls, 1500)["changes"]
    assert (pytest.approx(637, abs=4), "histogram") in pick(changes, "step", "name")


def test_a_slowness_near_the_start_gives_no_change_at_a_wrong_step(tmp_path):
    changes = report_on(tmp_path, [1] * 100 + [2.6] * 300 + [1] * 1600, seed=0)["changes"]
    assert {row["step"] for row in changes} <= {100, 400}


def test_one_stall_is_not_the_cause_of_a_lasting_change(tmp_path):
    def calls(step):
        layers = {f"layer{at}": 6000 if step >= 100 and at < 3 else 4000 for at in range(5)}
        return layers | ({"collect": 900_000} if step == 150 else {})

    assert pick(report_on_calls(tmp_path, calls, 200)["changes"], "step", "name") == [(100, None)]


def test_a_helper_that_grew_under_one_caller_is_not_the_machines_doing(tmp_path):
    events, now = [], 0
    for step in range(1100):
        start, is_late = now, step >= 600
        small = {f"small{at}": 30 if is_late else 20 for at in range(12)}
        for name, time in {"load": 1000, "forward": 1700 if is_late else 1000, **small}.items():
            call = {"ph": "X", "cat": "python_function", "pid": 1, "tid": 1, "ts": now}
            events.append(call | {"name": f"/project/train.py(1): {name}", "dur": time})
            if name not in small:
                events.append(call | {"name": "/project/train.py(9): spin", "dur": time - 1})
            now += time
        events.append(
            call
            | {
                "cat": "user_annotation",
                "name": f"ProfilerStep#{step}",
                "ts": start,
                "dur": now - start,
            }
        )
    (tmp_path / "calls.json").write_text(json.dumps({"traceEvents": events}))
    assert pick(report_of(tmp_path / "calls.json")["changes"], "step", "name") == [(600, "forward")]


@pytest.mark.parametrize(
    ("last_calls", "phase"),
    [
        ({"run_validation": 20_000}, "evaluation"),
        ({"slow_fallback": 20_000}, None),
        ({"train_step": 8000, "run_validation": 12_000}, None),
    ],
)
def test_a_last_phase_that_only_evaluates_is_no_slowdown(tmp_path, last_calls, phase):
    report = report_on_calls(
        tmp_path, lambda step: {"train_step": 8000} if step < 1200 else last_calls
    )
    assert pick(report["changes"], "step", "phase") == [(1200, phase)]
    assert [row["kind"] for row in report["findings"]] == ([] if phase else ["slowdown"])


@pytest.mark.parametrize(("count", "factor"), [(1000, 2), (9000, 1.4)])
def test_a_read_that_is_nearly_the_whole_step_is_not_the_machine(tmp_path, count, factor):
    def calls(step):
        usual = {"read_batch": 3000, **{f"small{at}": 8 for at in range(12)}}
        return {name: time * (factor if step >= 0.6 * count else 1) for name, time in usual.items()}

    changes = report_on_calls(tmp_path, calls, count)["changes"]
    assert pick(changes, "step", "name", "is_uniform") == [(0.6 * count, "read_batch", False)]


def test_a_last_phase_does_not_turn_a_drift_into_a_jump(tmp_path):
    def calls(step):
        return {"train": 5000, "track": 4 * step} if step < 1200 else {"validate": 20_000}

    changes = report_on_calls(tmp_path, calls)["changes"]
    assert pick(changes, "kind", "name", "phase") == [
        ("drift", "track", None),
        ("jump", "validate", "evaluation"),
    ]


def test_the_advised_comparison_leaves_out_an_earlier_slowness(tmp_path):
    def calls(step):
        early = {"warm_cache": 11_000} if step < 300 else {}
        return {"train": 8000, **early, **({"log_remote": 5000} if step >= 900 else {})}

    report = report_on_calls(tmp_path, calls)
    assert pick(report["changes"], "step") == [(300,), (900,)]
    (found,) = (row for row in report["findings"] if row["kind"] == "slowdown")
    assert "--before-steps 300-899 --after-steps 900-1499" in found["evidence"]


def test_training_that_begins_or_ends_is_no_slowdown(tmp_path):
    """As in reinforcement learning, which first fills its buffer. No name tells the phases."""

    def calls(step):
        if 500 <= step < 1000:
            return {"one": 10_000, "MmBackward0": 10_000}
        return {"one": 4000 if step < 500 else 60_000}

    report = report_on_calls(tmp_path, calls)
    assert pick(report["changes"], "step", "phase") == [(500, "training"), (1000, "evaluation")]
    assert ("slowdown",) not in pick(report["findings"], "kind")


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("period", [7, 20, 45])
@pytest.mark.parametrize("share", [0.55, 0.7, 0.9])
def test_one_long_stall_among_regular_work_is_no_slowdown(tmp_path, count, period, share):
    factors = [6 if step % period == 0 else 1 for step in range(count)]
    factors[round(count * share)] = count / 2
    assert report_on(tmp_path, factors, seed=3)["changes"] == []
