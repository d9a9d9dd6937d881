"""Requests and spans that a job marks itself, in every output."""

import json
import textwrap

import pytest
from rows import pick

import tracewick as api

# The short request is in the queue for all of the long one's prefill.
QUEUED = """
    import time, tracewick
    def serve(request, prefill, tokens):
        with request:
            request.start()
            time.sleep(prefill)
            for _ in range(tokens):
                request.token()
    serve(tracewick.request(input_tokens=5), 0, 3)
    long = tracewick.request(input_tokens=400)
    short = tracewick.request(input_tokens=7)
    serve(long, 0.5, 1)
    serve(short, 0.01, 1)
"""
SERVING_TABLES = ("requests", "request_latencies", "slowest_requests", "servers")


def record(tracewick, code, *options, name="job.wick", status=0):
    (tracewick.folder / "job.py").write_text(textwrap.dedent(code))
    return tracewick("run", "-o", name, *options, "job.py", status=status)


def test_the_slowest_request_is_explained(tracewick):
    assert "3 requests: median" in record(tracewick, QUEUED).stderr
    report = tracewick.json("report", "job.wick")
    assert pick(report["requests"], "input_tokens", "output_tokens") == [(5, 3), (400, 1), (7, 1)]
    (slowest,) = report["slowest_requests"]
    assert 500_000_000 <= slowest["behind_prefill_ns"] <= slowest["queue_ns"]
    assert not report["findings"]
    first, second = tracewick("report", "job.wick").stdout.splitlines()[:2]
    assert first.startswith("3 requests: median")
    assert "queued" in second and "behind a prefill of 400 tokens" in second
    tracewick("report", "job.wick", "--html", "page.html")


def test_requests_survive_an_export_and_a_cut_keeps_the_whole_ones(tracewick):
    record(tracewick, QUEUED)
    report = tracewick.json("report", "job.wick")
    tracewick("export", "job.wick", "-o", "out.json")
    again = tracewick.json("report", "out.json")
    assert [again[name] for name in SERVING_TABLES] == [report[name] for name in SERVING_TABLES]
    assert len(again["processes"]) == 1 and again["annotations"] == report["annotations"]
    events = json.loads((tracewick.folder / "out.json").read_text())["traceEvents"]
    assert [one["args"]["input_tokens"] for one in events if one["name"] == "request"] == [
        5,
        400,
        7,
    ]

    middle = report["requests"][1]["start_ns"] - report["processes"][0]["start_ns"] + 100_000_000
    tracewick("export", "job.wick", "-o", "cut.json", "--to", f"{middle // 1000}us")
    assert pick(tracewick.json("report", "cut.json")["requests"], "input_tokens") == [(5,)]


def test_requests_in_sql(tracewick):
    pytest.importorskip("duckdb")
    record(tracewick, QUEUED)
    output = tracewick("query", "job.wick", "select sum(input_tokens) from requests").stdout
    assert "412" in output


def test_what_is_unknown_is_null_and_only_finished_requests_have_percentiles(tracewick):
    code = """
        import contextlib, os, tracewick
        with tracewick.request("bare\\x1b[2J"):
            pass
        with contextlib.suppress(KeyError), tracewick.request("raises"):
            raise KeyError
        tracewick.request("dropped")
        held = tracewick.request("killed")
        os.kill(os.getpid(), 9)
    """
    record(tracewick, code, status=None)
    report = tracewick.json("report", "job.wick")
    assert [row["state"] for row in report["requests"]] == [
        *("finished", "failed", "failed", "unfinished")
    ]
    unknown = ("queue_ns", "first_token_ns", "per_token_ns", "input_tokens", "output_tokens")
    assert set(pick(report["requests"], *unknown)) == {(None,) * 5}
    assert pick(report["request_latencies"], "metric", "count") == [("duration", 1)]
    text = tracewick("report", "job.wick").stdout
    assert "1 finished, 2 failed, 1 unfinished" in text and "\x1b" not in text


