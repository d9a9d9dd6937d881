"""Folded stacks, reading an export back, and how the command fails."""

import resource

import pytest
from timelines import event, kernel, write_trace


@pytest.fixture
def trace(tmp_path):
    events = [event("user_annotation", f"ProfilerStep#{n}", 1000 * n, 1000) for n in (3, 4, 5, 9)]
    return write_trace(tmp_path / "in.json", events, rank=2)


def test_folded_stacks_hold_self_time(tracewick, tmp_path):
    events = [
        event("python_function", "a.py(1): main", 0, 100),
        event("user_annotation", "epoch", 5, 90),
        event("cpu_op", "odd;name\n", 10, 20),
        event("cpu_op", "odd;name\n", 40, 5),
        kernel("first", 0, 10),
        kernel("overlapping", 8, 10),
    ]
    tracewick("export", write_trace(tmp_path / "in.json", events), "-o", "out.folded")
    first, *lines = (tmp_path / "out.folded").read_text().splitlines()
    assert first == "tracewick;self time in nanoseconds 0"
    assert sorted(line.split(";", 1)[1] for line in lines) == [
        "GPU 0;first 8000",
        "GPU 0;overlapping 10000",
        "main (a.py:1) 75000",
        "main (a.py:1);odd,name  25000",
    ]


def test_many_deep_and_light_stacks_are_joined_and_lose_no_time(tracewick, tmp_path):
    callers = [event("cpu_op", f"{n}{'x' * 200}", n, 10**6 - 2 * n) for n in range(100)]
    leaves = [event("cpu_op", f"leaf{n}", 1000 + 10 * n, 1 + n % 7) for n in range(8000)]
    events = [*callers, *leaves, event("cpu_op", "heavy", 500_000, 200)]
    tracewick("export", write_trace(tmp_path / "in.json", events), "-o", "out.folded")
    text = (tmp_path / "out.folded").read_text()
    assert len(text) < 2**25 and ";heavy 200000\n" in text and ";(smaller calls) " in text
    assert sum(int(line.rsplit(" ", 1)[1]) for line in text.splitlines()) == 10**9


@pytest.mark.parametrize(
    ("cut", "answer"),
    [
        (["--steps", "6-8"], "has steps 3-5, 9"),
        (["--ranks", "0-1"], "has rank 2"),
        (["--from", "1s"], "from 0.000000s to 0.007000s"),
        (["--steps", "4", "--to", "1ms"], "from 0.001000s to 0.002000s"),
        (["--from", "4ms", "--to", "5ms"], "no events in that time"),
    ],
)
def test_an_empty_cut_says_what_exists(tracewick, trace, tmp_path, cut, answer):
    assert answer in tracewick("export", trace, "-o", "out.json", *cut, status=1).stderr
    assert list(tmp_path.iterdir()) == [trace]


@pytest.mark.parametrize(
    "options",
    [
        ["-o", "out.txt"],
        ["-o", "out.json", "--steps", "5-3"],
        ["-o", "out.json", "--from", "5"],
        ["-o", "out.json", "--from", "2s", "--to", "1s"],
    ],
)
def test_wrong_usage(tracewick, trace, options):
    tracewick("export", trace, *options, status=2)


def test_an_input_is_never_overwritten(tracewick, trace, tmp_path):
    before = trace.read_bytes()
    (tmp_path / "link.json").symlink_to(trace)
    for source, output in ((trace, trace), (".", "in.json"), (trace, "link.json")):
        assert "Give -o another name" in tracewick("export", source, "-o", output, status=1).stderr
    assert trace.read_bytes() == before


def test_a_bad_path_is_named(tracewick, trace):
    stderr = tracewick("export", trace, "-o", "nowhere/out.json", status=1).stderr
    assert "nowhere/out.json: cannot be written: No such file" in stderr


def test_running_out_of_room_keeps_the_earlier_file(tracewick, trace, tmp_path):
    earlier = tmp_path / "out.json"
    tracewick("export", trace, "-o", earlier, "--steps", "3")
    before = earlier.read_text()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = tracewick("export", trace, "-o", earlier, status=1, preexec_fn=limit)
    assert "Free some space" in result.stderr
    assert earlier.read_text() == before
    assert sorted(tmp_path.iterdir()) == [trace, earlier]


def test_losses_are_repeated(tracewick, trace):
    trace.write_bytes(trace.read_bytes()[:-30])
    (loss, *_) = tracewick.json("report", trace)["losses"]
    assert loss["kind"] in tracewick("export", trace, "-o", "out.pftrace").stderr


@pytest.mark.parametrize("name", ["multirank/dlrm_8xv100", "cuda/a100_2024_nccl_metadata.json.gz"])
def test_real_gpu_traces_read_back_to_the_same_report(tracewick, shared_traces, name):
    tracewick("export", shared_traces / name, "-o", "out.json")
    assert tracewick.json("report", "out.json") == tracewick.json("report", shared_traces / name)
