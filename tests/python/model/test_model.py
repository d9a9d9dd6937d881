"""Phases, layers and FLOPs of real jobs, against their own clocks and torch's FLOP counter."""

import json
from functools import partial
from pathlib import Path

import pytest
from forked_jobs import run_program
from invariants import report_of
from rows import pick

PHASES = ("data", "forward", "backward", "optimizer", "evaluation", "checkpoint")


@pytest.fixture(scope="module")
def jobs(filled_once):
    pytest.importorskip("torch")
    return filled_once(
        "model_jobs", partial(run_program, Path(__file__).with_name("model_jobs.py"))
    )


def read(jobs, name):
    """Its report, and its own figures."""
    trace = jobs / name if (jobs / name).exists() else jobs / f"{name}.json"
    return report_of(trace), json.loads((jobs / f"{name}.figures").read_text())


def modules_of(report):
    return {row["name"].removeprefix("Net."): row for row in report["modules"]}


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "accumulating",
        "evaluating",
        "evaluating_inline",
        "reentrant",
        "stacks",
        "no_stacks",
    ],
)
def test_phases_equal_the_jobs_own_clocks(jobs, name):
    report, clocks = read(jobs, name)
    phases = dict(pick(report["step_phases"], "phase", "total_ns"))
    whole = sum(row["duration_ns"] for row in report["history"])
    assert sum(phases.values()) == whole
    for phase in PHASES:
        assert phases[phase] == pytest.approx(clocks.get(phase, 0), rel=0.05, abs=0.02 * whole), (
            phase
        )


@pytest.mark.parametrize("name", ["wrapped", "wrapped_inline"])
def test_phases_cover_the_steps_that_were_overwritten(jobs, name):
    report, clocks = read(jobs, name)
    rows = {row["phase"]: row for row in report["step_phases"]}
    assert rows["forward"]["estimated"] and all(row["partial"] for row in report["modules"])
    whole = sum(row["total_ns"] for row in rows.values())
    for phase in PHASES:
        assert rows[phase]["total_ns"] == pytest.approx(clocks.get(phase, 0), abs=0.12 * whole)


@pytest.mark.parametrize(
    ("name", "passes"), [("plain", 1), ("accumulating", 2), ("reentrant", 1), ("evaluating", 1)]
)
def test_samples_and_tokens_a_second(jobs, name, passes):
    report, _ = read(jobs, name)
    (row,), steps = report["throughput"], report["steps"][1:]
    expected = 4 * passes * len(steps) / sum(step["duration_ns"] for step in steps) * 1e9
    assert (row["samples_per_second"], row["tokens_per_second"]) == pytest.approx(
        (expected, 16 * expected)
    )


def test_micro_batches_of_several_sizes_count_and_a_pass_without_gradients_does_not(jobs):
    report, _ = read(jobs, "uneven")
    steps = report["steps"][1:]
    expected = 50 * len(steps) / sum(step["duration_ns"] for step in steps) * 1e9
    assert report["throughput"][0]["samples_per_second"] == pytest.approx(expected)


def test_images_are_no_tokens(jobs):
    assert pick(read(jobs, "resnet18")[0]["throughput"], "tokens_per_second") == [(None,)]


@pytest.mark.parametrize("name", ["plain", "named", "recomputing", "reentrant", "evaluating"])
def test_each_layer_has_its_own_forward_and_backward_time(jobs, name):
    report, clocks = read(jobs, name)
    modules = modules_of(report)
    slow = modules["layers.2.mlp"]
    apart = slow["recomputation_ns"] + slow["evaluation_ns"]
    assert slow["calls"] == len(report["steps"])
    assert slow["forward_ns"] + apart == pytest.approx(clocks["layers.2.mlp forward"], rel=0.1)
    assert slow["backward_ns"] == pytest.approx(clocks["layers.2.mlp backward"], rel=0.1)
    assert bool(slow["recomputation_ns"]) == name.startswith("re")
    assert bool(slow["evaluation_ns"]) == (name == "evaluating")
    for key in ("forward_ns", "backward_ns", "recomputation_ns"):
        assert modules["Net"][key] >= sum(modules[f"layers.{at}"][key] for at in range(4))
    assert 0 < modules["embedding"]["backward_ns"] < slow["backward_ns"] / 4


