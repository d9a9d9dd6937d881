"""Efficiency and CUDA graphs on GPUs: public traces with TraceLens's figures, and written ones."""

import csv
import json
from collections import Counter

import pytest
from invariants import report_of
from rows import pick

FIRST_CONVOLUTION = "[[10,64,112,112],"


def test_figures_equal_tracelenss(shared_traces, public_figures):
    expected = {}
    with (public_figures / "tracelens_figures.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            calls = int(row["calls"])
            # It counts the gradient of the images too, which nothing computes.
            share = 0.5 if row["input_dims"].startswith(FIRST_CONVOLUTION) else 1
            expected.setdefault(
                (row["file"], row["operator"], row["input_dims"]), Counter()
            ).update(
                calls=calls,
                flops=share * calls * float(row["gflop_a_call"]) * 1e9,
                bytes=share * calls * float(row["mib_a_call"]) * 2**20,
                time_ns=float(row["kernel_us_in_all"]) * 1e3,
            )
    found = {
        (file, row["operator"], row["input_dims"]): row
        for file in {key[0] for key in expected}
        for row in report_of(shared_traces / file)["efficiency"]
    }
    for key, figures in expected.items():
        assert {name: found[key][name] for name in figures} == pytest.approx(figures, rel=0.005), (
            key
        )


def test_a_known_gpu_gives_the_utilisation(shared_traces):
    (row,) = report_of(shared_traces / "efficiency/h100_bert_small.json.gz")["model_flops"]
    assert (row["precision"], row["peak_flops_per_second"]) == ("bf16", 989.5e12)
    assert row["utilization"] == row["flops_per_second"] / 989.5e12


def test_backward_kernels_go_to_their_layers(shared_traces):
    report = report_of(shared_traces / "rocm/mi300x_resnet_ddp_rccl.json.gz")
    convolutions = (row for row in report["modules"] if ".Conv2d_" in row["name"])
    in_operators = sum(
        row["time_ns"]
        for row in report["efficiency"]
        if row["operator"] == "aten::convolution_backward"
    )
    backward = next(row["gpu_ns"] for row in report["step_phases"] if row["phase"] == "backward")
    assert in_operators <= sum(row["backward_gpu_ns"] for row in convolutions) < backward


def test_a_replay_goes_to_the_operators_of_its_capture(tracewick, shared_traces):
    replay, capture = (
        shared_traces / f"serving/vllm_graph_{name}.json.gz" for name in ("replay", "capture")
    )
    alone, both = tracewick.json("report", replay), tracewick.json("report", replay, capture)
    assert pick(alone["graph_replays"], "kernels", "has_capture") == [(421, False)]
    before, after = (dict(pick(one["operators"], "name", "gpu_ns")) for one in (alone, both))
    for name, microseconds in (
        ("vllm::moe_forward", 7171.5),
        ("aten::addmm", 953.9),
        ("vllm::unified_attention_with_output", 724.4),
    ):
        assert after[name] - before.get(name, 0) == pytest.approx(microseconds * 1e3, rel=0.005), (
            name
        )
    assert not any(row["name"].startswith("_ZN7ck_tile") for row in alone["kernels"])


class Written:
    """Each kernel follows the last at once, and the host keeps ahead."""

    def __init__(self):
        self.events, self.host, self.device = [], 0, 10

    def add(self, category, name, start, length, on_gpu=False, **arguments):
        self.events.append(
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "pid": 1 - on_gpu,
                "tid": 7 if on_gpu else 1,
                "ts": start,
                "dur": length,
                "args": arguments,
            }
        )

    def call(self, name, kernels=()):
        link = len(self.events) + 1
        self.add("cuda_runtime", name, self.host + 1, 1, correlation=link)
        for kernel, length in kernels:
            self.add(
                "kernel", kernel, self.device, length, True, correlation=link, device=0, stream=7
            )
            self.device += length
        self.host += 4

    def operator(self, name, dims, kind, *kernels):
        self.add(
            "cpu_op", name, self.host, 3, **{"Input Dims": dims, "Input type": [kind] * len(dims)}
        )
        self.call("cudaLaunchKernel", kernels)

    def save(self, path, gpu="NVIDIA A100-SXM4-80GB"):
        path.write_text(
            json.dumps({"deviceProperties": [{"name": gpu}], "traceEvents": self.events})
        )
        return path


