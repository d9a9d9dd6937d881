"""Which files of a folder count: each run alone, each file once, and none left out in silence."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import struct
import subprocess
import sys
import tarfile

import pytest
import wick_file as wick
from torch_log import frame

from tracewick import _core

SECOND_US = 1_000_000
REALTIME_OFFSET, NAME_OFFSET = 32, 232
BASE_NS = 222 * 7_889_238 * 10**9


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def kineto(pid=7, rank=None, start=0, calls=4, name="train", indent=None, **trailing):
    """Calls of 10 us, one after the other. `start` is in microseconds."""
    call = {"ph": "X", "cat": "cpu_op", "name": name, "pid": pid, "tid": pid, "dur": 10}
    events = [call | {"ts": start + 10 * number} for number in range(calls)]
    about = {} if rank is None else {"distributedInfo": {"rank": rank}}
    return json.dumps({**about, "traceEvents": events, **trailing}, indent=indent).encode()


def large_kineto(pid, start):
    """Too large to be read twice."""
    return kineto(pid, start=start, calls=1000, baseTimeNanoseconds=BASE_NS) + b" " * (9 << 20)


def recording(pid=1, rank=-1, host=b"host", calls=3, ended=True, program=b"job.py", start_s=0):
    events = [wick.segment(0), *[wick.begin(1, 10), wick.end(10)] * calls]
    names = (wick.DEFINITIONS, wick.name(1, b"train", wick.OPERATOR))
    content = bytearray(
        wick.recording(names, (wick.EVENTS, *events), pid=pid, rank=rank, host=host, ended=ended)
    )
    struct.pack_into("<q", content, REALTIME_OFFSET, wick.EPOCH + start_s * 10**9)
    struct.pack_into("256s", content, NAME_OFFSET, program)
    return bytes(content)


def marker(job):
    return f"tracewick trace of: {job}\n".encode()


def lay_out(folder, files):
    for name, content in files.items():
        write(folder / name, content)


def calls(report):
    return sum(row["calls"] for row in report["operators"])


def losses(report):
    return {row["kind"]: row["count"] for row in report["losses"]}


ONE_JOB = {
    "nodes": {
        "node1.wick/job.txt": marker("a"),
        "node1.wick/0.rec": recording(1, 0, b"one"),
        "node2.wick/job.txt": marker("b"),
        "node2.wick/1.rec": recording(1, 1, b"two", start_s=900),
    },
    "a folder for each rank": {"0/a.rec": recording(1, 0), "1/a.rec": recording(2, 1)},
    "a restart": {"a.wick/1.rec": recording(1, 0), "a.wick/2.rec": recording(2, 0, start_s=900)},
    "a rank that moved to a spare node": {
        "node1/0.rec": recording(1, 0, b"one"),
        "node2/1.rec": recording(1, 1, b"two"),
        "node2/2.rec": recording(2, 2, b"two"),
        "node3/1.rec": recording(1, 1, b"three"),
    },
    "rank 0 moved within a named job": {
        "node1/job.txt": marker("slurm 5.0"),
        "node1/0.rec": recording(1, 0, b"one"),
        "node2/job.txt": marker("slurm 5.0"),
        "node2/0.rec": recording(1, 0, b"two"),
    },
    "a named job without ranks": {
        "a/job.txt": marker("run-17"),
        "a/1.rec": recording(1),
        "b/job.txt": marker("run-17"),
        "b/2.rec": recording(2),
    },
    "a node whose ranks never started": {
        "node1/launcher.rec": recording(1, host=b"one", program=b"torchrun"),
        "node1/0.rec": recording(2, 0, b"one", start_s=1),
        "node2/launcher.rec": recording(1, host=b"two", program=b"torchrun", start_s=20),
    },
    "windows of each rank": {
        f"iteration_{window}/rank{rank}.json": kineto(7 + rank, rank, window * 60 * SECOND_US)
        for window in (1, 2)
        for rank in (0, 1)
    },
    "windows without a rank": {
        f"vm_7.{window}.pt.trace.json.gz": kineto(start=window * 60 * SECOND_US)
        for window in (1, 2)
    },
    "processes side by side": {"a.json": kineto(7), "b.json": kineto(8, start=20)},
    "a late child of a long parent": {
        "a.json": kineto(7, calls=2000),
        "b.json": kineto(8, start=19_000),
    },
    "a front end beside its ranks": {"front.json": kineto(7), "rank0.json": kineto(8, 0, 20)},
    "alike ranks that are told after the events": {
        f"{rank}.json": kineto(calls=600, distributedInfo={"rank": rank}) for rank in (0, 1)
    },
    "JAX on two hosts": {
        f"plugins/profile/run/{host}.trace.json.gz": kineto(701, start=start)
        for host, start in (("a", 0), ("b", 3))
    },
    "a compile log beside a profile": {
        "compile.log": frame(0, 5, rank=0).encode(),
        "rank0.json": kineto(77, 0),
    },
}


@pytest.mark.parametrize("layout", ONE_JOB)
def test_one_job_is_read_whole(tracewick, tmp_path, layout):
    lay_out(tmp_path / "logs", ONE_JOB[layout])
    report = tracewick.json("report", "logs")
    assert len(report["processes"]) == sum("job.txt" not in name for name in ONE_JOB[layout])
    assert losses(report) == {}


SAME_RANK, UNJOINED = "each with its own rank 0", "nothing in them shows one job"
SEPARATE_RUNS = {
    "recordings": (
        UNJOINED,
        {
            "a.wick/job.txt": marker("a"),
            "a.wick/1.rec": recording(1),
            "b.wick/job.txt": marker("b"),
            "b.wick/2.rec": recording(2),
        },
    ),
    "a sweep over hosts": (
        UNJOINED,
        {"a/1.rec": recording(host=b"one"), "b/1.rec": recording(host=b"two")},
    ),
    "one GPU and many": (
        UNJOINED,
        {"a/1.rec": recording(1), "b/2.rec": recording(2, 0, b"two", program=b"torchrun")},
    ),
    "ranked recordings": (SAME_RANK, {"a/1.rec": recording(1, 0), "b/2.rec": recording(2, 0)}),
    "a reused rendezvous id": (
        SAME_RANK,
        {
            "a/job.txt": marker("torchrun 456"),
            "a/1.rec": recording(1, 0, b"one"),
            "b/job.txt": marker("torchrun 456"),
            "b/1.rec": recording(1, 0, b"two"),
        },
    ),
    "a recording and a profile": (UNJOINED, {"a/1.rec": recording(), "b/x.json": kineto()}),
    "TensorBoard logs": (
        UNJOINED,
        {
            "vm_7.1.pt.trace.json": kineto(7, calls=2000),
            "vm_8.2.pt.trace.json.gz": kineto(8, start=SECOND_US, calls=2000),
        },
    ),
    "containers with one pid": (
        SAME_RANK,
        {"a_7.1.pt.trace.json": kineto(7, 0), "b_7.2.pt.trace.json": kineto(7, 0, SECOND_US)},
    ),
    "a rank in two processes": (
        SAME_RANK,
        {"a.json": kineto(7, 0), "b.json": kineto(8, 0, SECOND_US)},
    ),
    "a rank twice at once": (SAME_RANK, {"a.json": kineto(7, 0), "b.json": kineto(7, 0, 1)}),
    "a sweep whose runs overlap": (
        UNJOINED,
        {f"{pid}.json": kineto(pid, start=pid, name="ProfilerStep#1") for pid in (7, 8)},
    ),
    "a stale gzipped file": (
        UNJOINED,
        {"x.json": kineto(8, start=SECOND_US), "x.json.gz": kineto(7)},
    ),
    "JAX": (
        "plugins/profile",
        {f"plugins/profile/{run}/vm.trace.json.gz": kineto(701, start=run) for run in (1, 2)},
    ),
    "compile logs": (
        UNJOINED,
        {"a.log": frame(0, 5).encode(), "b.log": frame(900, 905, pid=78).encode()},
    ),
}


@pytest.mark.parametrize("layout", SEPARATE_RUNS)
def test_separate_runs_are_refused_unless_each_is_named(tracewick, tmp_path, layout):
    evidence, files = SEPARATE_RUNS[layout]
    lay_out(tmp_path / "runs", files)
    traces = [f"runs/{name}" for name in files if "job.txt" not in name]
    runs = [os.path.dirname(path) if path.endswith(".rec") else path for path in traces]
    stderr = tracewick("report", "runs", status=1).stderr
    assert f"{evidence}: {', '.join(runs)}. Give one run" in stderr
    assert len(tracewick.json("report", *runs)["processes"]) == 2


def test_every_command_refuses_real_runs(tracewick, tmp_path):
    (tmp_path / "job.py").write_text("pass")
    for name in "ab":
        tracewick("run", "-o", f"runs/{name}.wick", "job.py")
    for command in (["status"], ["export", "-o", "out.json"], ["diff", "runs/a.wick"]):
        assert "runs/a.wick, runs/b.wick" in tracewick(*command, "runs", status=1).stderr


@pytest.mark.parametrize(
    ("programs", "ranks", "is_one_job"),
    [("aa", None, False), ("ab", "00", False), ("aa", "01", True), ("ab", None, True)],
)
def test_files_copied_together_are_one_job_unless_a_run_repeats(
    tracewick, tmp_path, programs, ranks, is_one_job
):
    (tmp_path / "all").mkdir()
    copies = []
    for at, program in enumerate(programs):
        (tmp_path / f"{program}.py").write_text("pass")
        variables = os.environ | ({"RANK": ranks[at]} if ranks else {})
        tracewick("run", "-o", f"{at}.wick", f"{program}.py", env=variables)
        (file,) = (tmp_path / f"{at}.wick").glob("*.rec")
        copies.append(f"all/{shutil.copy(file, tmp_path / 'all').rpartition('/')[2]}")
    result = tracewick("report", "all", status=int(not is_one_job))
    assert is_one_job or all(text in result.stderr for text in ("separate runs", *copies))
    assert len(tracewick.json("report", *copies)["processes"]) == 2


def test_runs_on_different_machines_are_refused(tmp_path):
    surveys = []
    for pid in (7, 8):
        write(tmp_path / "rank0.json", kineto(pid, 0))
        surveys.append(_core.survey([str(tmp_path)]))
    with pytest.raises(_core.FileError, match=SAME_RANK):
        _core.arrange([str(tmp_path)], surveys)


def test_large_files_without_ranks_go_by_their_starts(tracewick, tmp_path):
    write(tmp_path / "a.json", large_kineto(7, 0))
    write(tmp_path / "b.json", large_kineto(8, 2 * SECOND_US))
    write(tmp_path / "small.json", kineto(9, baseTimeNanoseconds=BASE_NS))
    assert calls(tracewick.json("report", ".")) == 2004
    write(tmp_path / "b.json", large_kineto(8, 60 * SECOND_US))
    assert "./a.json, ./b.json" in tracewick("report", ".", status=1).stderr


@pytest.mark.parametrize("count", [4, 2000])
def test_jax_saves_one_run_twice(tracewick, tmp_path, count):
    run = tmp_path / "plugins/profile/run"
    write(run / "vm.trace.json.gz", kineto(calls=count, indent=1, metadata={"highres-ticks": True}))
    write(run / "perfetto_trace.json.gz", kineto(calls=count))
    for paths in (["."], run.iterdir()):
        report = tracewick.json("report", *paths)
        assert (len(report["processes"]), calls(report)) == (1, count)
        assert losses(report) == {"duplicate_files": 1}


@pytest.mark.parametrize(
    ("name", "make", "count"), [("x.json", kineto, 4), ("x.rec", recording, 3)]
)
def test_links_and_copies_count_once(tracewick, tmp_path, name, make, count):
    original = write(tmp_path / "logs" / name, make())
    write(tmp_path / f"logs/{name}.gz", make())
    write(tmp_path / f"logs/{name}.xz", lzma.compress(make()))
    (tmp_path / "logs/zsoft").symlink_to(original)
    os.link(original, tmp_path / "logs/zhard")
    report = tracewick.json("report", "logs", original, "logs/", original)
    assert (calls(report), losses(report)) == (count, {})
    shutil.copy(original, tmp_path / "logs/copy of it")
    report = tracewick.json("report", "logs")
    assert calls(report) == count and "duplicate_files" in losses(report)


def test_of_copies_taken_while_a_file_grew_the_fullest_counts(tracewick, tmp_path):
    lay_out(tmp_path / "a", {"1.rec": recording(calls=1, ended=False), "2.rec.gz": recording()})
    assert calls(tracewick.json("report", "a")) == 3
    lay_out(tmp_path / "b", {"1.json": kineto(calls=600), "2.json": kineto(calls=900)})
    assert calls(tracewick.json("report", "b")) == 900


def test_an_export_does_not_count_beside_its_source(tracewick, tmp_path):
    lay_out(tmp_path / "logs", {f"rank{rank}.json": kineto(7, rank) for rank in (0, 1)})
    for _ in range(2):
        tracewick("export", "logs", "-o", "logs/all.json")
    tracewick("export", "logs", "-o", "logs/end.json.gz", "--from", "30us", "--ranks", "1")
    report = tracewick.json("report", "logs")
    assert (calls(report), losses(report)) == (8, {"duplicate_files": 2})
    assert calls(tracewick.json("report", *(tmp_path / "logs").iterdir())) == 8
    (tmp_path / "logs/rank0.json").unlink()
    stderr = tracewick("report", "logs", status=1).stderr
    assert "logs/all.json: repeats some processes of logs/rank1.json" in stderr
    (tmp_path / "logs/rank1.json").unlink()
    assert calls(tracewick.json("report", "logs")) == 8


def test_another_tools_file_among_recordings_is_not_passed_over(tracewick, tmp_path):
    lay_out(tmp_path, {"7.rec": recording(7), "window.json": kineto(7)})
    tracewick("export", "7.rec", "-o", "out.json")
    report = tracewick.json("report", ".")
    assert (calls(report), losses(report)) == (3, {"duplicate_files": 1})
    assert calls(tracewick.json("report", "7.rec", "out.json")) == 3
    write(tmp_path / "window.json", kineto(8))
    assert "window.json" in tracewick("report", ".", status=1).stderr


def test_a_file_beside_a_trace_folder_does_not_hide_it(tracewick, tmp_path):
    lay_out(tmp_path, {"logs/a.wick/job.txt": marker("a"), "logs/a.wick/7.rec": recording(7)})
    tracewick("export", "logs/a.wick", "-o", "logs/cut.json", "--to", "25ns")
    assert calls(tracewick.json("report", "logs")) == 3
    write(tmp_path / "logs/other.json", kineto(8))
    assert "logs/a.wick, logs/other.json" in tracewick("report", "logs", status=1).stderr


def test_a_gzipped_recording_reads_like_a_plain_one(tracewick, tmp_path):
    unused_chunks = bytes(20 * wick.CHUNK_BYTES)
    ranks = [recording(rank + 1, rank, calls=1000) for rank in (0, 1)]
    ranks = [one[: wick.HEADER_BYTES] + unused_chunks + one[wick.HEADER_BYTES :] for one in ranks]
    lay_out(tmp_path / "plain", {"0.rec": ranks[0], "1.rec": ranks[1]})
    lay_out(tmp_path / "packed", {"0.rec": ranks[0], "renamed.gz": ranks[1]})
    expected = tracewick.json("report", "plain")
    assert calls(expected) == 2000
    assert tracewick.json("report", "packed") == expected
    assert [row["rank"] for row in tracewick.json("status", "packed")["processes"]] == [0, 1]
    assert calls(tracewick.json("report", "packed/renamed.gz")) == 1000


@pytest.mark.parametrize(
    ("readable", "name", "content", "cause"),
    [
        ("0.rec", "1.rec.xz", lzma.compress(recording(2)), "xz file"),
        ("0.rec", "1.rec.bz2", bz2.compress(recording(2)), "bzip2 file"),
        ("0.rec", "1.rec.lz4", b"\x04\x22\x4d\x18", "lz4 file"),
        ("0.rec", "1.rec.gz", b"\x1f\x8b but no more", "gzip data is corrupt"),
        ("0.rec", "1.rec", b"", "it has no header"),
        ("rank0.json", "rank1.json.br", b"\x1b\x03", "not a trace"),
        ("rank0.json.gz", "rank1.json", b"", "the file is empty"),
        ("rank0.log", "rank1.log.xz", lzma.compress(frame(0, 5).encode()), "xz file"),
        ("rank0.json", "rank1.json", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_looks_like_a_trace_is_named(tracewick, tmp_path, readable, name, content, cause):
    kinds = {"rec": recording(), "json": kineto(), "log": frame(0, 5).encode()}
    write(tmp_path / readable, kinds[readable.split(".")[1]])
    write(tmp_path / "model1.pt", b"PK\x03\x04")
    if content is None:
        (tmp_path / name).symlink_to("gone")
    else:
        (tmp_path / name).write_bytes(content)
    (row,) = tracewick.json("report", ".")["unreadable"]
    assert row["file"] == str(tmp_path / name) and cause in row["error"]


def test_a_node_that_is_still_in_its_archive_is_named(tracewick, tmp_path):
    file = write(tmp_path / "node1.wick/0.rec", recording())
    for node in (1, 2):
        with tarfile.open(tmp_path / f"node{node}.wick.tar.gz", "w:gz") as archive:
            archive.add(file)
    (row,) = tracewick.json("report", ".")["unreadable"]
    assert row["file"].endswith("node2.wick.tar.gz") and "tar file" in row["error"]


PROFILED_JOB = """import torch
from torch.profiler import profile, schedule, tensorboard_trace_handler
windows = schedule(wait=1, warmup=1, active=2, repeat=2)
save = tensorboard_trace_handler("logs", use_gzip=True)
with profile(schedule=windows, on_trace_ready=save) as p:
    for _ in range(8):
        for _ in range(100):
            torch.ones(2).sin()
        p.step()
