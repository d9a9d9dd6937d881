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
        (pytest.approx(first, abs=0.04 * count), pytest.approx(1.55 * STEP_NS, rel=0.1))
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
