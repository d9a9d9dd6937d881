import os
import sys
import sysconfig

import pytest

FIB = """
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)
    fib(20)
"""
FIB_CALLS = 21891


@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_calls_are_counted_exactly_and_timed_truly(record, clock):
    trace = record(
        FIB
        + """
    import time
    def nap(): time.sleep(0.6)
    before = time.monotonic_ns()
    nap()
    print(time.monotonic_ns() - before)
    """,
        env={**os.environ, "TRACEWICK_CLOCK": clock},
    )
    rows = {row["name"]: row for row in trace.report["functions"]}
    assert (rows["fib"]["calls"], rows["fib"]["line"]) == (FIB_CALLS, 2)
    assert rows["fib"]["file"].endswith("/program.py")
    assert rows["fib"]["self_ns"] == pytest.approx(rows["fib"]["total_ns"], rel=0.05)
    assert 600_000_000 <= rows["nap"]["total_ns"] <= int(trace.result.stdout)
    assert trace.losses == {}
    assert trace.report["processes"][0]["tracing_cost_ns"] > FIB_CALLS


def test_names_are_qualified(record):
    trace = record("""
        class Outer:
            def method(self):
                def inner(): pass
                inner()
        Outer().method()
    """)
    assert trace.only("Outer.method.<locals>.inner").callers[-2:] == ["<module>", "Outer.method"]


def test_exceptions_unwind_each_frame(record):
    trace = record("""
        def fail(): raise ValueError
        def middle(): fail()
        def after(): pass
        def top():
            try:
                middle()
            except ValueError:
                after()
        top()
    """)
    assert trace.only("fail").callers[-2:] == ["top", "middle"]
    assert trace.only("after").parent.name == "top"
    assert trace.losses == {}


def test_generators_appear_under_whoever_resumes_them(record):
    trace = record("""
        def leaf(): pass
        def inner():
            try:
                yield 1
                yield 2
            except KeyError:
                leaf()
                yield 3
        def outer(): yield from inner()
        def start(g): next(g)
        def throw(g): g.throw(KeyError)
        def finish(g): list(g)
        g = outer()
        start(g); throw(g); finish(g)
    """)
    resumers = [item.callers[item.callers.index("<module>") + 1] for item in trace.named("inner")]
    assert resumers == ["start", "throw", "finish"]
    assert trace.only("leaf").parent.name == "inner"
    assert trace.losses == {}


def test_coroutines_are_not_charged_for_waiting(record):
    trace = record("""
        import asyncio
        def leaf(): pass
        async def task():
            await asyncio.sleep(0.2)
            leaf()
        async def main():
            await asyncio.gather(task(), task())
        asyncio.run(main())
    """)
    first_runs = trace.named("task")[:2]
    assert len(trace.named("task")) == 4
    assert [item.parent.name for item in trace.named("leaf")] == ["task", "task"]
    assert all(run.end < leaf.start for run in first_runs for leaf in trace.named("leaf"))
    assert trace.losses == {}


def test_deep_recursion_and_its_limit_are_unchanged(record, python):
    program = """
        import sys
        depth = 0
        def dive():
            global depth
            depth += 1
            dive()
        sys.setrecursionlimit(8000)
        try:
            dive()
        except RecursionError:
            print(depth)
    """
    trace = record(program)
    assert trace.result.stdout == python(program).stdout
    assert trace.calls("dive") == int(trace.result.stdout)
    assert trace.named("dive")[-1].callers.count("dive") == trace.calls("dive") - 1


def test_every_kind_of_thread_is_recorded(record):
    trace = record("""
        import _thread, threading
        def work(): pass
        done = threading.Event()
        def raw():
            work()
            done.set()
        _thread.start_new_thread(raw, ())
        done.wait()
        for number in range(300):
            thread = threading.Thread(target=work, name=f"worker {number}")
            thread.start()
            thread.join()
    """)
    assert trace.calls("work") == 301
    names = {event["args"]["name"] for event in trace.events if event["name"] == "thread_name"}
    assert {"MainThread", "worker 0", "worker 299"} <= names
    # Short threads share chunks.
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 1_500_000


def test_freed_code_does_not_lend_its_name(record):
    trace = record("""
        for number in range(70_000):
            names = {}
            exec(f"def f{number}(): pass", names)
            names.pop(f"f{number}")()
    """)
    made = [row for row in trace.report["functions"] if row["name"][1:].isdecimal()]
    assert len(made) == 70_000  # More than a short record can name.
    assert {row["calls"] for row in made} == {1}


