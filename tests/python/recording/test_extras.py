import json
import stat
import sys
from collections import Counter

import pytest


def instants(trace, prefix):
    found = (e for e in trace.events if e["ph"] == "i" and e["name"].startswith(prefix))
    return [(event["name"], event.get("args", {})) for event in found]


def samples(trace, name):
    found = (e for e in trace.events if e["ph"] == "C" and e["name"] == name)
    return [float(event["args"]["value"]) for event in sorted(found, key=lambda e: e["ts"])]


def test_values_are_shown_without_running_the_jobs_code(record):
    trace = record(
        """
        import enum, os, weakref
        class Colour(enum.Enum):
            RED = 1
        class Hostile:
            def __repr__(self): os._exit(3)
            __str__ = __repr__
            def __getattribute__(self, name): os._exit(4)
        class Listing(list):
            def __iter__(self): os._exit(5)
        def take(a, b=2.5, *rest, device="cpu", **named):
            return lambda: (a, b)
        def echo(value): return value
        def count(limit):
            yield from range(limit)
            return "done"
        def drop(value):
            alive = weakref.ref(value)
            del value
            assert alive() is None
        def small(): pass
        def long(name):
            for _ in range(30_000): small()
            return name * 2

        take(1, None, b"x", Colour.RED, key={"k": (1,)})
        loop = []
        loop.append(loop)
        for value in Hostile(), loop, "x" * 10**6, 10**5000, Listing(range(1000)), "\\0\\ud800":
            echo(value)
        list(count(2))
        import sys
        if sys.version_info >= (3, 11): drop(Listing())
        long("ab")
        """,
        *("--extras", "args,returns"),
    )
    assert trace.only("take").args == {
        "arg_a": "1",
        "arg_b": "None",
        "arg_device": "'cpu'",
        "arg_rest": "(b'x', Colour.RED)",
        "arg_named": "{'key': {'k': (1,)}}",
        "returns": "<function take.<locals>.<lambda>>",
    }
    assert [call.args["returns"] for call in trace.named("echo")] == [
        "<Hostile>",
        "[[[[...1 more]]]]",
        f"'{'x' * 80}'...",
        "<int over 64 bits>",
        "[0, 1, 2, 3, 4, 5, ...994 more]",
        r"'\x00\ud800'",
    ]
    turns = [call.args for call in trace.named("count")]
    assert turns == [{"arg_limit": "2"}, {}, {"returns": "'done'"}]
    assert trace.only("long").args == {"arg_name": "'ab'", "returns": "'abab'"}
    assert not trace.losses


def test_notes_stay_with_their_calls_under_filters_and_in_a_wrapped_ring(record):
    source = """
        import time
        def double(number): return 2 * number
        def slow(number):
            for other in range(10): double(other)
            time.sleep(0.06)
            return -number
        for number in range(20_000): double(number)
        slow(7)
        """
    wrapped = record(source, "--extras", "args,returns", "--max-size", "128K")
    whole = [call.args for call in wrapped.named("double") if "arg_number" in call.args]
    assert 100 < len(whole) < 20_000
    assert all(int(args["returns"]) == 2 * int(args["arg_number"]) for args in whole)
    assert wrapped.calls("double") == 20_010

    filtered = record(source, "--extras", "args,returns", "--min-duration", "50ms")
    assert filtered.only("slow").args == {"arg_number": "7", "returns": "-7"}
    assert len(filtered.named("double")) < 100

    shallow = record(source, "--extras", "args,returns", "--max-depth", "1")
    assert not any("arg_number" in call.args for call in shallow.named("<module>"))


