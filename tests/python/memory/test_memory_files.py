"""Snapshots of torch's allocator, written here as torch writes them, and public files."""

import gzip
import os
import pickle

import pytest
from invariants import report_of
from rows import pick

SITE = "/env/lib/python3.12/site-packages/"


def frame(name, file, line):
    return {"name": name, "filename": file, "line": line}


BUILDING = [
    frame("_apply", f"{SITE}torch/nn/modules/module.py", 930),
    frame("main", "/job/train.py", 8),
]
FORWARD = [
    frame("c10::cuda::CUDACachingAllocator::Native::NativeCachingAllocator::malloc", "??", 0),
    frame("at::_ops::addmm::call(at::Tensor const&)", "", 0),
    frame("forward", "C:\\job\\model.py", 21),
    frame("_PyEval_EvalFrameDefault", "/usr/src/Python/ceval.c", 4181),
    frame("_call_impl", f"{SITE}torch/nn/modules/module.py", 1750),
    frame("main", "/job/train.py", 14),
]
BACKWARD = [
    frame("torch::autograd::Engine::evaluate_function(std::shared_ptr<GraphTask>&)", "??", 0)
]


def snapshot(activation=4000, refused=0):
    """One block of 300 bytes is freed although its allocation is older than the history."""
    actions = [
        ("alloc", 100, activation, FORWARD),
        ("segment_alloc", 0, 8000, []),
        ("alloc", 200, 900, BACKWARD),
        *((free, 100, activation, FORWARD) for free in ("free_requested", "free_completed")),
        *((free, 300, 300, []) for free in ("free_requested", "free_completed")),
        *[("oom", 0, refused, [])] * bool(refused),
    ]
    blocks = [
        (0, 1000, BUILDING, "active_allocated"),
        (200, 900, BACKWARD, "active_allocated"),
        (100, 4000, [], "inactive"),
    ]
    return {
        "segments": [
            {
                "device": 1,
                "address": 0,
                "total_size": 20_000,
                "blocks": [
                    {
                        "address": address,
                        "size": 1024,
                        "requested_size": size,
                        "frames": frames,
                        "state": state,
                    }
                    for address, size, frames, state in blocks
                ],
            }
        ],
        "device_traces": [
            [],
            [
                {
                    "action": action,
                    "addr": address,
                    "size": size,
                    "frames": frames,
                    "time_us": 10**15 + at,
                }
                for at, (action, address, size, frames) in enumerate(actions)
            ],
        ],
    }


def saved(path, data):
    path.write_bytes(pickle.dumps(data))
    return path


def test_a_snapshots_peak_includes_what_is_older_than_its_history(tracewick, tmp_path):
    path = saved(tmp_path / "rank3_memory.pickle", snapshot())
    report = report_of(path)
    assert pick(
        report["memory"], "rank", "device", "peak_bytes", "peak_phase", "reserved_bytes"
    ) == [(3, "cuda:1", 6200, "backward", 20_000)]
    assert pick(
        report["memory_holders"], "when", "category", "name", "line", "operator", "bytes"
    ) == [
        ("peak", "activation", "forward", 21, "aten::addmm", 4000),
        ("peak", "parameter", "main", 8, None, 1000),
        ("peak", "gradient", None, None, None, 900),
        ("peak", "activation", None, None, None, 300),
        ("end", "parameter", "main", 8, None, 1000),
        ("end", "gradient", None, None, None, 900),
    ]
    assert tracewick("report", path).stdout.startswith(
        "Tensors on cuda:1 peak at 6.1 KiB in the backward pass; 65% of that is activations, "
        "above all from forward (job/model.py:21)"
    )


def test_a_snapshot_reads_alike_however_it_was_saved(tmp_path):
    expected = report_of(saved(tmp_path / "plain.pickle", snapshot()))["memory_holders"]
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/packed").write_bytes(gzip.compress(pickle.dumps(snapshot(), 2)))
    assert report_of(tmp_path / "folder")["memory_holders"] == expected


def test_a_snapshot_without_a_history_has_what_lives(tracewick, tmp_path):
    path = saved(tmp_path / "a.pickle", snapshot() | {"device_traces": []})
    assert pick(report_of(path)["memory"], "peak_bytes") == [(1900,)]
    tracewick("report", path, "--html", "page.html")


def test_a_refusal_in_a_snapshot_is_its_first_line(tracewick, tmp_path):
    text = tracewick("report", saved(tmp_path / "a.pickle", snapshot(refused=10_240))).stdout
    assert text.startswith(
        "cuda:1 ran out of memory. It asked for 10.0 KiB, while 17.7 KiB was reserved"
    )


def test_snapshots_are_compared_by_their_memory(tracewick, tmp_path):
    pair = [saved(tmp_path / f"{size}.pickle", snapshot(size)) for size in (4000, 7100)]
    result = tracewick("diff", *pair, "--fail-above-peak", "49%", status=1)
    assert result.stdout.startswith("The peak of tensors on cuda: 6.1 KiB -> 9.1 KiB (+50.0%).")
    tracewick("diff", *pair, "--fail-above-peak", "51%")


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps(snapshot() | {"more": Runs()}), "names code"),
        (pickle.dumps(snapshot())[:-40], "cut off"),
        (pickle.dumps({"device_traces": [[{"action": "oom"}] * 10_000] * 10_000}), "repeats"),
    ],
    ids=["code", "cut", "repeated"],
)
def test_a_bad_snapshot_is_refused(tracewick, tmp_path, data, cause):
    (tmp_path / "bad.pickle").write_bytes(data)
    error = tracewick("report", "bad.pickle", status=1).stderr
    assert "bad.pickle" in error and cause in error and not (tmp_path / "ran").exists()


def test_a_public_trace_of_a_v100(shared_traces):
    report = report_of(shared_traces / "memory/v100_profile_memory.json.gz")
    (peak,) = (row for row in report["memory"] if row["device"] == "cuda:1")
    assert (peak["peak_bytes"], peak["reserved_bytes"]) == (6_629_508_096, 12_782_141_440)
    at_peak = (
        row
        for row in report["memory_holders"]
        if (row["device"], row["when"]) == ("cuda:1", "peak")
    )
    assert sum(row["bytes"] for row in at_peak) == peak["peak_bytes"]


def test_a_public_snapshot(shared_traces):
    report = report_of(shared_traces / "memory/snapshot_synthetic.pickle")
    at_peak = [row for row in report["memory_holders"] if row["when"] == "peak"]
    assert sum(row["bytes"] for row in at_peak if not row["earlier"]) == 2_255_398_132
    assert report["memory"][0]["peak_bytes"] == sum(row["bytes"] for row in at_peak) > 2_255_398_132
