"""Real torch jobs. A sleep lasts at least as long as asked, and on a busy machine far longer."""

import json
from functools import partial
from pathlib import Path
from statistics import mean, median

import pytest
from forked_jobs import run_program
from invariants import diff_of, report_of
from rows import pick

MS = 1_000_000
LOOPS = (
    "overflowing",
    "folds",
    "federated",
    "federated_single_steps",
    "two_clients",
    "three_clients",
    "twins",
    "ensemble",
    "unlike_clients",
    "clients_loaded_in_advance",
    "gan_in_one_loop",
    "actor_critic",
    "actor_critic_in_one_line",
    "new_optimiser_each_step",
    "gan",
    "gan_in_folds",
)


@pytest.fixture(scope="module")
def jobs(filled_once):
    program = Path(__file__).with_name("torch_jobs.py")
    return filled_once("known_torch_jobs", partial(run_program, program))


def own_steps(report):
    names = (row["name"] for row in report["annotations"])
    return sorted(int(name.split()[-1]) for name in names if name.startswith("own step"))


def calls_of(rows):
    return {row["name"]: row["calls"] for row in rows}


@pytest.mark.parametrize("loop", LOOPS)
def test_optimisers_in_turn_give_all_their_steps(tracewick, jobs, loop):
    report = report_of(jobs / loop)
    assert [row["step"] for row in report["steps"]] == list(range(60))
    assert report["losses"] == []
    tracewick("export", jobs / loop, "-o", "cut.json", "--steps", "22-24")
    assert own_steps(report_of(tracewick.folder / "cut.json")) == [22, 23, 24]


@pytest.mark.parametrize("loop", LOOPS)
def test_the_steps_chosen_for_recording_are_those_of_the_report(jobs, loop):
    report = report_of(jobs / f"{loop}_chosen")
    assert [row["step"] for row in report["steps"]] == list(range(60))
    assert [row["step"] for row in report["steps"] if row["events"] == "whole"] == [22, 23, 24]
    assert own_steps(report) == [22, 23, 24]


def test_a_short_profiler_window_does_not_replace_the_steps(jobs):
    report = report_of(jobs / "profiler_window")
    assert pick(report["processes"], "step_source") == [("optimizer",)]
    assert len(report["steps"]) == 50
    assert all(row["data_ns"] >= 30 * MS for row in report["steps"][10:])
    assert "data_wait" in [row["kind"] for row in report["findings"]]


def test_the_range_that_a_profiler_opens_after_the_loop_is_no_step(jobs):
    report = report_of(jobs / "profiled_throughout")
    assert pick(report["processes"], "step_source") == [("ProfilerStep",)]
    assert len(report["steps"]) == 20


def test_the_steps_in_which_a_wgans_generator_learns_are_not_slow(jobs):
    steps = report_of(jobs / "wgan")["steps"]
    assert len(steps) == 41
    assert all(row["duration_ns"] >= 100 * MS for row in steps[5::5])
    assert sum(row["slow"] for row in steps[5::5]) < 4


def test_a_diff_calls_a_wait_for_workers_a_wait_for_the_loader(tracewick, jobs):
    pair = jobs / "fast_worker", jobs / "slow_worker"
    first_row = tracewick("diff", *pair).stdout.split("Changes in self time")[1].splitlines()[2]
    assert first_row.endswith("DataLoader wait")


def test_a_diff_of_imported_traces_names_the_loader(tracewick, jobs):
    pair = jobs / "slow_loader.json", jobs / "fast_loader.json"
    diff = diff_of(*pair)
    (loader,) = (row for row in diff["others"] if row["name"] == "DataLoader wait")
    assert loader["changed"] and loader["before_ns"] >= 40 * MS
    assert loader["change_ns"] == pytest.approx(diff["summary"]["change_ns"], rel=0.25)
    assert abs(diff["summary"]["unexplained_ns"]) < abs(loader["change_ns"]) / 4
    assert diff["parts"][0]["part"] == "data_ns"
    assert "DataLoader" in tracewick("diff", *pair).stdout


