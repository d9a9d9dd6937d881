"""Each planted cause is named, with its code and a cure. A busy machine may add `off_cpu`."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from forked_jobs import run_program
from invariants import report_of
from rows import pick

from tracewick.report.findings import with_findings

PROGRAM = Path(__file__).with_name("cause_jobs.py")


@pytest.fixture(scope="module")
def jobs(filled_once):
    pytest.importorskip("torch")
    return filled_once("cause_jobs", partial(run_program, PROGRAM))


def line_with(comment):
    (number,) = (
        at for at, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith(comment)
    )
    return f"cause_jobs.py:{number})"


def findings_of(trace):
    report = report_of(trace)
    if any(row["other_processes_ns"] > 0.6 * row["duration_ns"] for row in report["loop_states"]):
        pytest.skip("other processes took most of the job's time, which dwarfs the planted cause")
    return [row for row in report["findings"] if row["kind"] != "off_cpu"]


def assert_named(trace, kind, pattern):
    found = findings_of(trace)
    assert any(row["kind"] == kind and re.search(pattern, row["text"]) for row in found), found


@pytest.mark.parametrize(
    ("job", "kind", "pattern"),
    [
        ("sleeps", "slow_function", r"^write_log .* blocked in a sleep"),
        ("sleeps_wrapped", "slow_function", r"^write_log .* blocked in a sleep"),
        ("computes", "slow_function", r"^spin .* computing in Python"),
        ("profiled.json", "slow_function", r"^spin .* outside the model"),
        ("swarm", "slow_function", r"update_each .* tiny operators\. Vectorise"),
        ("full_queue", "slow_function", r"add_event .* on a lock or a queue.*upload .* uploader"),
        ("gil", "gil", r"summarise .* on thread logger holds it"),
        ("collects", "garbage_collection", r"tidy_up .* calls gc\.collect\(\) in every step"),
        ("anomaly", "debugging_mode", r"anomaly detection is on"),
        ("too_many_threads", "oversubscription", r"16 threads for 1 core.*OMP_NUM_THREADS=1"),
        ("leaks", "memory_growth", r"grows by [34]\.\d MiB a step"),
        ("saves_often", "checkpoint", r"save_checkpoint .* every 5 steps"),
        ("saves_every_other", "checkpoint", r"save_checkpoint .* every 2 steps"),
        ("unmarked_inference", "slow_function", r"^spin .* of the time after start-up"),
        ("growing_batches", "slowdown", r"its batches are \d\.\d times as long"),
        ("evaluates", "evaluation", r"holdout_error .* every 5 steps"),
        ("copies", "slow_function", r"update_average .* in deepcopy"),
        ("prefetched", "slow_function", r"Queue\.get .*produce .* Make its producer faster"),
        ("audited", "slow_function", r"audit .* blocked .*subprocess"),
        ("new_iterator_each_step", "data_wait", r"in every step, in .* Make its iterator once"),
        ("streamed", "data_wait", r"num_workers=.* split an IterableDataset"),
        ("evaluation_on_one_rank", "checkpoint", r"save_checkpoint .* every 5 steps"),
        ("restarts", "data_wait", r"persistent_workers=True"),
        ("storage", "data_wait", r"waits for storage in Samples\.__getitem__"),
        ("longer_on_one_rank", "straggler", r"rank 1's batches are 3\.0 times as long"),
        ("uneven_lengths", "uneven_inputs", r"6\.0 times the size"),
        ("sleeping_straggler", "straggler", r"rank 1, which was in write_log .* shorten the sleep"),
        ("without_no_sync", "redundant_all_reduce", r"4 backward passes.*no_sync"),
        ("tiny_collectives", "tiny_collectives", r"40 tiny collectives.*share_metrics"),
    ],
)
def test_the_cause_is_named(jobs, job, kind, pattern):
    assert_named(jobs / job, kind, pattern)


@pytest.mark.parametrize(
    ("job", "comment"),
    [
        ("sleeps", "the sleeping line"),
        ("sleeping_straggler", "the sleeping line"),
        ("gil", "the holding line"),
    ],
)
def test_a_finding_has_the_line_that_was_running(jobs, job, comment):
    # The holder's loop has two lines.
    lines = {
        line_with(comment),
        re.sub(r"\d+", lambda m: str(int(m[0]) - (job == "gil")), line_with(comment)),
    }
    assert any(line in findings_of(jobs / job)[0]["text"] for line in lines)


def test_the_stake_is_what_the_function_s_own_clock_says(jobs):
    own = sum(json.loads((jobs / "write_log.json").read_text())[1:])
    kept_off = report_of(jobs / "sleeps")["loop_costs"][0]["off_cpu_ns"]
    stake = findings_of(jobs / "sleeps")[0]["at_stake_ns"]
    assert 0.95 * own - kept_off <= stake <= 1.05 * own


def test_an_optimisers_imports_are_not_the_model_and_a_job_is_not_its_own_rival(tracewick):
    (tracewick.folder / "job.py").write_text(
        "import torch\nmodel = torch.nn.Linear(4, 4)\ntorch.optim.AdamW(model.parameters())\n"
    )
    tracewick("run", "-o", "job.wick", "job.py")
    report = report_of(tracewick.folder / "job.wick")
    in_model = sum(row["total_ns"] for row in report["loop_costs"] if row["kind"] == "model")
    assert in_model < report["processes"][0]["duration_ns"] / 10
    assert not any("the job's own" in row["text"] for row in report["findings"])


def test_a_slowdown_in_loading_is_claimed_once(jobs):
    found = {row["kind"]: row["text"] for row in findings_of(jobs / "storage_slows_down")}
    assert re.search(r"^From step .* waits for storage in .*__getitem__", found["data_wait"])
    assert not any("data loading" in text for text in found.values())


def test_torch_s_functions_outside_the_model_count_for_their_caller(jobs):
    own = sum(json.loads((jobs / "normalise_each.json").read_text())[1:])
    costs = report_of(jobs / "functional_swarm")["loop_costs"]
    assert costs[0]["name"].endswith("normalise_each")
    # On a busy machine, an operator that was interrupted is not tiny.
    assert 0.4 * own < costs[0]["total_ns"] < 1.05 * own


def test_no_operator_is_blamed_while_another_thread_has_the_gil(tracewick, jobs):
    report = report_of(jobs / "gil")
    assert pick(findings_of(jobs / "gil"), "kind") == [("gil",)]
    assert pick(report["background_threads"], "thread") == [("logger",)]
    text = tracewick("report", jobs / "gil").stdout
    assert "Busy threads beside the loop" in text and "Backward" not in text


@pytest.mark.parametrize("job", ["generates", "evaluation_on_one_rank"])
def test_steps_with_more_to_do_are_no_symptom(jobs, job):
    assert ("slow_step",) not in pick(findings_of(jobs / job), "kind")


def test_inference_that_waits_for_its_reader(tracewick, jobs):
    answer = "".join(tracewick("report", jobs / "starved_inference").stdout.splitlines()[:1])
    assert re.match(r"The loop waits for work .* while \S*read_batch", answer)


def test_one_collection_is_no_finding(jobs):
    report = report_of(jobs / "collects_once")
    assert [row["runs"] for row in report["loop_costs"] if row["kind"] == "gc"] == [1]
    assert ("garbage_collection",) not in pick(report["findings"], "kind")


def test_the_next_model_of_a_sweep_is_no_slowdown(jobs):
    report = report_of(jobs / "sweep")
    assert pick(report["changes"], "step", "phase") == [(pytest.approx(40, abs=2), "optimizer")]
    assert ("slowdown",) not in pick(report["findings"], "kind")


def test_copying_a_model_is_not_running_it(jobs):
    report = report_of(jobs / "copies")
    (calls,) = (row for row in report["functions"] if row["name"].endswith("update_average"))
    (cost,) = (
        row
        for row in report["loop_costs"]
        if row["kind"] == "function" and row["name"] == calls["name"]
    )
    assert cost["total_ns"] > 0.7 * calls["total_ns"]


@pytest.mark.parametrize("job", ["stopped", "stopped_briefly"])
def test_a_process_that_is_stopped(jobs, job):
    report = report_of(jobs / job)
    assert report["findings"][0]["kind"] == "off_cpu"
    assert "the whole process is stopped" in report["findings"][0]["text"]


def test_idle_threads_are_not_listed(jobs):
    report = report_of(jobs / "idle_threads")
    assert report["background_threads"] == []
    assert report["loop_states"][0]["gil_ns"] == 0


def test_a_cache_that_levels_off_is_no_leak(jobs):
    assert ("memory_growth",) not in pick(findings_of(jobs / "cache_levels_off"), "kind")


def test_rare_checkpoints_are_regular_work_and_no_finding(tracewick, jobs):
    assert not {"checkpoint", "slow_step"} & {
        row["kind"] for row in findings_of(jobs / "saves_rarely")
    }
    text = " ".join(tracewick("report", jobs / "saves_rarely").stdout.split())
    assert re.search(r"Regular work: checkpoints in \S*save_checkpoint .*, every 40 steps", text)


@pytest.mark.parametrize("job", ["long_batches", "long_batches.json"])
def test_longer_batches_explain_slow_steps(tracewick, jobs, job):
    report = report_of(jobs / job)
    assert pick(report["batches"], "smallest", "median", "largest") == [
        ("20x128", "20x128", "80x128")
    ]
    assert ("slow_step",) not in pick(report["findings"], "kind")
    assert "are 4.0 times as long" in " ".join(tracewick("report", jobs / job).stdout.split())


def test_every_default_report_is_short_and_an_export_keeps_its_findings(tracewick, jobs):
    for trace in (path for path in jobs.iterdir() if path.is_dir()):
        lines = tracewick("report", trace).stdout.splitlines()
        assert len(lines) <= 60, trace
        first_screen = " ".join(" ".join(lines[:25]).split())
        for row in report_of(trace)["findings"][:1]:
            assert row["text"] in first_screen, trace
        assert re.search("Where (a step's host|the) time goes", first_screen), trace
        tracewick("export", trace, "-o", "exported.json")
        exported, recorded = report_of(tracewick.folder / "exported.json"), report_of(trace)
        for table in ("loop_states", "background_threads", "batches"):
            assert exported[table] == recorded[table], trace
        assert pick(exported["findings"], "kind") == pick(recorded["findings"], "kind"), trace


@pytest.mark.parametrize(("computed", "are_blamed"), [(0.01, False), (0.9, True)])
def test_workers_are_blamed_for_no_more_of_a_core_than_they_used(jobs, computed, are_blamed):
    report = report_of(jobs / "storage")
    loop, worker = report["loop_states"]
    loop |= {"cores": 1, "other_processes_ns": loop["duration_ns"] // 2}
    worker["computing_ns"] = round(computed * loop["duration_ns"])
    (text,) = (row["text"] for row in with_findings(report)["findings"] if row["kind"] == "off_cpu")
    assert ("DataLoader worker." in text) == are_blamed


def test_a_run_that_the_samples_missed_does_not_lengthen_the_period(tracewick, jobs):
    tracewick("export", jobs / "sleeps_wrapped", "-o", "exported.json")
    path = tracewick.folder / "exported.json"
    document = json.loads(path.read_text())
    samples = document["tracewickHistory"][0]["samples"]
    site = max(samples["sites"], key=lambda site: site["time_ns"])
    site |= {
        "slow_ns": site["time_ns"],
        "runs": 6,
        "first_run": 10,
        "last_run": 70,
        "least_gap": 10,
    }
    samples |= {"sites": [site], "slow_steps": 6}
    path.write_text(json.dumps(document))
    assert pick(report_of(path)["loop_costs"][:1], "runs", "period_steps") == [(7, 10)]


def test_one_stall_does_not_make_receiving_batches_a_finding(jobs):
    assert ("data_wait",) not in pick(findings_of(jobs / "receives_and_stalls"), "kind")
