"""`tracewick doctor`. Each check runs the real thing, in a child process."""

import argparse
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile

from tracewick import _core, _recorder, folder
from tracewick.cli import reading
from tracewick.settings import VARIABLE, Settings
from tracewick.text.layout import printable

Finding = tuple[bool, str]

TORCH_PROBE = """
import torch
from tracewick.hooks import adapters
try:
    adapters.load("operators", retry=True)
    if torch.distributed.is_available():
        adapters.load("collectives", retry=True)
    print(f"torch {torch.__version__}, through the compiled adapter")
except adapters.Unavailable as reason:
    print(f"torch {torch.__version__}, through torch.profiler, which costs more: {reason}")
"""
NO_GPU_CAPTURE = (
    "this version does not record {} activity; `tracewick report` reads it from {} traces"
)


def _python(program: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def _last_words(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]


def _check_python() -> Finding:
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings()
        settings.folder = scratch
        result = _python("def probe(): pass\nprobe()", **{VARIABLE: settings.encode()})
        files = folder.process_files(scratch)
        functions = _core.report(files, _core.Progress())["functions"] if files else []
    if any(row["name"] == "probe" for row in functions):
        hook = "sys.monitoring" if sys.version_info >= (3, 12) else "the profile hook"
        return True, f"CPython {platform.python_version()}, through {hook}"
    if result.stderr:
        return False, _last_words(result)
    return False, (
        "tracewick.pth did not run; install tracewick into site-packages, "
        "not with --target or PYTHONPATH"
    )


def _check_torch() -> Finding:
    if importlib.util.find_spec("torch") is None:
        return False, "torch is not installed; Python calls are recorded without it"
    result = _python(TORCH_PROBE)
    if result.returncode != 0:
        return False, f"torch cannot be loaded: {_last_words(result)}"
    return True, result.stdout.strip().splitlines()[-1]


def _storage() -> str:
    if reason := _recorder.reason_to_buffer(os.fsencode(os.getcwd())):
        return f"a trace in this folder is buffered, and a kill loses its last 0.2 s: {reason}"
    return "a trace in this folder is memory-mapped, and survives a kill whole"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tracewick doctor",
        description="Say which sources of events work here, and why not. Builds the torch adapter.",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    options = parser.parse_args(arguments)

    sources = {
        "python": _check_python(),
        "torch": _check_torch(),
        "cuda": (False, NO_GPU_CAPTURE.format("CUDA", "torch.profiler")),
        "rocm": (False, NO_GPU_CAPTURE.format("ROCm", "torch.profiler and rocprofv3")),
    }
    if options.json:
        rows = [
            {"name": name, "available": available, "detail": detail}
            for name, (available, detail) in sources.items()
        ]
        reading.print_json({"sources": rows})
        return 0
    lines = [f"{name:8}{'yes' if ok else 'no':5}{detail}" for name, (ok, detail) in sources.items()]
    clock = (
        "the CPU's counter" if _recorder.uses_cpu_counter() else "CLOCK_MONOTONIC, which costs more"
    )
    lines += ["", f"clock:   {clock}", f"storage: {_storage()}"]
    reading.print_text("\n".join(map(printable, lines)))
    return 0
