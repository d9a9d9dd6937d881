"""Dumps of torch's Flight Recorder: written here, made by real Gloo jobs, and from real hangs."""

import gzip
import json
import os
import pickle
import subprocess
import sys

import pytest
from dumps import dump, entry, write_dumps
from invariants import report_of
from rows import pick

GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3]}


def hung_job():
    """Rank 3 never enters its pair's all_gather, so rank 2 does not reach the all_reduce."""
    done = [entry("0", "all_reduce", number, "completed") for number in (1, 2)]
    stuck = entry("0", "all_reduce", 3, caller=("train", "/project/train.py", 40))
    entries = [[*done, stuck], [*done, stuck], [*done, entry("2", "all_gather", 1), stuck], done]
    return [dump(rank, GROUPS, own) for rank, own in enumerate(entries)]


@pytest.fixture
def suspects(tracewick, tmp_path):
    def suspects(dumps=None, **options):
        if dumps is not None:
            write_dumps(tmp_path / "dumps", dumps, **options)
        status = tracewick.json("status", tmp_path / "dumps")
        assert status["suspects"] == report_of(tmp_path / "dumps")["suspects"]
        return {row["rank"]: row["reason"] for row in status["suspects"]}

    return suspects


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("nccl_trace_rank_{}", lambda data: pickle.dumps(data, 2)),
        ("_dump_{}", lambda data: pickle.dumps(data, 5)),
        ("trace_{}.pkl.gz", lambda data: gzip.compress(pickle.dumps(data))),
        ("rank{}_step700.json", lambda data: json.dumps(data, sort_keys=True).encode()),
        ("fr-{}.json", lambda data: json.dumps(data, indent=2).encode("utf-16")),
    ],
)
def test_each_spelling_names_the_root(suspects, tracewick, name, save):
    assert suspects(hung_job(), name=name, save=save) == {3: "missing"}
    text = " ".join(tracewick("status", "dumps").stdout.split())
    assert "all_reduce #3 of group 0, from train (project/train.py:40), for rank 2 (itself" in text
    assert tracewick("report", "dumps").stdout.startswith("Rank 3 never issued")


@pytest.mark.parametrize("left", [None, 0, 60])
def test_a_missing_empty_or_cut_dump_is_evidence(suspects, tracewick, tmp_path, left):
    write_dumps(tmp_path / "dumps", hung_job())
    file = tmp_path / "dumps/trace_3"
    file.unlink() if left is None else file.write_bytes(file.read_bytes()[:left])
    assert suspects() == {3: "no_dump"}
    assert tracewick("report", *sorted(file.parent.iterdir())).stdout.startswith("Rank 3 left no")


def test_one_dump_alone_blames_nobody(suspects):
    assert suspects(hung_job()[:1]) == {}


def test_a_job_that_ended_well(suspects, tmp_path):
    done = [entry("0", "all_reduce", 1, "completed")]
    assert suspects([dump(rank, GROUPS, done if rank else []) for rank in range(4)]) == {}
    report = report_of(tmp_path / "dumps")
    assert report["findings"] == []


def test_a_rank_that_never_completed_what_the_others_did(suspects):
    first, second = entry("0", "all_reduce", 7), entry("0", "all_reduce", 8)
    dumps = [dump(rank, GROUPS, [first, second] if rank == 1 else [second]) for rank in range(4)]
    assert suspects(dumps) == {1: "unfinished"}


def test_a_rank_that_never_started_what_the_others_did(suspects):
    states = ["started", "started", "scheduled", "started"]
    dumps = [dump(at, GROUPS, [entry("0", "all_reduce", 7, one)]) for at, one in enumerate(states)]
    assert suspects(dumps) == {2: "not_started"}


def test_an_earlier_dump_of_a_healthy_job_blames_nobody(suspects):
    done = [entry("0", "all_reduce", number, "completed") for number in range(1, 9)]
    dumps = [
        dump(rank, GROUPS, done if rank else [entry("0", "all_reduce", 3)]) for rank in range(4)
    ]
    assert suspects(dumps) == {}


def test_sizes_that_disagree(suspects, tmp_path):
    dumps = [
        dump(rank, GROUPS, [entry("0", "all_reduce", 7, size=4 + (rank == 2))]) for rank in range(4)
    ]
    assert suspects(dumps) == {}
    report = report_of(tmp_path / "dumps")
    assert pick(report["collective_mismatches"], "problem", "ranks", "sequence") == [
        ("size", "2", 7)
    ]
    assert report["findings"][0]["kind"] == "collective_mismatch"


