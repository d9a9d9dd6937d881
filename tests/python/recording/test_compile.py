"""Real compilations. One cold Inductor run serves several tests, since it takes a while."""

import importlib.util
import json
import os
import re
import signal

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

INDUCTOR = """
    import json, time, torch, torch._inductor.config as config
    from torch._dynamo.utils import counters
    config.cpp.vec_isa_ok = False  # Probing for vector instructions takes minutes.
    config.compile_threads = 2
    torch.manual_seed(0)
    weights = torch.randn(4, 4, requires_grad=True)
    def model(x):
        y = x @ weights
        torch._dynamo.graph_break()
        return y @ weights
    def whole(x): return (x + 1).relu()
    compiled, strict = torch.compile(model), torch.compile(whole, fullgraph=True)
    optimizer = torch.optim.SGD([weights], lr=0.01)

    wall, results = 0, []
    for rows in (2, 2, 3, 5, 5):
        start = time.perf_counter_ns()
        output = compiled(strict(torch.ones(2, 4)).repeat(rows, 1))
        output.sum().backward()
        wall += time.perf_counter_ns() - start
        optimizer.step()
        results.append(output.sum().item())
    print(json.dumps({
        "wall": wall, "results": results, "graphs": counters["stats"]["unique_graphs"],
        "breaks": sum(counters["graph_break"].values()),
        "misses": counters["inductor"]["fxgraph_cache_miss"],
    }))
"""


def shape_of(row):
    """Releases differ in the order of inputs and the numbers of symbols."""
    return re.sub(r"s\d+", "s", row["shape"].replace("G['weights'][4, 4]", "")).strip(", ")


def phases_of(row):
    others = ("start_ns", "total_ns", "saved_ns")
    return {key: value for key, value in row.items() if key.endswith("_ns") and key not in others}


