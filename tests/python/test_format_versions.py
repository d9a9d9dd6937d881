"""A trace that any release stored must open, whole, for ever. Never record a fixture again.

format-1 holds a job of three steps on a compiled model, with every type of record: a parent on the
adapter with --shapes, and a child on the fallback that was killed.
"""

import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def version_1(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-1.tar.gz", tmp_path, filter="data")
    return tmp_path / "format-1.wick"


def test_version_1(tracewick, version_1):
    report = tracewick.json("report", version_1)
    calls = {row["name"]: row["calls"] for row in report["functions"] + report["operators"]}
    assert (calls["fixture_leaf"], calls["aten::neg"], calls["aten::abs"]) == (10_000, 3, 2)
    assert [row["rank"] for row in report["processes"]] == [3, 3]
    assert [row["duration_ns"] for row in report["steps"]] == [69340130, 195411, 23405]
    assert [(row["function"], row["shape"]) for row in report["compilations"]] == [
        ("fixture_model", "x[2, 5]")
    ]
    assert [row["name"] for row in report["phases"]] == ["loop"]
    assert report["open_calls"][-1]["name"] == "fixture_die"
    assert {row["kind"] for row in report["losses"]} == {
        "filtered_names",
        "operators_from_fallback",
    }

    tracewick("export", version_1, "-o", "out.json")
    exported = (version_1.parent / "out.json").read_text()
    for piece in ('"Input Dims":[[2,5]]', '"value":0.25', '"name":"saved"', '"name":"whole"'):
        assert piece in exported


def test_a_later_version_asks_for_an_upgrade(tracewick, version_1):
    file = min(version_1.glob("*.rec"))
    with file.open("r+b") as stream:
        stream.seek(8)
        stream.write(b"\x63")
    alone, among_others = tracewick("report", file, status=1), tracewick("report", version_1)
    for message in (alone.stderr, among_others.stdout):
        assert file.name in message and "version 99" in message and "Upgrade" in message


def test_a_cut_file_and_an_empty_one_cost_only_themselves(tracewick, version_1):
    parent = max(version_1.glob("*.rec"), key=lambda file: file.stat().st_size)
    parent.write_bytes(parent.read_bytes()[:-30_001])
    (version_1 / "killed-at-birth.rec").touch()
    report = tracewick.json("report", version_1)
    assert len(report["processes"]) == 2
    assert {"damaged_chunks", "unreadable_files"} < {row["kind"] for row in report["losses"]}
