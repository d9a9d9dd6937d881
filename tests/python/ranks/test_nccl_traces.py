"""Imported traces of GPU jobs: played ones with exact figures, and real ones."""

import gzip
import json
import random
from decimal import Decimal
from itertools import pairwise

import pytest
from nccl_job import NCCL_STREAM, NcclJob
from rows import pick

US = 1000


@pytest.fixture
def report(tracewick, tmp_path):
    return lambda job, **options: tracewick.json("report", job.write(tmp_path / "job", **options))


def late_job(size, delays, dialect="arguments", steps=10):
    job = NcclJob(size, dialect)
    for _ in job.steps(steps):
        for rank in job.everyone:
            job.kernel(rank, "gemm", 1000)
            if rank in delays:
                job.python(rank, "decode", delays[rank])
        job.collective()
    return job


@pytest.mark.parametrize("dialect", ["arguments", "ranges", "kernels"])
def test_waiting_transfer_and_bandwidth(report, dialect):
    tables = report(late_job(4, {2: 5000}, dialect))
    assert pick(
        tables["stragglers"], "rank", "delay_ns", "cause", "late_rounds", "waiting_ranks"
    ) == [(2, 5000 * US, "decode (train.py:41)", 10, "0-1,3")]
    assert pick(tables["rank_waits"], "rank", "step", "wait_ns", "transfer_ns") == [
        (rank, step, 5000 * US * (rank != 2), 100 * US) for rank in range(4) for step in range(10)
    ]
    speeds = (None,) * 3 if dialect == "kernels" else (4000, 40_000_000, 60_000_000)
    keys = ("kind", "wait_ns", "bytes", "algorithm_bytes_per_second", "bus_bytes_per_second")
    assert pick(tables["collectives"], *keys) == [("all_reduce", 10 * 3750 * US, *speeds)]
    assert [row["kind"] for row in tables["findings"]].count("straggler") == 1


@pytest.mark.parametrize("dialect", ["arguments", "ranges"])
def test_an_all_gather_is_measured_by_its_output(report, dialect):
    job = NcclJob(4, dialect)
    job.collective("all_gather")
    assert pick(report(job)["collectives"], "bytes", "bus_bytes_per_second") == [(16000, 120e6)]


def test_a_second_straggler_is_not_hidden_by_the_first(report):
    found = report(late_job(6, {1: 2000, 4: 5000}))["stragglers"]
    assert pick(found, "rank", "delay_ns") == [(4, 5000 * US), (1, 2000 * US)]


def test_jitter_makes_no_straggler(report):
    chance, job = random.Random(5), NcclJob(16)
    for _ in job.steps(30):
        for rank in job.everyone:
            job.kernel(rank, "gemm", 1000 + round(chance.expovariate(1 / 2000)))
        job.collective()
    assert report(job)["stragglers"] == []


def test_a_slow_kernel_is_followed_through_two_kinds_of_group(report):
    job = NcclJob(8)
    for _ in job.steps(10):
        for rank in job.everyone:
            job.kernel(rank, "softmax", 300)
            job.kernel(rank, "gemm", 3000 if rank == 5 else 1000)
        for first in range(0, 8, 2):
            job.collective(ranks=[first, first + 1])
        for rank in job.everyone:
            job.kernel(rank, "backward", 8000)
        for first in range(2):
            job.collective(ranks=job.everyone[first::2])
    (late,) = report(job)["stragglers"]
    assert (late["rank"], late["delay_ns"], late["through_ranks"]) == (5, 2000 * US, "4")
    assert late["waiting_ranks"] == "0-4,6-7"
    assert late["cause"] == "the kernel gemm, which took 3.00 times as long as on its peer"


def test_a_rank_that_is_late_now_and_then(report):
    job = NcclJob(4)
    for step in job.steps(40):
        for rank in job.everyone:
            job.python(rank, "log", 9000 if rank == 1 and step % 4 == 0 else 1000)
        job.collective()
    found = report(job)["stragglers"]
    assert pick(found, "rank", "name", "late_rounds", "delay_ns") == [(1, "log", 10, 2000 * US)]


def test_mismatches(report):
    job = NcclJob(3)
    job.collective(odd={2: ("all_reduce", 5)})
    job.collective()
    job.collective(odd={1: ("broadcast", 1000)})
    for _ in range(10):
        job.collective()
    job.collective(floats=1, odd={0: ("all_gather", 2)})
    job.collective("all_gather", 2, odd={0: ("all_reduce", 1)})
    tables = report(job)
    assert pick(tables["collective_mismatches"], "problem", "sequence", "ranks", "call") == [
        ("size", 0, "2", "all_reduce of 20 bytes"),
        ("type", 2, "1", "broadcast of 4000 bytes"),
        ("order", 13, "0", "all_gather of 24 bytes"),
        ("order", 14, "0", "all_reduce of 4 bytes"),
    ]
    assert "collective_mismatch" in [row["kind"] for row in tables["findings"]]


