"""Each greenlet has a stack of its own. The jobs use the real greenlet and gevent."""

import sys
import textwrap

import pytest

TWO_GREENLETS = """
    def leaf(): pass
    def pause(): main.switch()
    def idle():
        pause()
        leaf()
    def busy(): leaf()
    def both():
        global main
        main = greenlet.getcurrent()
        other = greenlet.greenlet(idle)
        other.switch()
        busy()
        other.switch()
"""


def program(*parts):
    return "\n".join(map(textwrap.dedent, parts))


def assert_apart(trace):
    """For one run of `both`."""
    busy = trace.only("busy")
    before, after = trace.named("idle")
    assert before.end <= busy.start and busy.end <= after.start
    assert busy.parent.name == "both" and before.callers == after.callers == []
    assert [item.parent.name for item in trace.named("leaf")] == ["busy", "idle"]
    assert [trace.calls(name) for name in ("both", "idle", "pause", "leaf")] == [1, 1, 1, 2]
    assert trace.losses == {}


@pytest.mark.parametrize("options", [[], ["--c-calls"], ["--extras", "args,returns"]], ids=str)
def test_a_suspended_greenlet_takes_no_time_and_calls_nothing(record, options):
    trace = record(program("import greenlet", TWO_GREENLETS, "both()"), *options)
    assert_apart(trace)
    (idle,) = (row for row in trace.report["functions"] if row["name"] == "idle")
    assert idle["raw_total_ns"] == sum(item.end - item.start for item in trace.named("idle"))


def test_a_thread_that_starts_later(record):
    start = "thread = threading.Thread(target=both); thread.start(); thread.join()"
    assert_apart(record(program("import greenlet, threading", TWO_GREENLETS, start)))


def test_a_thread_that_was_waiting_while_another_imported_greenlet(record):
    trace = record("""
        import threading
        def inner(): main.switch()
        def after(): pass
        def body():
            global main
            waiting.release()
            imported.acquire()
            main = greenlet.getcurrent()
            other = greenlet.greenlet(inner)
            other.switch()
            after()
        waiting, imported = threading.Lock(), threading.Lock()
        waiting.acquire(), imported.acquire()
        thread = threading.Thread(target=body)
        thread.start()
        waiting.acquire()
        import greenlet
        imported.release()
        thread.join()
    """)
    assert [item.callers for item in trace.named("inner")] == [[], []]  # The second is its death.
    assert trace.only("after").parent.name == "body" and trace.calls("body") == 1


def test_greenlets_from_before_the_recording_and_after_it(python, open_trace):
    python("""
        import greenlet, tracewick
        def leaf(): pass
        def old():
            while True:
                main.switch()
                leaf()
        def busy(): pass
        main = greenlet.getcurrent()
        other = greenlet.greenlet(old)
        other.switch()
        for folder in ("first.wick", "second.wick"):
            with tracewick.trace(folder):
                for _ in range(3):
                    other.switch()
                    busy()
            other.switch()
            assert greenlet.gettrace() is None
    """)
    for trace in map(open_trace, ("first.wick", "second.wick")):
        assert [item.callers for item in trace.named("leaf")] == [["old"]] * 3
        assert [item.callers for item in trace.named("busy")] == [["<module>"]] * 3
        assert trace.calls("old") == 1 and trace.losses == {}


def test_killed_failed_and_abandoned_greenlets(record):
    trace = record("""
        import greenlet, os
        def cleanup(): pass
        def wait():
            try: main.switch()
            finally: cleanup()
        def thrown(): wait()
        def dropped(): wait()
        def abandoned(): wait()
        def fails(): raise KeyError
        def last(): os._exit(0)
        main = greenlet.getcurrent()
        all = [greenlet.greenlet(body) for body in (thrown, dropped, abandoned)]
        for index in range(3): all[index].switch()
        all[0].throw()
        del all[1]
        try: greenlet.greenlet(fails).switch()
        except KeyError: last()
    """)
    assert [item.callers for item in trace.named("cleanup")] == [
        ["thrown", "wait"],
        ["dropped", "wait"],
    ]
    assert [trace.calls(name) for name in ("wait", "abandoned", "fails")] == [3, 1, 1]
    assert trace.only("last").callers == ["<module>"]
    assert "abandoned" not in trace.open_calls() and trace.losses == {}


JOBS_TRACER = """
    from greenlet import gettrace, settrace
    events = []
    def tracer(event, pair): events.append(event)
    def failing(event, pair): raise KeyError
    def use_tracers():
        assert gettrace() is None and settrace(failing) is None
        try: greenlet.greenlet(int).switch()
        except KeyError: pass
        else: raise AssertionError
        assert gettrace() is None
        yield
        assert settrace(tracer) is None and gettrace() is tracer
        yield
        assert events == ["switch"] * 4 and settrace(None) is tracer and gettrace() is None
        yield
"""


