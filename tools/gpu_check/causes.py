"""The checks of `./dev gpu-check` on the report's first line, for the jobs in tests/cases/gpu."""

import json
import sys
from typing import Any

from harness import HERE, TRACEWICK, clocks_in, json_of, output_of, verdict

FOLDER = HERE.parents[1] / "tests/cases/gpu"
CASES: dict[str, Any] = json.loads((FOLDER / "expected.json").read_text())


def check_case(name: str) -> None:
    case = CASES[name]
    program, *arguments = case["run"].split()
    job = (sys.executable, FOLDER / program, *arguments)

    def step_ms(*command: Any) -> float:
        return float(clocks_in(output_of(*command, PYTHONPATH=str(HERE)))["step_ms"])

    traced, plain = step_ms(TRACEWICK, "run", "-o", "job.wick", "--", *job), step_ms(*job)
    times = f"a step takes {plain:.1f} ms, and {traced:.1f} ms traced"
    found = json_of("report", "job.wick")["findings"]
    said = f"{found[0]['text']} {found[0]['evidence']}" if found else "no finding"
    if case["kind"] is None:
        return verdict(name, not found, f"{times}; {said}")
    is_right = bool(found) and found[0]["kind"] == case["kind"] and case["says"] in found[0]["text"]
    gain = plain - step_ms(*job, "--fixed")
    return verdict(name, is_right, f"{times}; the fix gains {gain:.1f} ms; {said}")
