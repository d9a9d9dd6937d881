"""Real jobs, whose times vary with the machine's load."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from other_host import move_to_host

MS = 1_000_000
PROGRAM = Path(__file__).with_name("gloo_jobs.py")
WORKLOAD = Path(__file__).parents[3] / "bench" / "workloads" / "straggler.py"
SCENARIOS = (
    "slow even chain pipeline workers collects recompiles regroups regroups2 leaves long profiled"
    " overlaps"
)
ACROSS_RANKS = ("stragglers", "rank_waits", "collectives", "groups", "collective_mismatches")


@pytest.fixture(scope="module")
def jobs(filled_once):
    def run(folder):
        command = [sys.executable, PROGRAM, folder, *SCENARIOS.split()]
        subprocess.run(command, check=True, timeout=600)

    return filled_once("gloo_jobs", run)


def only_straggler(report):
    assert len(report["stragglers"]) == 1, report["stragglers"]
    return report["stragglers"][0]


def test_the_late_rank_is_named_with_its_function(tracewick, jobs):
    report = tracewick.json("report", jobs / "slow")
    late = only_straggler(report)
    line = PROGRAM.read_text().splitlines().index("def decode_images():") + 1
    assert (late["rank"], late["waiting_ranks"], late["rounds"]) == (3, "0-2", 11)
    assert late["cause"] == f"decode_images (gloo_jobs.py:{line})"
    assert 50 * MS < late["delay_ns"] < 160 * MS and 0.5 < late["cause_share"] <= 1
    first = tracewick("report", jobs / "slow").stdout.splitlines()[0]
    assert first.startswith("Ranks 0 to 2 waited ")
    cause = f"decode_images (gloo_jobs.py:{line + 1}), blocked in a sleep."
    assert f"a step for rank 3, which was in {cause}" in first

    assert len(report["rank_waits"]) == 4 * 12
    for table, key in (("rank_waits", "wait_ns"), ("steps", "collective_ns")):
        waited = [sum(row[key] for row in report[table] if row["rank"] == r) for r in (0, 3)]
        assert waited[0] > waited[1] + 11 * 50 * MS
    (gradients,) = (row for row in report["collectives"] if row["kind"] == "all_reduce")
    assert (gradients["calls"], gradients["bytes"]) == (12, 65 * 64 * 4)
    assert gradients["bus_bytes_per_second"] == pytest.approx(
        1.5 * gradients["algorithm_bytes_per_second"], abs=2
    )
    assert report["clocks"] == report["collective_mismatches"] == []


def test_python_that_ends_with_a_collective_did_not_wait_for_it(tracewick, jobs):
    report = tracewick.json("report", jobs / "overlaps")
    steps = [row for row in report["steps"] if row["rank"] == 0 and not row["warm_up"]]
    assert min(row["python_ns"] for row in steps) >= 88 * MS
    assert statistics.median(row["collective_ns"] for row in steps) > 50 * MS


def test_a_balanced_job_has_no_straggler(tracewick, jobs):
    assert tracewick.json("report", jobs / "even")["stragglers"] == []
    assert "\nNo straggler: " in tracewick("report", jobs / "even").stdout


@pytest.mark.parametrize(
    ("scenario", "rank", "waiting"), [("chain", 2, "0-1"), ("pipeline", 0, "1-2")]
)
def test_a_chain_of_waiting_leads_to_its_start(tracewick, jobs, scenario, rank, waiting):
    late = only_straggler(tracewick.json("report", jobs / scenario))
    assert (late["rank"], late["waiting_ranks"], late["through_ranks"]) == (rank, waiting, "1")
    assert late["name"] == "decode_images"


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("workers", "data", "DataLoader, whose workers were in decode_images (gloo_jobs.py:"),
        ("collects", "gc", "garbage collection"),
        ("recompiles", "compile", "a recompilation of "),
        ("profiled", "operator", "decode"),
    ],
)
def test_causes(tracewick, jobs, scenario, kind, words):
    late = only_straggler(tracewick.json("report", jobs / scenario))
    assert (late["rank"], late["cause_kind"]) == (1, kind)
    assert words in late["cause"]


def test_torch_profiler_files_of_gloo_are_matched_by_order(tracewick, jobs):
    report = tracewick.json("report", jobs / "profiled")
    rows = {
        row["kind"]: (row["bytes"], row["calls"], row["measured"]) for row in report["collectives"]
    }
    assert rows == {"all_reduce": (1024, 12, 12), "send": (16, 12, 12)}
    assert {row["offset_ns"] for row in report["clocks"][1:]} == {0}


def test_recreated_groups_and_restarts_are_kept_apart(tracewick, jobs):
    report = tracewick.json("report", jobs / "regroups", jobs / "regroups2")
    groups = [(g["generation"], g["attempt"], g["calls"], g["unmatched"]) for g in report["groups"]]
    assert groups == [(0, 0, 3, 0), (0, 1, 3, 0), (1, 0, 4, 0), (1, 1, 4, 0)]

    # Rank 1 of the first attempt is lost. Its successor must not stand in for it.
    report = tracewick.json("report", jobs / "regroups" / "0", jobs / "regroups2")
    groups = [(g["attempt"], g["absent_ranks"]) for g in report["groups"] if g["generation"] == 0]
    assert groups == [(0, "1"), (1, "")]


def test_a_rank_that_never_came_is_named(tracewick, jobs):
    (row,) = tracewick.json("report", jobs / "leaves")["collective_mismatches"]
    assert (row["problem"], row["ranks"], row["other_ranks"]) == ("missing", "1", "0")
    assert tracewick("report", jobs / "leaves").stdout.startswith("Rank 1 never entered the all_re")


def test_absent_ranks_are_admitted(tracewick, jobs):
    some = (jobs / "slow" / "0", jobs / "slow" / "1")
    report = tracewick.json("report", *some)
    assert report["groups"][0]["absent_ranks"] == "2-3"
    assert {row["bus_bytes_per_second"] for row in report["collectives"]} == {None}
    assert "no calls of ranks 2-3" in tracewick("report", *some).stdout


@pytest.mark.parametrize("scenario", ["slow", "pipeline", "leaves", "profiled"])
def test_an_export_reads_back_to_the_same_figures(tracewick, jobs, scenario):
    tracewick("export", jobs / scenario, "-o", "out.json")
    before, after = (tracewick.json("report", path) for path in (jobs / scenario, "out.json"))
    for table in (*ACROSS_RANKS, "steps"):
        assert after[table] == before[table]


@pytest.mark.parametrize(("scenario", "offset"), [("long", 3_500 * MS), ("slow", -90_000 * MS)])
def test_another_hosts_clock_is_found_within_the_bound(tracewick, jobs, tmp_path, scenario, offset):
    truth = tracewick.json("report", jobs / scenario)
    files = [
        Path(
            shutil.copy(next((jobs / scenario / str(rank)).glob("*.rec")), tmp_path / f"{rank}.rec")
        )
        for rank in range(4)
    ]
    pids = {row["rank"]: row["pid"] for row in truth["processes"]}
    move_to_host(files[2:], "node2", offset, 100, [pids[0], pids[1]])

    report = tracewick.json("report", *files)
    here, there = report["clocks"]
    assert (here["reference"], there["host"], there["ranks"]) == (True, "node2", "2-3")
    assert abs(there["drift_ppm"] - 100) <= there["drift_error_ppm"]
    began = min(row["start_ns"] for row in truth["processes"] if row["rank"] >= 2)
    true_offset = offset + (there["start_ns"] - began) / 10_000
    assert abs(there["offset_ns"] - true_offset) <= there["error_ns"] < 50 * MS

    def starts(tables):
        return {
            (row["rank"], row["step"]): row["start_ns"] for row in tables["steps"] if row["step"]
        }

    tracewick("export", *files, "-o", "out.json")
    for found in (starts(report), starts(tracewick.json("report", "out.json"))):
        assert (
            max(abs(found[key] - time) for key, time in starts(truth).items()) <= there["error_ns"]
        )
    assert [row["rank"] for row in report["stragglers"]] == [3] * (scenario == "slow")
    assert "node2 (ranks 2-3)" in tracewick("report", "--all", *files).stdout

    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events}) == 4


@pytest.mark.skipif("TRACEWICK_SLOW_TESTS" not in os.environ, reason="set TRACEWICK_SLOW_TESTS")
@pytest.mark.parametrize("scenario", ["slow", "even"])
@pytest.mark.parametrize("size", [2, 4])
def test_under_torchrun(tracewick, scenario, size):
    launcher = (sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1")
    rendezvous = ("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0")
    job = (*launcher, *rendezvous, "--nproc-per-node", size, WORKLOAD, scenario)
    tracewick("run", "-o", "job", "--", *job)
    found = [(row["rank"], row["name"]) for row in tracewick.json("report", "job")["stragglers"]]
    assert found == [(size - 1, "decode_images")] * (scenario == "slow")
