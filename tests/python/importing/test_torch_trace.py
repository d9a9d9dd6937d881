"""The logs that `TORCH_TRACE` makes torch.compile write."""

import gzip
import os
import subprocess
import sys

import pytest
from torch_log import event, frame, record, stage

MS = 1_000_000


@pytest.fixture
def report(tracewick, tmp_path):
    def of(text):
        (tmp_path / "job.log").write_bytes(text.encode() if isinstance(text, str) else text)
        return tracewick.json("report", "job.log")

    return of


def columns(report, *keys, table="compilations"):
    return [tuple(row[key] for key in keys) for row in report[table]]


def losses(report):
    return dict(columns(report, "kind", "count", table="losses"))


def test_late_stages_join_their_graph_until_its_id_is_used_again(report):
    builds = [
        event(phase, "compile_file", at, {"compile_id": "None"}, graph=None)
        for phase, at in [("B", 2), ("B", 3), ("E", 6), ("E", 7)]
    ]
    code = 'def forward(self, arg0_1: "f32[2, 3][3, 1]cpu"):'
    caller = [{"line": 9, "name": "main", "filename": 0}]
    standalone_graph = record("aot_inference_graph", {}, code, None, at=52, stack=caller)
    result = report(
        frame(0, 10, *builds)
        + stage("entire_backward_compile", 20, 25)
        + stage("CachingAutotuner.bench", 30, 32, args={"compile_id": "0/0"}, graph=None)
        + frame(40, 41, name="after_reset")
        + stage("_recursive_pre_grad_passes", 50, 51, graph=None)
        + stage("inductor_compile", 51, 54, standalone_graph, graph=None)
    )
    assert columns(result, "id", "function", "total_ns") == [
        ("0/0", "f", 17 * MS),
        ("0/0", "after_reset", MS),
        (None, "standalone compile", 4 * MS),
    ]
    assert columns(result, "file", "line", "shape")[2] == ("m.py", 9, "arg0_1[2, 3]")
    assert losses(result) == {}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], ("off", 0)),
        ([("autograd_cache_miss", {}), ("fx_graph_cache_miss", {})], ("miss", 0)),
        ([("autograd_cache_miss", {}), ("fx_graph_cache_hit", {"time_saved_ns": MS})], ("hit", MS)),
        (
            [
                ("fx_graph_cache_hit", {"time_saved_ns": MS}),
                ("autograd_cache_hit", {"time_saved_ms": 3.0}),
            ],
            ("hit", 3 * MS),
        ),
    ],
)
def test_cache_results(report, events, expected):
    log = frame(0, 10, *(event("i", name, 1, args) for name, args in events))
    assert columns(report(log), "cache", "saved_ns") == [expected]


def test_an_old_log_has_only_metrics(report):
    def metrics(name, line, start, graph, reasons=()):
        body = {"co_name": name, "co_filename": "m.py", "co_firstlineno": line}
        body |= {"start_time": start, "entire_frame_compile_time_s": 0.25}
        body |= {"restart_reasons": reasons}
        return record("compilation_metrics", body, graph=graph, pid=139877824898048)

    result = report(
        metrics("f", 3, 1712154528.5, "0/0", ["call to print"])
        + metrics("torch_dynamo_resume_in_f_at_5", 5, 1712154529.0, "1/0").rstrip()
    )
    assert columns(result, "start_ns", "total_ns") == [
        (1712154528_500 * MS, 250 * MS),
        (1712154529_000 * MS, 250 * MS),
    ]
    assert columns(result, "line", "reason", table="graph_breaks") == [(5, "call to print")]
    assert losses(result) == {}


def test_ranks_from_records_or_names_however_packed(tracewick, tmp_path):
    joined = frame(0, 1) + frame(2, 3, graph="1/0", rank=0) + frame(0, 5, rank=1)
    (tmp_path / "A.TXT").write_bytes(b"\xef\xbb\xbf" + joined.replace("\n", "\r\n").encode())
    (tmp_path / "dedicated_log_torch_trace_rank_2_x.log").write_bytes(
        gzip.compress(frame(0, 7).encode())
    )
    (tmp_path / "stderr.log").write_text("W1114 22:13:20.0 77 torch/_dynamo/a.py:1] [0/8] hit\n")
    result = tracewick.json("report", ".")
    assert columns(result, "rank", "total_ns") == [(0, MS), (0, MS), (1, 5 * MS), (2, 7 * MS)]
    assert losses(result) == {}


