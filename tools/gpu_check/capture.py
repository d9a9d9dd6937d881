"""The checks of `./dev gpu-check` on one process, most of them against torch.profiler."""

import json
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from harness import HAS_GPU, HERE, TRACEWICK, clocks_in, json_of, output_of, stalled_job, verdict

TIME_TOLERANCE = 0.10  # Two runs of one kernel differ by a few percent.
LAUNCHES = 1000  # This and STEPS_OF must match model.py.
STEPS_OF = {"eager": 35, "compiled": 36, "graphs": 40}
# A device's clock is fitted to the host's within some microseconds, for torch.profiler too.
HARMLESS_LOSSES = {"gpu_before_launch"}

# Operators must own more than this share of the GPU's busy time.
LEAST_OWNED_SHARE = 0.98
# The allocator rounds each block up, but the holders of memory have the sizes that were asked for.
LEAST_HELD_SHARE = 0.9

Kernels = list[tuple[str, float]]


def run_model(
    *arguments: str, launcher: tuple[str | Path, ...] = (), status: int = 0, **variables: str
) -> Any:
    command = (*launcher, sys.executable, HERE / "model.py", *arguments)
    return clocks_in(output_of(*command, status=status, **variables))


class Recorded:
    def __init__(
        self, *arguments: str, gpu: str = "native", status: int = 0, **variables: str
    ) -> None:
        folder = tempfile.mkdtemp(suffix=".wick", dir=".")
        launcher = (TRACEWICK, "run", "-o", folder, "--max-size", "16M", "--gpu", gpu, "--")
        self.printed = run_model(*arguments, launcher=launcher, status=status, **variables)
        self.report = json_of("report", folder)
        self.losses = {row["kind"]: row["count"] for row in self.report["losses"]}
        output_of(TRACEWICK, "export", folder, "-o", f"{folder}.json")
        events = json.loads(Path(f"{folder}.json").read_text())["traceEvents"]
        Path(f"{folder}.json").unlink()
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
    # A graph's copies become kernels named memcpy, unless CUPTI was active when the graph was
    # instantiated.
    ours, theirs = (
        [kernel for kernel in kernels if not kernel[0].startswith("memcpy")]
        for kernels in (ours, profiled(mode)["kernels"])
    )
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
            [steps] = (row["steps"] for row in recorded.report["loops"])
            verdict(f"{what}, steps", steps == STEPS_OF[mode], steps)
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
        verdict(f"{what}, time owned by operators", share > LEAST_OWNED_SHARE, f"{share:.1%}")


def check_doctor() -> None:
    sources = json.loads(output_of(TRACEWICK, "doctor", "--json"))["sources"]
    wanted = "rocm" if torch.version.hip else "cuda"
    [row] = [row for row in sources if row["name"] == wanted]
    verdict("doctor", row["available"] == HAS_GPU, row["detail"])


def check_kill() -> None:
    recorded = Recorded("eager", "--kill", status=-signal.SIGKILL)
    compare("killed", recorded.kernels, "eager")
    recorded.expect_losses("killed", "gpu_not_drained")


def check_beside_profiler(mode: str) -> None:
    """With `graphs`, the graph was captured before the profiler began."""
    recorded = Recorded(mode, "--profile", "own.json", gpu="auto")
    compare(f"{mode}, the job's own torch.profiler", recorded.printed["kernels"], mode)
    compare(f"{mode}, its second torch.profiler", recorded.printed["later_kernels"], mode)
    compare(f"{mode}, after the job's torch.profiler", recorded.kernels, mode)
    recorded.expect_losses(f"{mode}, beside torch.profiler", "gpu_left_to_profiler")


def check_profiler_first() -> None:
    """torch.profiler leaves its own clock in CUPTI, also after a profile of the CPU alone."""
    compare(
        "after an earlier profiler",
        Recorded("eager", "--profile-first", gpu="auto").kernels,
        "eager",
    )


def check_no_compiler() -> None:
    variables = {"CXX": "no-such-compiler", "TRACEWICK_CACHE": "empty-cache"}
    recorded = Recorded("eager", "--warm-up-seconds", "3", gpu="auto", status=0, **variables)
    compare("without a compiler", recorded.kernels, "eager")
    verdict("without a compiler, operators", bool(recorded.report["operators"]))


def check_endless_kernel() -> None:
    def judge(when: str, command: str) -> None:
        text = output_of(TRACEWICK, command, "endless.wick")
        verdict(
            f"endless kernel, {when}",
            "spin_kernel" in text and "launch_endless" in text,
            text[:600],
        )

    with stalled_job("endless.wick", 1, HERE / "endless.py"):
        judge("live", "status")
    judge("after SIGTERM", "report")


def check_memory() -> None:
    recorded = Recorded("eager", "--warm-up-seconds", "2", TRACEWICK_EXTRAS="memory")
    peaks = {row["device"]: row["peak_bytes"] for row in recorded.report["memory"]}
    if not HAS_GPU:
        on_cpu = (row for row in recorded.report["memory_holders"] if row["when"] == "peak")
        return verdict(
            "memory, on the CPU", sum(row["bytes"] for row in on_cpu) == peaks.get("cpu"), peaks
        )
    true = recorded.printed["peak_bytes"]
    verdict("memory, the peak", peaks.get("cuda:0") == true, f"{peaks} against {true}")
    held: Counter[str] = Counter()
    for row in recorded.report["memory_holders"]:
        if (row["device"], row["when"]) == ("cuda:0", "peak"):
            held[row["category"]] += row["bytes"]
    is_whole = LEAST_HELD_SHARE * true <= held.total() <= true
    has_kinds = all(held[kind] for kind in ("parameter", "activation"))
    verdict("memory, its holders", is_whole and has_kinds, f"{dict(held)} against {true}")
    rows = Recorded("eager", "--warm-up-seconds", "2").report["gpu_memory"]
    last = rows[-1] if rows else None
    is_ordered = last is not None and (
        0
        < last["allocated_bytes"]
        <= last["peak_bytes"]
        <= last["reserved_bytes"]
        <= (last["capacity_bytes"] or 0)
    )
    return verdict("memory, in the history", is_ordered, last)


def check_launch_cost() -> None:
    def microseconds(run: Callable[[], Any]) -> float:
        return min(float(run()["step_seconds"]) for _ in range(2)) * 1e6 / LAUNCHES

    plain = microseconds(lambda: run_model("launches"))
    theirs = microseconds(lambda: run_model("launches", "--profile", "launches.json")) - plain
    ours = microseconds(lambda: Recorded("launches").printed) - plain
    detail = f"{plain:.2f} us untraced; we add {ours:.2f} us, and torch.profiler {theirs:.2f} us"
    verdict("the cost of a launch", ours < theirs or not HAS_GPU, detail)
