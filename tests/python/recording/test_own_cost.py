"""The cost of recording is measured in the job, unseen by it, and taken out of its times."""

import textwrap

import pytest
from invariants import report_of

from tracewick.report.text.answer import answer

TINY_CALLS = """
    import time, tracewick
    def leaf(number): return number + 1
    def chatty():
        for number in range(50_000): leaf(number)
    def quiet():
        total = 0
        for number in range(50_000): total += number * number % 7
    for _ in range(12):
        chatty()
        quiet()
        tracewick.step()
"""
CALLS = 12 * 50_000


def run(tracewick, code, *options):
    (tracewick.folder / "job.py").write_text(textwrap.dedent(code))
    result = tracewick("run", "-o", "job.wick", *options, "job.py")
    return result, tracewick.json("report", "job.wick")


def costs_in(report):
    return {
        row["name"]: (row["raw_total_ns"] - row["total_ns"], row["raw_self_ns"] - row["self_ns"])
        for row in report["functions"]
    }


@pytest.mark.parametrize("ring", ["256M", "64K"])
def test_the_cost_comes_out_of_the_functions_that_caused_it(tracewick, ring):
    _, report = run(tracewick, TINY_CALLS, "--max-size", ring)
    costs, stated = costs_in(report), report["processes"][0]["tracing_cost_ns"]
    # Overwritten events were priced as they went, and the price has moved since.
    about = pytest.approx(stated, rel=0.02 if ring == "256M" else 0.6)
    assert stated > 5 * CALLS and costs["chatty"][0] == about
    assert costs["chatty"][1] + costs["leaf"][1] == pytest.approx(costs["chatty"][0], rel=0.01)
    assert costs["quiet"][0] < stated / 1000
    assert sum(row["tracing_ns"] for row in report["history"]) == about
    assert report["time_split"][0]["tracing_ns"] == about
    assert {row["name"]: row["calls"] for row in report["functions"]}["leaf"] == CALLS

    tracewick("export", "job.wick", "-o", "job.json")
    exported = costs_in(tracewick.json("report", "job.json"))
    assert exported["chatty"] == pytest.approx(costs["chatty"], rel=1e-3)


def test_the_first_line_says_what_share_is_tracing(tracewick):
    run(tracewick, TINY_CALLS)
    # A busy machine would be a finding.
    first = answer(report_of(tracewick.folder / "job.wick") | {"findings": []})[0]
    assert "of which tracing is" in first and "of the rest goes on Python" in first


def test_a_finding_gives_the_share_without_tracing(tracewick):
    pytest.importorskip("torch")
    code = """
        import torch
        def leaf(number): return number + 1
        def prepare():
            for number in range(400_000): leaf(number)
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.0)
        for _ in range(30):
            prepare()
            model(torch.ones(4)).backward()
            optimizer.step()
    """
    _, report = run(tracewick, code)
    first = report["findings"][0]
    (row,) = (row for row in report["functions"] if row["name"] == "prepare")
    assert "prepare" in first["text"] and "step without tracing" in first["evidence"]
    # A function's time includes that in which a busy machine kept it off the CPU. A stake does not.
    (cost,) = (
        one
        for one in report["loop_costs"]
        if one["name"] == "prepare" and one["kind"] == "function"
    )
    assert first["at_stake_ns"] == cost["total_ns"] - cost["gil_ns"] - cost["off_cpu_ns"]
    assert cost["total_ns"] < (row["total_ns"] + row["raw_total_ns"]) / 2
    assert any(row["kind"] == "profiler" for row in report["loop_costs"])
    assert (first["function"], first["line"]) == ("prepare", 5)
    assert not [row for row in report["operators"] if "calibration" in row["name"]]


def test_another_profiler_sees_no_calibration(tracewick):
    pytest.importorskip("torch")
    code = """
        import sys, torch
        def leaf(): pass
        seen = set()
        sys.settrace(lambda frame, *_: seen.add(frame.f_code.co_name))
        for _ in range(100_000): leaf()
        sys.settrace(None)
        vector = torch.ones(2)
        with torch.profiler.profile() as profile:
            for _ in range(12_000): vector.neg()
        print(*sorted(seen), *{event.name for event in profile.events()})
    """
    assert run(tracewick, code)[0].stdout == "leaf aten::neg\n"


@pytest.mark.parametrize("options", [(), ("--max-size", "64K"), ("--min-duration", "20us")])
def test_a_signal_handler_in_a_calibration_is_recorded_without_it(tracewick, options):
    code = """
        import signal, time
        def leaf(): pass
        def ring(number, frame):
            global alarms
            alarms += 1
            deadline = time.perf_counter() + 30e-6
            while time.perf_counter() < deadline: pass
        alarms = 0
        signal.signal(signal.SIGALRM, ring)
        while alarms < 8000:
            before = alarms
            signal.setitimer(signal.ITIMER_REAL, 1e-4)
            while alarms == before: leaf()
        print(alarms)
    """
    result, report = run(tracewick, code, *options)
    assert {row["name"]: row["calls"] for row in report["functions"]}["ring"] == int(result.stdout)
    assert "measures its cost" not in str(report)
    tracewick("export", "job.wick", "-o", "job.folded")
    assert "measures its cost" not in (tracewick.folder / "job.folded").read_text()


def test_a_signals_exception_gets_through_a_calibration(tracewick):
    code = """
        import signal, time, traceback
        class Alarm(Exception): pass
        def ring(number, frame): raise Alarm
        def leaf(): pass
        def spin():
            signal.setitimer(signal.ITIMER_REAL, 0.0002)
            deadline = time.monotonic() + 20
            while time.monotonic() < deadline: leaf()
            raise SystemExit("an alarm was lost")
        signal.signal(signal.SIGALRM, ring)
        files = set()
        for _ in range(3000):
            try:
                spin()
            except Alarm as alarm:
                for frame, _ in traceback.walk_tb(alarm.__traceback__):
                    files.add(frame.f_code.co_filename)
        print(files == {__file__})
    """
    assert run(tracewick, code)[0].stdout == "True\n"
