"""No file makes a command crash, hang or fill the memory. `./dev fuzz` searches far longer."""

import json
import os
import resource
import subprocess
import sys

import mutations
import pytest
import torch_log as log
import wick_file as wick
from samples import DEFINED, compact, kineto_gpu, rocprof_traces

MIB = 1 << 20


def capped():
    """Far above what any test here needs, and far below what its fault took."""
    if "ASAN_OPTIONS" in os.environ:
        return  # The sanitizer reserves terabytes, and is slow.
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.fixture
def run(tracewick, tmp_path):
    def run(content, command="report", status=0):
        (tmp_path / "trace").write_bytes(content)
        result = tracewick(command, "trace", "--json", status=status, preexec_fn=capped)
        return result.stderr if status else json.loads(result.stdout)

    return run


def losses(report):
    return {row["kind"]: row["count"] for row in report["losses"]}


def event(**fields):
    return {"ph": "X", "cat": "cpu_op", "name": "op", "pid": 1, "ts": 1, "dur": 1} | fields


def recording(*events, defined=()):
    return wick.recording((wick.EVENTS, *events), (wick.DEFINITIONS, DEFINED[0], *defined))


@pytest.mark.parametrize("kind", ["recordings", "chrome_traces", "rocprof_traces", "torch_logs"])
def test_random_damage_is_read_or_refused(tmp_path, kind):
    command = [sys.executable, "-X", "faulthandler", mutations.__file__, kind, "350"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, f"on {tmp_path / 'trace'}: {result.stderr}"
    assert json.loads(result.stdout)["read"] > 150


def test_a_damaged_depth_makes_up_no_frames(run):
    segments = [wick.segment(0, depth=2**32 - 1, thread=number) for number in range(1000)]
    assert run(recording(*segments))["open_calls"] == []
    assert run(recording(*segments), "status")["processes"]


def test_records_behind_a_damaged_tag_are_counted(run):
    call = wick.begin(1) + wick.end(5)
    report = run(recording(wick.segment(0), call, bytes(2), call))
    assert (report["functions"][0]["calls"], losses(report)) == (1, {"damaged_chunks": 1})


def test_ticks_that_would_wrap_around_cost_their_segment(run):
    call = wick.begin(1) + wick.end(5)
    report = run(recording(wick.segment(0), call, wick.segment(2**64 - 2, thread=1), call))
    assert (report["functions"][0]["raw_total_ns"], losses(report)) == (5, {"damaged_chunks": 1})


def test_a_damaged_first_clock_sample_gives_no_negative_duration(run):
    report = run(wick.recording((wick.EVENTS, wick.segment(2000)), first_ticks=10**9))
    assert report["processes"][0]["duration_ns"] >= 0


def test_frames_left_open_by_many_segments(run):
    count = 150_000
    rising = [wick.segment(0, at, depth=at) + wick.begin(1) for at in range(count)]
    falling = [wick.segment(9, count + at, depth=count - at) + wick.end() for at in range(count)]
    (function,) = run(recording(*rising, *falling))["functions"]
    assert (function["calls"], function["raw_total_ns"]) == (count, 9)


def test_a_group_of_a_million_ranks_takes_no_room(run):
    groups = [wick.group(0, 1, 1_000_000, number) for number in range(500)]
    assert run(recording(wick.segment(0), defined=groups))["processes"]
    events = [event(pid=pid) for pid in range(1, 501)]
    document = {"distributedInfo": {"world_size": 1_000_000}, "traceEvents": events}
    assert len(run(compact(document))["processes"]) == 500


def test_many_processes_with_names_of_their_own(run):
    events = [
        event(name=f"op{at}", pid=1 + at // 8, ts=10 * at, dur=at % 8 + 1) for at in range(64_000)
    ]
    report = run(compact(events))
    assert {row["name"]: row["self_ns"] for row in report["operators"]} == {
        one["name"]: 1000 * one["dur"] for one in events
    }


def test_a_run_of_colons(run):
    text = b'[{"args":{"a"' + b":" * MIB + b'"}},' + compact(event()) + b"]"
    assert losses(run(text)) == {"damaged_events": 1}


def test_a_time_that_cannot_be_right_is_pointed_out_once(run, tracewick):
    report = run(compact([event(ts=0), event(ts=1_700_000_000_000_000)]))
    assert losses(report) == {"implausible_times": 1}
    tracewick("export", "trace", "-o", "again.json")
    assert tracewick.json("report", "again.json")["losses"] == report["losses"]


def test_a_base_that_moves_times_out_of_range(run):
    document = {"baseTimeNanoseconds": 39 * 10**17, "traceEvents": [event(ts=39 * 10**14)]}
    assert "baseTimeNanoseconds moves" in run(compact(document), status=1)


def test_sorted_keys_are_refused_where_the_order_matters(run, tracewick):
    run(kineto_gpu())
    tracewick("export", "trace", "-o", "exported.json")
    for text in ((tracewick.folder / "exported.json").read_bytes(), rocprof_traces()[0][0]):
        rewritten = json.dumps(json.loads(text), sort_keys=True).encode()
        assert "without sorting its keys" in run(rewritten, status=1)


def test_whole_numbers_with_a_point(run):
    text = kineto_gpu().replace(b'"bytes":8', b'"bytes":8.0')
    assert run(text)["gpu_copies"][0]["bytes"] == 8


def test_an_exported_compilation_without_stages(run):
    processes = [{"pid": 1, "compilations": [{"id": "0/0"}]}]
    report = run(compact({"tracewick": {"processes": processes}, "traceEvents": []}))
    assert (report["compilations"], losses(report)) == ([], {"damaged_events": 1})


def test_an_old_log_whose_start_comes_after_its_inputs(run):
    def inputs(numbers):
        return "".join(
            log.record("describe_tensor", {"id": number, "size": [1]})
            + log.record("describe_source", {"id": number, "source": f"x{number}"})
            for number in numbers
        )

    start = log.record("dynamo_start", {"stack": [{"filename": "torch/_dynamo/eval_frame.py"}]})
    (compilation,) = run((inputs(range(13)) + start + inputs([13])).encode())["compilations"]
    assert compilation["shape"].endswith("x11[1], and 2 more")


def test_half_a_surrogate_pair_in_a_log(run):
    (compilation,) = run(log.frame(0, 1, name="f\ud800").encode())["compilations"]
    assert compilation["function"] == r"f\xed\xa0\x80"


def test_a_rocprof_range_that_ends_at_the_least_number(run):
    text = rocprof_traces()[0][0].replace(b'"end_timestamp":91', b'"end_timestamp":%d' % -(2**63))
    assert losses(run(text)) == {"bad_durations": 1}


# The limits of src/readers/README.md; test_files_and_folders.py has those on sizes.


def test_the_limit_of_nesting(run):
    def nested(levels):
        return compact([event(args={"a": "here"})]).replace(
            b'"here"', b"[" * levels + b"]" * levels
        )

    assert run(nested(256))["operators"]
    assert "limit of 256 levels" in run(nested(257), status=1)
    assert "limit of 256 levels" in run(nested(MIB), status=1)


def test_too_little_memory_is_an_error_without_a_traceback(tracewick, tmp_path):
    def tight():
        resource.setrlimit(resource.RLIMIT_DATA, (160 * MIB, 160 * MIB))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Each thread's stack counts too.

    (tmp_path / "trace").write_bytes(compact([event(name="x" * 60 * MIB)]))
    result = tracewick("report", "trace", status=1, preexec_fn=tight)
    assert result.stderr.startswith("tracewick: the trace does not fit in memory.")


def test_the_limit_of_arguments_for_one_name(run):
    events = [event(args={"text": f"{at:x>{MIB}}"}) for at in range(50)]
    assert losses(run(compact(events))) == {"arguments_dropped": 2}


def test_the_limits_of_times(run):
    events = [event(), event(ts=4 * 10**15), event(ts=-4 * 10**15), event(dur=10**15)]
    assert losses(run(compact(events))) == {"damaged_events": 2, "bad_durations": 1}
