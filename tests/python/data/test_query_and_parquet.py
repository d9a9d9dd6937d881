"""`tracewick query` and `export -o X.parquet`."""

import resource
import shlex
import socket
import sys

import pytest

from tracewick import load

duckdb = pytest.importorskip("duckdb")
pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")


def test_json_is_a_list_of_objects_with_integer_times(tracewick, small, odd_name):
    sql = """
        SELECT a.name, b.name, sum(a.duration_ns) AS total_ns, 'nan'::DOUBLE AS odd, [1.5] AS list
        FROM slices a JOIN slices b ON a.step = b.step
        WHERE a.category = 'cpu_op' AND b.name = 'ProfilerStep#2' GROUP BY ALL"""
    (row,) = tracewick.json("query", small, sql)
    assert list(row) == ["name", "name_1", "total_ns", "odd", "list"]
    assert list(row.values()) == [odd_name, "ProfilerStep#2", 10_000, "nan", [1.5]]
    assert isinstance(row["total_ns"], int)
    assert tracewick.json("query", small, "FROM compilations") == []
    assert tracewick.json("query", small, "-- no statement") == []
    assert len(tracewick.json("query", small, "FROM range(5000)")) == 5000


def test_text_escapes_names_and_losses_are_repeated(tracewick, small):
    small.write_bytes(small.read_bytes()[:-30])
    (loss, *_) = tracewick.json("report", small)["losses"]
    result = tracewick("query", small, "SELECT self_ns, name FROM slices WHERE category = 'cpu_op'")
    header, first, second = result.stdout.splitlines()
    assert (header, first) == ("self_ns  name", "  25000  aten::mm")
    assert r"\x1b[2J'); DROP VIEW slices" in second
    assert loss["kind"] in result.stderr


def test_a_query_reads_only_for_the_tables_that_it_scans(small):
    trace = load(small)
    small.write_text("no longer a trace")
    assert pyarrow.table(trace.query("SHOW TABLES"))["name"].to_pylist() == sorted(trace)
    assert pyarrow.table(trace.query("DESCRIBE findings")).num_rows == len(trace.findings.columns)


@pytest.mark.parametrize(
    ("trace", "sql", "answer"),
    [
        ("small.json", "FROM slice", "The tables are: slices, "),
        ("small.json", "SELECT name::INT FROM slices WHERE name LIKE '<%'", r"\x1b[2J"),
        ("notes.txt", "FROM slices", "notes.txt: not a trace"),
        ("notes.txt", "FROM findings", "notes.txt: not a trace"),
    ],
)
def test_a_failed_query_prints_only_the_reason(tracewick, small, trace, sql, answer):
    small.with_name("notes.txt").write_text("not a trace")
    result = tracewick("query", trace, sql, "--json", status=1)
    assert answer in result.stderr and "Traceback" not in result.stderr
    assert result.stdout == ""


def test_sql_reaches_neither_the_network_nor_files(small, tmp_path):
    trace = load(small)
    switches = "autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"
    for name in switches:
        setting = pyarrow.table(trace.query(f"SELECT current_setting('{name}') AS value"))
        assert setting.to_pylist() == [{"value": False}]
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        for sql in (
            f"INSTALL httpfs FROM '{address}'",
            f"COPY slices TO '{tmp_path}/out.csv'",
            "SET enable_external_access = true",
        ):
            with pytest.raises(duckdb.Error, match="configuration"):
                trace.query(sql)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("package", "arguments", "extra"),
    [("duckdb", ["query", "SELECT 1"], "query"), ("pyarrow", ["export", "-oa.parquet"], "arrow")],
)
def test_a_missing_extra_gives_the_command(python, small, package, arguments, extra):
    program = f"import sys; sys.modules['{package}'] = None; import tracewick.cli as c; c.main()"
    result = python(program, arguments[0], small, arguments[1])
    assert result.returncode == 1
    command = shlex.split(result.stderr.split("Install it with: ")[1])
    assert {sys.executable, "pip", "install", f"tracewick[{extra}]"} <= set(command)


def read_folder(folder):
    return {file.stem: parquet.ParquetFile(file).read() for file in folder.iterdir()}


def test_parquet_holds_every_table(tracewick, job, tmp_path):
    tracewick("export", job, "-o", "out.parquet")
    expected = {name: pyarrow.table(table) for name, table in load(job).items()}
    assert read_folder(tmp_path / "out.parquet") == expected


def test_a_cut_applies_to_every_table(tracewick, job, tmp_path):
    cut = ["--steps", "2-3", "--ranks", "1"]
    tracewick("export", job, "-o", "out.parquet", *cut)
    tables = read_folder(tmp_path / "out.parquet")
    for name in ("slices", "counters", "collective_calls", "steps"):
        assert {(row["rank"], row["step"]) for row in tables[name].to_pylist()} == {(1, 2), (1, 3)}
    tracewick("export", job, "-o", "out.json", *cut)
    assert tables["functions"].to_pylist() == tracewick.json("report", "out.json")["functions"]


def test_an_export_replaces_only_an_earlier_export(tracewick, small, tmp_path):
    folder = tmp_path / "out.parquet"
    tracewick("export", small, "-o", folder)
    tracewick("export", small, "-o", "out.parquet/", "--from", "100us")
    before = read_folder(folder)
    assert before["slices"].num_rows == 3

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    full = tracewick("export", small, "-o", folder, status=1, preexec_fn=limit)
    assert "Free some space" in full.stderr
    empty = tracewick("export", small, "-o", folder, "--steps", "7", status=1)
    assert "has steps 1-2" in empty.stderr

    # Made from ours, so it has our metadata.
    parquet.write_table(before["slices"], folder / "mine.parquet")
    assert "holds mine.parquet" in tracewick("export", small, "-o", folder, status=1).stderr
    assert read_folder(folder) == {**before, "mine": before["slices"]}
    assert "is a file" in tracewick("export", small, "-o", folder / "mine.parquet", status=1).stderr
    assert sorted(tmp_path.iterdir()) == [folder, small]