def test_an_exception_is_marked_once_where_it_is_raised(record):
    trace = record(
        """
        import sys
        class Odd(Exception):
            def __str__(self): raise SystemExit(3)
        def inner(number): raise Odd(f"bad {number}")
        def middle(number): inner(number)
        def outer(number):
            try: middle(number)
            except Odd: pass
        def lookup():
            try: {}["key"]
            except KeyError: pass
            for _ in (item for item in range(2)): pass
        outer(1); outer(2); lookup()
        assert sys.gettrace() is None
        """,
        *("--extras", "exceptions", "--include", "program.py"),
    )
    raised = instants(trace, "raise ")
    assert [(name, args["message"]) for name, args in raised] == [
        ("raise Odd", "bad 1"),
        ("raise Odd", "bad 2"),
        ("raise KeyError", "key"),
    ]
    assert raised[0][1]["where"].endswith("program.py:5")
    expected = "Odd" if sys.version_info >= (3, 12) else "an exception"
    assert [call.args["raised"] for call in trace.named("middle")] == [expected] * 2
    assert not any(call.args for call in trace.named("outer"))


def test_tasks_get_lanes_and_count_once(record):
    trace = record(
        """
        import asyncio
        async def pause(): await asyncio.sleep(0)
        async def work(turns):
            for _ in range(turns): await pause()
        async def main():
            await asyncio.gather(
                asyncio.create_task(work(2), name="reader"),
                asyncio.create_task(work(4), name="writer"),
            )
        asyncio.run(main())
        """,
        *("--extras", "tasks"),
    )
    lanes = {e["tid"]: e["args"]["name"] for e in trace.events if e["name"] == "thread_name"}
    turns = [item for item in trace.slices if item.category == "task"]
    counts = Counter((lanes[turn.tid], turn.name) for turn in turns)
    assert counts["task reader", "work"] == 3
    assert counts["task writer", "work"] == 5
    assert counts["task Task-1", "main"] == 2
    calls = [item for item in trace.named("work") if item.category == "python_function"]
    on_lanes = [turn for turn in turns if turn.name == "work"]
    assert {(c.start, c.end, c.args["task"]) for c in calls} == {
        (turn.start, turn.end, turn.args["task"]) for turn in on_lanes
    }
    assert trace.calls("work") == 8


def test_logging_and_print_are_recorded_and_unchanged(record, python):
    source = """
        import io, logging, pickle, sys
        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        class Counting:
            times = 0
            def __str__(self):
                Counting.times += 1
                return f"time {Counting.times}"
        def chatter():
            for number in range(100): print("line", number, sep="-")
        logging.getLogger("job").warning("%s of %d", Counting(), 3)
        logging.debug("not enabled")
        print(Counting(), end="!", flush=True)
        print("oh", file=sys.stderr)
        print("data", file=io.StringIO())
        print("y" * 5000, file=None)
        chatter()
        try: print(1, sep=2)
        except TypeError as error: sys.stdout.write(str(error))
        sys.stdout.write(f"{print!r} {pickle.loads(pickle.dumps(print)) is print}")
        """
    trace = record(source, "--extras", "logging,print")
    assert trace.result.stdout == python(source).stdout
    ((name, logged),) = instants(trace, "log ")
    assert (name, logged["message"], logged["logger"]) == ("log WARNING", "time 1 of 3", "job")
    printed = [(args["message"], args["file"]) for _, args in instants(trace, "print")]
    assert printed[:3] == [("time 2!", "stdout"), ("oh", "stderr"), ("y" * 2000 + "...", "stdout")]
    assert [text for text, _ in printed[3:]] == [f"line-{number}" for number in range(100)]


def test_watched_values_become_counters(record):
    trace = record(
        """
        import tracewick
        rate = 1.0
        class Queue:
            def __init__(self): self.items = []
            @property
            def size(self): raise SystemExit(3)
            def put(self, item):
                self.items.append(item)
                squared, label = item * item, "text"
        def main():
            global rate
            queue = Queue()
            for epoch in range(3):
                queue.put(epoch)
                rate /= 2
                tracewick.step()
        main()
        """,
        *("--watch", "Queue.*:squared", "--watch", "put:self.items", "--watch", "put:self.size"),
        *("--watch", "__main__:rate", "--watch", "epoch", "--watch", "put:label"),
    )
    assert samples(trace, "Queue.put:squared") == [0, 1, 4]
    assert samples(trace, "Queue.put:self.items") == [1, 2, 3]
    assert samples(trace, "__main__:rate") == [0.5, 0.25, 0.125, 0.125]
    assert samples(trace, "epoch") == [0, 1, 2]
    assert trace.losses == {"watch_not_a_number": 3}
    assert "put:self.size" in trace.result.stderr
    assert "epoch" not in trace.result.stderr


