"""Traces that real profilers wrote, against Python's own reading of the same JSON."""

import gzip
import json
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest

# Each shows another dialect or oddity; the largest files are left to the GPU figures' test.
COUNTED = [
    "cuda/v100_2021_computeprops.json",
    "cuda/a100_2023_cupti_counters.json.gz",
    "cuda/b200_moe_eager_overlaps.json.gz",
    "cuda/v100_2024_epoch_ns.json.gz",
    "other-accelerator/mtia_inference.json.gz",
    "rocm/mi300x_qwen05b.json.gz",
]
ROUND_TRIPS = [
    *COUNTED,
    "chrome/chrome65_timeline.json.gz",
    "chrome/clang19_time_trace.json.gz",
    "cuda/a100_2023_alexnet_sync.json.gz",
    "multirank/dlrm_8xv100",
    "other-accelerator/ibm_aiu_allreduce.json",
    "rocm/mi350x_rocprofv3_NOT_CHROME.json.gz",
    "rocm/rpd_matmul_strings.json",
]

PROGRAM = """
def leaf():
    return len("x")

class Job:
    def run(self):
        for _ in range(25):
            leaf()

Job().run()
"""
KILLED_AFTER_FORK = """
import os, tracewick

def main():
    for _ in range(3):
        Job().run()
        tracewick.step()
    if os.fork() == 0:
        Job().run()
        os._exit(0)
    os.wait()
    os.kill(os.getpid(), 9)

main()
"""


def events_of(path):
    raw = path.read_bytes()
    text = gzip.decompress(raw) if path.suffix == ".gz" else raw
    return json.loads(text, parse_float=Decimal)["traceEvents"]


def assert_export_reads_back(tracewick, trace):
    tracewick("export", trace, "-o", "exported.json")
    before, after = tracewick.json("report", trace), tracewick.json("report", "exported.json")
    assert before["processes"]
    for key in before:
        assert after[key] == before[key], key


@pytest.mark.parametrize("name", COUNTED)
def test_every_operator_and_frame_is_counted_in_one_process(tracewick, shared_traces, name):
    events = events_of(shared_traces / name)
    report = tracewick.json("report", shared_traces / name)
    expected = Counter(
        event["name"]
        for event in events
        if event.get("cat") in ("cpu_op", "Operator")
        and not event["name"].startswith(("ProfilerStep#", "Optimizer.", "enumerate("))
    )
    assert {row["name"]: row["calls"] for row in report["operators"]} == expected
    frames = sum(event.get("cat") == "python_function" for event in events)
    assert sum(row["calls"] for row in report["functions"]) == frames
    assert len(report["processes"]) == 1
    assert report["losses"] == []


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_an_export_reads_back_to_the_same_report(tracewick, shared_traces, name):
    assert_export_reads_back(tracewick, shared_traces / name)


def test_viztracer(tracewick, tmp_path):
    pytest.importorskip("viztracer")
    (tmp_path / "job.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "viztracer", "--quiet", "-o", "viz.json", "job.py"]
    subprocess.run(command, cwd=tmp_path, check=True)
    events = events_of(tmp_path / "viz.json")
    total = sum(round(event["dur"] * 1000) for event in events if event["name"].startswith("leaf"))

    functions = {row["name"]: row for row in tracewick.json("report", "viz.json")["functions"]}
    leaf = functions["leaf"]
    assert (leaf["file"], leaf["line"], leaf["calls"]) == (str(tmp_path / "job.py"), 2, 25)
    assert leaf["total_ns"] == total
    assert functions["Job.run"]["self_ns"] == functions["Job.run"]["total_ns"] - total
    assert_export_reads_back(tracewick, "viz.json")


def test_a_recording_of_a_killed_job_with_a_child(tracewick, tmp_path):
    (tmp_path / "job.py").write_text(PROGRAM + KILLED_AFTER_FORK)
    tracewick("run", "-o", "job.wick", "job.py", status=None)
    report = tracewick.json("report", "job.wick")
    assert "died" in [process["state"] for process in report["processes"]]
    assert len(report["processes"]) == 2
    assert report["open_calls"]
    assert_export_reads_back(tracewick, "job.wick")
