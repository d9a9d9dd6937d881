"""`./dev gpu-check [CHECK...]`: native capture on a real GPU, against torch.profiler.

Without a GPU it rehearses on the CPU what it can, and fails.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
TRACEWICK = Path(sys.executable).with_name("tracewick")
HAS_GPU = torch.cuda.is_available()
LONGEST_SECONDS = 240
TIME_TOLERANCE = 0.10  # Two runs of one kernel differ by a few percent.
ALL_REDUCES = 5
# A device's clock is fitted to the host's within some microseconds, for torch.profiler too.
HARMLESS_LOSSES = {"gpu_before_launch"}

Kernels = list[tuple[str, float]]
failures: list[str] = []


def verdict(what: str, passed: bool, detail: object = "") -> None:
    print(f"{'ok    ' if passed else 'FAILED'} {what}: {detail}", flush=True)
    if not passed:
        failures.append(what)


def output_of(*command: str | Path, status: int = 0) -> str:
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=LONGEST_SECONDS, check=False
    )
    if result.returncode != status:
        raise RuntimeError(f"{command} gave status {result.returncode}:\n{result.stderr[-3000:]}")
    return result.stdout


def run_model(*arguments: str, launcher: tuple[str | Path, ...] = (), status: int = 0) -> Any:
    output = output_of(*launcher, sys.executable, HERE / "model.py", *arguments, status=status)
    return json.loads(output.splitlines()[-1])


class Recorded:
    def __init__(self, *arguments: str, gpu: str = "native", status: int = 0) -> None:
        folder = tempfile.mkdtemp(dir=".")
        launcher = (TRACEWICK, "run", "-o", folder, "--gpu", gpu, "--")
        self.printed = run_model(*arguments, launcher=launcher, status=status)
        self.report = json.loads(output_of(TRACEWICK, "report", folder, "--json"))
        self.losses = {row["kind"]: row["count"] for row in self.report["losses"]}
        output_of(TRACEWICK, "export", folder, "-o", f"{folder}.json")
        events = json.loads(Path(f"{folder}.json").read_text())["traceEvents"]
        ranges = (event for event in events if event["name"] == "measured" and event["ph"] == "X")
        start, length = max((event["ts"], event["dur"]) for event in ranges)
        self.kernels: Kernels = [
            (event["name"], event["dur"])
            for event in events
            if event.get("cat") == "kernel"
            and start <= event["ts"] + event["dur"] <= start + length
        ]

    def expect_losses(self, what: str, *expected: str) -> None:
        kinds = {kind for kind in self.losses if kind.startswith("gpu_")} - HARMLESS_LOSSES
        verdict(f"{what}, losses", kinds == set(expected if HAS_GPU else ()), self.losses)


@cache
def profiled(mode: str) -> Any:
    return run_model(mode, "--profile", "profile.json")


def compare(what: str, ours: Kernels, mode: str) -> None:
    theirs: Kernels = profiled(mode)["kernels"]
    counts = Counter(name for name, _ in ours)
    counts.subtract(name for name, _ in theirs)
    differences = [f"{count:+} {name[:80]}" for name, count in counts.items() if count]
    passed = not differences and bool(ours) == HAS_GPU
    verdict(f"{what}, kernels", passed, f"{len(ours)} against {len(theirs)} {differences[:5]}")
    our_us, their_us = (sum(time for _, time in kernels) for kernels in (ours, theirs))
    close = abs(our_us - their_us) <= TIME_TOLERANCE * their_us
    verdict(f"{what}, kernel time", close, f"{our_us:,.0f} us against {their_us:,.0f} us")


def check_model(mode: str) -> None:
    plain = run_model(mode)["step_seconds"]
    seconds = {"torch.profiler": profiled(mode)["step_seconds"]}
    for way, losses in (("native", ()), ("torch", ("gpu_from_torch",))):
        what, recorded = f"{mode}, --gpu {way}", Recorded(mode, gpu=way)
        seconds[f"--gpu {way}"] = recorded.printed["step_seconds"]
        compare(what, recorded.kernels, mode)
        recorded.expect_losses(what, *losses)
        if HAS_GPU and way == "native":
            check_links(what, recorded.report, by_operators=mode == "eager")
    costs = ", ".join(f"{name} {time / plain - 1:+.1%}" for name, time in seconds.items())
    print(f"       {mode}, overhead on a step of {plain * 1000:.2f} ms: {costs}", flush=True)


def check_links(what: str, report: Any, by_operators: bool) -> None:
    missing = sum(row["missing_launches"] for row in report["gpu"])
    verdict(f"{what}, work without a launch", missing == 0, missing)
    ranges = {row["name"]: row["gpu_ns"] for row in report["annotations"]}
    verdict(f"{what}, NVTX", bool(ranges.get("nvtx range")), ranges.get("nvtx range"))
    if by_operators:
        owned = sum(row["gpu_ns"] or 0 for row in report["operators"])
        share = owned / sum(row["busy_ns"] for row in report["gpu"])
        verdict(f"{what}, time owned by operators", share > 0.98, f"{share:.1%}")


def check_doctor() -> None:
    sources = json.loads(output_of(TRACEWICK, "doctor", "--json"))["sources"]
    wanted = "rocm" if torch.version.hip else "cuda"
    [row] = [row for row in sources if row["name"] == wanted]
    verdict("doctor", row["available"] == HAS_GPU, row["detail"])


def check_kill() -> None:
    recorded = Recorded("eager", "--kill", status=-signal.SIGKILL)
    compare("killed", recorded.kernels, "eager")
    recorded.expect_losses("killed", "gpu_not_drained")


def check_beside_profiler() -> None:
    recorded = Recorded("eager", "--profile", "own.json", gpu="auto")
    compare("the job's own torch.profiler", recorded.printed["kernels"], "eager")
    compare("after the job's torch.profiler", recorded.kernels, "eager")
    recorded.expect_losses("beside torch.profiler", "gpu_left_to_profiler")


def check_collective() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1")
    job = (*torchrun, "--nproc-per-node", "2", HERE / "all_reduce.py")
    output_of(TRACEWICK, "run", "-o", "collective.wick", *job)
    report = json.loads(output_of(TRACEWICK, "report", "collective.wick", "--json"))
    rows = [row for row in report.get("collectives", ()) if row["kind"] == "all_reduce"]
    verdict("all-reduces recorded", sum(row["calls"] for row in rows) == ALL_REDUCES, rows)
    # On a device, a collective has a duration only if it was matched with its kernel.
    verdict("all-reduces timed", sum(row["measured"] for row in rows) == ALL_REDUCES)
    kernels = sum(row["calls"] for row in report["kernels"] if row["class"] == "communication")
    verdict("their kernels", kernels == 2 * ALL_REDUCES * HAS_GPU, kernels)


def check_guard() -> None:
    script = HERE / "guard_nccl.py"
    if script.exists():
        result = subprocess.run([sys.executable, script], timeout=LONGEST_SECONDS, check=False)
        verdict("time-out guard", result.returncode == 0, f"status {result.returncode}")


CHECKS: dict[str, Callable[[], None]] = {
    "doctor": check_doctor,
    "eager": lambda: check_model("eager"),
    "graphs": lambda: check_model("graphs"),
    "kill": check_kill,
    "profiler": check_beside_profiler,
    "collective": check_collective,
    "compiled": lambda: check_model("compiled"),
    "guard": check_guard,
}
NEED_A_GPU = ("graphs", "compiled", "guard")


def main(chosen: list[str]) -> str | None:
    if not CHECKS.keys() >= set(chosen):
        return f"the checks are {', '.join(CHECKS)}"
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if HAS_GPU else 'no GPU'}")
    with tempfile.TemporaryDirectory(prefix="tracewick-gpu-check-") as scratch:
        os.chdir(scratch)
        for name in chosen or [name for name in CHECKS if HAS_GPU or name not in NEED_A_GPU]:
            try:
                CHECKS[name]()
            except Exception:
                verdict(name, False, traceback.format_exc())
    if failures:
        return f"failed: {'; '.join(failures)}"
    return None if HAS_GPU else "the rehearsal passed, but there is no GPU to check"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
