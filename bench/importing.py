"""How fast `report` reads torch.profiler's JSON."""

import gzip
import os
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
    measure.at_least("times faster than HTA", theirs.seconds / ours.seconds, 20)


def scale(scratch: Path, rounds: int) -> None:
    trace = scratch / "trace.json"
    cores = len(os.sched_getaffinity(0))
    seconds_a_gb = []
    for gigabytes in (0.5, 5):
        write_trace(trace, int(gigabytes * 1e9))
        os.sync()
        size = trace.stat().st_size
        command: measure.Command = [TRACEWICK, "report", trace]
        one, every = (
            measure.typical(measure.run(command, count) for _ in range(min(rounds, 3)))
            for count in (1, cores)
        )
        seconds_a_gb.append(every.seconds / size)
        print(f"{gigabytes} GB: {every.seconds:.2f} s on {cores} cores; on one, ", end="")
        print(f"{one.seconds:.2f} s, of which {one.cpu_seconds:.2f} s were not waiting for disk")
        measure.at_least("MB/s on one core", size / one.seconds / 1e6, 500)
        measure.at_most("peak MB", every.peak_mb, 1000)
    print(f"time a byte at 5 GB is {seconds_a_gb[1] / seconds_a_gb[0]:.2f} of that at 0.5 GB")