def test_a_batch_stands_as_its_last_entry_does(suspects):
    def batch(rank, number, state):
        calls = f"send {rank}->{(rank + 1) % 4}", f"recv {rank}<-{(rank - 1) % 4}"
        members = [entry("0", name, 0, message=number) for name in calls]
        return [*members, entry("0", "coalesced", 0, state, message=number)]

    entries = [
        batch(rank, 1, "completed") + (batch(rank, 2, "scheduled") if rank != 2 else [])
        for rank in range(4)
    ]
    assert suspects([dump(rank, GROUPS, own) for rank, own in enumerate(entries)]) == {2: "missing"}


class Command:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("data", [Command(), {"version": "2.9", "pg_config": Command()}])
def test_a_pickle_that_names_code_is_refused(tracewick, tmp_path, data, protocol):
    write_dumps(tmp_path / "dumps", [data], save=lambda data: pickle.dumps(data, protocol))
    for command, path in ("status", "dumps"), ("report", "dumps/trace_0"):
        complaint = tracewick(command, path, status=1).stderr
        assert "trace_0: this pickle names code, 'posix.mkdir', so it is refused" in complaint
    assert not (tmp_path / "ran").exists()


def repeated():
    one = entry("0", "all_reduce", 1) | {"input_sizes": [[1] * 3000] * 3000}
    return pickle.dumps(dump(0, GROUPS, [one] * 3000))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"\x80\x02}r\xff\xff\xff\x7f.", "is damaged"),
        (lambda: b"\x80\x02})" + b"\x85" * 10**6 + b"Ns.", "nests its values too deeply"),
        (lambda: b"\x80\x02}h\x07.", "the pickle is damaged"),
        (lambda: pickle.dumps([1, 2]), "not a Flight Recorder dump"),
        (repeated, "repeats its values"),
    ],
)
def test_bad_pickles_are_refused_quickly(tracewick, tmp_path, content, cause):
    (tmp_path / "trace_0").write_bytes(content())
    assert cause in tracewick("status", "trace_0", status=1).stderr


def test_the_dumps_of_two_runs_are_not_one_job(tracewick, tmp_path):
    for name in "first_{}", "second_{}":
        write_dumps(tmp_path / "dumps", hung_job(), name=name)
    assert "separate runs" in tracewick("status", "dumps", status=1).stderr


def test_the_other_commands_take_dumps(tracewick, tmp_path):
    write_dumps(tmp_path / "dumps", hung_job())
    (row,) = tracewick.json("query", "dumps", "select count(*) n from collective_calls")
    assert row["n"] == 12
    tracewick("report", "dumps", "--html", "page.html")
    tracewick("export", "dumps", "-o", "exported.json")
    assert tracewick.json("status", "exported.json")["suspect_ranks"] == [3]


GLOO_JOB = """
import os, time, torch, torch.distributed as dist
for rank in range(3):
    if os.fork() == 0:
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=3)
        dist.barrier()
        if rank != 1:
            dist.all_reduce(torch.ones(4), async_op=True)
        time.sleep(0.5)
        native = torch._C._distributed_c10d
        contents = {"pickled": native._dump_fr_trace, "json": native._dump_fr_trace_json}
        for folder, content in contents.items():
            os.makedirs(folder, exist_ok=True)
            with open(f"{folder}/trace_{rank}", "wb") as file:
                file.write(content())
        while len(os.listdir("json")) < 3:
            time.sleep(0.1)
        os._exit(0)
for _ in range(3): os.wait()
"""


def test_what_torch_itself_dumps(tracewick, tmp_path):
    pytest.importorskip("torch")
    subprocess.run([sys.executable, "-c", GLOO_JOB], cwd=tmp_path, check=True, timeout=250)
    for folder in "pickled", "json":
        status = tracewick.json("status", folder)
        assert status["suspect_ranks"] == [1]
        assert [pick(wait["waiting"], "kind", "bytes") for wait in status["waits"]] == [
            [("all_reduce", 16)] * 2
        ]


@pytest.mark.parametrize(("job", "faulty"), [("gpu_error", [12, 14]), ("held_gil", [9, 14])])
def test_the_ranks_into_which_faults_were_put(tracewick, shared_traces, job, faulty):
    folder = shared_traces / "flight_recorder" / job
    assert tracewick.json("status", folder)["suspect_ranks"] == faulty
    assert tracewick("report", folder).stdout.startswith("Ranks {}, {} never".format(*faulty))


def test_who_waits_alone_for_a_rank_without_a_dump_may_be_at_fault(tracewick, shared_traces):
    """Only the dumps of ranks 13 and 15 show that they completed what 12 and 14 are stuck in."""
    dumps = (shared_traces / "flight_recorder/gpu_error").iterdir()
    text = tracewick(
        "report", *(one for one in dumps if one.name[-3:] not in ("_13", "_15"))
    ).stdout
    assert text.startswith("Ranks 13, 15 left no usable dump")
    assert "look at the GPU of ranks 12, 14" in text.splitlines()[0]