def test_resources_are_sampled_in_forks_too(record):
    trace = record(
        """
        import os, time
        def spin():
            until = time.process_time() + 0.15
            while time.process_time() < until: pass
        spin()
        if os.fork() == 0:
            time.sleep(0.3)
            os._exit(0)
        os.wait()
        block = b"x" * 100_000_000
        time.sleep(0.3)
        """,
        *("--extras", "resources"),
    )
    resident = samples(trace, "resident memory (bytes)")
    assert max(resident) - min(resident) > 90e6
    assert 1 < max(samples(trace, "CPU use (%)")) < 150
    assert len({event["pid"] for event in trace.events if event["ph"] == "C"}) == 2


def test_source_is_kept_privately(record, write):
    helper = write("def assist():\n    return 'first version'\n", "helper.py")
    secret = write("def hidden(): pass\n", "secret.py")
    trace = record(
        "import helper, secret; helper.assist(); secret.hidden()",
        *("--extras", "source", "--exclude", "secret.py"),
    )
    sources = trace.folder / "sources"
    assert (sources / helper.relative_to("/")).read_text() == helper.read_text()
    assert not (sources / secret.relative_to("/")).exists()
    assert {stat.S_IMODE(path.stat().st_mode) for path in sources.rglob("*")} == {0o600, 0o700}
    assert trace.calls("assist") == 1

    from tracewick.report.web.source import source_of

    helper.write_text("def assist():\n    return 'second version'\n")
    name = {"file": str(helper), "line": 1, "text": "assist"}
    assert "first version" in source_of(name, [str(trace.folder)])[1]


def test_an_ignored_function_is_left_out_but_not_its_callees(python, open_trace):
    python("""
        import functools, tracewick
        def leaf(): pass
        def noisy(): return [leaf() for _ in (1, 2)], (lambda: 1)()
        assert tracewick.ignore(noisy) is noisy
        def passing(function):
            @functools.wraps(function)
            def wrapper(): return function()
            return wrapper
        @tracewick.ignore
        @passing
        def wrapped(): pass
        def late(): pass
        def caller(): noisy(); wrapped(); late(); tracewick.ignore(late); late()
        with tracewick.trace("run.wick"): caller()
        try: tracewick.ignore(len)
        except TypeError: pass
        else: raise SystemExit(1)
        """)
    trace = open_trace("run.wick")
    assert [call.parent.name for call in trace.named("leaf")] == ["caller", "caller"]
    assert not [item for item in trace.slices if "noisy" in item.name or item.name == "wrapped"]
    assert trace.calls("late") == 1


def test_extras_end_with_their_recording_and_survive_a_pause(python, open_trace):
    python("""
        import sys, tracewick
        def echo(value):
            print(value)
            return value
        with tracewick.trace("first.wick", extras=["args", "print", "exceptions"]):
            echo(1)
            tracewick.pause(); echo(2); tracewick.resume()
            echo(3)
        with tracewick.trace("second.wick", annotations_only=True), tracewick.span("only"): echo(4)
        with tracewick.trace("third.wick"): echo(5)
        """)
    first, second, third = (open_trace(f"{name}.wick") for name in ("first", "second", "third"))
    assert [call.args["arg_value"] for call in first.named("echo")] == ["1", "3"]
    assert [args["message"] for _, args in instants(first, "print")] == ["1", "3"]
    assert [item.name for item in second.slices] == ["only"]
    assert third.only("echo").args == {}
    assert not instants(third, "print")


