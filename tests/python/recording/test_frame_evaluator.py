"""Before Python 3.12, calls are recorded without the tracing that slows every instruction."""

import dis
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.version_info >= (3, 12) or (3, 11) <= sys.version_info < (3, 11, 4),
    reason="is about the frame evaluator",
)


@pytest.mark.skipif(not hasattr(dis, "_specialized_instructions"), reason="needs Python 3.11")
def test_a_loop_is_specialised_as_in_an_untraced_job(record):
    trace = record(
        """
        import dis
        class Items:
            def __getitem__(self, at): return at
        def loop(items):
            total = 0
            for number in range(1000):
                total += items[number] * number
        loop(Items())
        dis.dis(loop, adaptive=True)
        """
    )
    assert "BINARY_OP_MULTIPLY_INT" in trace.result.stdout
    assert trace.calls("Items.__getitem__") == 1000


@pytest.mark.skipif(sys.version_info < (3, 11), reason="calls take C stack in any case")
@pytest.mark.parametrize("where", ["work()", "thread.start(); thread.join()"])
def test_a_deep_recursion_does_not_overflow_the_c_stack(record, where):
    trace = record(
        f"""
        import sys, threading
        sys.setrecursionlimit(10**6)
        threading.stack_size(2**16)
        def dive(depth): return depth and dive(depth - 1)
        def after(): pass
        def work():
            dive(60_000)
            after()
        thread = threading.Thread(target=work)
        {where}
        after()
        """
    )
    assert trace.calls("after") == 2 and not trace.open_calls()
    assert "stack_repaired" not in trace.losses


@pytest.mark.parametrize(
    "interruption",
    [
        "sys.settrace(lambda *_: None); inner(); sys.settrace(None)",
        "sys.addaudithook(lambda *_: None); id(1); inner()",
        "sys.call_tracing(inner, ())",
    ],
)
def test_each_call_ends_once_although_tracing_comes_back_in_it(record, interruption):
    trace = record(
        f"""
        import sys
        def inner(): pass
        def nest(depth):
            if depth: nest(depth - 1)
            else: {interruption}
            inner()
        nest(2)
        """
    )
    depths = [call.callers.count("nest") for call in trace.named("inner")]
    assert depths == [3, 3, 2, 1] and "stack_repaired" not in trace.losses


def test_a_debugger_sees_the_frames_that_were_running(record):
    trace = record(
        """
        import sys
        def tracer(frame, event, _):
            print(frame.f_code.co_name, event)
            return tracer
        def attach():
            sys._getframe(2).f_trace = tracer
            sys.settrace(lambda *_: None)
        def middle(): attach()
        def outer():
            middle()
            return 1
        outer()
        """
    )
    assert trace.result.stdout == "outer line\nouter return\n"
    assert trace.named("attach")[0].callers[-2:] == ["outer", "middle"]


def test_exceptions_and_generators_behave_and_count_as_ever(record):
    trace = record(
        """
        import threading
        def turns():
            try: yield 1
            except KeyError: yield 2
        def fail(): raise ValueError("kept")
        def work():
            turns()
            one = turns()
            print(next(one), one.throw(KeyError), list(one))
            try: fail()
            except ValueError as error: print(error)
        work()
        thread = threading.Thread(target=work); thread.start(); thread.join()
        """
    )
    assert trace.result.stdout == "1 2 []\nkept\n" * 2
    # One that never ran is closed by throwing into it.
    assert (trace.calls("turns"), trace.calls("fail")) == (8, 2)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="calls take C stack in any case")
@pytest.mark.parametrize("options", [(), ("--c-calls",), ("--extras", "args")])
def test_a_deep_recursion_through_getitem_does_not_overflow_it_either(record, options):
    trace = record(
        """
        import sys
        sys.setrecursionlimit(10**6)
        class Chain:
            def __getitem__(self, depth): return depth and 1 + self[depth - 1]
        print(Chain()[60_000])
        """,
        *options,
    )
    assert trace.result.stdout == "60000\n" and "stack_too_deep" in trace.losses


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the caller keeps them in any case")
def test_a_temporary_argument_is_freed_as_early_as_in_an_untraced_job(record):
    trace = record(
        """
        import asyncio, contextlib, weakref
        class Tensor:
            def consume(self, *, other=None):
                seen = weakref.ref(other or self)
                self = other = None
                return seen() is None
        def consume(tensor, *_):
            seen = weakref.ref(tensor)
            del tensor
            return seen() is None
        def in_generator():
            yield consume(Tensor())
        async def in_coroutine():
            await asyncio.sleep(0)
            return [await asyncio.sleep(0, True), consume(Tensor())][1]
        def main():
            kept = Tensor()
            freed = [consume(Tensor()), consume(tensor=Tensor()), Tensor().consume()]
            freed += [kept.consume(other=Tensor()), *in_generator(), asyncio.run(in_coroutine())]
            for _ in range(20):
                with contextlib.nullcontext():
                    try:
                        raise ValueError
                    except ValueError:
                        freed.append(kept and consume(Tensor(), consume(Tensor())))
            assert not consume(kept)
            print(freed.count(True), len(freed))
        main()
        """
    )
    assert trace.result.stdout == "26 26\n"