def test_requests_outlive_the_events_and_then_say_what_they_cover(tracewick):
    code = """
        import sys, tracewick
        def work(): pass
        for number in range(%d):
            with tracewick.request(input_tokens=number):
                for _ in range(50):
                    work()
    """
    record(tracewick, code % 2000, "--max-size", "64K")
    report = tracewick.json("report", "job.wick")
    assert ("ring_overwritten",) in pick(report["losses"], "kind")
    assert [row["input_tokens"] for row in report["requests"]] == list(range(2000))

    record(tracewick, code % 30_000, "--max-size", "64K", name="long.wick")
    assert sum(file.stat().st_size for file in (tracewick.folder / "long.wick").iterdir()) < 4e6
    report = tracewick.json("report", "long.wick")
    (server,) = report["servers"]
    assert server["overwritten"] > 0 == server["unfinished"]
    counts = [row["input_tokens"] for row in report["requests"]]
    assert counts == list(range(server["overwritten"], 30_000))
    assert f"The last {len(counts):,} requests" in tracewick("report", "long.wick").stdout


def test_diff_compares_the_median_request(tracewick):
    code = """
        import time, tracewick
        for _ in range(8):
            with tracewick.request():
                time.sleep(%g)
    """
    record(tracewick, code % 0, name="before.wick")
    record(tracewick, code % 0.1, name="after.wick")
    (row,) = tracewick.json("diff", "before.wick", "after.wick")["latencies"]
    assert row["changed"] and row["after_ns"] >= 100_000_000 and row["after_count"] == 8
    assert tracewick("diff", "before.wick", "after.wick").stdout.startswith(
        "The median request is slower"
    )
    assert tracewick.json("diff", "after.wick", "after.wick")["latencies"][0]["changed"] is False


def test_overlapping_spans_keep_their_durations_and_attributes(tracewick):
    code = """
        import asyncio, time, numpy, tracewick
        class Hostile:
            def __repr__(self): raise SystemExit(3)
        async def handle(number):
            with tracewick.span("handle", number=number, user='a"b', warm=True, rate=0.5):
                start = time.monotonic_ns()
                await asyncio.sleep(0.05 * (number + 1))
                print(time.monotonic_ns() - start)
        @tracewick.span("main", thing=Hostile(), low=numpy.float32(0.25), bad=float("nan"))
        async def main():
            await asyncio.gather(*map(handle, range(4)))
        asyncio.run(main())
    """
    own = sorted(map(int, record(tracewick, code).stdout.split()))
    tracewick("export", "job.wick", "-o", "out.json")
    for trace in ("job.wick", "out.json"):
        report = tracewick.json("report", trace)
        (row,) = (row for row in report["spans"] if row["name"] == "handle")
        (union,) = (row["total_ns"] for row in report["annotations"] if row["name"] == "handle")
        assert row["count"] == 4 and row["total_ns"] >= sum(own) > union
        assert own[1] <= row["p50_ns"] < row["max_ns"] >= own[3]
    assert "Spans" in tracewick("report", "job.wick").stdout
    events = json.loads((tracewick.folder / "out.json").read_text())["traceEvents"]
    arguments = [one["args"] for one in events if one["name"] in ("main", "handle")]
    assert arguments[0] == {"thing": "<Hostile>", "low": 0.25, "bad": "nan"}
    assert sorted(pick(arguments[1:], "number", "user", "warm", "rate")) == [
        (number, 'a"b', True, 0.5) for number in range(4)
    ]


def test_marks_are_checked_without_a_recording():
    with api.request(input_tokens=3) as request, api.span(name="named", size=1):
        request.start()
        request.token(2)
    for wrong, error in ((-1, ValueError), ("3", TypeError), (2**70, ValueError)):
        with pytest.raises(error):
            request.token(wrong)
    with pytest.raises(TypeError):
        api.request(3)


def test_marks_cause_no_graph_break():
    torch = pytest.importorskip("torch")

    @torch.compile(fullgraph=True, backend="eager")
    def model(x):
        with api.request(input_tokens=2) as request, api.span("inner", size=2):
            request.start()
            request.token()
            return x + 1

    assert model(torch.ones(2)).tolist() == [2, 2]


def test_the_summary_of_run_calls_no_wait_for_work_slow(tracewick):
    code = """
        import threading, tracewick
        for step in range(8):
            threading.Event().wait(2 if step == 4 else 0.001)
            tracewick.step()
    """
    (line,) = (line for line in record(tracewick, code).stderr.splitlines() if "slowest" in line)
    assert line.endswith(("ms", "us"))
