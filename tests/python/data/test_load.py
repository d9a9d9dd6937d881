"""`tracewick.load`, through the libraries that it is for."""

import gc
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tracewick import load

duckdb = pytest.importorskip("duckdb")
polars = pytest.importorskip("polars")
pyarrow = pytest.importorskip("pyarrow")

MANUAL = (Path(__file__).parents[3] / "docs/reference/data.md").read_text()
EVENT_TABLES = ("slices", "counters", "collective_calls")


def rows(table):
    whole = pyarrow.table(table)
    whole.validate(full=True)
    return whole.to_pylist()


def check_against_report(tracewick, path):
    report = tracewick.json("report", path)
    trace = load(path)
    tables = {name: rows(table) for name, table in trace.items() if name not in EVENT_TABLES}
    assert tables == {name: table for name, table in report.items() if isinstance(table, list)}

    summed = """
        SELECT name, {0} count(*) FILTER (NOT inherited) AS calls, sum(self_ns) AS self_ns
        FROM slices WHERE category = '{1}' AND self_ns IS NOT NULL GROUP BY ALL
        HAVING calls > 0 OR sum(self_ns) > 0 ORDER BY ALL"""
    for table, key, category in [
        ("functions", "file, line,", "python_function"),
        ("operators", "", "cpu_op"),
    ]:
        columns = f"name, {key} calls, raw_self_ns AS self_ns"
        expected = trace.query(f"SELECT {columns} FROM {table} ORDER BY ALL")
        assert rows(trace.query(summed.format(key, category))) == rows(expected)


def test_a_recording_agrees_with_the_report(tracewick, job):
    check_against_report(tracewick, job)


@pytest.mark.parametrize(
    "name",
    ["multirank/dlrm_8xv100", "rocm/mi300x_qwen05b.json.gz", "compile/torch_trace_2rank"],
)
def test_real_traces_agree_with_the_report(tracewick, shared_traces, name):
    check_against_report(tracewick, shared_traces / name)


def test_slices_know_their_parent_step_and_launch(small):
    by_name = {row["name"]: row for row in rows(load(small).slices)}
    step, main, op, launch, kernel = map(
        by_name.get, ("ProfilerStep#1", "main", "aten::mm", "cudaLaunchKernel", "gemm")
    )

    def pick(row, keys):
        return [row[key] for key in keys.split()]

    place = "depth parent_id self_ns step"
    assert pick(step, place) == [0, None, None, 1]
    assert pick(main, place) == [0, None, 60_000, 1]
    assert pick(op, place) == [1, main["id"], 25_000, 1]
    assert pick(launch, place) == [2, op["id"], 5_000, 1]
    assert pick(kernel, place) == [None, None, None, 1]
    assert pick(main, "pid rank tid file line device args") == [100, 2, 101, "a.py", 7, None, None]
    assert pick(kernel, "pid device stream launch_id correlation") == [100, 0, 7, launch["id"], 9]
    assert json.loads(op["args"]) == {"Input Dims": [[2, 3], [3, 4]]}


def test_counters_and_collectives(job):
    trace = load(job)
    samples = sorted((row["rank"], row["step"], row["value"]) for row in rows(trace.counters))
    assert samples == [(rank, step, 8 + step) for rank in range(2) for step in range(5)]
    calls = [row for row in rows(trace.collective_calls) if row["kind"] == "all_reduce"]
    assert sorted((row["rank"], row["step"], row["input_bytes"]) for row in calls) == [
        (rank, step, 16) for rank in range(2) for step in range(5)
    ]


def test_types_do_not_depend_on_the_trace(job, small):
    first, second = (
        {name: pyarrow.table(table).schema for name, table in load(path).items()}
        for path in (job, small)
    )
    assert first == second
    for name, table in load(small).items():
        assert polars.DataFrame(table).columns == table.columns == first[name].names
    assert not rows(load(small).compilations)
    assert first["compilations"].field("recompile_reason").type == pyarrow.large_string()
    assert first["compilations"].field("symbolic").type == pyarrow.bool_()


