"""The step annotations of vLLM and SGLang in torch.profiler's traces."""

import json

import pytest
from rows import pick


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("sglang_prefill", [("prefill", 15, 15_360)]),
        ("vllm_graph_replay", [("decode", 32, 32)]),
        ("vllm_graph_capture", []),
    ],
)
def test_real_traces(tracewick, shared_traces, file, expected):
    report = tracewick.json("report", shared_traces / "serving" / f"{file}.json.gz")
    assert pick(report["engine_steps"], "kind", "batch_size", "tokens") == expected
    window = ("start_ns", "duration_ns")
    assert pick(report["steps"], *window) == pick(report["engine_steps"], *window)


def write_ranges(path, names, lengths):
    common = {"ph": "X", "cat": "user_annotation", "pid": 1, "tid": 1}
    events = [
        {**common, "name": name, "ts": 1_000_000 * at, "dur": length}
        for at, (name, length) in enumerate(zip(names, lengths, strict=True))
    ]
    path.write_text(json.dumps({"traceEvents": events}))


def test_every_spelling_also_after_an_export(tracewick):
    steps = {
        "execute_context_2(400)_generation_0(0)": ("prefill", 2, 400),
        "execute_context_1(60)_generation_4(4)": ("mixed", 5, 64),
        "execute_8_context_0(sq0sk0sqsq0sqsk0)_generation_8(sq8sk90sqsq8sqsk90)": ("decode", 8, 8),
        "step[EXTEND bs=3 toks=70]": ("prefill", 3, 70),
        "step[DECODE bs=9]": ("decode", 9, 9),
        "step[MIXED bs=6]": ("mixed", 6, None),
    }
    others = ["execute_context_0(0)_generation_0(0)", "execute_model", "step[IDLE bs=0]", "step["]
    write_ranges(tracewick.folder / "in.json", [*steps, *others], [1000] * 10)
    tracewick("export", "in.json", "-o", "out.json")
    for trace in ("in.json", "out.json"):
        report = tracewick.json("report", trace)
        assert pick(report["engine_steps"], "kind", "batch_size", "tokens") == [*steps.values()]
        assert pick(report["steps"], "step", "duration_ns") == [(at, 1_000_000) for at in range(6)]
        assert pick(report["processes"], "step_source") == [("engine",)]


def test_a_long_prefill_is_no_slow_step_and_diff_compares_each_kind(tracewick):
    names = ["step[DECODE bs=4]"] * 20
    names[9] = "step[EXTEND bs=1 toks=4000]"
    for file, decode in (("before.json", 1000), ("after.json", 2000)):
        lengths = [900_000 if "EXTEND" in name else decode for name in names]
        write_ranges(tracewick.folder / file, names, lengths)
    report = tracewick.json("report", "before.json")
    assert not report["findings"] and not any(row["slow"] for row in report["steps"])
    assert "Engine steps" in tracewick("report", "before.json").stdout
    rows = tracewick.json("diff", "before.json", "after.json")["latencies"]
    assert pick(rows, "name", "change_ns", "changed") == [
        ("decode", 1_000_000, True),
        ("prefill", 0, None),
    ]
