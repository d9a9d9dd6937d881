"""Importing torch takes seconds, so each program here checks many things at once."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

NO_COMPILER = {"CXX": "no-such-compiler", "TRACEWICK_CACHE": "empty-cache"}
SOURCES = pytest.mark.parametrize("variables", [{}, NO_COMPILER], ids=["adapter", "prebuilt"])
QUIET_IMPORTS = ("--include", "program.py")

TRAINING = """
    import time, torch
    class Slow(torch.utils.data.Dataset):
        def __len__(self): return 12
        def __getitem__(self, index):
            time.sleep(0.02)
            return torch.ones(4)
    def forward(batch):
        with torch.profiler.record_function("my range"):
            return model(batch).sum()
    def backward(loss): loss.backward()

    if __name__ == "__main__":
        model = torch.nn.Linear(4, 4)
        optimizers = [torch.optim.SGD([weights], lr=0.1) for weights in model.parameters()]
        for batch in torch.utils.data.DataLoader(Slow(), batch_size=2, num_workers=1):
            backward(forward(batch))
            for optimizer in optimizers:
                optimizer.step()
"""


@SOURCES
def test_a_training_loop(record, variables):
    trace = record(TRAINING, *QUIET_IMPORTS, env={**os.environ, **variables})
    assert [item.callers[1] for item in trace.named("aten::linear")] == ["forward"] * 6
    assert [item.callers[1] for item in trace.named("AddmmBackward0")] == ["backward"] * 6
    ranges, linears = trace.named("my range"), trace.named("aten::linear")
    assert all(outer.contains(inner) for outer, inner in zip(ranges, linears, strict=True))

    steps = trace.report["steps"]
    assert len(steps) == 6  # Two optimisers, one loop.
    assert sum(step["data_ns"] for step in steps) > 40_000_000
    for step in steps:
        parts = ("data_ns", "operator_ns", "gc_ns", "python_ns", "tracing_ns")
        assert sum(step[part] for part in parts) == step["duration_ns"]
    assert trace.calls("DataLoader wait") == 7
    processes = [(row["name"], row["state"]) for row in trace.report["processes"]]
    assert processes == [("program.py", "exited"), ("DataLoader worker 0", "exited")]
    assert trace.calls("Slow.__getitem__") == 12

    assert all(line.startswith("tracewick: ") for line in trace.result.stderr.splitlines())
    assert trace.calls("aten::stack") == 6  # In the worker.
    assert set(trace.losses) == {"filtered_names"}
    assert trace.tracewick("report", trace.folder).stdout.count("data loading") >= 1


@SOURCES
def test_under_every_filter_an_operator_lies_inside_its_call(python, open_trace, variables):
    python(
        """
        import torch, tracewick
        torch.set_num_threads(1)
        left = torch.ones(400, 400)
        def multiply(): torch.mm(left, left)
        def work():
            for _ in range(20):
                multiply()
        filters = [{"min_duration": "100us"}, {"max_depth": 2}, {"include": ["multiply"]},
                   {"exclude": ["work", "aten::res*"]}, {"max_size": "64K"}, {"c_calls": True}]
        for number, chosen in enumerate(filters):
            with tracewick.trace(f"{number}.wick", **chosen):
                work()
        """,
        env={**os.environ, **variables},
    )
    for number in range(6):
        trace = open_trace(f"{number}.wick")
        assert ["multiply" in item.callers for item in trace.named("aten::mm")] == [True] * 20


@SOURCES
def test_the_jobs_own_profiler_works_and_gives_the_steps(record, variables):
    trace = record(
        """
        import torch
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=5)
        with torch.profiler.profile(schedule=schedule) as profile:
            for _ in range(4):
                torch.ones(2).neg()
                profile.step()
        print([row.count for row in profile.key_averages() if row.key == "aten::neg"])
        """,
        *QUIET_IMPORTS,
        env={**os.environ, **variables},
    )
    assert trace.result.stdout == "[3]\n"
    assert trace.report["processes"][0]["step_source"] == "ProfilerStep"
    assert [step["step"] for step in trace.report["steps"]][:4] == [0, 1, 2, 3]
    assert trace.calls("aten::neg") == 4


LOOPS = """
    import collections, itertools, resource, threading, torch, tracewick
    def plain(x):
        for _ in range(100_000):
            x = torch.sin(x)
    def on_a_thread(x):
        thread = threading.Thread(target=plain, args=[x])
        thread.start()
        thread.join()
    def in_one_call(x):
        collections.deque(map(torch.sin, itertools.repeat(x, 100_000)), maxlen=0)
    def after_a_pause(x):
        tracewick.pause()
        plain(x)
        tracewick.resume()
        torch.sin(x)

    def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    torch.ones(4).sin()
    before = peak()
    runs = {
        "plain": (plain, {}), "thread": (on_a_thread, {}), "native": (in_one_call, {}),
        "filtered": (plain, {"include": ["nothing"]}), "paused": (after_a_pause, {}),
        "budget": (plain, {"budget": "0.1%"}), "shapes": (plain, {"shapes": True}),
        "ranges": (plain, {"annotations_only": True}),
    }
    for name, (loop, options) in runs.items():
        with tracewick.trace(f"{name}.wick", **options), torch.profiler.record_function("loop"):
            loop(torch.ones(4))
    print(peak() - before)
