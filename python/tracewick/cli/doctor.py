"""`tracewick doctor`. Each check tries out the real feature, in a child process."""

import importlib.util
import json
import os
import platform
import subprocess
import sys
import tempfile

from tracewick import _core, _recorder
from tracewick.cli import parser_for, reading
from tracewick.job.hooks import gpu
from tracewick.report.text import overview
from tracewick.settings import folder
from tracewick.settings.recording import VARIABLE, Settings
from tracewick.wording import printable

Finding = tuple[bool, str]

TORCH_PROBE = """
import json, torch
from tracewick.job import all_adapters
from tracewick.job.hooks import operators
print(json.dumps([torch.__version__, all_adapters.build_all(), operators.prebuilt_fits()]))
"""
GPU_PROBE = """
import importlib.util, sys
from tracewick.job.hooks import gpu
torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
if torch is None or bool(torch.version.hip) != (sys.argv[1] == "rocm"):
    sys.exit(f"no torch for {sys.argv[1]} is installed")
if not torch.cuda.is_available():
    sys.exit(f"torch {torch.__version__} finds no GPU")
(torch.ones(8, device="cuda") + 1).sum().item()
print(gpu.current().source)
"""
CHOSEN_LIBRARY_PROBE = "from tracewick.job.hooks import gpu; print(gpu.current().source)"


def _python(program: str, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-c", program, *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def _last_error_line(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr.strip().splitlines() or [f"exit status {result.returncode}"])[-1]


def _check_python() -> Finding:
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings()
        settings.folder = scratch
        result = _python("def probe(): pass\nprobe()", **{VARIABLE: settings.encode()})
        files = folder.process_files(scratch)
        functions = _core.report(files, _core.Progress())["functions"] if files else []
    if any(row["name"] == "probe" for row in functions):
        hook = "sys.monitoring" if sys.version_info >= (3, 12) else "a frame evaluator"
        return True, f"CPython {platform.python_version()}, through {hook}"
    if result.stderr:
        return False, _last_error_line(result)
    return False, (
        "tracewick.pth did not run; install tracewick into site-packages, "
        "not with --target or PYTHONPATH"
    )


def _check_torch() -> Finding:
    if importlib.util.find_spec("torch") is None:
        return False, "torch is not installed; Python calls are recorded without it"
    result = _python(TORCH_PROBE)
    if result.returncode != 0:
        return False, f"torch cannot be loaded: {_last_error_line(result)}"
    version, obstacles, prebuilt_fits = json.loads(result.stdout.splitlines()[-1])
    parts = [f"torch {version}"]
    if built := [name for name, obstacle in obstacles.items() if not obstacle]:
        parts.append(f"adapters built: {', '.join(built)}")
    if obstacles["operators"] and prebuilt_fits:
        parts.append("operators come without shapes")
    for obstacle in dict.fromkeys(filter(None, obstacles.values())):
        missing = [name for name in obstacles if obstacles[name] == obstacle]
        parts.append(f"no adapter for {', '.join(missing)}: {obstacle.removesuffix('.')}")
    return prebuilt_fits or not obstacles["operators"], "; ".join(parts)


def _missing_driver(vendor: str) -> str:
    if vendor == "rocm":
        return "" if os.path.exists(gpu.AMD_FILE) else f"no AMD driver: {gpu.AMD_FILE} is missing"
    loss, cause = _recorder.check_cuda_driver()
    return f"no NVIDIA driver: {cause}" if loss else ""


def check_gpu(vendor: str) -> Finding:
    """Records a kernel. If the user names a library, this only starts and stops its capture."""
    chosen = os.environ.get(gpu.LIBRARY_VARIABLE, "")
    if not chosen or os.path.basename(chosen).startswith("libroc") != (vendor == "rocm"):
        if cause := _missing_driver(vendor):
            return False, cause
        if chosen:
            return False, f"{gpu.LIBRARY_VARIABLE} names another vendor's library"
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(gpu="native")
        settings.folder = scratch
        probe = CHOSEN_LIBRARY_PROBE if chosen else GPU_PROBE
        result = _python(probe, vendor, **{VARIABLE: settings.encode()})
        files = folder.process_files(scratch)
        if result.returncode != 0 or not files:
            return False, _last_error_line(result)
        report = _core.report(files, _core.Progress())
    source = result.stdout.strip().rpartition("\n")[2]
    if any(row["kind"] in overview.NO_GPU_CAPTURE for row in report["losses"]):
        return False, source
    if chosen or report["kernels"]:
        return True, source
    warnings = overview.gpu_warnings(report) or ["it recorded neither the kernel nor its launch"]
    return False, f"{source}: {warnings[-1].removeprefix('WARNING: ')}"


def _storage() -> str:
    if reason := _recorder.reason_to_buffer(os.fsencode(os.getcwd())):
        return f"a trace in this folder is buffered, and a kill loses its last 0.2 s: {reason}"
    return "a trace in this folder is memory-mapped, and survives a kill whole"


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "doctor",
        "Say which sources of events work here, and why not. Builds all adapters for torch.",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    options = parser.parse_args(arguments)

    sources = {
        "python": _check_python(),
        "torch": _check_torch(),
        "cuda": check_gpu("cuda"),
        "rocm": check_gpu("rocm"),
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