def test_c_calls_are_recorded_on_request(record):
    program = """
        import collections, math
        def key(value): return value
        def work():
            math.sqrt(2)
            sorted([2, 1], key=key)
            collections.defaultdict().setdefault(1)
            try:
                math.log(-1)
            except ValueError:
                key(0)
        work()
    """
    assert record(program).calls("math.sqrt") == 0
    trace = record(program, "--c-calls")
    assert trace.only("math.sqrt").parent.name == "work"
    assert trace.only("math.log").parent.name == "work"
    assert "work" in [item.parent.name for item in trace.named("dict.setdefault")]
    assert [item.parent.name for item in trace.named("key")] == [*["builtins.sorted"] * 2, "work"]
    assert trace.losses == {}


def test_collections_are_slices(record):
    trace = record("""
        import gc
        def tidy(): gc.collect()
        tidy()
    """)
    collection = trace.named("garbage collection (gc.collect)")[-1]
    assert (collection.category, collection.parent.name) == ("gc", "tidy")
    assert trace.report["time_split"][0]["gc_ns"] >= collection.end - collection.start


def test_coverage_and_we_both_see_everything(tracewick, write, open_trace):
    write(FIB)
    tracewick("run", "-o", "t.wick", "-m", "coverage", "run", "program.py")
    assert open_trace("t.wick").calls("fib") == FIB_CALLS
    shown = tracewick("run", "-m", "coverage", "report", "--format=total", "--include=program.py")
    assert shown.stdout == "100\n"


def test_a_debugger_still_stops(record):
    trace = record(
        """
        def after(): pass
        def work(secret):
            breakpoint()
            after()
        work(41)
        """,
        input="p secret + 1\nnext\ncontinue\n",
    )
    assert "42" in trace.result.stdout
    assert trace.only("after").parent.name == "work"


def test_cprofile_works_and_recording_goes_on_after_it(record):
    trace = record("""
        import cProfile
        def during(): pass
        def after(): pass
        def main():
            with cProfile.Profile() as profile:
                during()
            for _ in range(3): pass
            after()
            print(any(getattr(row.code, "co_name", "") == "during" for row in profile.getstats()))
        main()
    """)
    assert trace.result.stdout == "True\n"
    assert trace.only("after").parent.name == "main"
    if sys.version_info >= (3, 12):
        assert (trace.calls("during"), trace.losses) == (1, {})
    else:
        assert trace.losses == {"python_hook_displaced": 1}


def test_any_name_survives(record):
    trace = record(r"""
        def f(): pass
        odd = 'say "hi"\n\x1b[31m\udcff'
        fields = {"co_qualname": odd} if hasattr(f.__code__, "co_qualname") else {}
        f.__code__ = f.__code__.replace(co_name=odd, co_filename="x" * 20_000, **fields)
        f()
    """)
    assert trace.calls('say "hi"\n\x1b[31m\\udcff') == 1
    assert trace.losses == {"text_truncated": 1}
    assert len(trace.named('say "hi"\n\x1b[31m\\udcff')) == 1


def test_a_subinterpreter_leaves_the_recording_alone(record):
    pytest.importorskip("_testcapi")
    trace = record("""
        import _testcapi
        def after(): pass
        print(_testcapi.run_in_subinterp("import os"))
        after()
    """)
    assert (trace.result.stdout, trace.calls("after")) == ("0\n", 1)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_threads_without_a_gil_meet_new_code_together(record):
    trace = record(
        """
        import sys, threading, tracewick
        together = threading.Barrier(4)
        made = [None]

        def work(number):
            for turn in range(300):
                if number == 0:
                    made[0] = [eval("lambda: abs(0)") for _ in range(20)]
                together.wait()
                for function in made[0]:
                    with tracewick.span(f"span {turn}"):
                        function()
                together.wait()

        threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(sys._is_gil_enabled())
        """,
        "--c-calls",
    )
    assert trace.result.stdout == "False\n" and not trace.losses
    assert (
        sum(row["calls"] for row in trace.report["annotations"] if "span" in row["name"]) == 24_000
    )
    assert [call.callers[-1] for call in trace.named("builtins.abs")] == ["<lambda>"] * 24_000


def test_threads_start_while_an_audit_hook_gives_up_the_gil(record):
    trace = record(
        """
        import sys, threading, time
        def audit(event, arguments):
            if event == "sys.setprofile":
                time.sleep(0.002)
        def work(): pass
        sys.addaudithook(audit)
        for _ in range(50):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        """
    )
    assert trace.calls("work") == 50