"""


def test_without_a_compiler_no_loop_piles_operators_up(python, open_trace):
    """torch.profiler would hold over 150 MiB for each of these loops."""
    result = python(LOOPS, env={**os.environ, **NO_COMPILER})
    assert int(result.stdout) < 50
    expected = {
        "plain": (100_000, set()),
        "thread": (100_000, set()),
        "native": (100_000, set()),
        "filtered": (100_000, {"filtered_names"}),
        "paused": (1, {"paused"}),
        "shapes": (100_000, {"source_failed"}),
        "ranges": (0, {"annotations_only"}),
    }
    traces = {name: open_trace(f"{name}.wick") for name in expected}
    found = {name: (one.calls("aten::sin"), set(one.losses)) for name, one in traces.items()}
    assert found == expected
    assert traces["ranges"].calls("loop") == 1
    assert result.stderr.count("shapes are not recorded: CXX is no-such-compiler") == 1
    sampled = open_trace("budget.wick")
    assert sampled.calls("aten::sin") < 100_000 and "operators_sampled" in sampled.losses


def test_an_unknown_release_is_called_only_if_its_header_declares_what_we_do(python, open_trace):
    result = python(
        """
        import pathlib, torch, tracewick
        from tracewick.job.hooks import adapters, operators
        torch.__version__ = "9.0.0"
        with tracewick.trace("same.wick"):
            torch.ones(1)
        header = pathlib.Path("changed", operators.HEADER)
        header.parent.mkdir(parents=True)
        text = (adapters.ROOTS[0] / operators.HEADER).read_text()
        header.write_text(text.replace("EndCallback end_;", "EndCallback end_; void* state_;"))
        adapters.ROOTS = [pathlib.Path("changed")]
        with tracewick.trace("changed.wick"):
            torch.ones(1)
        """,
        env={**os.environ, **NO_COMPILER},
    )
    same, changed = open_trace("same.wick"), open_trace("changed.wick")
    assert (same.calls("aten::ones"), same.losses) == (1, {})
    assert (changed.calls("aten::ones"), changed.losses) == (0, {"operators_missing": 1})
    assert result.stderr.count("torch 9.0.0 needs an adapter") == 1


@pytest.fixture
def with_empty_cache(write, tmp_path):
    """An environment whose compiler notes each build, and copies what the usual cache holds."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tracewick")
    usual = os.environ.get("TRACEWICK_CACHE", default)
    compiler = write(
        f"""\
        #!/bin/sh
        output=$(printf '%s\\n' "$@" | grep -A1 -x -- -o | tail -1)
        name=$(basename "$output")
        echo "${{name%%-*}}" >> {tmp_path}/builds
        sleep 0.01
        cp "{usual}/$name" "$output" || exec c++ "$@"
        """,
        "cxx",
    )
    compiler.chmod(0o755)
    return {**os.environ, "CXX": str(compiler), "TRACEWICK_CACHE": str(tmp_path / "cache")}


@pytest.mark.parametrize(
    "options",
    [
        ["--c-calls", "--min-duration", "2ms"],
        ["--extras", "memory", "--guard-timeouts", *QUIET_IMPORTS],
    ],
    ids=["operators", "all"],
)
def test_a_build_is_no_part_of_the_import_that_it_delays(record, write, with_empty_cache, options):
    write("import time, torch\ntime.sleep(0.01)", "library.py")
    trace = record("def start():\n    import library\nstart()", *options, env=with_empty_cache)

    def span_of(row):
        return row["start_ns"], row["start_ns"] + row["duration_ns"]

    phases = trace.report["phases"]
    built = (trace.folder.parent / "builds").read_text().split()
    assert built[0] == "operators"
    assert [row["name"] for row in phases] == [
        f"tracewick: building the {name} adapter" for name in built
    ]
    imports = [span_of(row) for row in trace.report["imports"] if row["name"] == "library"]
    for phase in phases:
        start, end = span_of(phase)
        assert all(last <= start or end <= first for first, last in imports)
        assert imports[0][0] < start and end < imports[-1][1]
        (call,) = (item for item in trace.named(phase["name"]) if item.category != "phase")
        assert call.callers == ["<module>", "start"]
    assert trace.calls("start") == 1
    assert all(kind.startswith("filtered_") for kind in trace.losses)


