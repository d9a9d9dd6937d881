"""Summaries give the same report after packing, and a bad file costs only itself."""

import json

import pytest
from invariants import check_report

from tracewick import _core


def through_bytes(*paths, answers=True):
    paths = list(map(str, paths))
    files = [packed for *_, packed in _core.arrange(paths, [_core.survey(paths)])]
    joiner = _core.Joiner()
    for at, file in enumerate(files):
        joiner.add(_core.summarize(file, at, len(files)))
    return joiner.finish(
        lambda asked: [_core.answer(files[at], one) if answers else None for at, one in asked]
    )


def direct(*paths):
    return check_report(_core.report(list(map(str, paths)), _core.Progress()))


def test_real_traces_of_other_tools(shared_traces):
    files = [file for file in shared_traces.rglob("*.json*") if file.stat().st_size < 2e6]
    tables = direct(*files)
    assert tables["kernels"] and tables["gpu_idle"] and tables["gpu_shapes"]
    assert through_bytes(*files) == tables


def test_a_file_that_is_gone_for_the_second_look_gives_no_false_cause(tmp_path, write_imports):
    folder = write_imports(tmp_path / "job")
    assert through_bytes(folder) == direct(folder)
    (straggler,) = through_bytes(folder, answers=False)["stragglers"]
    assert (straggler["rank"], straggler["cause_kind"]) == (2, "unknown")
    assert "could not be read a second time" in straggler["cause"]


def test_a_summary_that_is_cut_or_too_long_is_refused(tmp_path, write_imports):
    paths = [str(write_imports(tmp_path / "job"))]
    summary = _core.summarize(_core.arrange(paths, [_core.survey(paths)])[0][-1], 0, 1)
    for damaged in [summary + b"\0", *(summary[:end] for end in range(0, len(summary), 7))]:
        with pytest.raises(ValueError, match="not packed by this release"):
            _core.Joiner().add(damaged)


@pytest.mark.parametrize("content", [b"", b"\0" * 999, b'{"traceEvents": [{"ph"', b"\x1f\x8bxx"])
def test_an_unreadable_rank_is_named(tracewick, tmp_path, write_imports, content):
    write_imports(tmp_path / "job")
    files = sorted((tmp_path / "job").iterdir())
    (tmp_path / "job/config.json").write_text("{}")
    files[1].write_bytes(content)
    result = tracewick("report", "job", "--json")
    tables = json.loads(result.stdout)
    assert [row["file"] for row in tables["unreadable"]] == [str(files[1])]
    assert [row["rank"] for row in tables["processes"]] == [0, 2, 3]
    assert [row["rank"] for row in tables["stragglers"]] == [2]
    assert ("unreadable_files", 1) in [(row["kind"], row["count"]) for row in tables["losses"]]
    for output in (result.stderr, tracewick("report", "job").stdout):
        assert "1 file could not be read, and the report lacks rank 1" in output
        assert f"{files[1]}: " in output


def test_nothing_readable_is_an_error(tracewick, tmp_path):
    for rank in range(2):
        (tmp_path / f"rank{rank}.json").write_text('{"traceEvents": [{"ph"')
    result = tracewick("report", ".", "--json", status=1)
    assert result.stdout == ""
    assert "rank0.json: " in result.stderr and "no other file can be read" in result.stderr
