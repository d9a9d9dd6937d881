"""What both timeline formats must show."""

import gzip
import json

import pytest
from timelines import event, kernel, read_timeline, write_trace

STEPS = [
    *(event("user_annotation", f"ProfilerStep#{n}", 1000 * n, 1000) for n in (3, 4, 5)),
    *(event("cpu_op", f"op{n}", 1000 * n + 100, 100) for n in (3, 4, 5)),
    event("cpu_op", "across", 3900, 200),
]


@pytest.fixture(params=["out.pftrace", "out.json"])
def output(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def export(tracewick, tmp_path, output):
    def run(events, *options):
        tracewick("export", write_trace(tmp_path / "in.json", events), "-o", output, *options)
        return read_timeline(output)

    return run


def test_times_arguments_instants_and_counters(export):
    shapes = {"Input Dims": [[2, 3]], "Sequence number": -4}
    timeline = export(
        [
            event("cpu_op", "outer", 10.001, 5.002, **shapes),
            event("cpu_op", "inner", 10.001, 1),
            {"ph": "i", "s": "t", "name": "now", "pid": 100, "tid": 100, "ts": 12},
            {"ph": "C", "name": "loss", "pid": 100, "tid": 100, "ts": 13, "args": {"value": 0.25}},
        ]
    )
    outer = timeline["outer"]
    assert (outer.category, outer.start, outer.end) == ("cpu_op", 10_001, 15_003)
    assert outer.arguments["Input Dims"] in ([[2, 3]], "[[2,3]]")
    assert timeline["inner"].parent is outer
    assert (timeline["now"].start, timeline["now"].end) == (12_000, 12_000)
    assert timeline.samples == [("loss", 0.25)]


def test_functions_keep_their_source(export, output):
    (call,) = export([event("python_function", "lib/model.py(12): forward", 0, 5)]).slices
    if output.suffix == ".json":
        assert call.name == "lib/model.py(12): forward"
    else:
        assert (call.name, call.location) == ("forward", ("lib/model.py", 12))


def test_kernels_never_nest(export):
    kernels = {"a": (0, 10), "tied": (10, 10), "overlapping": (19.999, 10), "inside": (12, 1)}
    timeline = export([kernel(name, *time) for name, time in kernels.items()])
    assert not any(one.parent for one in timeline.slices)
    assert timeline["a"].lane == timeline["tied"].lane != timeline["overlapping"].lane
    assert (timeline["overlapping"].start, timeline["overlapping"].end) == (19_999, 29_999)


def test_a_streams_annotation_displaces_no_kernel(export, output):
    marker = {**kernel("forward", 10, 20), "cat": "gpu_user_annotation"}
    timeline = export([kernel("early", 0, 5), marker, kernel("covered", 10, 5)])
    assert timeline["early"].lane == timeline["covered"].lane != timeline["forward"].lane
    if output.suffix == ".json":  # Kineto's readers would count it as work.
        assert "stream" not in timeline["forward"].arguments


def test_an_annotation_stays_around_its_operators(export):
    timeline = export(
        [
            event("python_function", "train", 0, 100),
            event("python_function", "enter", 10, 10),
            event("user_annotation", "forward", 15, 70),
            event("cpu_op", "mm", 30, 40),
            event("python_function", "exit", 80, 10),
        ]
    )
    assert timeline["mm"].parent is timeline["forward"]
    assert timeline["forward"].parent is timeline["train"]
    assert timeline["enter"].lane == timeline["exit"].lane != timeline["train"].lane


def test_each_kernel_gets_an_arrow_from_its_launch(export):
    timeline = export(
        [
            event("cuda_runtime", "cudaGraphLaunch", 0, 5, correlation=1),
            event("cuda_runtime", "cudaLaunchKernel", 6, 2, correlation=2),
            event("cuda_runtime", "cudaMalloc", 9, 1, correlation=3),
            kernel("graph a", 10, 5, correlation=1),
            kernel("graph b", 12, 5, correlation=1),
            kernel("plain", 20, 5, correlation=2),
            kernel("orphan", 30, 5, correlation=9),
        ]
    )
    assert timeline.arrows == [
        ("cudaGraphLaunch", "graph a"),
        ("cudaGraphLaunch", "graph b"),
        ("cudaLaunchKernel", "plain"),
    ]


def test_ranks_with_equal_ids_stay_apart(tracewick, tmp_path, output):
    for rank in range(3):
        launch = event("cuda_runtime", f"launch{rank}", 0, 5, correlation=1)
        work = kernel(f"work{rank}", 10, 5, correlation=1)
        write_trace(tmp_path / "job" / f"{rank}.json", [launch, work], rank)
    tracewick("export", "job", "-o", output, "--ranks", "0,2")
    timeline = read_timeline(output)
    assert timeline.arrows == [("launch0", "work0"), ("launch2", "work2")]
    assert len({one.lane for one in timeline.slices}) == 4
    assert any("rank 2" in name and "pid 100" in name for name in timeline.processes.values())


def test_more_files_than_stay_open(tracewick, tmp_path, output):
    for rank in range(70):
        write_trace(tmp_path / "job" / f"{rank}.json", [event("cpu_op", str(rank), 0, 5)], rank)
    tracewick("export", "job", "-o", output)
    assert sorted(map(int, read_timeline(output).names("cpu_op"))) == list(range(70))


def test_any_name_yields_a_valid_file(tracewick, tmp_path, output):
    names = ['"quoted"', "back\\slash", "line\nbreak\x00\x1b", "größe 🔥", "x" * 5000, "BAD"]
    events = [event("cpu_op", name, 2 * at, 1) for at, name in enumerate(names)]
    text = json.dumps({"traceEvents": events}).encode()
    (tmp_path / "in.json").write_bytes(text.replace(b"BAD", b"\xff\xc3"))
    tracewick("export", "in.json", "-o", output)
    assert read_timeline(output).names("cpu_op") == [*names[:-1], "\\xff\\xc3"]


def test_profiler_steps_are_not_drawn_twice(export):
    assert export(STEPS).names("step") == []


def test_cut_by_step_clips_and_flags(export):
    timeline = export(STEPS, "--steps", "4")
    assert sorted(one.name for one in timeline.slices) == ["ProfilerStep#4", "across", "op4"]
    across = timeline["across"]
    assert (across.start, across.end, across.arguments["clipped"]) == (4_000_000, 4_100_000, True)
    assert "clipped" not in timeline["ProfilerStep#4"].arguments


def test_cut_by_time_counts_from_the_start(export):
    timeline = export(STEPS, "--from", "1.15ms", "--to", "1160us")
    assert (timeline["op4"].start, timeline["op4"].end) == (4_150_000, 4_160_000)
    assert timeline.names("cpu_op") == ["op4"]


@pytest.mark.parametrize("name", ["many.json.gz", "many.pftrace"])
def test_many_compressed_blocks_keep_their_order(tracewick, tmp_path, name):
    names = [f"op{at % 7000}" + "x" * 100 for at in range(14_000)]
    write_trace(tmp_path / "in.json", [event("cpu_op", n, 2 * at, 1) for at, n in enumerate(names)])
    tracewick("export", "in.json", "-o", name)
    assert read_timeline(tmp_path / name).names("cpu_op") == names


def test_real_overlapping_kernels_all_survive(tracewick, shared_traces, tmp_path, output):
    source = shared_traces / "cuda" / "b200_moe_eager_overlaps.json.gz"
    with gzip.open(source) as file:
        expected = sum(one.get("cat") == "kernel" for one in json.load(file)["traceEvents"])
    tracewick("export", source, "-o", output)
    timeline = read_timeline(output)
    kernels = [one for one in timeline.slices if one.category == "kernel"]
    assert len(kernels) == expected
    assert not any(one.parent for one in kernels)
    assert timeline.arrows


def test_compilations_imports_and_phases_have_rows_of_their_own(tracewick, tmp_path, output):
    def span(name, start, end, tid=1):
        return {"name": name, "tid": tid, "start_ns": start, "end_ns": end}

    stages = [
        span("dynamo", 20, 60),
        span("backend_compile", 25, 60),
        span("compile_file", 35, 45, tid=2),
        span("entire_backward_compile", 70, 80),
    ]
    process = {
        "pid": 1,
        "end_ns": 100,
        "imports": [span("torch", 0, 10)],
        "phases": [span('"init"', 5, 90)],
        "compilations": [
            {"id": "0/1", "function": "f", "shape": "x[4]", "cache": "miss", "stages": stages},
            {"function": "piece", "stages": [span("inductor_compile", 30, 50)]},
        ],
    }
    document = {"tracewick": {"processes": [process]}, "traceEvents": []}
    (tmp_path / "in.json").write_text(json.dumps(document))
    tracewick("export", "in.json", "-o", output)
    timeline = read_timeline(output)

    around, one = [], timeline["inductor_compile"]
    while one := one.parent:
        around.append((one.name, one.start, one.end))
    expected = [("piece", 30, 50), ("backend_compile", 25, 60), ("dynamo", 20, 60)]
    assert around == [*expected, ("f [0/1]", 20, 60)]
    assert timeline["entire_backward_compile"].parent.arguments["shape"] == "x[4]"
    assert len({timeline[name].lane for name in ("torch", '"init"', "dynamo", "compile_file")}) == 4


def test_a_correlation_of_zero_stays_zero(export):
    launch = event("cuda_runtime", "launch", 0, 5, correlation=0)
    timeline = export([launch, kernel("work", 10, 5, correlation=0)])
    assert timeline.arrows == [("launch", "work")]
    assert timeline["work"].arguments["correlation"] == 0
