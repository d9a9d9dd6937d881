"""The size of a ring changes the detail, and never a conclusion.

Each generated job runs with a ring that holds everything and with one that holds twenty steps.
Both reports must find what was planted, and agree with their own job's clocks.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

import pytest
from invariants import diff_of, report_of
from long_jobs import CALLS_IN_A_STEP, PLANTS, RINGS, Plan
from rows import pick

SEEDS = range(len(PLANTS) * (10 if os.environ.get("TRACEWICK_SLOW_TESTS") else 1))
# The other tests keep the machine busy, which makes some steps of any job slow.
ACCIDENTS = {"slow_step", "off_cpu"}
KINDS = {
    "loading": {"data_wait"},
    "change": {"slowdown"},
    "late": {"straggler"},
    "late at first": {"straggler"},
    "late at last": {"straggler", "slowdown"},
}


@pytest.fixture(scope="module")
def jobs(filled_once):
    def run(folder):
        program = Path(__file__).with_name("long_jobs.py")
        subprocess.run([sys.executable, program, folder, *map(str, SEEDS)], check=True)

    return filled_once("long_jobs", run)


class Run:
    def __init__(self, jobs, seed, ring):
        self.plan, self.folder = Plan.of(seed), jobs / str(seed) / ring
        self.traces = sorted(self.folder.glob("*.wick"))
        self.report = report_of(*self.traces)

    def clocks(self, rank):
        return json.loads((self.folder / f"{rank}.clocks").read_text())

    def history(self, rank):
        return [row for row in self.report["history"] if row["rank"] in (rank, None)]


@pytest.fixture(params=[(seed, ring) for seed in SEEDS for ring in RINGS], ids=str)
def run(jobs, request):
    run = Run(jobs, *request.param)
    has_wrapped = ("ring_overwritten",) in pick(run.report["losses"], "kind")
    assert has_wrapped == (request.param[1] == "tiny")
    return run


def test_the_figures_are_those_of_the_jobs_clocks(run):
    for rank in range(run.plan.size):
        rows, clocks = run.history(rank)[1:], run.clocks(rank)[1:]
        whole, loading, _, reducing = map(sum, zip(*clocks, strict=True))
        assert sum(row["steps"] for row in rows) == run.plan.steps - 1
        assert sum(row["duration_ns"] for row in rows) == pytest.approx(whole, rel=0.01)
        assert sum(row["data_ns"] for row in rows) == pytest.approx(loading, abs=0.05 * whole)
        # The job's clock also has the Python around the call, which a busy machine stretches.
        assert -0.05 < (reducing - sum(row["collective_ns"] for row in rows)) / whole < 0.15
        assert all(row["resident_bytes"] > 10**6 for row in rows)
    (leaf,) = (row for row in run.report["functions"] if row["name"] == "leaf")
    assert leaf["calls"] == run.plan.size * run.plan.steps * CALLS_IN_A_STEP
    assert leaf["self_in_steps_ns"] == pytest.approx(leaf["self_ns"], rel=0.1)


def test_the_plant_is_found_and_nothing_else(run):
    plan, report = run.plan, run.report
    kinds = {row["kind"] for row in report["findings"]} - ACCIDENTS
    if "slowdown" in kinds - KINDS.get(plan.plant, set()):
        # The machine became busier in mid-run, which the job's own clocks must then show.
        times = [step[0] for step in run.clocks(0)]
        slower = (row["step"] for row in report["changes"] if row["after_ns"] > row["before_ns"])
        assert any(mean(times[step:]) > 1.05 * median(times[: step + 1]) for step in slower)
        kinds.remove("slowdown")
    # The stall is about a quarter of the loop.
    assert kinds - ({"checkpoint"} if plan.plant == "stall" else set()) == KINDS.get(
        plan.plant, set()
    )
    if plan.plant == "stall":
        assert pick(report["loops"], "slowest_step") == [(plan.border,)]
        assert ("checkpoint", "save_checkpoint", 1) in pick(
            report["loop_costs"], "kind", "name", "runs"
        )
    if "slowdown" in KINDS.get(plan.plant, ()):
        (change,) = (row for row in report["changes"] if row["is_new"])
        assert (change["name"], change["step"]) == ("audit", pytest.approx(plan.border, abs=3))
        assert change["after_ns"] - change["before_ns"] == pytest.approx(plan.extra * 1e9, rel=0.3)
    if plan.size > 1:
        (late,) = report["stragglers"]
        assert (late["rank"], late["name"]) == (plan.late_rank, "audit")
        lost = sum(step[2] for step in run.clocks(plan.late_rank))
        assert late["total_ns"] == pytest.approx(lost, rel=0.25)
        steps = {
            "late at first": (1, plan.border - 1),
            "late at last": (plan.border, plan.steps - 1),
        }
        expected = pytest.approx(steps[plan.plant], abs=6) if plan.plant in steps else (None, None)
        assert (late["first_step"], late["last_step"]) == expected


def run_with(jobs, plant, ring):
    return Run(jobs, PLANTS.index(plant), ring)


@pytest.mark.parametrize("ring", RINGS)
def test_two_ranges_of_one_run_are_compared(tracewick, jobs, ring):
    run = run_with(jobs, "change", ring)
    border, extra = run.plan.border, pytest.approx(run.plan.extra * 1e9, rel=0.3)
    ranges = "--before-steps", f"10-{border - 5}", "--after-steps", f"{border + 5}-{2 * border}"
    diff = tracewick.json("diff", *run.traces, *ranges)
    assert (diff["summary"]["before_steps"], diff["summary"]["change_ns"]) == (border - 14, extra)
    assert pick(diff["functions"][:1], "name", "change_ns", "changed") == [("wait", extra, True)]
    error = tracewick("diff", *run.traces, *ranges[:3], "9000-9001", status=1).stderr
    assert "no step from 9000 to 9001" in error


def test_what_happened_early_shows_in_a_diff(jobs):
    """The stall is long overwritten."""
    before, after = run_with(jobs, "nothing", "tiny"), run_with(jobs, "stall", "tiny")
    waits = [sum(step[0] for step in run.clocks(0)[1:]) / run.plan.steps for run in (before, after)]
    diff = diff_of(*before.traces, *after.traces)
    assert diff["summary"]["change_ns"] == pytest.approx(waits[1] - waits[0], abs=50_000)
    assert abs(diff["summary"]["unexplained_ns"]) < 200_000


def test_a_snapshot_is_kept_on_each_side_of_a_change(jobs):
    run = run_with(jobs, "change", "tiny")
    kept = [row["step"] for row in run.report["steps"] if row["events"] == "snapshot"]
    border = run.plan.border
    assert any(border - 60 < step < border for step in kept), kept
    assert any(border < step < border + 150 for step in kept), kept
    reasons = [row["reason"].split()[0] for row in run.report["snapshots"] if row["held_ns"]]
    assert {"before", "after"} <= set(reasons)


@pytest.mark.parametrize("plant", ["loading", "late at first"])
def test_an_export_keeps_the_history(tracewick, jobs, plant):
    run = run_with(jobs, plant, "tiny")
    tracewick("export", *run.traces, "-o", "out.json")
    again = tracewick.json("report", "out.json")
    for table, keys in (
        ("history", ("first_step", "steps", "duration_ns", "max_ns", "data_ns", "wait_ns")),
        ("findings", ("kind", "text", "at_stake_ns")),
        ("functions", ("name", "calls", "total_ns", "self_in_steps_ns", "partial")),
        ("operators", ("name", "calls", "total_ns", "self_in_steps_ns", "partial")),
    ):
        assert pick(again[table], *keys) == pick(run.report[table], *keys)
    events = json.loads((tracewick.folder / "out.json").read_text())["traceEvents"]
    drawn = [event for event in events if event.get("cat") == "history"]
    assert len(drawn) > 100 and all(event["args"]["mean_ns"] > 0 for event in drawn)


@pytest.mark.parametrize("plant", PLANTS)
def test_the_text_has_the_findings_of_the_whole_report(tracewick, jobs, plant):
    run = run_with(jobs, plant, "tiny")
    text = " ".join(tracewick("report", "--all", *run.traces).stdout.split())
    assert " from step " in text
    for row in run.report["findings"]:
        assert row["text"] in text and row["evidence"] in text
