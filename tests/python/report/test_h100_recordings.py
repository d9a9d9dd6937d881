"""Jobs of tests/cases/gpu, as tests/fixtures/record_gpu.py recorded them on an H100.

Their rings are small, so the GPU records of most steps were overwritten, as in any long job.
"""

import re
import shutil
from pathlib import Path

import pytest
from rows import pick

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/h100"
MS = 1e6


@pytest.fixture
def unpacked(tmp_path):
    def unpack(name):
        shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", tmp_path, filter="data")
        return tmp_path / f"{name}.wick"

    return unpack


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("groups", "slow_optimizer", "it updates 150 groups of parameters"),
        ("empty-cache", "gpu_allocator", "end_step (job/train_radiance_field.py:50) calls torch"),
        ("pageable", "exposed_copies", "Copies in to_device (job/train_nowcast.py:47)"),
        ("indexing", "slow_kernel", "with a tensor in NextItem.embed (job/train_next_item.py:61)"),
        ("one-at-a-time", "host_bound", "the model that rerank (job/rerank_passages.py:53) calls"),
    ],
)
def test_the_only_finding_names_the_cause(tracewick, unpacked, name, kind, words):
    [found] = tracewick.json("report", unpacked(name))["findings"]
    assert found["kind"] == kind and words in found["text"]


@pytest.mark.parametrize(
    ("name", "steps", "clocked_ms"),
    [("accumulation", 51, 55.63), ("validation", 116, 23.28), ("whole-graph", 877, 2.95)],
)
def test_a_healthy_job_agrees_with_its_clocks(tracewick, unpacked, name, steps, clocked_ms):
    """The host runs 60 ms ahead in each. A whole graph has its optimiser's step inside."""
    trace = unpacked(name)
    report = tracewick.json("report", trace)
    [loop] = report["loops"]
    assert report["findings"] == [] and loop["steps"] == steps
    assert loop["mean_ns"] == pytest.approx(clocked_ms * MS, rel=0.05)
    assert pick(report["gpu"], "missing_launches") == [(0,)]
    assert "the GPU is busy for 9" in tracewick("report", trace).stdout.splitlines()[0]


def test_a_wait_for_earlier_steps_work_is_not_a_steps_own_time(tracewick, unpacked):
    """One job logs its loss now and then. The other's clocks give a validation 32 ms."""
    [loop] = tracewick.json("report", unpacked("accumulation"))["loops"]
    assert loop["slowest_ns"] < 1.1 * loop["median_ns"]
    text = tracewick("report", unpacked("validation")).stdout
    assert 3.5 < float(re.findall(r"every 30 steps, ([\d.]+)% of the loop", text)[0]) < 5.5


def test_emptying_the_cache_costs_the_hosts_lead_too(tracewick, unpacked):
    """Without the call, the job's steps took 9.9 ms less."""
    [found] = tracewick.json("report", unpacked("empty-cache"))["findings"]
    assert found["at_stake_ns"] == pytest.approx(95 * 9.9 * MS, rel=0.25)


def test_a_shapes_share_is_of_the_calls_that_have_shapes(tracewick, unpacked):
    text = tracewick("report", "--all", unpacked("indexing")).stdout
    assert "aten::gelu_backward, 100.0% for [512,200,1024],[512,200,1024]" in text


def test_a_launch_into_a_full_queue_waits_for_the_gpu(tracewick, unpacked):
    """One kernel takes 95% of a step, and autograd's thread meets the full queue."""
    rows = tracewick.json("report", unpacked("indexing"))["history"][1:]
    assert sum(row["sync_ns"] for row in rows) > 0.8 * sum(row["split_ns"] for row in rows)


def test_the_rank_whose_gpu_hangs_holds_up_nccl(tracewick, unpacked):
    trace = unpacked("hang")
    [suspect] = tracewick.json("status", trace)["suspects"]
    assert (suspect["rank"], suspect["reason"]) == (1, "not_started")
    first = tracewick.json("report", trace)["findings"][0]["text"]
    assert "spin_kernel(long) never ended" in first and "by hang (job/rank.py:35)" in first
    assert "ncclCommInitRank" not in tracewick("status", trace).stdout
