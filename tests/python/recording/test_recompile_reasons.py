"""A recompilation's reason is its difference from the nearest cached graph."""

import importlib.util
import os

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

JOB = """
    import torch
    def compiled(function, **options): return torch.compile(function, backend="eager", **options)

    @compiled
    def lengths(x): return x.sin()
    for length in (104, 128):
        for requires_grad in (False, True):
            lengths(torch.ones(4, length, requires_grad=requires_grad))

    class Settings:
        reads = 0
        fast = False
        @property
        def scale(self):
            if not torch.compiler.is_compiling():
                Settings.reads += 1
            return 2
    @compiled
    def flags(x, settings, mode):
        return x * settings.scale * len(mode) * (2 if settings.fast else 3)
    settings = Settings()
    for mode in ("a", "b"):
        for settings.fast in (False, True):
            flags(torch.ones(2), settings, mode)

    @compiled
    def bounds(x): return x.sin()
    for length in (2, 3, 1):
        bounds(torch.ones(length))

    def limited(x): return x.sin()
    with torch._dynamo.config.patch(cache_size_limit=2):
        for length, dtype in ((2, torch.float32), (2, torch.float64), (3, torch.float32)):
            compiled(limited, dynamic=False)(torch.ones(length, dtype=dtype))
    print(Settings.reads, torch._dynamo.utils.counters["stats"]["unique_graphs"])
"""
EXPECTED = {
    "lengths": ["requires_grad mismatch", "size mismatch at index 1", "size mismatch at index 1"],
    "flags": ["fast", "mode", "mode"],
    "bounds": ["size mismatch at index 0", "2 <= "],
    "limited": ["dtype mismatch", "size mismatch at index 0"],
}


def causes(report):
    """Each reason as the expected words that it holds, or else whole."""
    found = {}
    for row in report["compilations"]:
        if reason := row["recompile_reason"]:
            guard = reason.partition("#")[0]
            known = (words for words in EXPECTED[row["function"]] if words in guard)
            found.setdefault(row["function"], []).append(next(known, reason))
    return found


def test_in_a_recording_and_in_torchs_log(record, python, tracewick, tmp_path):
    trace = record(JOB, "--include", "program.py")
    assert causes(trace.report) == EXPECTED
    assert set(trace.losses) == {"filtered_names"}

    untraced = python(JOB, env={**os.environ, "TORCH_TRACE": str(tmp_path / "logs")})
    assert untraced.stdout == trace.result.stdout
    # A call over the limit gets no guards, so a log cannot tell how it differs.
    unranked = {"limited": ["dtype mismatch", "dtype mismatch"]}
    assert causes(tracewick.json("report", "logs")) == EXPECTED | unranked
