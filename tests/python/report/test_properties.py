"""Random traces, against naive versions of what the product computes. The examples are seeded."""

import itertools
import json
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest
import wick_file as wick
from gpu_trace import LOOP, US, GpuTrace
from hypothesis import given, settings
from hypothesis import strategies as st
from invariants import report_of
from seeded import seeded

from tracewick import _core

stretches = st.tuples(st.integers(0, 60), st.integers(0, 25)).map(lambda s: (s[0], sum(s)))
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)


def export(path):
    output = path.with_name("exported.json")
    whole = _core.Cut(None, None, None, [])
    _core.export([str(path)], whole, _core.Format.CHROME, str(output), _core.Progress())
    return output


def events_of(path):
    return json.loads(export(path).read_bytes(), parse_float=Decimal)["traceEvents"]


def moments(intervals):
    return {moment for start, end in intervals for moment in range(start, end)}


# What is recorded is what is read.

RECORDER = """
import json, sys, tracewick

def leaf():
    pass

def play(actions):
    for kind, name, rest in actions:
        if kind == "span":
            with tracewick.span(name):
                play(rest)
        elif kind == "counter":
            tracewick.counter(name, rest)
        elif kind == "instant":
            tracewick.instant(name)
        elif kind == "step":
            tracewick.step()
        else:
            for _ in range(rest):
                leaf()

for line in sys.stdin:
    path, actions = json.loads(line)
    with tracewick.trace(path):
        play(actions)
    print(flush=True)
"""
programs = st.recursive(
    st.lists(
        st.tuples(st.just("counter"), texts, st.floats(allow_nan=False))
        | st.tuples(st.just("instant"), texts, st.none())
        | st.tuples(st.just("step"), st.none(), st.none())
        | st.tuples(st.just("calls"), st.none(), st.sampled_from([1, 3, 6000])),
        max_size=4,
    ),
    lambda inner: st.lists(st.tuples(st.just("span"), texts, inner), max_size=3),
    max_leaves=6,
)