"""


def test_the_installed_profilers_windows_and_runs(tracewick, tmp_path):
    pytest.importorskip("torch")

    def run():
        subprocess.run([sys.executable, "-c", PROFILED_JOB], cwd=tmp_path, check=True)

    run()
    report = tracewick.json("report", "logs")
    assert [row["step"] for row in report["steps"]] == [2, 3, 6, 7]
    assert "\n2 windows of 1 process over " in tracewick("report", "logs").stdout
    assert "  4 steps: median" in tracewick("report", "logs").stdout
    assert tracewick.json("diff", "logs", "logs")["summary"]["before_steps"] == 4
    run()
    assert UNJOINED in tracewick("report", "logs", status=1).stderr


def test_runs_are_refused_though_containers_gave_them_one_pid_and_host(tracewick, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "both").mkdir()
    for run in range(2):
        subprocess.run([sys.executable, "-c", PROFILED_JOB], cwd=tmp_path, check=True)
        for window, file in enumerate(sorted((tmp_path / "logs").iterdir())):
            trace = json.loads(gzip.decompress(file.read_bytes()))
            file.unlink()
            for event in trace["traceEvents"]:
                if isinstance(event.get("pid"), int):
                    event["pid"] = 1
            (tmp_path / f"both/{run}-{window}.json").write_text(json.dumps(trace))
        if run == 0:
            assert "\n2 windows of 1 process over " in tracewick("report", "both").stdout
    assert "separate runs" in tracewick("report", "both", status=1).stderr
