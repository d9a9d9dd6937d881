import csv
import fcntl
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("invariants")
import invariants  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_TRACES = ROOT / "tests/fixtures/public_traces"
# Every job that a test starts inherits this, and so stays on loopback.
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# A larger trace is not read a second time to check what its text or page was drawn from.
MOST_BYTES_READ_AGAIN = 4_000_000
OPTIONS_WITH_VALUES = ("--html", "--fail-above")


def is_cheap_to_read(path):
    """A pipe is not, since it can be read only once."""
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return 0 < sum(file.stat().st_blocks * 512 for file in files) <= MOST_BYTES_READ_AGAIN


class Tracewick:
    """The installed command, run in the test's own folder. Reports and diffs must be coherent."""

    executable = str(Path(sys.executable).with_name("tracewick"))

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, damaged=False, **options):
        """`status=None` accepts any. The figures of a `damaged` trace need not add up."""
        arguments = list(map(str, arguments))
        result = subprocess.run(
            [self.executable, *arguments],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert status is None or result.returncode == status, result.stdout + result.stderr
        # A gate that fails still prints its diff. Any other error prints nothing.
        if arguments[:1] in (["report"], ["diff"]) and result.stdout and not damaged:
            self._check(arguments, result.stdout, is_plain=not options)
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def _check(self, arguments, output, is_plain):
        is_report = arguments[0] == "report"
        if "--json" in arguments:
            (invariants.check_report if is_report else invariants.check_diff)(json.loads(output))
            return
        paths = [
            self.folder / argument
            for before, argument in itertools.pairwise(arguments)
            if not argument.startswith("-") and before not in OPTIONS_WITH_VALUES
        ]
        # With another user, limit or input, this process would not read what the command read.
        if is_plain and paths and all(map(is_cheap_to_read, paths)):
            (invariants.report_of if is_report else invariants.diff_of)(*paths)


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
    chosen = os.environ.get("TRACEWICK_PUBLIC_TRACES")
    folder = Path(chosen or ROOT.parent / "shared" / "traces")
    if not chosen and not folder.is_dir():
        pytest.skip("set TRACEWICK_PUBLIC_TRACES to the folder of public traces")
    with (PUBLIC_TRACES / "sources.tsv").open() as listing:
        files = [row["file"] for row in csv.DictReader(listing, delimiter="\t")]
    missing = [file for file in files if not (folder / file).exists()]
    assert not missing, f"{folder} lacks these files of {listing.name}"
    return folder


@pytest.fixture(scope="session")
def public_figures():
    """The folder with the right figures for those traces."""
    return PUBLIC_TRACES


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
