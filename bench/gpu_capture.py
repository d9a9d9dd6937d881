"""How fast GPU records are decoded and stored, through the fake vendor libraries."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from bench.measure import TRACEWICK, at_least, at_most, run

BUILD = Path(sys.prefix) / "build"
FAKES = BUILD / "tests/gpu"
WORKLOAD = Path(__file__).parent / "workloads/gpu_records.py"
LIBRARIES = ("libcupti.so.13.fake", "libroctracer64.so.4", "librocprofiler-sdk.so.1")
LAUNCHES = 2_000_000
POOL_MB = 128 * 512 * 1024 / 1e6  # CUPTI's buffers, which fill when the decoder gets no core.


def build_fakes() -> None:
    ninja = Path(sys.executable).with_name("ninja")
    subprocess.run([ninja, "--quiet", "-C", BUILD, "gpu_fakes"], check=True)


def throughput(scratch: Path, rounds: int, launches: int = LAUNCHES) -> None:
    """Each launch makes two records. The ring is small, so that it wraps in both sizes of run."""
    build_fakes()
    folder, result = scratch / "trace", scratch / "result.json"

    def record(library: str, count: int) -> tuple[float, float, float]:
        """Records stored in a second of the wall and of our threads' CPU time, and the peak."""
        shutil.rmtree(folder, ignore_errors=True)
        variables = (f"LD_LIBRARY_PATH={FAKES}", f"TRACEWICK_GPU_LIBRARY={FAKES / library}")
        options = ("-o", folder, "--max-size", "16M")
        usage = run(["env", *variables, TRACEWICK, "run", *options, WORKLOAD, str(count), result])
        seconds, cpu_seconds = json.loads(result.read_text())
        report = subprocess.check_output(
            [TRACEWICK, "report", folder, "--json"], stderr=subprocess.DEVNULL
        )
        losses = {row["kind"]: row["count"] for row in json.loads(report)["losses"]}
        stored = 2 * count - losses.get("gpu_dropped", 0)
        return stored / seconds / 1e6, stored / cpu_seconds / 1e6, usage.peak_mb

    for library in LIBRARIES:
        wall, cpu, peak = map(
            max, zip(*(record(library, launches) for _ in range(rounds)), strict=True)
        )
        print(f"{library}: {wall:.1f} million records a second, the fake's own work included")
        at_least("million records decoded and stored in a CPU second", cpu, 5)
        growth = record(library, 10 * launches)[2] - peak
        at_most(f"MB added to a peak of {peak:.0f} by ten times the records", growth, POOL_MB)
