"""Fuzzes the readers. Usage: run.py PROGRAM WORK_FOLDER [TARGET] [SECONDS] [LIBFUZZER FLAG...]

A target is the one program with the seeds and the words of one format.
"""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/python/support"))

import samples  # noqa: E402
import wick_file  # noqa: E402
from nsys_export import NsysExport  # noqa: E402

# inputs.hpp explains these.
NEXT_FILE, MARK = b"\n<file>\n", b"\xfe\xfd\xfc"
USES = 11  # An input's size chooses among as many in fuzz_readers.cpp.

JOB = """
import asyncio, logging, tracewick

async def serve(request):
    with tracewick.span("serve"):
        logging.warning("slow")
        tracewick.counter("queue", request)
        tracewick.step()

with tracewick.phase("start"):
    asyncio.run(serve(1))
tracewick.snapshot("seed")
"""
LIMITS = ["-max_len=20480", "-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=256"]
EXTREMES = [0, 1000, 2**16, 2**20 - 1, 2**31 - 1, 2**32 - 1, 2**60, 2**62, 2**63 - 1, 2**63]


def short_form(file):
    """Keeps the first records of each type in each chunk, so that a seed is small."""
    if not file.startswith(wick_file.MAGIC):
        return file
    pieces = [file[: wick_file.HEADER_BYTES][:600].rstrip(b"\0").ljust(8, b"\0")]
    for start in range(wick_file.HEADER_BYTES, len(file), wick_file.CHUNK_BYTES):
        chunk = file[start : start + wick_file.CHUNK_BYTES]
        pieces.append(b"C" + chunk[:16])
        seen = Counter()
        for kind, content in wick_file.records_in(chunk):
            seen[kind] += 1
            if seen[kind] <= (60 if kind is None else 20):
                pieces.append(b"U" + content if kind is None else b"T%c" % kind + content[:200])
    return MARK.join(pieces)


def tracewick(*arguments, folder):
    command = [sys.executable, "-m", "tracewick", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def recordings(folder):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.tar.gz", folder, filter="data")
    (folder / "job.py").write_text(JOB)
    extras = ["--extras", "args,tasks,logging", "--include", "*job.py"]
    tracewick("run", "-o", "job.wick", *extras, "job.py", folder=folder)
    return samples.recordings() + [[file.read_bytes()] for file in sorted(folder.glob("*/*.rec"))]


def exports(folder):
    made = []
    for files in samples.recordings():
        names = [f"{number}.rec" for number in range(len(files))]
        for name, content in zip(names, files, strict=True):
            (folder / name).write_bytes(content)
        tracewick("export", *names, "-o", "export.json", folder=folder)
        made.append([(folder / "export.json").read_bytes()])
    return made


def databases(folder):
    """With pages of 512 bytes, so that every table fits into a small seed."""
    made = []
    for pid in (100, 101):
        export = NsysExport(pid)
        for step in range(3):
            at = 100 * step
            export.range(f"step {step}", at, at + 90)
            export.range(f"aten::mm, seq = {step}, sizes = [[4, 8], [8, 2]]", at + 1, at + 9)
            export.kernel("gemm", at + 2, at + 5, at + 30, gridX=4)
            export.nccl("ncclAllReduce", at + 40, at + 50, communicator=7, size=64)
            export.kernel("ncclDevKernel_AllReduce", at + 41, at + 45, at + 70, stream=9)
            link = export.call("cudaMemcpy_v3020", at + 71, at + 80)
            export.activity("MEMCPY", at + 72, at + 79, link, bytes=64, copyKind=2)
            export.activity("SYNCHRONIZATION", at + 72, at + 80, link, syncType=3, eventId=1)
            export.activity("GRAPH_TRACE", at + 81, at + 85, link + 1, graphId=1)
        export.add("MPI_RANKS", globalTid=export.thread(), rank=pid % 2)
        path = export.write(folder / f"{pid}.sqlite")
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA page_size = 512; VACUUM")
        made.append([path.read_bytes()])
    return [*made, made[0] + made[1]]


# Each target's seeds, and the folders of src/ whose string literals are its words.
TARGETS = {
    "recording": (recordings, ["readers/wick", "analysis"]),
    "chrome": (
        lambda folder: samples.chrome_traces() + exports(folder),
        ["readers/chrome", "readers/imported", "trace", "analysis/gpu"],
    ),
    "rocprof": (lambda folder: samples.rocprof_traces(), ["readers/rocprof"]),
    "torch_trace": (lambda folder: samples.torch_logs(), ["readers/torch_trace"]),
    "nsight": (databases, ["readers/nsys"]),
}


def words(target):
    found = {NEXT_FILE}
    for folder in TARGETS[target][1]:
        for source in (ROOT / "src" / folder).rglob("*.cpp"):
            code = re.sub(r"#include.*|//.*", "", source.read_text())
            found |= {text.encode() for text in re.findall(r'"([^"\\\n]{2,40})"', code)}
    if target == "recording":
        found |= {MARK + b"T%c" % kind for kind in range(1, 47)} | {MARK + b"C", MARK + b"E"}
        return found | {number.to_bytes(8, "little") for number in EXTREMES}
    numbers = [*EXTREMES, -1, -(2**63), "3.9e15", "-3.9e15", "9e14", "1e308", '"nan"', '"inf"']
    return found | {b'"%s":' % word for word in found} | {str(n).encode() for n in numbers}


def prepare(target, folder):
    for name in ("seeds", "corpus"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        traces = TARGETS[target][0](Path(scratch))
    for number, files in enumerate(traces):
        seed = NEXT_FILE.join(map(short_form, files))
        for padding in range(USES):
            (folder / "seeds" / f"{number}-{padding}").write_bytes(seed + bytes(padding))
    lines = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words(target)))
    (folder / "words").write_text("".join(f'"{line}"\n' for line in lines))


def fuzz(program, folder, seconds, flags):
    command = [program, "corpus", "seeds", "-dict=words", f"-max_total_time={seconds}", *LIMITS]
    command += ["-entropic_scale_per_exec_time=1", "-print_final_stats=1", *flags]
    options = {
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=2",
    }
    return subprocess.run(command, cwd=folder, env=options | os.environ).returncode


def main(program, work, target="all", seconds="60", *flags):
    if target != "all" and target not in TARGETS:
        return f"There is no target {target}. Choose all, {', '.join(TARGETS)}."
    for name in TARGETS if target == "all" else [target]:
        folder = Path(work, name).resolve()
        prepare(name, folder)
        if fuzz(Path(program).resolve(), folder, seconds, flags):
            return f"The input is in {folder}. To repeat the fault, give it to {program}."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
