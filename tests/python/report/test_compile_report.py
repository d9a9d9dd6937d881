"""The account of compile time, read from our Chrome export, where a test can set every figure."""

import json

import pytest
from compile_trace import MS, RESIZED, graph, process, span

PHASES = [
    "dynamo",
    "guards",
    "aot_autograd",
    "inductor",
    "build",
    "autotune",
    "cache_load",
    "backward",
    "cuda_graph",
]


@pytest.fixture
def write(tmp_path):
    def write_job(*processes, name="job.json", events=()):
        header = {"version": 1, "processes": processes}
        (tmp_path / name).write_text(json.dumps({"tracewick": header, "traceEvents": events}))
        return name

    return write_job


def phases_of(row):
    assert sum(row[f"{phase}_ns"] for phase in PHASES) == row["total_ns"]
    return {phase: row[f"{phase}_ns"] // MS for phase in PHASES if row[f"{phase}_ns"]}


def words(result):
    return " ".join(result.stdout.split())


def training():
    cold = graph(
        110,
        1110,
        span("backend_compile", 200, 1000),
        span("create_aot_dispatcher_function", 210, 990),
        span("inductor_compile", 300, 980),
        span("a_pass_of_tomorrow", 310, 330),
        span("PyCodeCache.load_by_key_path", 500, 950),
        span("compile_file", 510, 900, tid=2),
        span("compile_file", 520, 940, tid=3),
        span("build_guards", 1000, 1050),
        span("entire_backward_compile", 1120, 1320),
        span("inductor_compile", 1130, 1310),
        span("compile_file", 1200, 1300),
        breaks=[{"reason": 'call to "print"\nHint: remove it', "file": "model.py", "line": 9}],
    )
    warm = graph(
        1360,
        1460,
        span("inductor_codecache_torch_key", 1400, 1410),
        span("PyCodeCache.load_by_key_path", 1410, 1440),
        id="0/1",
        shape="x[s0]",
        symbolic=True,
        cache="hit",
        saved_ns=900 * MS,
        recompile_reason=RESIZED,
    )
    return process(
        cold,
        warm,
        ends=(1340, 1350, 1470, 1480, 1490),
        imports=[span("torch", 10, 70), span("torch._inductor", 200, 205)],
        phases=[span("fit", 80, 1490), span("warm up", 100, 1340)],
    )


def test_phases_sum_to_their_compilation_and_parallel_builds_count_once(tracewick, write):
    report = tracewick.json("report", write(training()))
    cold, warm = report["compilations"]
    assert phases_of(cold) == {
        "dynamo": 150,
        "guards": 50,
        "aot_autograd": 100,
        "inductor": 250,
        "build": 550,
        "backward": 100,
    }
    assert phases_of(warm) == {"dynamo": 60, "cache_load": 40}
    assert [(row["step"], row["cache"]) for row in (cold, warm)] == [(0, "miss"), (2, "hit")]
    assert report["compile_total_ns"] == 1300 * MS
    assert [step["warm_up"] for step in report["steps"]] == [True, False, True, False, False]


def test_a_nested_compilation_is_not_counted_in_its_parent(tracewick, write):
    piece = graph(0, 0, id="", function="piece", stages=[span("standalone", 30, 70)])
    report = tracewick.json("report", write(process(graph(0, 100), piece)))
    assert list(map(phases_of, report["compilations"])) == [{"dynamo": 60}, {"inductor": 40}]
    assert report["compile_total_ns"] == 100 * MS


def test_start_up_and_named_phases(tracewick, write):
    report = tracewick.json("report", write(training()))
    (row,) = report["start_up"]
    parts = [row[key] // MS for key in ("import_ns", "compile_ns", "warm_up_ns", "other_ns")]
    assert (row["first_steady_step"], row["duration_ns"]) == (1, 1340 * MS)
    assert parts == [60, 1200, 40, 40]
    phases = [(row["name"], row["depth"], row["compile_ns"] // MS) for row in report["phases"]]
    assert phases == [("fit", 0, 1300), ("warm up", 1, 1200)]

    text = words(tracewick("report", "--all", "job.json"))
    assert "5 steps: median 10.0 ms, slowest 10.0 ms" in text
    assert "Start-up: 1.34 s until step 1" in text
    assert "Compiling: 1.30 s in 2 compilations; 1 cache hit saved 900 ms" in text
    assert "100 ms Dynamo hit 2 0/1 forward (model.py:7) x[s0] (symbolic)" in text
    assert 'model.py:9, compiling forward call to "print"' in text


def test_set_up_is_not_warm_up_when_step_0_starts_with_the_process(tracewick, write):
    job = process(graph(300, 900), ends=(950, 960), start_ns=100 * MS)
    (row,) = tracewick.json("report", write(job))["start_up"]
    assert (row["other_ns"], row["warm_up_ns"]) == (200 * MS, 50 * MS)


def test_the_time_split_has_compiling_and_waiting_for_the_gpu(tracewick, write):
    def event(category, name, start, end, tid=1):
        time = {"ts": start * 1000, "dur": (end - start) * 1000}
        return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": tid, **time}

    events = [
        event("compile", "torch.compile", 100, 140),
        event("gc", "gc", 110, 120),
        event("cpu_op", "aten::item", 140, 150),
        event("cuda_runtime", "cudaStreamSynchronize", 141, 149),
        event("cpu_op", "autograd::engine::evaluate_function: Compiled", 150, 190, tid=2),
        event("compile", "torch.compile", 155, 185, tid=2),
    ]
    tracks = [{"tid": tid, "event_pid": 1, "event_tid": tid} for tid in (1, 2)]
    job = write(process(ends=[200], tracks=tracks), events=events)
    (step,) = tracewick.json("report", job)["steps"]
    parts = ("compile_ns", "gc_ns", "sync_ns", "operator_ns", "python_ns")
    assert [step[key] // MS for key in parts] == [70, 0, 8, 12, 10]


def test_a_killed_job_shows_the_open_compilation(tracewick, write):
    killed = process(graph(0, 900, span("compile_file", 400, 900, open=True), open=True))
    assert tracewick.json("report", write(killed))["compilations"][0]["open"]
    assert "900 ms so far, last in compile_file" in words(tracewick("report", "job.json"))


def finding_of(tracewick, job, kind):
    (found,) = (row for row in tracewick.json("report", job)["findings"] if row["kind"] == kind)
    return found


def test_one_healthy_compilation_on_each_rank_is_no_finding(tracewick, write):
    ranks = (process(graph(100, 900 + 200 * n), ends=(2000, 2010), rank=n) for n in range(2))
    report = tracewick.json("report", write(*ranks))
    assert report["findings"] == report["compile_differences"] == []
    assert report["compile_total_ns"] == 1000 * MS


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (RESIZED, "because dimension 0 of x changed: 7.00 s; mark it dynamic"),
        ("0/2: tensor 'L['x']' size mismatch at index 1. expected 4", "dimension 1 of x changed"),
        ("0/0: self.scale == 2  # model.py:8", "because the value of self.scale changed"),
        ("0/0: GLOBAL_STATE changed: grad_mode ", "because grad_mode changed"),
        ("0/0: {a guard of tomorrow}", "because a guard failed"),
        (None, "for a reason not recorded"),
    ],
)
def test_recompiles_are_explained(tracewick, write, reason, expected):
    again = (
        graph(1000 * n, 1000 * (n + 1), id=f"0/{n}", recompile_reason=reason) for n in range(1, 8)
    )
    found = finding_of(tracewick, write(process(graph(0, 1000), *again)), "recompiles")
    assert found["text"].startswith("forward recompiled 7 times ")
    assert expected in found["text"]
    assert found["at_stake_ns"] == 7000 * MS


def test_the_limit_failures_and_many_breaks_are_findings(tracewick, write):
    breaks = [{"reason": "Tensor.item", "file": "model.py", "line": line} for line in range(5)]
    job = process(
        graph(0, 100),
        graph(400, 500, id="0/1", recompile_reason=RESIZED),
        graph(500, 501, id="0/2", recompile_reason=RESIZED, hit_recompile_limit=True),
        graph(200, 230, id="1/0", function="loss", failure="CppCompileError: \x1b[2J no g++"),
        graph(300, 320, id="2/0", function="decode", breaks=breaks),
    )
    findings = tracewick.json("report", write(job))["findings"]
    assert [(row["kind"], row["at_stake_ns"] // MS) for row in findings] == [
        ("recompile_limit", 101),
        ("compile_failure", 30),
        ("graph_breaks", 20),
    ]
    assert "mark_dynamic" in findings[0]["text"] and "cache_size_limit" not in findings[0]["text"]
    assert "CppCompileError: \\x1b[2J no g++" in tracewick("report", "--all", "job.json").stdout


def test_ranks_that_differ_among_many_graphs(tracewick, write):
    def rank(number):
        graphs = [
            graph(n, n + 1, id=f"{n}/0", function=f"layer{n}", shape=f"x[{n % 4}]")
            for n in range(200)
        ]
        if number == 5:
            graphs[1]["shape"] = "x[9]"
            graphs[2]["cache"] = "hit"
            graphs.append(graph(200, 700, id="200/0", function="log"))
        return process(*graphs, rank=number)

    job = write(*map(rank, range(64)))
    odd = [
        row for row in tracewick.json("report", job)["compile_differences"] if row["ranks"] == "5"
    ]
    assert [(row["function"], row["kind"], row["variant"]) for row in odd] == [
        ("layer1", "shapes", "x[9]"),
        ("layer2", "cache", "hit"),
        ("log", "graphs", "1 compilation"),
    ]
    found = finding_of(tracewick, job, "ranks_compile_differently")
    assert (found["rank"], found["at_stake_ns"]) == (5, 500 * MS)
    text = tracewick("report", "--all", job).stdout
    assert "ranks 0-4, 6-63: not compiled" in text
    assert len(text.splitlines()) < 100


@pytest.mark.parametrize(
    ("step", "steps", "sentence"),
    [(7, 334, "pays off after 334 steps"), (10, None, "never"), (12, None, "never")],
)
def test_diff_says_when_compiling_pays_off(tracewick, write, step, steps, sentence):
    eager = write(process(ends=range(110, 210, 10)), name="eager.json")
    compiled = write(process(graph(100, 1100), ends=range(1110, 1110 + 10 * step, step)))
    assert sentence in tracewick("diff", eager, compiled).stdout
    assert tracewick.json("diff", eager, compiled)["payoff"]["steps"] == steps
    assert tracewick.json("diff", compiled, eager)["payoff"]["steps"] == steps
    assert tracewick.json("diff", compiled, compiled)["payoff"] is None


def test_recompiling_does_not_pay_off_for_a_quicker_median(tracewick, write):
    once = write(process(graph(100, 200), ends=range(210, 410, 10)), name="once.json")
    ends = [*range(209, 300, 9), *range(509, 600, 9)]
    again = write(process(graph(100, 200), graph(300, 500), ends=ends))
    diff = tracewick.json("diff", once, again)
    assert diff["summary"]["median_changed"] and diff["payoff"] is None


def test_a_gain_is_not_credited_to_compilations_that_both_runs_made(tracewick, write):
    slow = write(process(graph(100, 600), ends=range(630, 1230, 30)), name="slow.json")
    fixed = write(process(graph(100, 620), ends=range(630, 830, 10)))
    assert tracewick.json("diff", slow, fixed)["payoff"] is None


def test_an_export_reads_back_and_a_cut_clips_compilations(tracewick, write):
    job = write(training())
    tracewick("export", job, "-o", "whole.json")
    assert tracewick.json("report", "whole.json") == tracewick.json("report", job)
    tracewick("export", job, "-o", "cut.json", "--from", "1400ms")
    (row,) = tracewick.json("report", "cut.json")["compilations"]
    assert (row["id"], row["total_ns"]) == ("0/1", 60 * MS)