@pytest.mark.parametrize("stage", [0, 1, 2], ids=["failed", "set", "removed"])
def test_the_jobs_own_trace_function(python, open_trace, stage):
    """The job has imported `settrace` before the recording begins."""
    run = f"""
        def unrecorded():
            other = greenlet.greenlet(lambda: other.parent.switch())
            other.switch(), other.switch()
        with tracewick.trace("job.wick"):
            for stage, _ in enumerate(use_tracers()):
                both() if stage == {stage} else unrecorded()
    """
    python(program("import greenlet, tracewick", TWO_GREENLETS, JOBS_TRACER, run))
    assert_apart(open_trace("job.wick"))


def test_a_trace_function_from_before_the_recording_outlives_it(python, open_trace):
    run = """
        events = []
        def tracer(event, pair): events.append(event)
        greenlet.settrace(tracer)
        with tracewick.trace("job.wick"):
            both()
        both()
        assert len(events) == 8 and greenlet.gettrace() is tracer
    """
    python(program("import greenlet, tracewick", TWO_GREENLETS, run))
    assert_apart(open_trace("job.wick"))


MANY = """
    from gevent import monkey; monkey.patch_all()
    import gevent, threading, time
    def leaf(): pass
    def nap(): time.sleep(0)
    def serve():
        for _ in range(3):
            nap()
            leaf()
    thread = threading.Thread(target=serve, name="not a real thread")
    thread.start()
    gevent.joinall([gevent.spawn(serve) for _ in range(2998)])
    thread.join()
    gevent.spawn(serve).join()
"""


@pytest.mark.parametrize("size", ["256M", "64K"])
def test_thousands_of_greenlets_under_gevent(record, size):
    trace = record(MANY, "--max-size", size, "--include", "program.py")
    counts = [trace.calls(name) for name in ("<module>", "serve", "nap", "leaf")]
    assert counts == [1, 3000, 9000, 9000]
    assert {tuple(item.callers) for item in trace.named("leaf")} == {("serve",)}
    assert trace.losses.keys() == {"filtered_names", *["ring_overwritten"] * (size == "64K")}
    assert sum(file.stat().st_size for file in trace.folder.glob("*.rec")) < 4 * 2**20
    threads = {event["args"]["name"] for event in trace.events if event["name"] == "thread_name"}
    assert "not a real thread" not in " ".join(threads)


def test_ended_greenlets_leave_no_memory_behind(record, python):
    source = """
        import greenlet, os
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        def body(): main.switch()
        def run(count):
            for _ in range(count):
                other = greenlet.greenlet(body)
                other.switch(), other.switch()
                kept.append(other)  # So that no address is used twice.
        main, kept = greenlet.getcurrent(), []
        run(1000)
        before = resident()
        run(30_000)
        print(resident() - before)
    """
    traced = record(source, "--max-size", "64K").result
    assert int(traced.stdout) - int(python(source).stdout) < 2**20


def test_status_shows_the_running_greenlet(record, tracewick):
    trace = record(
        """
        import greenlet, os
        def idle(): main.switch()
        def die():
            main.switch()
            os.kill(os.getpid(), 9)
        def doomed(): die()
        main = greenlet.getcurrent()
        first, second = greenlet.greenlet(doomed), greenlet.greenlet(idle)
        first.switch(), second.switch(), first.switch()
        """,
        status=-9,
    )
    (process,) = tracewick.json("status", trace.folder)["processes"]
    assert [thread["stack"] for thread in process["threads"]] == [["doomed", "die"]]
    assert trace.open_calls() == ["doomed", "die"] and trace.calls("die") == 1


def test_depth_is_counted_in_each_greenlet(record):
    trace = record(program("import greenlet", TWO_GREENLETS, "both()"), "--max-depth", "2")
    assert [item.parent.name for item in trace.named("leaf")] == ["idle"]
    assert [trace.calls(name) for name in ("both", "idle", "pause", "busy")] == [1, 1, 1, 0]


def test_a_call_counts_once_whichever_of_its_slices_are_long_enough(record):
    trace = record(
        """
        import greenlet, time
        def late():
            for _ in range(2):
                main.switch()
                time.sleep(0.06)
        main = greenlet.getcurrent()
        other = greenlet.greenlet(late)
        while not other.dead: other.switch()
        """,
        "--min-duration",
        "50ms",
    )
    assert trace.calls("late") == 1 and len(trace.named("late")) >= 2