def test_inductor_cold_and_warm(record, python, tmp_path):
    environment = {
        **os.environ,
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
        "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    }
    cold = record(INDUCTOR, "--log-compile", env=environment)
    said = json.loads(cold.result.stdout)
    rows = cold.report["compilations"]
    described = [(row["function"][:22], shape_of(row), row["symbolic"]) for row in rows]
    assert described == [
        ("whole", "x[2, 4]", False),
        ("model", "x[4, 4]", False),
        ("torch_dynamo_resume_in", "y[4, 4]", False),
        ("model", "x[s, 4]", True),
        ("torch_dynamo_resume_in", "y[s, 4]", True),
    ]
    assert (rows[1]["line"], rows[1]["cache"], rows[1]["recompile_reason"]) == (8, "miss", None)
    assert "size mismatch at index 0" in rows[3]["recompile_reason"]
    assert [row["step"] for row in rows[3:]] == [2, 2]
    assert {row["line"] for row in cold.report["graph_breaks"]} == {10}
    assert [step["warm_up"] for step in cold.report["steps"]] == [True, False, True, False, False]

    assert all(sum(phases_of(row).values()) == row["total_ns"] for row in rows)
    assert rows[0]["build_ns"] > 0 and rows[1]["backward_ns"] > 0
    assert sum(row["total_ns"] for row in rows) == cold.report["compile_total_ns"]
    assert cold.report["compile_total_ns"] == pytest.approx(said["wall"], rel=0.03)
    logged = re.findall(r"took \d+\.\d\d s.*, (\d+\.\d\d) s in total", cold.result.stderr)
    assert float(logged[-1]) == pytest.approx(cold.report["compile_total_ns"] / 1e9, rel=0.01)

    # The compiler is folded away, and what follows it still nests.
    assert cold.calls("InstructionTranslatorBase.step") == 0
    assert cold.calls("aten::repeat") == 5
    assert {item.callers[0] for item in cold.named("aten::repeat")} == {"<module>"}
    assert cold.losses == {}

    # An untraced run finds every graph in the cache, so the keys are the same.
    untraced = json.loads(python(INDUCTOR, env=environment).stdout)
    assert untraced["misses"] == 0 < said["misses"]
    assert all(untraced[key] == said[key] for key in ("results", "graphs", "breaks"))

    warm = record(INDUCTOR, env=environment).report["compilations"]
    assert [row["cache"] for row in warm] == ["hit"] * 5
    assert warm[0]["saved_ns"] > warm[0]["cache_load_ns"] > 0


def test_failures_limits_threads_standalone_and_a_kill(record):
    trace = record(
        """
        import os, threading, time, torch, tracewick
        from torch.fx.experimental.proxy_tensor import make_fx
        def refused(x): return x + 1
        def broken(graph, inputs): raise ValueError("no such kernel")
        def forbidden(x): print(x)
        for function, options in [(refused, {"backend": broken}), (forbidden, {"fullgraph": True})]:
            try:
                torch.compile(function, **options)(torch.ones(1))
            except Exception as error:
                import traceback
                assert "tracewick/job/compiling" not in "".join(traceback.format_exception(error))

        def restless(x): return x + 1
        with torch._dynamo.config.patch(cache_size_limit=2), tracewick.phase("shapes"):
            for size in (1, 2, 3):
                torch.compile(restless, backend="eager", dynamic=False)(torch.ones(size))

        def beside(): pass
        def inner(x): return x.cos()
        def with_thread(graph, inputs):
            thread = threading.Thread(target=beside)
            thread.start(); thread.join()
            return graph
        torch.compile(inner, backend=with_thread)(torch.ones(1))

        torch.compile(torch.nn.Tanh(), backend="eager")(torch.ones(1))
        pair = [torch.ones(2, 3), torch.ones(3, 2)]
        torch._inductor.config.cpp.vec_isa_ok = False
        torch._inductor.compile(make_fx(lambda a, b: (a @ b,))(*pair), pair)

        def doomed(x): return x.sin()
        torch.compile(doomed, backend=lambda *_: os.kill(os.getpid(), 9))(torch.ones(7, 2))
        """,
        status=-signal.SIGKILL,
    )
    rows = trace.report["compilations"]
    named = {row["function"]: row for row in rows}
    assert "ValueError: no such kernel" in named["refused"]["failure"]
    assert named["forbidden"]["failure"].startswith("Unsupported")
    restless = [row for row in rows if row["function"] == "restless"]
    assert [(row["hit_recompile_limit"], row["failure"]) for row in restless] == [
        (False, None),
        (False, None),
        (True, None),
    ]
    (phase,) = (row for row in trace.report["phases"] if row["name"] == "shapes")
    assert phase["compile_ns"] == sum(row["total_ns"] for row in restless)
    assert trace.calls("beside") == 1
    assert (rows[-2]["shape"], rows[-2]["line"]) == ("a_1[2, 3], b_1[3, 2]", 30)
    assert (rows[-1]["function"], rows[-1]["shape"], rows[-1]["open"]) == (
        "doomed",
        "x[7, 2]",
        True,
    )
    assert len(rows) == 9 and rows[-3]["function"].endswith("forward")
    assert "torch.compile" in trace.open_calls()


def test_the_log_alone_a_missing_hook_and_the_unfolded_compiler(python, open_trace, tmp_path):
    result = python("""
        import logging, sys, torch, tracewick
        from torch._dynamo.utils import ChromiumEventLogger
        original = ChromiumEventLogger.log_instant_event
        del ChromiumEventLogger.log_instant_event
        tracewick.log_compile()
        ChromiumEventLogger.log_instant_event = original

        def f(x): return x + 1
        compiled = torch.compile(f, backend="eager")
        with tracewick.phase("init engine"):
            compiled(torch.ones(2))
        print("tracewick._core" in sys.modules)

        logging.basicConfig(stream=sys.stdout, format="%(name)s %(message)s")
        with tracewick.trace("t.wick", show_compiler=True):
            compiled(torch.ones(3))
    """)
    times = r"\d+\.\d\d s"
    ours = [
        line
        for line in result.stderr.splitlines()
        if "tracewick:" in line and "adapter" not in line
    ]
    assert re.fullmatch(
        r"tracewick: going on without compile cache results: .*log_instant_event\n"
        rf"tracewick: compiling f \(.*program.py:9\) for shape x\[2\] "
        rf"took {times}, {times} in total\n"
        rf"tracewick: init engine took {times} \(compilation: {times}\)",
        "\n".join(ours),
    )
    assert re.match(
        r"False\ntracewick.compile compiling f .* general shape x\[s\d+\]", result.stdout
    )
    assert [path.name for path in tmp_path.glob("*.wick")] == ["t.wick"]
    assert open_trace("t.wick").calls("InstructionTranslatorBase.step") > 0
