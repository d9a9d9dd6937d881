"""How fast `report` reads Nsight Systems' exports, beside nsys-ai."""

import gzip
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from bench import measure
from bench.measure import TRACEWICK

REAL_EXPORT = Path(__file__).resolve().parents[2] / "shared/traces/nsys/2gpu_nccl.sqlite.gz"
PEER = Path(sys.executable).with_name("nsys-ai")
PERIOD_NS = 330_000_000  # The real export's events span a little less.
CALLS_A_PERIOD = 100_000
MOVED = {"start": PERIOD_NS, "end": PERIOD_NS, "correlationId": CALLS_A_PERIOD}


def grow(path: Path, size: int) -> None:
    """Repeats the events of the real export, one stretch after another, up to `size` bytes."""
    path.write_bytes(gzip.decompress(REAL_EXPORT.read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        repeats = []
        for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            if "start" not in columns:
                continue
            values = (
                f"[{name}] + ?1 * {MOVED[name]}" if name in MOVED else name for name in columns
            )
            database.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}")
            repeats.append(f"INSERT INTO {table} SELECT {', '.join(values)} FROM first_{table}")
        period = 0
        while path.stat().st_size < size:
            period += 1
            for repeat in repeats:
                database.execute(repeat, (period,))


def nsight(scratch: Path, rounds: int) -> None:
    if not REAL_EXPORT.exists():
        print(f"This suite needs {REAL_EXPORT}")
        return
    path = scratch / "report.sqlite"
    seconds_a_byte = []
    for size in (10**8, 10**9):
        grow(path, size)
        ours = measure.typical(
            measure.run([TRACEWICK, "report", path]) for _ in range(min(rounds, 3))
        )
        seconds_a_byte.append(ours.seconds / size)
        print(f"{size / 1e9} GB: {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB")
    first, cached = (measure.run([PEER, "summary", path]) for _ in range(2))
    print(f"nsys-ai summary: {first.seconds:.1f} s, {first.peak_mb:.0f} MB; ", end="")
    print(f"again, from the cache that it leaves: {cached.seconds:.1f} s")
    shutil.rmtree(path.with_suffix(".nsys-cache"), ignore_errors=True)
    measure.at_least("times faster than nsys-ai", first.seconds / ours.seconds, 5)
    measure.at_most("peak MB", ours.peak_mb, 1000)
    measure.at_most(
        "time a byte at 1 GB over that at 0.1", seconds_a_byte[1] / seconds_a_byte[0], 1.2
    )
