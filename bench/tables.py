"""How fast the slices reach Arrow's consumers, and that memory does not follow their number."""

import sys
from pathlib import Path

from bench import measure
from bench.commands import PROGRAM
from bench.measure import TRACEWICK

STREAM = """
import sys, pyarrow, tracewick
for batch in pyarrow.RecordBatchReader.from_stream(tracewick.load(sys.argv[1]).slices): pass
"""
SQL = "SELECT depth, sum(self_ns) FROM slices GROUP BY depth"
# The argument of fib, and the calls that it makes.
SIZES = {30: 2_692_537, 35: 29_860_703}


def slices(scratch: Path, rounds: int) -> None:
    program = scratch / "program.py"
    program.write_text(PROGRAM)
    for argument, calls in SIZES.items():
        trace = scratch / f"{argument}.wick"
        measure.run([TRACEWICK, "run", "-o", trace, program, str(argument)])
        commands: dict[str, measure.Command] = {
            "stream": [sys.executable, "-c", STREAM, trace],
            "query": [TRACEWICK, "query", trace, SQL],
            "parquet": [TRACEWICK, "export", trace, "-o", scratch / "out.parquet"],
        }
        for name, command in commands.items():
            usage = measure.typical(measure.run(command) for _ in range(min(rounds, 3)))
            print(
                f"{name:8}{calls:12,} slices{usage.seconds:7.2f} s"
                f"{calls / usage.seconds / 1e6:6.1f} million/s{usage.peak_mb:6.0f} MB"
            )