def test_a_job_killed_while_compiling(report):
    log = frame(0, 90, stage("backend_compile", 4, 80, record("artifact", {}, at=50)))
    result = report(log[: log.index("V1114 22:13:20.080") + 70])
    assert columns(result, "function", "file", "open", "total_ns") == [("f", "m.py", True, 50 * MS)]
    assert losses(result) == {"cut_off_files": 1, "damaged_events": 1}
    assert losses(report(gzip.compress(log.encode())[:-8])) == {"cut_off_files": 1}


def test_damage_costs_only_its_records(report):
    first = frame(0, 10, event("B", "lost_end", 1), event("E", "lost_begin", 2), "noise\nnoise\n")
    second = frame(20, 25, graph="1/0", name="gXg").encode().replace(b"gXg", b'g"\xff')
    result = report(b"\tthe end of a payload\n" + first.encode() + second)
    assert columns(result, "function", "open", "total_ns") == [
        ("f", False, 10 * MS),
        ('g"\\xff', False, 5 * MS),
    ]
    expected = {"damaged_events": 1, "mended_events": 2, "stack_repaired": 1, "unmatched_ends": 1}
    assert losses(result) == expected


JOB = """import torch
torch._dynamo.config.cache_size_limit = 2
layer = torch.nn.Linear(4, 4)
@torch.compile(backend="eager")
def scale(x, ys):
    return layer(x) * ys[0].sum()
@torch.compile(backend="eager")
def noisy(x):
    y = x + 1
    print()
def broken(graph, inputs):
    raise RuntimeError("no good")
for shape in ((2, 4), (3, 4), (2, 2, 4)):
    scale(torch.ones(shape), [torch.ones(8)])
noisy(torch.ones(3))
try:
    torch.compile(lambda z: z * 3, backend=broken)(torch.ones(1))
except Exception:
    pass
"""


def test_a_log_of_the_installed_torch(tracewick, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "job.py").write_text(JOB)
    environment = os.environ | {"TORCH_TRACE": str(tmp_path / "logs")}
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, env=environment, check=True)
    result = tracewick.json("report", "logs")
    static, dynamic, over_limit, *_, failed = result["compilations"]
    assert (static["function"], static["line"], static["shape"]) == (
        "scale",
        4,
        "x[2, 4], ys[0][8]",
    )
    assert dynamic["symbolic"] and not static["symbolic"] and dynamic["shape"].startswith("x[s")
    assert "size mismatch at index 0" in dynamic["recompile_reason"]
    assert (over_limit["function"], over_limit["failure"]) == ("scale", None)
    assert [row["id"] for row in result["compilations"] if row["hit_recompile_limit"]] == ["0/2"]
    assert failed["failure"].endswith("raised: RuntimeError: no good")
    assert columns(result, "function", "line", table="graph_breaks") == [("noisy", 10)]
    assert losses(result) == {}


def test_real_logs_agree_with_tlparse(tracewick, shared_traces):
    old = tracewick.json("report", shared_traces / "compile/torch_trace_graph_breaks.log")
    assert columns(old, "id", "shape") == [(f"{frame}/0", "x[4, 4]") for frame in range(3)]
    assert columns(old, "id", "line", table="graph_breaks") == [("0/0", 9551), ("1/0", 9553)]

    failed = tracewick.json("report", shared_traces / "compile/torch_trace_failure.log")
    assert failed["compilations"][0]["failure"].endswith("RuntimeError: broken backend")

    ranks = tracewick.json("report", shared_traces / "compile/torch_trace_2rank")
    assert columns(ranks, "rank", "id", "cache") == [
        (rank, graph, "miss") for rank in (0, 1) for graph in ("0/0", "0/1")
    ]
    assert losses(old) == losses(failed) == losses(ranks) == {}