def test_switches_during_a_pause(record):
    trace = record("""
        import greenlet, tracewick
        def leaf(): pass
        def first(): main.switch()
        def second():
            main.switch()
            leaf()
        def body(): first(), second()
        main = greenlet.getcurrent()
        other = greenlet.greenlet(body)
        other.switch()
        tracewick.pause()
        other.switch()
        tracewick.resume()
        other.switch()
    """)
    assert trace.only("leaf").callers == ["body", "second"]
    assert trace.losses == {"paused": 1}


def test_a_forked_child_does_not_count_its_parents_greenlets(record):
    trace = record("""
        import greenlet, os
        def leaf(): pass
        def body():
            main.switch()
            leaf()
        main = greenlet.getcurrent()
        other = greenlet.greenlet(body)
        other.switch()
        child = os.fork()
        other.switch()
        if child: os.wait()
    """)
    assert [item.callers for item in trace.named("leaf")] == [["body"]] * 2
    assert trace.calls("body") == 1


def test_a_task_goes_on_after_it_has_run_a_greenlet(record):
    trace = record(
        """
        import asyncio, greenlet
        async def query(): greenlet.greenlet(int).switch()
        async def main(): await asyncio.create_task(query(), name="errand")
        asyncio.run(main())
        """,
        "--extras",
        "tasks",
    )
    turns = [item for item in trace.named("query") if item.category == "python_function"]
    assert [item.args.get("task") for item in turns] == ["errand"] * 2


def test_a_switch_inside_a_hook_is_counted_and_leaves_no_stale_stack(record):
    trace = record("""
        import greenlet, sys
        def leaf(): pass
        def first(): main.switch()
        def second():
            main.switch()
            leaf()
        def body(): first(), second()
        def debugger(frame, event, argument):
            if frame.f_code is stop.__code__: other.switch()
        def stop(): pass
        main = greenlet.getcurrent()
        other = greenlet.greenlet(body)
        other.switch()
        sys.settrace(debugger)
        stop()
        sys.settrace(None)
        other.switch()
    """)
    assert trace.only("leaf").callers == ["body", "second"]
    assert trace.losses["greenlets_unseen"] == 1


@pytest.mark.skipif(sys.version_info < (3, 12), reason="only sys.monitoring can mute")
def test_a_function_that_is_muted_while_it_is_suspended(record):
    trace = record(
        """
        import greenlet
        def hot(waits):
            if waits: main.switch()
        def leaf(): pass
        def body():
            hot(True)
            leaf()
        main = greenlet.getcurrent()
        other = greenlet.greenlet(body)
        other.switch()
        for _ in range(2_000_000): hot(False)
        other.switch()
        """,
        "--budget",
        "1%",
    )
    assert "hot" in [row["name"] for row in trace.report["functions"] if row["muted"]]
    assert trace.only("leaf").callers == ["body"] and "stack_repaired" not in trace.losses


def test_operators_spans_and_compilations_that_are_open_at_a_switch(record):
    pytest.importorskip("torch")
    trace = record(
        """
        import greenlet, torch, tracewick
        library = torch.library.Library("demo", "DEF")
        library.define("wait(Tensor x) -> Tensor")
        def kernel(x):
            main.switch()
            return x.neg()
        library.impl("wait", kernel, "CPU")
        def backend(graph, inputs):
            main.switch()
            return graph
        def in_operator():
            with tracewick.span("request"):
                torch.ops.demo.wait(x)
        def compiles(): torch.compile(lambda x: x + 1, backend=backend)(x)
        def busy(): x.sin()
        x, main = torch.ones(2), greenlet.getcurrent()
        for body in (in_operator, compiles):
            other = greenlet.greenlet(body)
            other.switch()
            busy()
            other.switch()
        """,
        *("--include", "program.py"),
    )
    assert [item.callers for item in trace.named("aten::sin")] == [["<module>", "busy"]] * 2
    assert trace.named("aten::neg")[0].callers == ["in_operator", "demo::wait", "kernel"]
    assert (trace.calls("demo::wait"), trace.calls("request"), trace.calls("backend")) == (1, 1, 0)
    # Like one around an `await`, a span lasts from its beginning to its end.
    assert trace.only("request").contains(trace.named("busy")[0])
    assert "stack_repaired" not in trace.losses


@pytest.mark.parametrize("first", ["import tracewick.job.recording", "pass"])
def test_a_pause_under_gevent_ends_though_the_job_never_yields(python, open_trace, first):
    pytest.importorskip("gevent")
    python(f"""
        {first}
        from gevent import monkey
        monkey.patch_all()
        import os, tracewick
        from tracewick.job.hooks import pausing
        def afterwards(): pass
        with tracewick.trace("t.wick", paused=True):
            os.remove("t.wick/paused")
            while pausing._waiting_pid is not None:
                pass
            afterwards()
    """)
    assert open_trace("t.wick").calls("afterwards") == 1
