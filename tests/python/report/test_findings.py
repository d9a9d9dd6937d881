import pytest
from gpu_trace import GpuTrace

MS = 1000
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def loop(body, lengths=(100,) * 5, rank=0):
    """`body(trace, start)` fills each step. Lengths are milliseconds."""
    trace = GpuTrace(rank)
    start = 0
    for number, length in enumerate(lengths):
        trace.step(number, start, start + length * MS)
        body(trace, start)
        start += length * MS
    return trace


def healthy(trace, at):
    trace.kernel("gemm", at, at + 5, at + 100 * MS)


def hidden_loading(trace, at):
    healthy(trace, at)
    trace.host("user_annotation", LOADER, at + MS, at + 60 * MS)


def loading(trace, at):
    trace.host("user_annotation", LOADER, at, at + 40 * MS)
    trace.kernel("gemm", at + 40 * MS, at + 40 * MS, at + 100 * MS)


def collecting(trace, at):
    trace.host("gc", "gc", at, at + 40 * MS)


def slow_python(trace, at):
    trace.host("python_function", "main.py(7): tokenize", at, at + 40 * MS)
    trace.kernel("gemm", at + 40 * MS, at + 40 * MS, at + 100 * MS)


def syncing(trace, at):
    trace.kernel("gemm", at, at, at + 60 * MS)
    trace.host("cpu_op", "aten::item", at + 2, at + 60 * MS)
    trace.call("cudaStreamSynchronize", at + 2, at + 60 * MS)
    trace.kernel("tiny", at + 100 * MS - 1, at + 100 * MS, at + 100 * MS)


def gaps(trace, at):
    trace.kernel("gemm", at, at, at + 30 * MS)
    trace.kernel("gemm", at + 2, at + 70 * MS, at + 100 * MS)


def communicating(trace, at):
    trace.kernel("gemm", at, at, at + 60 * MS)
    trace.kernel("ncclDevKernel", at + 2, at + 20 * MS, at + 100 * MS, stream=9)


def copying(trace, at):
    link = trace.call("cudaMemcpyAsync", at, at + 1)
    trace.device("Memcpy HtoD (Pageable -> Device)", at, at + 40 * MS, link, category="gpu_memcpy")
    trace.kernel("gemm", at + 2, at + 40 * MS, at + 100 * MS)


@pytest.mark.parametrize("body", [healthy, hidden_loading])
def test_nothing_wrong_gives_no_finding(tracewick, body):
    assert loop(body).report(tracewick)["findings"] == []
    assert "Findings" not in tracewick("report", "rank0.json").stdout


@pytest.mark.parametrize(
    ("body", "kind", "evidence"),
    [
        (loading, "data_wait", "40.0 ms of a 100 ms step"),
        (collecting, "garbage_collection", "40.0%"),
        (slow_python, "host_bound", "tokenize (main.py:7)"),
        (syncing, "gpu_sync", "aten::item"),
        (gaps, "kernel_gaps", "2 kernels of 30.0 ms"),
        (communicating, "exposed_communication", "50.0% of all communication"),
        (copying, "exposed_copies", "Pageable"),
    ],
)
def test_a_planted_problem_is_the_only_finding(tracewick, body, kind, evidence):
    [found] = loop(body).report(tracewick)["findings"]
    assert (found["kind"], found["rank"]) == (kind, 0)
    assert found["at_stake_ns"] == pytest.approx(200e6, rel=1e-4)
    assert evidence in found["evidence"]


def test_findings_open_the_report_with_the_largest_first(tracewick):
    trace = loop(collecting, (100, 100, 700, 100, 100))
    found = trace.report(tracewick)["findings"]
    assert [(row["kind"], row["at_stake_ns"]) for row in found] == [
        ("slow_step", pytest.approx(600e6, rel=1e-3)),
        ("garbage_collection", 200e6),
    ]
    assert "step 2 took 700 ms" in found[0]["evidence"]
    lines = tracewick("report", "rank0.json").stdout.splitlines()
    assert lines[0] == found[0]["text"] and lines[1].startswith("  600 ms at stake.")


def test_many_ranks_give_one_finding_and_a_short_report(tracewick):
    for rank in range(200):
        loop(slow_python if rank == 137 else healthy, rank=rank).write(tracewick.folder)
    report = tracewick.json("report", ".")
    assert len(report["gpu"]) == 200
    [found] = report["findings"]
    assert found["rank"] == 137
    assert "1 of 200 GPUs" in found["evidence"]
    text = tracewick("report", ".").stdout
    assert "rank 137, device 0" in text
    assert len(text.splitlines()) < 120
