"""Checks that the installed tracewick is whole. It needs neither torch nor pytest."""

import ctypes
import gzip
import json
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

COMMAND = Path(sys.executable).with_name("tracewick")
# The child is recorded only if tracewick.pth was installed.
JOB = """
import ctypes, subprocess, sys
ctypes.CDLL("libtracewick.so.1")  # Adapters and the C API find the recorder by this name.
subprocess.run([sys.executable, "-c", "def in_child(): pass\\nin_child()"], check=True)
"""
LIBRARIES = ("libtracewick_injected.so", "job/guard/libtracewick_guard.so")
SOURCES = (
    "adapter/guard/api.h",
    "adapter/recorder/api.h",
    "adapter/sources/torch/adapters/operator_callbacks.hpp",
    "adapter/sources/torch/adapters/operators.cpp",
    "include/tracewick/tracewick.h",
)


def check(folder: Path) -> None:
    def tracewick(*arguments: str) -> str:
        return subprocess.check_output([COMMAND, *arguments], cwd=folder, text=True)

    def functions(trace: str) -> set[str]:
        return {
            row["name"] for row in json.loads(tracewick("report", trace, "--json"))["functions"]
        }

    (folder / "job.py").write_text(JOB)
    tracewick("run", "job.py")
    assert "in_child" in functions("job.wick")
    tracewick("report", "job.wick", "--html", "job.html")
    assert "in_child" in (folder / "job.html").read_text()
    tracewick("export", "job.wick", "-o", "job.json.gz")  # These two call the system's libz.
    assert b"in_child" in gzip.decompress((folder / "job.json.gz").read_bytes())
    assert "in_child" in functions("job.json.gz")

    package = Path(str(files("tracewick")))
    for library in LIBRARIES:
        ctypes.CDLL(str(package / library))
    for source in SOURCES:
        assert (package / source).is_file(), f"{source} is missing"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
    print("The installation is whole.")
