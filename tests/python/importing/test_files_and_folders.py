import gzip
import io
import json
import os
import zipfile

import pytest


def trace(rank=0, name="aten::add", calls=3):
    events = [
        {"ph": "X", "cat": "cpu_op", "name": name, "pid": 7, "tid": 7, "ts": 10 * n, "dur": 2}
        for n in range(calls)
    ]
    document = {"distributedInfo": {"rank": rank}, "traceEvents": events}
    return json.dumps(document, indent=1, ensure_ascii=False).encode()


def operators(report):
    return [(row["name"], row["calls"], row["total_ns"]) for row in report["operators"]]


def ranks(report):
    return [process["rank"] for process in report["processes"]]


PACKINGS = {
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "utf16": lambda text: text.decode().encode("utf-16"),
    "gzip_with_bom": lambda text: gzip.compress(b"\xef\xbb\xbf" + text),
    "gzip_members": lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:]) + bytes(9),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_content_decides_and_not_the_name(tracewick, tmp_path, packing):
    (tmp_path / "TRACE.TXT").write_bytes(PACKINGS[packing](trace(name="größe😀")))
    report = tracewick.json("report", ".")
    assert operators(report) == [("größe😀", 3, 6000)]
    assert report["losses"] == []


def test_a_pipe(tracewick):
    result = tracewick("report", "--json", "/dev/stdin", input=trace().decode())
    assert operators(json.loads(result.stdout)) == [("aten::add", 3, 6000)]


def test_stray_files_and_repeats_change_nothing(tracewick, tmp_path):
    for rank in (10, 2):
        (tmp_path / f"rank{rank}.json").write_bytes(trace(rank))
    strays = {
        "rank2.json.gz": gzip.compress(trace(2)),
        ".rank2.json.swp": trace(2),
        "empty.json": b"",
        "notes.txt": b'[INFO] wrote "traceEvents"',
        "config.json": b'{"lr": 0.1, "keys": ["traceEvents"]}',
        "versions.json": b'{"tracewick": "1.0"}',
        "rocprof.log": b"loaded librocprofiler-sdk-tool.so",
        "list.json": b'[{"loss": 1.5}]',
        "broken.json": b'{"lr": ',
        "model.pt": b"PK\x03\x04",
    }
    for name, content in strays.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "queue")
    assert ranks(tracewick.json("report", ".", "rank2.json")) == [2, 10]


def test_traces_in_subfolders(tracewick, tmp_path):
    for rank in (0, 1):
        folder = tmp_path / "logs" / f"node{rank}"
        folder.mkdir(parents=True)
        (folder / "trace.json").write_bytes(trace(rank))
    assert ranks(tracewick.json("report", ".")) == [0, 1]


def test_a_cut_off_gzip_file_warns_and_keeps_its_start(tracewick, tmp_path):
    packed = gzip.compress(trace(calls=2000))
    (tmp_path / "cut.json.gz").write_bytes(packed[: len(packed) // 2])
    result = tracewick("report", "--json", "cut.json.gz")
    report = json.loads(result.stdout)
    assert 800 < report["operators"][0]["calls"] < 1200
    assert {row["kind"]: row["count"] for row in report["losses"]}["cut_off_files"] == 1
    assert "cut_off_files: 1" in result.stderr


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("trace.json", content)
    return buffer.getvalue()


def with_wrong_checksum(content):
    packed = gzip.compress(content)
    return packed[:-8] + bytes(4) + packed[-4:]


def endless(start, filler):
    return gzip.compress(start) + gzip.compress(filler * 2**22) * 2000


UNUSABLE = {
    "at byte 17 of the JSON text, expected an event": lambda: b'{"traceEvents": [1, 2]}',
    "expected '[' but found 'null}'": lambda: b'{"traceEvents": null}',
    "cut off before its first usable event": lambda: trace()[:90],
    "the gzip data is corrupt": lambda: with_wrong_checksum(trace()),
    "this is a zip file": lambda: zipped(trace()),
    "limit of 256 levels": lambda: b'{"traceEvents": [{"args": {"a": ' + b"[" * 100_000,
    "limit of 64 MiB": lambda: endless(b'{"traceEvents": [{"name": "', b"x"),
    "limit of 500 times its size": lambda: endless(b'{"traceEvents": [', b" "),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_trace_is_named_even_in_a_folder(tracewick, tmp_path, cause):
    (tmp_path / "rank0.json").write_bytes(trace())
    (tmp_path / "rank1.json").write_bytes(UNUSABLE[cause]())
    assert "rank1.json: " in tracewick("report", ".").stdout
    result = tracewick("diff", ".", "rank0.json", status=1)
    assert "rank1.json: " in result.stderr
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"hello", "at byte 0, expected '{' or '[' but found 'hello'"),
        (b'{"lr": 1}', 'no "traceEvents"'),
        (b'[{"loss": 1}]', "no event has both a phase"),
    ],
)
def test_a_named_file_that_is_no_trace(tracewick, tmp_path, content, cause):
    (tmp_path / "x.json").write_bytes(content)
    assert cause in tracewick("report", "x.json", status=1).stderr
    assert "no trace found" in tracewick("report", ".", status=1).stderr


def test_counter_values_that_json_cannot_spell_read_back(tracewick, tmp_path):
    values = [0.5, "nan", "inf", "-inf"]
    events = [
        {"ph": "C", "name": "loss", "pid": 7, "tid": 7, "ts": at, "args": {"value": value}}
        for at, value in enumerate(values)
    ]
    (tmp_path / "0.json").write_text(json.dumps(events))
    for turn in (1, 2):
        tracewick("export", f"{turn - 1}.json", "-o", f"{turn}.json")
    exported = json.loads((tmp_path / "2.json").read_text())["traceEvents"]
    assert [event["args"]["value"] for event in exported if event["ph"] == "C"] == values
    assert tracewick.json("report", "2.json")["losses"] == []