def test_after_doctor_no_job_builds_anything(tracewick, record, with_empty_cache, tmp_path):
    tracewick("doctor", env=with_empty_cache)
    expected = ["collectives", "gpu_allocations", "guard", "memory", "operators"]
    assert (tmp_path / "builds").read_text().split() == expected
    trace = record(
        """
        import torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        """,
        *("--extras", "memory", "--guard-timeouts", *QUIET_IMPORTS),
        env=with_empty_cache,
    )
    assert (tmp_path / "builds").read_text().split() == expected
    assert trace.report["phases"] == [] and set(trace.losses) == {"filtered_names"}


def test_shapes_match_torch_profilers(record):
    trace = record(
        """
        import json, torch
        def work():
            torch.addmm(torch.ones(3), torch.ones(2, 5), torch.ones(5, 3), alpha=2)
            torch.cat([torch.ones(1, 2).long(), torch.ones(3, 2).long()])
            torch.ones(4, dtype=torch.bfloat16).view(2, 2)
        with torch.profiler.profile(record_shapes=True) as profile:
            work()
        profile.export_chrome_trace("theirs.json")
        events = json.load(open("theirs.json"))["traceEvents"]
        for name in ("aten::addmm", "aten::cat", "aten::view"):
            args = next(event["args"] for event in events if event["name"] == name)
            print(name, args["Input Dims"], args["Input type"])
        """,
        *("--shapes", *QUIET_IMPORTS),
    )
    ours = (trace.named(name)[0] for name in ("aten::addmm", "aten::cat", "aten::view"))
    lines = [f"{item.name} {item.args['Input Dims']} {item.args['Input type']}" for item in ours]
    assert lines == trace.result.stdout.splitlines()


def test_annotations_change_no_compiled_graph(python):
    result = python("""
        import contextlib, torch, tracewick
        def graphs_of(function, **options):
            torch._dynamo.reset()
            graphs = []
            def backend(graph, _):
                nodes = graph.graph.nodes
                graphs.append([node.target for node in nodes if node.op == "call_method"])
                return graph
            compiled = torch.compile(function, backend=backend, **options)
            compiled(torch.ones(2))
            with tracewick.trace():  # Switching the recorder on must not recompile.
                compiled(torch.ones(2))
            return graphs

        @tracewick.span("helper")
        def helper(x): return x.cos()
        def whole(x):
            with tracewick.span("inside"):
                tracewick.instant("now"); tracewick.counter("n", 1); tracewick.step()
                return helper(x.sin())
        def broken(x):
            with tracewick.span("inside"):
                x = x.sin()
                torch._dynamo.graph_break()
                return x.cos()
        for context in (contextlib.nullcontext(), tracewick.trace(min_duration="1s")):
            with context:
                print(graphs_of(whole, fullgraph=True), graphs_of(broken), graphs_of(helper))
    """)
    assert result.stdout.splitlines() == ["[['sin', 'cos']] [['sin'], ['cos']] [['cos']]"] * 2


def test_eight_ranks_build_the_adapter_once(tracewick, write, open_trace, tmp_path):
    compiler = write(
        f'#!/bin/sh\necho >> {tmp_path}/builds\nexec {shutil.which("c++")} "$@"', "cxx"
    )
    compiler.chmod(0o755)
    write("import torch\ntorch.ones(2).neg()")
    write(
        f"""
        for rank in 0 1 2 3 4 5 6 7; do RANK=$rank {sys.executable} program.py & done
        wait
    """,
        "job.sh",
    )
    variables = {"CXX": str(compiler), "TRACEWICK_CACHE": str(tmp_path / "cache")}
    tracewick(
        "run", "-o", "t.wick", *QUIET_IMPORTS, "--", "sh", "job.sh", env={**os.environ, **variables}
    )
    trace = open_trace("t.wick")
    assert (tmp_path / "builds").read_text() == "\n"
    assert trace.calls("aten::neg") == 8
    assert set(trace.losses) == {"filtered_names"}


def test_torchrun(tracewick, write, open_trace):
    write("""
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        total = torch.ones(1)  # Kept: torch 2.6 can deadlock if Gloo's thread has to free it.
        dist.all_reduce(total)
        dist.destroy_process_group()
    """)
    torchrun = Path(sys.executable).with_name("torchrun")
    options = ("--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")
    tracewick(
        "run",
        *QUIET_IMPORTS,
        "--",
        torchrun,
        *options,
        "program.py",
    )
    trace = open_trace("program.wick")
    processes = {(row["name"], row["rank"], row["state"]) for row in trace.report["processes"]}
    assert processes == {
        ("torchrun", None, "exited"),
        ("program.py", 0, "exited"),
        ("program.py", 1, "exited"),
    }
    assert trace.calls("gloo:all_reduce") == 2
    assert trace.open_calls() == []
