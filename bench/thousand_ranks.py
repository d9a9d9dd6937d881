"""The report of up to 1,024 ranks: how its time, memory and length follow their number."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bench import derived_ranks, measure
from bench.measure import TRACEWICK, Command

STEPS = 100
SIZES = (64, 256, 1024)
# Ray runs where it can reach nothing but loopback.
ISOLATED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-")
RAY_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# The peak of the joining process alone, without Ray's other processes.
DRIVER = """
import sys, tracewick.cli
tracewick.cli.main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


def _check(trace: Path, ranks: int) -> str:
    text = subprocess.check_output([TRACEWICK, "report", trace], text=True)
    verdict = text.partition("\n")[0]
    late = derived_ranks.straggler_among(ranks)
    assert f"for rank {late}, which was in decode_images" in verdict, verdict
    return text


def _on_ray(trace: Path, local: str) -> None:
    able: Command = [*ISOLATED, sys.executable, "-c", "import ray"]
    if subprocess.run(able, capture_output=True, check=False).returncode != 0:
        print("on Ray: skipped, for lack of ray, `ip` or a network namespace")
        return
    result = subprocess.run(
        [
            *ISOLATED,
            "time",
            "-f",
            "%e",
            sys.executable,
            "-c",
            DRIVER,
            "report",
            trace,
            "--ray=local",
        ],
        env={**os.environ, **RAY_SETTINGS},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stdout == local, "the report on Ray differs from the local one"
    peak_kb, seconds = result.stderr.splitlines()[-2:]
    print(f"on Ray, with its start: {seconds} s, and the same report")
    measure.at_most("peak MB of the joining process, on Ray", int(peak_kb) * 1024 / 1e6, 1000)


def thousand_ranks(scratch: Path, rounds: int) -> None:
    real = derived_ranks.record(scratch / "real", STEPS)
    trace, page = scratch / "trace", scratch / "page.html"
    one = json.loads(subprocess.check_output([TRACEWICK, "report", real[1], "--json"]))
    calls = sum(row["calls"] for row in one["functions"] + one["operators"])
    collectives = sum(row["calls"] for row in one["groups"])
    print(f"a rank has {STEPS} steps, {collectives:,} collectives and {calls:,} calls")

    usages, texts = {}, {}
    for ranks in SIZES:
        shutil.rmtree(trace, ignore_errors=True)
        derived_ranks.derive(real, trace, ranks)
        texts[ranks] = _check(trace, ranks)
        runs = (measure.run([TRACEWICK, "report", trace]) for _ in range(min(rounds, 3)))
        usages[ranks] = usage = measure.typical(runs)
        print(
            f"{ranks:5,} ranks, {measure.folder_bytes(trace) / 1e6:,.0f} MB: {usage.seconds:.2f} s "
            f"({usage.seconds / ranks * 1e3:.1f} ms a rank), {usage.peak_mb:.0f} MB at the peak, "
            f"{len(texts[ranks].splitlines())} lines",
            flush=True,
        )

    least, middle, most = SIZES
    growth = (usages[most].seconds / most) / (usages[middle].seconds / middle)
    measure.at_most(f"time a rank at {most:,} ranks, over that at {middle}", growth, 1.25)
    measure.at_most("peak MB", usages[most].peak_mb, 1000)
    longer = len(texts[most].splitlines()) / len(texts[least].splitlines())
    measure.at_most(f"lines at {most:,} ranks, over those at {least}", longer, 1.25)
    for option in (["--json"], ["--html", str(page)]):
        usage = measure.run([TRACEWICK, "report", trace, *option])
        measure.at_most(f"peak MB with {option[0]}, in {usage.seconds:.1f} s", usage.peak_mb, 1000)
    measure.at_most("MB of the page", page.stat().st_size / 1e6, 10)
    _on_ray(trace, texts[most])