def flattened(actions, depth=0):
    for kind, name, rest in actions:
        yield kind, name, rest, depth
        if kind == "span":
            yield from flattened(rest, depth + 1)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("recorded"), itertools.count()
    (folder / "recorder.py").write_text(RECORDER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, folder / "recorder.py"], **pipes) as recorder:

        def record(actions):
            path = folder / f"{next(numbers)}.wick"
            print(json.dumps([str(path), actions]), file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "\n"
            return path

        yield record


@settings(seeded, max_examples=40)
@given(programs)
def test_what_is_recorded_is_what_is_read(record, actions):
    trace, played = record(actions), list(flattened(actions))
    read, span_ends = [], []
    for event in events_of(trace):
        kind = {"X": "span", "C": "counter", "i": "instant"}.get(event["ph"])
        if kind is None or (kind == "span" and event["cat"] != "user_annotation"):
            continue
        span_ends = [end for end in span_ends if end > event["ts"]]
        value = float(event["args"]["value"]) if kind == "counter" else None
        read.append((kind, event["name"], value, len(span_ends)))
        if kind == "span":
            span_ends.append(event["ts"] + event["dur"])
    assert read == [
        (kind, name, rest if kind == "counter" else None, depth)
        for kind, name, rest, depth in played
        if name is not None
    ]
    tables = report_of(trace)
    calls = sum(row["calls"] for row in tables["functions"] if row["name"] == "leaf")
    assert calls == sum(rest for kind, _, rest, _ in played if kind == "calls")
    assert len(tables["steps"]) == sum(kind == "step" for kind, *_ in played)
    assert report_of(export(trace)) == tables


@seeded
@given(st.lists(st.sampled_from(["a", "b", "c", "end", "end", "segment"]), max_size=40))
def test_calls_end_where_the_file_says_however_it_is_split(tmp_path, moves):
    records, stack, expected, ordinal = [wick.segment(0)], [], [], 0
    for time, move in enumerate(moves, 2000):
        if move == "segment":
            ordinal += 1
            records.append(wick.segment(time, ordinal, len(stack), [ord(n) for n, _ in stack]))
        elif move != "end":
            stack.append((move, time))
            records += [wick.set_time(time), wick.begin(ord(move))]
        elif stack:
            expected.append((*stack.pop(), time))
            records += [wick.set_time(time), wick.end()]
    records.append(wick.set_time(3000))
    names = [wick.name(ord(name), name.encode(), wick.OPERATOR) for name in "abc"]
    path = tmp_path / "file.rec"
    path.write_bytes(wick.recording((wick.EVENTS, *records), (wick.DEFINITIONS, *names)))
    read = [
        (event["name"], event["ts"] * US, (event["ts"] + event["dur"]) * US)
        for event in events_of(path)
        if event["ph"] == "X"
    ]
    assert sorted(read) == sorted(expected + [(*call, 3000) for call in stack])


# Interval arithmetic, against sets of microseconds.

PARTS = {"python_function": "python_ns", "cpu_op": "operator_ns", "gc": "gc_ns"}
RANKED = list(PARTS)  # A moment counts as the last of these that its stack holds.
host_slices = st.lists(
    st.tuples(st.sampled_from(RANKED), st.sampled_from("abc"), stretches), min_size=1, max_size=12
)
KERNELS = {"gemm": "kernel", "ncclKernel": "kernel", "Memcpy": "gpu_memcpy"}
device_work = st.lists(
    st.tuples(st.sampled_from(list(KERNELS)), st.integers(1, 3), stretches, st.integers(0, 9)),
    min_size=1,
    max_size=12,
)
step_ends = st.lists(st.integers(0, 90), unique=True, max_size=5).map(sorted)


def kineto(slices=(), work=(), borders=()):
    trace = GpuTrace()
    for number, (start, end) in enumerate(itertools.pairwise(borders)):
        trace.step(number, start, end)
    for category, name, (start, end) in slices:
        trace.host(category, name, start, end)
    for name, stream, (start, end), delay in work:
        link = trace.call("cudaLaunchKernel", start - delay, start - delay + 1) if delay else 0
        trace.device(name, start, end, link, stream, KERNELS[name])
    return trace


def running_at(moment, slices):
    """Outermost first: by start, and of two that start together, the longer."""
    running = [one for one in slices if one[2][0] <= moment < one[2][1]]
    return sorted(running, key=lambda one: (one[2][0], -one[2][1]))


@seeded
@given(host_slices)
def test_total_and_self_time_whatever_overlaps(tmp_path, slices):
    tables = report_of(kineto(slices).write(tmp_path))
    own = Counter(stack[-1][:2] for moment in range(90) if (stack := running_at(moment, slices)))
    for category, table in (("python_function", "functions"), ("cpu_op", "operators")):
        times = {}
        for kind, name, time in slices:
            if kind == category:
                times.setdefault(name, []).append(time)
        assert {
            row["name"]: (row["calls"], row["total_ns"], row["self_ns"]) for row in tables[table]
        } == {
            name: (len(all), len(moments(all)) * US, own[category, name] * US)
            for name, all in times.items()
        }


@seeded
@given(host_slices, step_ends)
def test_the_time_split_of_nested_calls(tmp_path, candidates, borders):
    slices = []
    for one in candidates:
        start, end = one[2]
        if not any(a < start < b < end or start < a < end < b for *_, (a, b) in slices):
            slices.append(one)
    rows = report_of(kineto(slices, borders=borders).write(tmp_path))["steps"]
    for row, (start, end) in zip(rows, itertools.pairwise(borders), strict=True):
        split = Counter(
            max((one[0] for one in running_at(moment, slices)), key=RANKED.index, default=RANKED[0])
            for moment in range(start, end)
        )
        assert {part: row[part] for part in PARTS.values()} == {
            part: split[category] * US for category, part in PARTS.items()
        }


@seeded
@given(device_work, step_ends)
def test_gpu_busy_and_idle_time(tmp_path, work, borders):
    tables = report_of(kineto(work=work, borders=borders).write(tmp_path))
    (device,) = tables["gpu"]
    first, last = min(one[2][0] for one in work), max(one[2][1] for one in work)
    assert (device["start_ns"], device["span_ns"]) == (first * US, (last - first) * US)
    for row in (device, *tables["gpu_steps"]):
        window = moments([(row["start_ns"] // US, (row["start_ns"] + row["span_ns"]) // US)])
        compute, comm, copy = (
            moments(one[2] for one in work if one[0] == name) & window for name in KERNELS
        )
        expected = {
            "busy_ns": compute | comm | copy,
            "idle_ns": window - compute - comm - copy,
            "compute_ns": compute,
            "comm_ns": comm,
            "exposed_comm_ns": comm - compute,
            "copy_ns": copy,
            "exposed_copy_ns": copy - compute - comm,
        }
        assert {key: row[key] for key in expected} == {
            key: len(time) * US for key, time in expected.items()
        }
        causes = [time for key, time in row.items() if key.startswith("idle_") and key != "idle_ns"]
        assert sum(causes) == row["idle_ns"]


@seeded
@given(host_slices, device_work, step_ends, st.lists(st.tuples(texts, stretches), max_size=4))
def test_an_export_reads_back_to_the_same_figures(tmp_path, slices, work, borders, ranges):
    trace = kineto(slices, work, borders)
    for name, (start, end) in ranges:
        trace.host("user_annotation", name, start, end, LOOP, **{name: name})
    path = trace.write(tmp_path)
    assert report_of(export(path)) == report_of(path)
