import subprocess

import pytest

import tracewick as api


def test_starting_and_stopping_in_the_middle_of_a_stack(python, open_trace):
    python("""
        import threading, tracewick
        recording = tracewick.trace("t.wick")
        go = threading.Event()
        def leaf(): pass
        class Worker(threading.Thread):
            def run(self):
                go.wait()
                leaf()
        def start():
            recording.__enter__()
            leaf()
        def stop():
            leaf()
            recording.__exit__()
        def main():
            worker = Worker(name="early")
            worker.start()
            start()
            go.set()
            worker.join()
            stop()
            leaf()
        main()
    """)
    trace = open_trace("t.wick")
    stacks = sorted(item.callers[-2:] for item in trace.named("leaf"))
    assert stacks == [
        ["Thread._bootstrap_inner", "Worker.run"],
        ["main", "start"],
        ["main", "stop"],
    ]
    assert trace.only("start").args == {"clipped": True}
    assert trace.only("stop").args == {"open": True}
    assert "early" in [
        event["args"]["name"] for event in trace.events if event["name"] == "thread_name"
    ]
    assert trace.losses == {}


def test_recordings_in_turn_have_their_own_filters_and_children(python, open_trace):
    result = python("""
        import os, subprocess, sys, tracewick
        def work(): pass
        def child(): subprocess.run([sys.executable, "-c", "def in_child(): pass\\nin_child()"])
        exit_before = os._exit
        with tracewick.trace("t.wick", exclude=["work"]):
            work(); work()
        child()
        with tracewick.trace("t.wick") as second:
            work()
            with tracewick.trace() as inner:
                child()
            work()
        print(os.path.basename(second.path), inner.path == second.path, os._exit is exit_before)
    """)
    assert result.stdout == "t-2.wick True True\n"
    first, second = open_trace("t.wick"), open_trace("t-2.wick")
    assert (first.calls("work"), first.calls("in_child")) == (0, 0)
    assert (second.calls("work"), second.calls("in_child")) == (2, 1)


def test_an_unusable_folder_does_not_stop_the_program(python):
    result = python("""
        import tracewick
        with tracewick.trace("program.py/t") as recording:
            print(recording.path)
    """)
    assert result.stdout == "None\n"
    assert "nothing is recorded" in result.stderr


def test_spans_instants_counters_and_steps(record):
    trace = record("""
        import asyncio, time, tracewick
        @tracewick.span("plain")
        def plain(value):
            "Doubles."
            return 2 * value
        @tracewick.span("waiting")
        async def waiting(): await asyncio.sleep(0.05)
        @tracewick.span("yielding")
        def yielding(): yield plain(1)
        async def both(): await asyncio.gather(waiting(), waiting())

        for step in range(3):
            with tracewick.span("body"):
                time.sleep(0.01 * step)
                tracewick.counter("loss", 1 / (step + 1))
            tracewick.step()
        tracewick.instant("saved")
        asyncio.run(both())
        print(list(yielding()), plain.__name__, plain.__doc__)
    """)
    assert trace.result.stdout == "[2] plain Doubles.\n"
    assert trace.calls("body") == 3
    spans = [item for item in trace.slices if item.category == "user_annotation"]
    assert [item.end - item.start >= 50_000_000 for item in spans if item.name == "waiting"] == [
        True
    ] * 2
    outer, inner = (
        next(item for item in spans if item.name == name) for name in ("yielding", "plain")
    )
    assert outer.contains(inner)
    samples = [float(event["args"]["value"]) for event in trace.events if event["ph"] == "C"]
    assert samples == [1, 1 / 2, 1 / 3]
    assert [event["name"] for event in trace.events if event["ph"] == "i"] == ["saved"]
    steps = trace.report["steps"]
    assert [step["warm_up"] for step in steps] == [True, False, False]
    assert steps[2]["duration_ns"] >= 20_000_000
    assert "3 steps: median" in trace.result.stderr


def test_marks_check_their_arguments_even_while_nothing_records():
    with api.span("idle"):
        assert (api.instant("a"), api.counter("b", 1), api.step()) == (None, None, None)
    for misuse in (lambda: api.span(3), lambda: api.instant(None), lambda: api.counter("a", "b")):
        with pytest.raises(TypeError):
            misuse()
    with pytest.raises(ValueError, match="such as 100us"):
        api.trace(min_duration=100)


NATIVE = {
    "c": """
        #include <tracewick/tracewick.h>
        void work(void) {
          tracewick_span span = tracewick_begin(tracewick_span_label("native \\xff"));
          tracewick_counter(tracewick_counter_label("bytes"), 42);
          tracewick_end(span);
        }
    """,
    "cpp": """
        #include <thread>
        #include <tracewick/scope.hpp>
        extern "C" void work() {
          TRACEWICK_SCOPE("native \\xff");
          const tracewick_span passed = tracewick_begin(tracewick_span_label("passed on"));
          std::thread([&] {
            tracewick_counter(tracewick_counter_label("bytes"), 42);
            tracewick_end(passed);
          }).join();
        }
    """,
}


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("cpp", "c++")])
def test_native_code_adds_spans_and_runs_without_us(
    record, python, write, tmp_path, language, compiler
):
    source = write(NATIVE[language], f"work.{language}")
    flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{api.get_include()}"]
    subprocess.run([compiler, *flags, source, "-o", tmp_path / "work.so", "-ldl"], check=True)
    program = """
        import ctypes
        def caller(): ctypes.CDLL("./work.so").work()
        caller()
    """
    python(program)
    trace = record(program)
    assert trace.only("caller").contains(trace.only("native \\xff"))
    assert all(trace.only("native \\xff").contains(item) for item in trace.named("passed on"))
    assert [event["args"]["value"] for event in trace.events if event["ph"] == "C"] == [42]