def test_consumers_share_our_buffers_and_may_outlive_the_trace(small):
    trace = load(small)
    first = pyarrow.table(trace.operators)
    others = (
        pyarrow.array(trace.operators.to_pandas()["self_ns"]),
        polars.DataFrame(trace.operators)["self_ns"].to_arrow(),
    )
    address = first["self_ns"].chunk(0).buffers()[1].address
    assert [other.buffers()[1].address for other in others] == [address, address]
    del trace
    gc.collect()
    assert first["self_ns"].to_pylist() == [25_000, 10_000]


def test_slices_come_in_batches_and_can_be_read_side_by_side(job):
    slices = load(job).slices
    one, other = (pyarrow.RecordBatchReader.from_stream(slices) for _ in range(2))
    batches = list(zip(one, other, strict=True))
    assert len(batches) > 2 and all(left == right for left, right in batches)
    outside = duckdb.sql("""
        SELECT count(*) FROM slices child JOIN slices parent ON child.parent_id = parent.id
        WHERE child.depth != parent.depth + 1 OR child.tid != parent.tid
           OR child.start_ns NOT BETWEEN parent.start_ns AND parent.start_ns + parent.duration_ns
    """).fetchall()
    assert outside == [(0,)]


def test_the_notebook_shows_names_as_text(small, odd_name):
    class Page(HTMLParser):
        tags, text = frozenset(), ""

        def handle_starttag(self, tag, attributes):
            self.tags |= {tag}

        def handle_data(self, data):
            self.text += data

    trace = load(small.rename(small.with_name("<script>.json")))
    for shown in (trace, trace.slices, trace.operators, trace.query("FROM operators")):
        page = Page()
        page.feed(shown._repr_html_())
        assert "table" in page.tags and not page.tags & {"img", "script"}
        assert ("<script>.json" if shown is trace else odd_name[:20]) in page.text
        assert "\x1b" not in page.text + repr(shown)


def test_bad_input_is_an_os_error_that_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"absent\.wick: No such file"):
        load(tmp_path / "absent.wick")
    (tmp_path / "notes.txt").write_text("not a trace")
    trace = load(tmp_path / "notes.txt")
    for use in (repr, pyarrow.table):
        for name in ("slices", "functions", "findings"):
            with pytest.raises(OSError, match=r"notes\.txt: "):
                use(trace[name])


def test_only_what_is_used_is_imported(python, small):
    program = """if True:
        import sys, tracewick
        assert not {"tracewick._core", "tracewick.report"} & set(sys.modules)
        print(tracewick.load(sys.argv[1]).slices)
        assert not {"pyarrow", "duckdb", "pandas"} & set(sys.modules)"""
    result = python(program, small)
    assert result.stdout.startswith("slices: 7 rows\n"), result.stderr


def test_the_manuals_python_runs(job, monkeypatch):
    monkeypatch.chdir(job.parent)
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], names)
    assert names["rows"] == names["calls"]["n"].sum() > 50_000
    assert len(names["steps"]) == 10 and "fib" in set(names["functions"]["name"])


def test_the_manuals_queries_find_what_was_planted(job, small):
    slowest, items, tails, gpu, late = re.findall(r"```sql\n(.*?)```", MANUAL, re.S)
    trace = load(job)
    found = [(row["rank"], row["step"], row["name"]) for row in rows(trace.query(slowest))]
    assert (1, 3, "hiccup") in found
    assert ("read_loss", 10) in [(row["name"], row["calls"]) for row in rows(trace.query(items))]
    assert all(row["p50_ns"] <= row["p99_ns"] <= row["max_ns"] for row in rows(trace.query(tails)))
    assert rows(trace.query(late))[0]["last_rank"] == 1
    assert [list(row.values()) for row in rows(load(small).query(gpu))] == [
        ["aten::mm", "[[2,3],[3,4]]", 1, 50_000, 100_000]
    ]