@pytest.mark.parametrize(
    ("absent", "words"), [(12, "Also look at rank 12"), (13, "GPU of rank 12")]
)
def test_one_absent_dump_hides_no_faulty_rank(tracewick, shared_traces, absent, words):
    dumps = (shared_traces / "flight_recorder/gpu_error").iterdir()
    text = tracewick(
        "report", *(one for one in dumps if not one.name.endswith(f"_{absent}"))
    ).stdout
    assert text.startswith("Rank 14 never completed") and words in text.splitlines()[0]


def test_a_few_dumps_give_no_all_clear(tracewick, tmp_path):
    write_dumps(tmp_path / "dumps", hung_job())
    assert "those of ranks 0-2 are absent" in tracewick("report", "dumps/trace_3").stdout
    assert "none of ranks 0-2" in tracewick("status", "dumps/trace_3").stdout


def test_a_rank_without_a_dump_is_no_suspect_beside_a_known_one(suspects, tmp_path):
    done = entry("0", "all_reduce", 1, "completed")
    entries = [[done], [done, entry("1", "all_reduce", 1)], [done, entry("2", "all_reduce", 1)]]
    write_dumps(tmp_path / "dumps", [dump(rank, GROUPS, own) for rank, own in enumerate(entries)])
    assert suspects() == {0: "missing"}


def test_dumps_are_given_one_by_one(tracewick, tmp_path):
    write_dumps(tmp_path / "dumps", hung_job())
    assert tracewick.json("status", *(tmp_path / "dumps").iterdir())["suspect_ranks"] == [3]


@pytest.mark.parametrize("cause", ["of 8 and 4 ranks", "older by more than a day"])
def test_dumps_of_two_jobs_are_refused(tracewick, tmp_path, cause):
    dumps = hung_job()
    if "ranks" in cause:
        dumps[3] = dump(3, {"0": list(range(8))}, dumps[3]["entries"])
    else:
        for one in dumps[3]["entries"]:
            one["time_created_ns"] -= 30 * 86_400 * 10**9
    write_dumps(tmp_path / "dumps", dumps)
    for command in ("status", "report"):
        error = tracewick(command, "dumps", status=1).stderr
        assert "trace_3" in error and "two jobs" in error and cause in error


def on_gloo(*arguments, **options):
    one = entry(*arguments, **options)
    return one | {"profiling_name": one["profiling_name"].replace("nccl", "gloo")}


DONE, STUCK = on_gloo("0", "all_reduce", 1, "completed"), on_gloo("0", "all_reduce", 2)
RECEIVE = on_gloo("0", "recv 1<-0", 0, message=1)
LISTENING = on_gloo("1", "broadcast", 1) | {"thread_id": "77"}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([[DONE, STUCK], [RECEIVE, DONE, STUCK], [DONE]], {2: "missing"}),
        ([[DONE], [RECEIVE, DONE], [DONE]], {}),
        ([[DONE], [DONE, RECEIVE], [DONE]], {0: "missing"}),
        ([[DONE, STUCK], [RECEIVE, DONE], [DONE, STUCK]], {1: "missing"}),
        ([[DONE], [LISTENING, DONE], [LISTENING, DONE]], {}),
        ([[DONE, STUCK], [LISTENING, DONE, STUCK], [LISTENING, DONE]], {2: "missing"}),
    ],
    ids=[
        "stuck_elsewhere",
        "healthy",
        "stuck_in_it",
        "holds_others_up",
        "listeners",
        "listeners_and_a_hang",
    ],
)
def test_an_open_receive_of_gloo(suspects, tmp_path, entries, expected):
    groups = {"0": [0, 1, 2], "1": [0, 1, 2]}
    assert suspects([dump(rank, groups, own) for rank, own in enumerate(entries)]) == expected
    assert pick(report_of(tmp_path / "dumps")["findings"], "kind") == [("hang",)] * len(expected)


@pytest.mark.parametrize("content", [pickle.dumps(Command(), 0), bytes(100)])
def test_a_file_that_is_named_like_the_dumps_is_not_passed_over(tracewick, tmp_path, content):
    write_dumps(tmp_path / "dumps", hung_job())
    (tmp_path / "dumps/trace_3").write_bytes(content)
    (tmp_path / "dumps/notes.txt").write_text("It hung at night.")
    for command in "report", "status":
        (row,) = tracewick.json(command, "dumps")["unreadable"]
        assert row["file"].endswith("trace_3")
    text = tracewick("status", "dumps").stdout
    assert "rank 3 left no usable dump" in text and "Left out:" in text
    assert not (tmp_path / "ran").exists()


def test_dumps_that_are_all_empty(tracewick, tmp_path):
    write_dumps(tmp_path / "dumps", hung_job(), save=lambda _: b"")
    assert "are all empty" in tracewick("status", "dumps", status=1).stderr
