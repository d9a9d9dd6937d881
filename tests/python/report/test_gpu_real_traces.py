"""The GPU analysis of real traces, against reference figures and those of other tools."""

import csv
import json
import re

import pytest
from gpu_trace import US, path_parts

CAUSES = ("host", "sync", "launch", "queued", "unknown")


@pytest.fixture(scope="module")
def report_of(shared_traces, tracewick_in):
    reports = {}

    def report(file):
        if file not in reports:
            reports[file] = tracewick_in(shared_traces).json("report", file)
        return reports[file]

    return report


@pytest.fixture(scope="module")
def expected(public_figures):
    return json.loads((public_figures / "expected_gpu.json").read_text())


@pytest.fixture(scope="module")
def peer(public_figures):
    """`peer(file, pattern)` gives the match and the value of each metric that fits."""
    with (public_figures / "peer_figures.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))

    def figures(file, pattern):
        matches = ((re.fullmatch(pattern, r["metric"]), r) for r in rows if r["file"] == file)
        found = [(match, float(row["value"])) for match, row in matches if match]
        assert found
        return found

    return figures


def named(rows, name):
    return next(row for row in rows if row["name"] == name)


def test_figures_equal_the_reference_to_the_nanosecond(report_of, expected):
    for file, devices in expected.items():
        ours = [[row[key] for key in devices[0]] for row in report_of(file)["gpu"]]
        assert sorted(ours) == sorted(list(device.values()) for device in devices), file


def test_parts_sum_exactly(report_of, expected):
    for file in expected:
        report = report_of(file)
        for row in report["gpu"] + report["gpu_steps"]:
            assert sum(row[f"idle_{cause}_ns"] for cause in CAUSES) == row["idle_ns"], file
        idle = sum(row["idle_ns"] for row in report["gpu"])
        assert sum(row["total_ns"] for row in report["gpu_idle"]) == idle, file
        assert report["critical_path"], file
        for row in report["critical_path"]:
            assert round(sum(path_parts(row).values()) * US) == row["duration_ns"], file


def test_operators_and_kernels_equal_tensorboard(report_of, peer):
    file = "cuda/resnet50_v100_2021.json.gz"
    report = report_of(file)
    for match, value in peer(file, "(.*) device_self_duration"):
        assert named(report["operators"], match[1])["gpu_ns"] == value * US
    for match, value in peer(file, "kernel total us: (.*)"):
        assert named(report["kernels"], match[1])["total_ns"] == value * US
    steps = report["gpu_steps"]
    for key, metric in (("span_ns", "Average Step Time"), ("compute_ns", "Kernel")):
        [(_, value)] = peer(file, f"overview, mean us per step: {metric}")
        assert round(sum(step[key] for step in steps) / len(steps) / US) == value


@pytest.mark.parametrize(
    ("file", "operators"),
    [
        ("rocm/mi300x_qwen05b.json.gz", r"\S+"),
        # TraceLens also lists operators inside the replayed graphs, which this file does not hold.
        ("rocm/vllm_piecewise_graphs.json.gz", "vllm::unified_attention_with_output"),
    ],
)
def test_operators_equal_tracelens(report_of, peer, file, operators):
    for match, value in peer(file, f"ops_summary ({operators}) .*direct kernel ms"):
        ours = named(report_of(file)["operators"], match[1])["gpu_ns"]
        assert ours / 1e6 == pytest.approx(value, abs=2e-4), match[1]


def test_tracelens_timeline_is_ours_without_work_that_lacks_a_launch(report_of, peer):
    file = "rocm/mi300x_qwen05b.json.gz"
    [(_, busy)] = peer(file, "gpu_timeline busy_time ms")
    report = report_of(file)
    assert report["gpu"][0]["missing_launches"] == 463
    assert sum(row["gpu_ns"] for row in report["operators"]) / 1e6 == pytest.approx(busy, abs=2e-4)


def test_collective_kernels_are_those_that_hta_counts(report_of, peer):
    file = "cuda/a100_2024_nccl_metadata.json.gz"
    [(_, count)] = peer(file, r"kernels named \*ncclKernel\*")
    classes = {row["class"]: row["calls"] for row in report_of(file)["kernel_classes"]}
    assert classes["communication"] == count