def test_groups_entered_in_opposite_orders(report):
    job = NcclJob(3)
    for rank, order in enumerate([([0, 1], [0, 1, 2]), ([0, 1, 2], [0, 1]), ([0, 1, 2],)]):
        for ranks in order:
            job.call(rank, "all_reduce", 1, ranks)
            job.now[rank] += 10
    found = report(job)["collective_mismatches"]
    assert pick(found, "problem", "ranks", "other_ranks") == [("order", "1", "0")]


@pytest.mark.parametrize("numbered", [False, True])
def test_profilers_that_began_at_different_steps(report, numbered):
    job = NcclJob(2)
    for step in job.steps(6):
        job.collective(floats=step + 1, **({"Seq": step} if numbered else {}))
    job.events[1] = [event for event in job.events[1] if event["ts"] >= 1206]
    tables = report(job)
    assert tables["collective_mismatches"] == []
    method = "sequence" if numbered else "order"
    assert pick(tables["groups"], "matched_by", "calls", "unmatched") == [(method, 6, 2)]


def test_a_batch_of_sends_shares_one_kernel(report):
    job = NcclJob(2)
    job.now[1] += 500
    for rank in job.everyone:
        for kind, arrow in (("send", "->"), ("recv", "<-")):
            job.call(rank, kind, 10, job.everyone, f" {rank}{arrow}{1 - rank}")
            job.now[rank] += 10
        job.kernel(rank, "ncclDevKernel_SendRecv", 600 - 500 * rank, NCCL_STREAM)
    tables = report(job)
    assert pick(tables["collectives"], "kind", "measured") == [("send", 2)]
    assert pick(tables["rank_waits"], "wait_ns", "transfer_ns") == [
        (500 * US, 100 * US),
        (0, 100 * US),
    ]


def test_a_captured_call_takes_no_other_kernels_time(report):
    job = NcclJob(2)
    for rank in job.everyone:
        job.call(rank, "all_reduce", 10, job.everyone)
        job.host(rank, "cuda_runtime", "cudaStreamEndCapture", job.now[rank] + 10, 5)
        job.now[rank] += 20
        for kind, arrow in (("send", "->"), ("recv", "<-")):
            job.call(rank, kind, 10, job.everyone, f" {rank}{arrow}{1 - rank}")
            job.now[rank] += 10
        job.kernel(rank, "ncclDevKernel_SendRecv", 600, NCCL_STREAM)
    measured = dict(pick(report(job)["collectives"], "kind", "measured"))
    assert measured == {"all_reduce": 0, "send": 2}


def test_what_cannot_be_measured_is_said(tracewick, report):
    job = late_job(2, {1: 5000})
    job.events = [[event for event in own if event["cat"] != "kernel"] for own in job.events]
    tables = report(job)
    assert tables["stragglers"] == tables["rank_waits"] == []
    assert pick(tables["collectives"], "calls", "wait_ns") == [(10, None)]
    text = tracewick("report", "job").stdout
    assert "No straggler can be named" in text and "10 calls had no kernel" in text


def test_calls_of_unnamed_subgroups_are_not_guessed_at(report):
    job = NcclJob(4, "ranges")
    for ranks in ([0, 1], [2, 3]):
        job.groups[tuple(ranks)] = len(job.groups)
        job.collective(ranks=ranks)
    assert pick(report(job)["groups"], "matched_by", "calls") == [(None, 4)]


def test_clocks_are_aligned_through_other_hosts(report):
    job = NcclJob(3)
    for step in job.steps(50):
        job.python(2, "decode", 20_000)
        job.collective(ranks=[1, 2], transfer=20 + step % 7)
        job.collective(ranks=[0, 1], transfer=30)
    truth = report(job)
    tables = report(job, clocks={1: (7e6, 100e-6), 2: (-500, -100e-6)})
    assert [round(row["drift_ppm"]) for row in tables["clocks"][1:]] == [100, -100]
    assert all(20 * US < row["error_ns"] < 200 * US for row in tables["clocks"][1:])
    for table in ("steps", "gpu", "processes"):
        for found, true in zip(tables[table], truth[table], strict=True):
            assert abs(found["start_ns"] - true["start_ns"]) < US
    assert pick(tables["stragglers"], "rank", "name") == [(2, "decode")]