TRAINING = """
    import json, threading, torch, tracewick
    from torch import nn
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attn = nn.Linear(8, 8)
        def forward(self, x): return nn.ReLU()(self.attn(x))
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([Block(), Block()])
        def forward(self, x):
            for layer in self.layers: x = layer(x)
            return x
    class Touchy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__): raise SystemExit(3)
    def look(tensor): pass
    def train(model, optimizer):
        with torch.profiler.record_function("forward"):
            loss, far = model(torch.ones(4, 8)).sum(), torch.ones((), device="meta")
        loss.backward()
        optimizer.step()
        losses.append(loss.tolist())
    model, other, losses = Net(), Net(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3): train(model, optimizer)
    other(torch.ones(4, 8))
    look(torch.ones(2, 3, dtype=torch.int8).as_subclass(Touchy))
    held = [torch.empty(50_000_000, dtype=torch.uint8)]
    thread = threading.Thread(target=held.clear)
    thread.start(); thread.join()
    @tracewick.ignore
    def helper(x): return x.sin()
    torch.compile(lambda x: model(helper(x)), backend="eager", fullgraph=True)(torch.ones(4, 8))
    print(json.dumps(losses))
    """


def test_modules_memory_and_tensors(record):
    pytest.importorskip("torch")
    trace = record(
        TRAINING,
        *("--extras", "modules,memory,args", "--include", "program.py"),
        *("--watch", "train:loss", "--watch", "train:far"),
    )
    owners = Counter(call.callers[-1] for call in trace.named("aten::linear")[:8])
    assert owners == {
        "nn.Module: Net.layers.0.attn": 3,
        "nn.Module: Net.layers.1.attn": 3,
        "nn.Module: Net#2.layers.0.attn": 1,
        "nn.Module: Net#2.layers.1.attn": 1,
    }
    assert trace.calls("nn.Module: Net.layers.1") == 3
    assert trace.calls("nn.Module: ReLU") == 8
    assert len(trace.report["compilations"]) == 1

    assert trace.only("look").args["arg_tensor"] == "Touchy(int8, [2, 3], cpu)"
    assert trace.named("Net.forward")[0].args["arg_x"] == "Tensor(float32, [4, 8], cpu)"
    assert set(samples(trace, "train:loss")) == set(json.loads(trace.result.stdout))
    assert not samples(trace, "train:far")
    assert not [call for call in trace.named("aten::item") if call.callers[-1:] == ["train"]]

    (peak,) = trace.report["memory"]
    assert peak["device"] == "cpu"
    assert 50_000_000 <= peak["peak_bytes"] < 50_100_000
    assert samples(trace, "memory allocated (cpu)")[-1] < 100_000


def test_a_fork_may_allocate_while_another_thread_of_its_parent_does(record):
    pytest.importorskip("torch")
    trace = record(
        """
        import os, signal, threading, torch
        torch.set_num_threads(1)
        rows, done = torch.ones(20_000, 1), threading.Event()
        def allocate():  # Each copy is allocated without the GIL.
            while not done.is_set(): torch.unbind_copy(rows)
        thread = threading.Thread(target=allocate)
        thread.start()
        for _ in range(150):
            if os.fork() == 0:
                signal.alarm(20)
                torch.ones(8)
                os._exit(0)
            if status := os.wait()[1]: break
        done.set()
        print(status)
        """,
        *("--extras", "memory", "--annotations-only", "--max-size", "1M"),
    )
    assert trace.result.stdout == "0\n"


def test_annotations_only(record):
    pytest.importorskip("torch")
    trace = record(TRAINING, "--annotations-only")
    assert trace.report["functions"] == trace.report["operators"] == []
    assert trace.calls("forward") == 3
    assert len(trace.report["steps"]) == 3
    assert len(trace.report["compilations"]) == 1
    assert "torch" in [item.name for item in trace.slices if item.category == "import"]
    assert trace.losses["annotations_only"] >= 1