def test_a_profilers_modules_get_paths_and_backward_times(jobs):
    report, clocks = read(jobs, "stacks")
    slow = modules_of(report)["Net_0.Block_2.Sleeper_2"]
    assert slow["block"] == "Net_0.Block_*.Sleeper_0"
    assert slow["backward_ns"] == pytest.approx(clocks["layers.2.mlp backward"], rel=0.1)


def test_repeated_blocks_are_folded_and_one_stands_out(tracewick, jobs):
    text = tracewick("report", jobs / "plain").stdout
    assert "Net.layers.2.mlp stands out" in text and "Net.layers.*.mlp (4)" in text
    assert "tokens a second" in text


def test_the_unlike_parts_of_a_sequence_are_not_folded(jobs):
    report, _ = read(jobs, "odd_convolutions")
    assert all(row["block"] == row["name"] for row in report["modules"])


def test_a_compiled_module_keeps_its_name(jobs):
    modules = modules_of(read(jobs, "compiled")[0])
    assert {name: row["calls"] for name, row in modules.items()} == dict.fromkeys(
        ("Sequential", "Sequential.0", "Sequential.1", "Bilinear"), 3
    )
    assert all(row["backward_ns"] for row in modules.values())
    assert (
        modules["Bilinear"]["forward_ns"] < read(jobs, "compiled")[0]["compilations"][0]["total_ns"]
    )


def test_compiled_blocks_are_folded_with_the_others(jobs):
    modules = modules_of(read(jobs, "compiled_blocks")[0])
    blocks = [modules[f"Sequential.{number}"]["block"] for number in range(5)]
    assert blocks == [*["Sequential.*"] * 4, "Sequential.4"]


@pytest.mark.parametrize(
    "name", ["resnet18", "transformer", "odd_convolutions", "unfused", "imported", "all_shapes"]
)
def test_flops_equal_torchs_counter(jobs, name):
    report, figures = read(jobs, name)
    (row,) = report["model_flops"]
    assert row["flops_per_step"] == figures["flops"]
    assert row["utilization"] is None and 0 < row["share_without_formula"] < 1
    shaped_steps = 8 if name in ("imported", "all_shapes") else row["steps"]
    assert sum(one["flops"] for one in report["efficiency"]) == shaped_steps * figures["flops"]


def test_fused_attention_counts_its_scores_again_in_the_backward_pass(jobs):
    (fused,), unfused = read(jobs, "fused")[0]["model_flops"], read(jobs, "unfused")[1]
    assert fused["flops_per_step"] == unfused["flops"] * 7 // 6


def test_only_a_few_steps_have_shapes(jobs):
    assert 1 <= read(jobs, "transformer")[0]["model_flops"][0]["steps"] <= 2


def test_a_job_without_steps_gets_shapes_too(jobs):
    rows = [row for row in read(jobs, "only_infers")[0]["efficiency"] if row["flops"]]
    assert pick(rows, "operator", "calls", "flops") == [("aten::addmm", 1, 2 * 4 * 32 * 16)]


def test_unfused_attention_is_a_finding(jobs):
    for name in ("fused", "unfused", "transformer"):
        assert (("unfused_attention",) in pick(read(jobs, name)[0]["findings"], "kind")) == (
            name == "unfused"
        )


def test_a_peak_of_the_users_gives_the_utilisation(tracewick, jobs):
    (row,) = tracewick.json("report", jobs / "resnet18", "--peak-tflops", "0.5")["model_flops"]
    assert row["utilization"] == row["flops_per_second"] / 0.5e12
    assert (
        "--peak-tflops"
        in tracewick("report", jobs / "resnet18", "--peak-tflops", "0", status=2).stderr
    )


@pytest.mark.parametrize("name", ["evaluating", "resnet18"])
def test_an_export_keeps_the_model(tracewick, jobs, name):
    tracewick("export", jobs / name, "-o", "exported.json")
    before, after = report_of(jobs / name), report_of(tracewick.folder / "exported.json")
    for table in ("step_phases", "throughput", "modules", "efficiency", "model_flops"):
        assert after[table] == before[table], table


def test_a_diff_names_the_phase_and_the_layer(tracewick, jobs):
    text = tracewick("diff", jobs / "plain", jobs / "recomputing").stdout
    assert "By phase: backward +" in text and "Net.layers.2.mlp" in text
