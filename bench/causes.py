"""Scores the report's first finding on jobs with one planted cause, and on healthy ones.

A job passes if that finding matches every pattern under `first` in expected.json; a healthy one, if
it has no finding. Each job prints its loop's time, and `--fixed` shows what the cure really gains.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from bench import measure

CASES = Path(__file__).resolve().parents[1] / "tests/cases"
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone")
VARIABLES = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
Case = dict[str, Any]


def _cases() -> list[Case]:
    cases: list[Case] = json.loads((CASES / "expected.json").read_text())
    return cases


def _loop_seconds(case: Case, scratch: Path, tracer: list[str], *flags: str) -> float:
    program, *arguments = case["run"].split()
    launcher = [sys.executable]
    if "ranks" in case:
        launcher = [*TORCHRUN, "--local-addr", "127.0.0.1", "--nproc-per-node", str(case["ranks"])]
    job = subprocess.run(
        [*tracer, *launcher, CASES / program, *arguments, *flags],
        cwd=scratch,
        env=os.environ | VARIABLES,
        capture_output=True,
        text=True,
        check=False,
    )
    return max(map(float, re.findall(r"loop: ([\d.]+) s", job.stdout)), default=0)


def _findings(case: Case, scratch: Path, *options: str) -> list[dict[str, Any]]:
    trace = scratch / "job.wick"
    shutil.rmtree(trace, ignore_errors=True)
    _loop_seconds(case, scratch, [str(measure.TRACEWICK), "run", "-o", str(trace), *options, "--"])
    report = subprocess.check_output([measure.TRACEWICK, "report", trace, "--json"])
    found: list[dict[str, Any]] = json.loads(report)["findings"]
    return found


def _passes(case: Case, scratch: Path, *options: str) -> bool:
    found = _findings(case, scratch, *options)
    said = f"{found[0]['text']} {found[0]['evidence']}" if found else ""
    patterns = case["first"]
    passed = all(re.search(one, said, re.IGNORECASE) for one in patterns) if patterns else not found
    print(f"{'ok  ' if passed else 'MISS'} {case['run']}: {said or 'no finding'}", flush=True)
    return passed


def causes(scratch: Path, _: int) -> None:
    results = [_passes(case, scratch) for case in _cases() if case["first"]]
    measure.at_least("causes named first", sum(results), len(results))


def causes_in_budget(scratch: Path, _: int) -> None:
    results = [_passes(case, scratch, "--budget", "2%") for case in _cases()]
    measure.at_least("jobs judged rightly with --budget 2%", sum(results), len(results))


def healthy(scratch: Path, rounds: int) -> None:
    results = [_passes(case, scratch) for case in _cases() * rounds if not case["first"]]
    measure.at_least("healthy runs without a finding", sum(results), len(results))


def stakes(scratch: Path, rounds: int) -> None:
    """A stake leaves out the cost of recording, so the gain is that of untraced runs."""
    for case in _cases():
        if not case.get("cure_removes_cost"):
            continue
        at_stake, gains = [], []
        for _ in range(min(rounds, 3)):
            found = _findings(case, scratch)
            at_stake.append(found[0]["at_stake_ns"] / 1e9 if found else 0)
            plain = _loop_seconds(case, scratch, [])
            gains.append(plain - _loop_seconds(case, scratch, [], "--fixed"))
        stake, gain = median(at_stake), median(gains)
        what = f"% between {stake:.2f} s at stake and {gain:.2f} s gained in {case['run']}"
        measure.at_most(what, abs(stake / gain - 1) * 100, 25)
