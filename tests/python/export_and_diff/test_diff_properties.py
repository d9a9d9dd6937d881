"""`diff` of generated runs, against what their generator knows. The examples are seeded."""

import json
import random
from dataclasses import replace

import pytest
from compile_trace import MS, graph, process
from gpu_trace import US
from hypothesis import given, settings
from hypothesis import strategies as st
from invariants import NAME_TABLES, diff_of
from played_jobs import START, Training
from seeded import seeded

LIMIT = 0.05
seeds = st.integers(0, 999)
any_runs = st.builds(
    Training,
    steps=st.sampled_from([1, 2, 3, 7, 25, 60]),
    work=st.sampled_from([2_000, 10_000, 10_400]),
    loading=st.sampled_from([0, 500, 40_000]),
    on_gpu=st.booleans(),
    spread=st.sampled_from([0, 0.02, 0.2]),
    period=st.integers(2, 12),
    phase=st.integers(0, 11),
    extra=st.sampled_from([0, 3_000, 90_000]),
)
long_runs = st.builds(
    Training,
    steps=st.integers(45, 130),
    on_gpu=st.booleans(),
    spread=st.sampled_from([0, 0.02, 0.1]),
    period=st.integers(2, 40),
    phase=st.integers(0, 39),
)


def rows_of(diff):
    """Every row that has a change, by what it is about."""
    names = {
        (table, row["name"], row["background"]): row for table in NAME_TABLES for row in diff[table]
    }
    parts = {(row["split"], row["part"]): row for row in diff["parts"]}
    return {"summary": diff["summary"], **names, **parts}


@settings(seeded, max_examples=50)
@given(any_runs, seeds)
def test_a_run_does_not_differ_from_itself(tmp_path, run, seed):
    player = run.play(seed)
    path = player.write(tmp_path / "run.json")
    diff = diff_of(path, path, limit=0)
    for row in rows_of(diff).values():
        assert (row["change_ns"], row.get("changed", False)) == (0, False)
    summary = diff["summary"]
    assert summary["before_ns"] == pytest.approx((player.now - START) * US / run.steps, abs=1)
    assert not (summary["median_changed"] or summary["unexplained_ns"] or summary["host_drift"])
    assert (diff["gate"]["failed"], diff["payoff"], diff["not_compared"]) == (False, None, [])


@seeded
@given(any_runs, any_runs, seeds)
def test_the_reverse_of_a_diff_is_its_negative(tmp_path, one, other, seed):
    first = one.play(seed).write(tmp_path / "one.json")
    second = other.play(seed + 1).write(tmp_path / "other.json")
    forth, back = rows_of(diff_of(first, second)), rows_of(diff_of(second, first))
    assert forth.keys() == back.keys()
    for key, row in forth.items():
        assert (row["before_ns"], row["change_ns"]) == (
            back[key]["after_ns"],
            -back[key]["change_ns"],
        )
        for same in ("changed", "median_changed", "noise_ns"):
            assert row.get(same) == back[key].get(same), (key, same)
    assert forth["summary"]["unexplained_ns"] == -back["summary"]["unexplained_ns"]


@seeded
@given(long_runs, st.sampled_from([0.2, 1, 4]), seeds)
def test_a_gate_fails_for_new_periodic_work(tmp_path, run, share, seed):
    """The new work takes `share` of the time that the loop took."""
    slower = replace(run, extra=round(share * run.work * run.period))
    before = run.play(seed).write(tmp_path / "before.json")
    diff = diff_of(before, slower.play(seed + 1).write(tmp_path / "after.json"), LIMIT)
    planted = slower.extra * US * sum(map(slower.has_extra, range(run.steps))) / run.steps
    about = pytest.approx(planted, rel=3 * run.spread + 0.01, abs=run.spread * run.work * US)
    assert diff["gate"]["failed"]
    assert diff["summary"]["change_ns"] == about or run.on_gpu
    (row,) = (row for row in diff["functions"] if row["name"] == "evaluate")
    assert (row["change_ns"], row["changed"]) == (about, True)


def fails_for_two_draws(folder, run, seed, limit):
    paths = [run.play(2 * seed + at).write(folder / f"{at}.json") for at in range(2)]
    return diff_of(*paths, limit)["gate"]["failed"]


@seeded
@given(long_runs, st.sampled_from([0, 5_000, 30_000, 200_000]), seeds)
def test_a_gate_passes_two_draws_of_one_job(tmp_path, run, extra, seed):
    assert not fails_for_two_draws(tmp_path, replace(run, extra=extra, spread=0.03), seed, LIMIT)


@pytest.mark.parametrize(("period", "extra"), [(1, 0), (3, 5_000), (10, 30_000), (25, 100_000)])
def test_noise_above_the_limit_fails_a_gate_no_more_often_than_promised(tmp_path, period, extra):
    """The promise is 5%. With a limit of 0, only the noise keeps the gate from failing."""
    run, draws = Training(steps=60, spread=0.15, period=period, extra=extra), 200
    failures = sum(fails_for_two_draws(tmp_path, run, seed, limit=0) for seed in range(draws))
    assert failures <= 0.05 * draws


def compiled_run(path, steps, recompiled, cost, seed):
    """Step 0 compiles for a second, and each of the `recompiled` for `cost` milliseconds."""
    luck, now, ends, graphs = random.Random(seed), 100, [], []
    for step in range(steps):
        if step == 0 or step in recompiled:
            length = round((cost if step else 1000) * luck.gauss(1, 0.03))
            graphs.append(graph(now + 1, now + 1 + length, id=f"0/{len(graphs)}"))
            now += length
        now += round(luck.gauss(100, 3))
        ends.append(now)
    header = {"version": 1, "processes": [process(*graphs, ends=ends)]}
    path.write_text(json.dumps({"tracewick": header, "traceEvents": []}))
    return path


@settings(seeded, max_examples=50)
@given(st.integers(45, 100), st.integers(1, 20), st.sampled_from([0.3, 4]), seeds)
def test_a_gate_fails_for_new_recompilations(tmp_path, steps, period, share, seed):
    recompiled, cost = range(3, steps, period), round(100 * period * share)
    before = compiled_run(tmp_path / "before.json", steps, (), 0, seed)
    after = compiled_run(tmp_path / "after.json", steps, recompiled, cost, seed + 1)
    again = compiled_run(tmp_path / "again.json", steps, recompiled, cost, seed + 2)
    diff = diff_of(before, after, LIMIT)
    planted = len(recompiled) * cost * MS / (steps - 1)
    assert diff["gate"]["failed"]
    assert diff["summary"]["change_ns"] == pytest.approx(planted, rel=0.1)
    assert not diff_of(after, again, LIMIT)["gate"]["failed"]