def test_a_broadcast_aligns_nothing(report):
    job = NcclJob(2)
    job.collective("broadcast")
    assert report(job, clocks={1: (5e6, 0)})["clocks"][1]["offset_ns"] is None


def test_many_ranks_make_a_short_report(tracewick, tmp_path):
    folder = late_job(256, dict.fromkeys(range(200, 208), 5000), steps=12).write(tmp_path / "job")
    text = tracewick("report", folder).stdout
    assert "ranks 200-207: up to 5.00 ms a step late; in decode (train.py:41)" in text
    assert "ranks 0-199, 208-255\n" in text and text.count("\n") < 200


def test_exports_link_the_ranks(tracewick, tmp_path):
    folder = late_job(3, {0: 5000, 1: 100}, steps=2).write(tmp_path / "job")
    for cut, order in (((), [2, 1, 0]), (("--ranks", "0,2"), [2, 0])):
        tracewick("export", folder, "-o", "out.json", "--steps", "1", *cut)
        document = json.loads((tmp_path / "out.json").read_text())
        ranks = {row["event_pid"]: row["rank"] for row in document["tracewick"]["processes"]}
        arrows = {}
        for event in document["traceEvents"]:
            if event.get("cat") == "collective_flow":
                arrows.setdefault(event["id"], {})[event["ph"]] = ranks[event["pid"]]
        assert [(one["s"], one["f"]) for _, one in sorted(arrows.items())] == [*pairwise(order)]
        spans = [event for event in document["traceEvents"] if event.get("cat") == "collective"]
        assert pick([span["args"] for span in spans[-1:]], "wait_ns", "last_rank") == [
            (5000 * US, 0)
        ]


def test_dlrm_rank_7_is_late_whatever_its_clock(tracewick, shared_traces, tmp_path):
    folder = shared_traces / "multirank" / "dlrm_8xv100"
    tables = tracewick.json("report", folder)
    assert pick(tables["stragglers"], "rank", "waiting_ranks") == [(7, "0-6")]
    assert {row["offset_ns"] for row in tables["clocks"][1:]} == {0}
    assert pick(tables["groups"], "calls", "unmatched", "untimed") == [(8, 0, 0)]

    document = json.loads(gzip.decompress((folder / "rank7.json.gz").read_bytes()))
    origin = min(event["ts"] for event in document["traceEvents"])
    for event in document["traceEvents"]:
        event["ts"] = str(event["ts"] - 2_000_000 + Decimal(event["ts"] - origin) / 10_000)
    (tmp_path / "rank7.json").write_text(json.dumps(document))
    moved = tracewick.json("report", *sorted(folder.glob("rank[0-6]*")), "rank7.json")
    clock = moved["clocks"][7]
    truth = -2e9 + (clock["start_ns"] - origin * US) / 10_000
    assert abs(clock["offset_ns"] - truth) <= clock["error_ns"] < 1000 * US
    assert pick(moved["stragglers"], "rank") == [(7,)]


def test_four_rocm_ranks_in_one_file(tracewick, shared_traces):
    tables = tracewick.json("report", shared_traces / "multirank" / "rocm_fused_4rank")
    assert pick(tables["groups"], "matched_by", "calls", "unmatched") == [("sequence", 21, 0)]
    assert pick(tables["stragglers"], "rank") == [(3,)]


@pytest.mark.parametrize(
    ("name", "calls", "absent"),
    [
        ("cuda/a100_2024_nccl_metadata", 21, "1"),
        ("rocm/mi300x_resnet_ddp_rccl", 12, "1-7"),
        ("cpu/gloo_rank34_of_300", 10, "0-33,35-299"),
    ],
)
def test_one_rank_of_a_real_job(tracewick, shared_traces, name, calls, absent):
    tables = tracewick.json("report", shared_traces / f"{name}.json.gz")
    matched = [row for row in tables["groups"] if row["matched_by"]]
    assert pick(matched, "calls", "absent_ranks") == [(calls, absent)]
    assert tables["stragglers"] == tables["rank_waits"] == []


def test_a_rare_delay_is_not_told_as_a_mean(tracewick, tmp_path):
    job = NcclJob(2, "arguments")
    for step, _ in enumerate(job.steps(10)):
        for rank in job.everyone:
            job.kernel(rank, "gemm", 1000)
        if step == 4:
            job.python(1, "save", 500_000)
        job.collective()
    text = tracewick("report", job.write(tmp_path / "job")).stdout
    assert text.startswith("Rank 0 waited 500 ms in 1 of 10 steps for rank 1, which was in save")
