"""How fast `report` reads torch.profiler's JSON."""

import gzip
import os
import shutil
import sys
from pathlib import Path

from bench import measure
from bench.measure import TRACEWICK
from bench.synthetic_trace import write_trace

REAL_TRACE = "cuda/v100_2022_cudagraph_overlaps.json.gz"
HTA_PROGRAM = """
import sys
from hta.trace_analysis import TraceAnalysis
print(TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False))
"""
INFLATING_PROGRAM = """
import gzip, sys
with gzip.open(sys.argv[1]) as file:
    while file.read(1 << 18): pass
"""


def beside_hta(scratch: Path, rounds: int) -> None:
    real = Path(__file__).resolve().parents[2] / "shared/traces" / REAL_TRACE
    trace = scratch / "trace.json"
    if real.exists():
        trace.write_bytes(gzip.decompress(real.read_bytes()))
    else:
        print(f"{real} is missing, so this uses a generated trace of its size")
        write_trace(trace, 33_000_000)
    commands = ([TRACEWICK, "report", scratch], [sys.executable, "-c", HTA_PROGRAM, scratch])
    turns = [[measure.run(command) for command in commands] for _ in range(rounds)]  # type: ignore[arg-type]
    ours, theirs = map(measure.typical, zip(*turns, strict=True))
    for name, usage in (("tracewick", ours), ("HTA", theirs)):
        print(f"{name:10}{usage.seconds * 1e3:8.0f} ms{usage.peak_mb:6.0f} MB")
    measure.at_least("times faster than HTA", theirs.seconds / ours.seconds, 30)


def _on_one_core_and_two(command: measure.Command, rounds: int) -> list[measure.Usage]:
    measure.run(command)  # Brings the file into the page cache.
    turns = [[measure.run(command, cores) for cores in (1, 2)] for _ in range(rounds)]
    return [measure.typical(usages) for usages in zip(*turns, strict=True)]


def gzipped(scratch: Path, rounds: int) -> None:
    """Inflating is serial, so zlib by itself is the floor."""
    plain, packed = scratch / "trace.json", scratch / "trace.json.gz"
    write_trace(plain, 500_000_000)
    with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=6) as target:
        shutil.copyfileobj(source, target)
    size = plain.stat().st_size
    one, two = _on_one_core_and_two([TRACEWICK, "report", packed], rounds)
    floor = measure.typical(
        measure.run([sys.executable, "-c", INFLATING_PROGRAM, packed]) for _ in range(rounds)
    )
    for name, usage in (("one core", one), ("two cores", two), ("Python's gzip alone", floor)):
        print(f"{name:20}{size / usage.seconds / 1e6:6.0f} MB/s of JSON")
    measure.at_least("MB/s on two cores", size / two.seconds / 1e6, 800)


def scale(scratch: Path, rounds: int) -> None:
    trace = scratch / "trace.json"
    seconds_a_gb = []
    for gigabytes in (0.5, 5):
        write_trace(trace, int(gigabytes * 1e9))
        os.sync()
        size = trace.stat().st_size
        command: measure.Command = [TRACEWICK, "report", trace]
        one, two = _on_one_core_and_two(command, rounds if gigabytes < 1 else min(rounds, 3))
        seconds_a_gb.append(two.seconds / size)
        print(f"{gigabytes} GB: {two.seconds:.2f} s on two cores; on one, ", end="")
        print(f"{one.seconds:.2f} s, of which {one.cpu_seconds:.2f} s were not waiting for disk")
        measure.at_least("MB/s on one core", size / one.seconds / 1e6, 500)
        measure.at_least("MB/s on two cores", size / two.seconds / 1e6, 1200)
        measure.at_most("peak MB", two.peak_mb, 1000)
    print(f"time a byte at 5 GB is {seconds_a_gb[1] / seconds_a_gb[0]:.2f} of that at 0.5 GB")
