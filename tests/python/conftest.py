import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Every job that a test starts inherits this, and so stays on loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo"


class Tracewick:
    """The installed command, run in the test's own folder."""

    executable = str(Path(sys.executable).with_name("tracewick"))

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        """`status=None` accepts any."""
        result = subprocess.run(
            [self.executable, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)


@pytest.fixture
def tracewick(tmp_path):
    return Tracewick(tmp_path)


@pytest.fixture(scope="session")
def tracewick_in():
    """For fixtures that outlive a test's folder."""
    return Tracewick


@pytest.fixture(scope="session")
def shared_traces():
    """Public traces from other projects, which may not be copied into this one."""
    folder = ROOT.parent / "shared" / "traces"
    if not folder.is_dir():
        pytest.skip(f"the collection of real traces is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def filled_once(tmp_path_factory):
    """Gives a folder that `fill` has filled once, however many workers pytest-xdist has."""
    base = tmp_path_factory.getbasetemp()

    def filled_once(name, fill):
        folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                folder.mkdir()
                fill(folder)
        return folder

    return filled_once
