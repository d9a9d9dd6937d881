import os
import subprocess
import sys
import textwrap
from collections import Counter

import pytest


class Outcome:
    """A traced run, and what `tracewick report` says of it."""

    def __init__(self, tracewick, folder, result):
        self.tracewick, self.folder = tracewick, folder
        self.stdout, self.stderr = result.stdout, result.stderr
        self._report = None

    @property
    def report(self):
        self._report = self._report or self.tracewick.json("report", self.folder)
        return self._report

    @property
    def losses(self):
        return {row["kind"]: row["count"] for row in self.report["losses"]}

    @property
    def states(self):
        return Counter(row["state"] for row in self.report["processes"])

    def calls(self, name):
        return sum(row["calls"] for row in self.report["functions"] if row["name"] == name)


@pytest.fixture(scope="session")
def size():
    """Chooses between a quick size and a full one."""
    return lambda quick, full: full if os.environ.get("TRACEWICK_SLOW_TESTS") else quick


@pytest.fixture
def unharmed(tracewick, tmp_path):
    """Runs `source` untraced and traced, and demands the same output and exit status of both."""

    def unharmed(source, *options, status=0, folder=None, under=(), **variables):
        program = tmp_path / "program.py"
        program.write_text(textwrap.dedent(source))
        folder = folder or tmp_path / f"trace{len(list(tmp_path.glob('*.wick')))}.wick"
        environment = {**os.environ, "FOLDER": str(folder), **variables}
        plain, traced = (
            subprocess.run(
                [*under, *launcher, program],
                cwd=tmp_path,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=900,
            )
            for launcher in (
                [sys.executable],
                [tracewick.executable, "run", "-o", folder, *options],
            )
        )
        assert plain.returncode == status, plain.stderr
        assert (traced.returncode, traced.stdout) == (status, plain.stdout), traced.stderr
        return Outcome(tracewick, folder, traced)

    return unharmed


@pytest.fixture(params=["mapped", "buffered"])
def writes(request, monkeypatch):
    """Both ways of writing the file."""
    monkeypatch.setenv("TRACEWICK_WRITES", request.param)
    return request.param


@pytest.fixture
def compile_library(tmp_path):
    def compile_library(source):
        library = tmp_path / "library.so"
        compiler = os.environ.get("CXX", "c++")
        command = [compiler, "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-ldl"]
        subprocess.run(command, input=textwrap.dedent(source), text=True, check=True)
        return str(library)

    return compile_library