def test_a_recording_and_torch_profiler_count_alike(jobs):
    """torch.profiler has 15 of the 17 steps. The first step also makes the optimiser's state."""
    recorded, imported = report_of(jobs / "slow_loader"), report_of(jobs / "slow_loader.json")
    assert (len(recorded["steps"]), len(imported["steps"])) == (17, 15)
    for report in (recorded, imported):
        steps, calls = report["steps"], calls_of(report["operators"])
        each_step = {"aten::linear": 1, "aten::stack": 1, "aten::addcdiv_": 2, "SumBackward0": 1}
        assert {name: calls[name] / len(steps) for name in each_step} == each_step
        assert all(row["data_ns"] >= 40 * MS for row in steps)
        assert "data_wait" in [row["kind"] for row in report["findings"]]


@pytest.mark.parametrize(
    "job", ["folds", "gan_chosen", "wgan", "profiler_window", "many_shapes", "buckets", "staggered"]
)
def test_a_recording_and_its_export_give_the_same_figures(tracewick, jobs, job):
    tracewick("export", jobs / job, "-o", "exported.json")
    recorded, imported = report_of(jobs / job), report_of(tracewick.folder / "exported.json")
    assert recorded["steps"]
    for table, rows in recorded.items():
        assert imported[table] == rows, table


def test_a_gate_fails_for_a_recompilation_every_third_step(tracewick, jobs):
    pair = jobs / "one_shape", jobs / "many_shapes"
    kinds = [row["kind"] for row in report_of(pair[1])["steps"]]
    assert kinds == ["warm_up", "steady", "steady", *["compiling", "steady", "steady"] * 14]
    diff = tracewick.json("diff", *pair, "--fail-above", "5%", status=1)
    assert [row["changed"] for row in diff["others"] if row["category"] == "compile"] == [True]
    summary = diff["summary"]
    assert (summary["before_steps"], summary["after_steps"]) == (44, 44)


def test_a_delay_counts_once_however_many_buckets_it_holds_up(jobs):
    report = report_of(jobs / "buckets")
    (sleeps,) = (row for row in report["functions"] if row["name"] == "slow_part")
    delay = sleeps["total_ns"] / sleeps["calls"]
    assert delay >= 200 * MS
    assert sum(row["calls"] for row in report["collectives"] if row["kind"] == "all_reduce") > 40
    (late,) = report["stragglers"]
    assert (late["rank"], late["name"]) == (1, "slow_part")
    assert late["delay_ns"] == pytest.approx(delay, rel=0.25)
    waits = [
        median(row["wait_ns"] for row in report["rank_waits"] if row["rank"] == rank)
        for rank in (0, 1)
    ]
    assert waits == pytest.approx([delay, 0], abs=delay / 4)


def test_a_layer_that_ends_with_an_exchange_did_not_wait_for_it(jobs):
    report = report_of(jobs / "short_delay")
    steps = [row for row in report["steps"] if row["rank"] == 0 and row["kind"] == "steady"]
    assert all(row["operator_ns"] >= 80 * MS for row in steps)


def test_traces_begun_one_collective_apart_are_matched_by_time(jobs):
    report = report_of(jobs / "staggered")
    assert pick(report["groups"], "matched_by", "calls", "unmatched") == [("time", 30, 1)]
    (calls,) = report["collectives"]
    assert calls["measured"] == 29
    first, second = (json.loads((jobs / f"arrivals{rank}.json").read_text()) for rank in (0, 1))
    # The mean over two ranks. Matched one apart, it would be half of a step of 30 ms.
    waited = mean(abs(one - other) / 2 for one, other in zip(first[6:], second[6:], strict=True))
    assert calls["wait_ns"] / 29 == pytest.approx(waited, abs=7 * MS)