SQUARE, HALF = [[4096, 4096]] * 2, "c10::BFloat16"
SCORES = [8, 16, 1024, 1024]


@pytest.mark.parametrize(
    ("operators", "kind", "words"),
    [
        ([("aten::mm", SQUARE, "float", ("ampere_sgemm_128x64_nn", 7500))], "fp32_matmul", "TF32"),
        ([("aten::mm", SQUARE, "float", ("cutlass_80_tensorop_s1688gemm", 1100))], None, ""),
        ([("aten::mm", SQUARE, HALF, ("gemm", 550))], None, ""),
        (
            [
                ("aten::mm", SQUARE, HALF, ("gemm", 550)),
                ("aten::mm", [[4096, 768], [768, 50257]], HALF, ("gemm", 4000)),
            ],
            "unaligned_matmul",
            "50,304",
        ),
        (
            [
                ("aten::mm", SQUARE, HALF, ("gemm", 550)),
                ("aten::mm", [[4096, 768], [768, 50257]], HALF, ("gemm", 1290)),
            ],
            None,
            "",
        ),
        (
            [
                ("aten::_softmax", [SCORES], HALF, ("softmax", 900)),
                ("aten::bmm", [[128, 1024, 1024], [128, 1024, 64]], HALF, ("gemm", 200)),
            ],
            "unfused_attention",
            "1024 x 1024",
        ),
        (
            [
                ("aten::_softmax", [[8, 1024, 50304]], HALF, ("softmax", 900)),
                ("aten::mm", SQUARE, HALF, ("gemm", 550)),
            ],
            None,
            "",
        ),
    ],
)
def test_findings_on_slow_ways_to_compute(tmp_path, operators, kind, words):
    trace = Written()
    for operator in operators * 20:
        trace.operator(*operator)
    findings = report_of(trace.save(tmp_path / "trace.json"))["findings"]
    assert pick(findings, "kind") == [(kind,)] * bool(kind)
    assert all(words in row["text"] for row in findings)


def test_an_unknown_gpu_gets_rates_and_no_share(tmp_path):
    trace = Written()
    trace.operator("aten::mm", SQUARE, "float", ("sgemm", 7500))
    report = report_of(trace.save(tmp_path / "trace.json", "Tesla P100"))
    assert pick(report["efficiency"], "flops", "peak_flops_per_second") == [(2 * 4096**3, None)]
    assert report["findings"] == []


@pytest.mark.parametrize("batch_sizes", [[64], [64, 128]])
def test_replays_without_kernel_names_go_by_their_order(tmp_path, batch_sizes):
    trace = Written()
    for size in batch_sizes:
        trace.call("cudaStreamBeginCapture")
        trace.operator("aten::mm", [[size, 32], [32, 16]], HALF)
        trace.operator("aten::relu", [[size, 16]], HALF)
        trace.call("cudaStreamEndCapture")
    trace.device = trace.host + 10
    for _ in range(3):
        trace.call("cudaGraphLaunch", [("gemm", 50), ("clamp", 7)])
    report = report_of(trace.save(tmp_path / "trace.json"))
    assert dict(pick(report["operators"], "name", "gpu_ns")) == {
        "aten::mm": 150_000,
        "aten::relu": 21_000,
    }
    # Either capture may be the one that was replayed.
    expected = [(3, 3 * 2 * 64 * 32 * 16), (3, 0)] if len(batch_sizes) == 1 else []
    assert pick(report["efficiency"], "calls", "flops") == expected
