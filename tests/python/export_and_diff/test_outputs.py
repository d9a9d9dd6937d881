"""What a command may replace, who can read what it writes, and what a terminal is sent."""

import gzip
import json
import os
import resource
import stat
import subprocess
import zlib

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos
from timelines import event, write_trace

COMMANDS = {
    "page.html": ["report", "in.json", "--html"],
    "diff.html": ["diff", "in.json", "in.json", "--html"],
    **{
        f"out.{ending}": ["export", "in.json", "-o"]
        for ending in ("json", "json.gz", "pftrace", "folded", "parquet")
    },
}
KINETO = json.dumps({"schemaVersion": 1, "traceEvents": [event("cpu_op", "theirs", 0, 5)]}).encode()


def perfettos_own():
    packets = protos.Trace(packet=[protos.TracePacket(trusted_packet_sequence_id=1, timestamp=5)])
    packed = zlib.compress(packets.SerializeToString())
    return protos.Trace(packet=[protos.TracePacket(compressed_packets=packed)]).SerializeToString()


FOREIGN = {
    "page.html": b'<!doctype html>\n<html lang="en">\n<title>On tracewick</title>\n',
    "diff.html": gzip.compress(KINETO),
    "out.json": KINETO,
    "out.json.gz": gzip.compress(KINETO),
    "out.pftrace": perfettos_own(),
    "out.folded": b"train.py;main (train.py:1) 12\n",
    "out.parquet": b"PAR1",
}


@pytest.fixture(autouse=True)
def trace(tmp_path):
    return write_trace(tmp_path / "in.json", [event("cpu_op", "ours", 0, 5)])


def modes_in(path):
    return {(one.is_dir(), stat.S_IMODE(one.stat().st_mode)) for one in (path, *path.glob("*"))}


@pytest.mark.parametrize("name", COMMANDS)
def test_another_file_is_refused_before_the_trace_is_read(tracewick, tmp_path, trace, name):
    (tmp_path / name).write_bytes(FOREIGN[name])
    (tmp_path / f"soft-{name}").symlink_to(name)
    os.link(tmp_path / name, tmp_path / f"hard-{name}")
    trace.write_text("reading this would fail")
    for output in (name, f"soft-{name}", f"hard-{name}"):
        stderr = tracewick(*COMMANDS[name], output, status=1).stderr
        assert stderr.startswith(f"tracewick: {output}: ") and "another name" in stderr
        assert (tmp_path / output).read_bytes() == FOREIGN[name]


@pytest.mark.parametrize("name", COMMANDS)
def test_an_empty_file_or_an_earlier_output_is_replaced_privately(tracewick, tmp_path, name):
    output, link = tmp_path / name, tmp_path / f"link-{name}"
    output.touch()
    link.symlink_to(name)
    for given in (output, link):
        output.chmod(0o755)
        tracewick(*COMMANDS[name], given, umask=0)
        assert modes_in(output) - {(True, 0o700)} == {(False, 0o600)}
        assert output.stat().st_size > 0 and link.is_symlink()
    assert set(os.listdir(tmp_path)) == {"in.json", name, link.name}


def test_html_taken_for_a_switch_spares_the_first_rank(tracewick, tmp_path, trace):
    (tmp_path / "rank0.json").write_bytes(KINETO)
    for more in ([], ["--ray"]):
        stderr = tracewick("report", "--html", "rank0.json", trace, *more, status=1).stderr
        assert "rank0.json: exists, and does not hold a page that tracewick wrote" in stderr
    assert (tmp_path / "rank0.json").read_bytes() == KINETO


def test_an_export_is_neither_a_page_nor_its_own_output(tracewick, tmp_path):
    tracewick("export", "in.json", "-o", "logs.json")
    before = (tmp_path / "logs.json").read_bytes()
    tracewick("report", "in.json", "--html", "logs.json", status=1)
    (tmp_path / "in.json").unlink()
    for source in ("logs.json", "."):
        assert (
            "part of the trace" in tracewick("export", source, "-o", "logs.json", status=1).stderr
        )
    assert (tmp_path / "logs.json").read_bytes() == before


def test_a_page_that_does_not_fit_leaves_the_earlier_one(tracewick, tmp_path):
    tracewick("report", "in.json", "--html", "page.html")
    before = (tmp_path / "page.html").read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = tracewick(*COMMANDS["diff.html"], "page.html", status=1, preexec_fn=limit)
    assert "page.html: cannot be written: File too large" in result.stderr
    assert (tmp_path / "page.html").read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["in.json", "page.html"]


def test_pipes_and_descriptors_are_written_as_they_are(tracewick, tmp_path):
    piped = tracewick("report", "in.json", "--html", "/dev/stdout").stdout
    assert piped.startswith("<!doctype html>") and "</html>" in piped

    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        number = file.fileno()
        tracewick("report", "in.json", "--html", f"/dev/fd/{number}", pass_fds=[number])
    assert log.read_text().startswith("earlier\n<!doctype html>")

    os.mkfifo(tmp_path / "pipe.folded")
    with subprocess.Popen(["cat", "pipe.folded"], cwd=tmp_path, stdout=subprocess.PIPE) as reader:
        tracewick("export", "in.json", "-o", "pipe.folded")
        assert reader.stdout.read().endswith(b"process;ours 5000\n")
    assert (tmp_path / "pipe.folded").is_fifo()


def test_no_text_output_holds_what_a_terminal_would_obey(tracewick, tmp_path, trace):
    controls = "\x1b\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066"
    name = f"größe{controls}😀"
    events = [
        {"ph": "M", "name": "process_name", "pid": 100, "args": {"name": name}},
        {"ph": "M", "name": "thread_name", "pid": 100, "tid": 100, "args": {"name": name}},
        event("cpu_op", name, 0, 50, text=name, items=[name]),
    ]
    source = tmp_path / f"{name}.json"
    source.write_text(json.dumps(events, ensure_ascii=False))
    commands = [
        ["report", source],
        ["report", source, "--json"],
        ["report", f"{name}.absent"],
        ["status", source],
        ["diff", source, trace],
        ["query", source, "SELECT * FROM slices"],
        ["export", source, "-o", "out.folded"],
        ["export", source, "-o", "out.json"],
    ]
    results = [tracewick(*command, status=None) for command in commands]
    assert [result.returncode for result in results] == [0, 0, 1, 0, 0, 0, 0, 0]
    folded, exported = ((tmp_path / f"out.{end}").read_text() for end in ("folded", "json"))
    for text in (folded, exported, *(result.stdout + result.stderr for result in results)):
        assert not set(text) & set(controls)
    spaced = f"größe{' ' * len(controls)}😀"
    assert folded.endswith(f"\n{spaced};{spaced} 50000\n")
    (call,) = (one for one in json.loads(exported)["traceEvents"] if one["ph"] == "X")
    assert (call["name"], call["args"]) == (name, {"text": name, "items": [name]})
