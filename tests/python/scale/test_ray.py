"""What a real Ray cluster reports. One test, so that parallel runs start the cluster once."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

RANKS = 24
LATE = 16
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@pytest.fixture
def isolation():
    """Ray looks for outside addresses, so it runs only where it cannot reach any."""
    probe = ["sh", "-c", '"$@" ip link set lo up', "-", *ISOLATED]
    lacking = subprocess.run(probe, capture_output=True, text=True)
    if lacking.returncode != 0 or not find_spec("ray"):
        reason = f"needs ray, `ip` and a network namespace of its own {lacking.stderr.strip()}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def lay_out(folder, derive, write_imports):
    """Rank 0 is on both disks, and the others on one each."""
    files = derive(folder / "whole", RANKS)
    files[5].write_bytes(files[5].read_bytes()[:100])
    imports = sorted(Path(write_imports(folder / "imports")).iterdir())
    (folder / "local").mkdir()
    for disk in range(2):
        (folder / f"disk{disk}/trace").mkdir(parents=True)
        for file in [folder / "whole/job.txt", files[0], *files[disk::2]]:
            shutil.copy(file, folder / f"disk{disk}/trace")
        (folder / f"disk{disk}/same").mkdir()
        for at, file in enumerate(imports[disk::2]):
            shutil.copy(file, folder / f"disk{disk}/same/gpu{at}.json")
    return files


def run_cluster(folder):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as rays:
        environment = {**os.environ, **SETTINGS, "RAY_TMPDIR": rays}
        environment.pop("RAY_ADDRESS", None)
        script = Path(__file__).with_name("ray_cluster.py")
        subprocess.run(
            [*ISOLATED, sys.executable, script, folder], env=environment, check=True, timeout=900
        )
    return json.loads((folder / "results.json").read_text())


def tables_of(result):
    assert result["status"] == 0, result["stderr"]
    return json.loads(result["stdout"])


def error_of(result):
    assert (result["status"], result["stdout"]) == (1, "")
    return result["stderr"]


@pytest.mark.usefixtures("isolation")
def test_on_a_cluster_that_loses_its_workers(tracewick, tmp_path, derive, write_imports):
    files = lay_out(tmp_path, derive, write_imports)
    whole, imports = tracewick.json("report", "whole"), tracewick.json("report", "imports")
    assert [(row["rank"], row["name"]) for row in whole["stragglers"]] == [(LATE, "decode_images")]
    results = run_cluster(tmp_path)

    assert "no Ray cluster answers at 127.0.0.1:6379" in error_of(results["nobody"])
    assert "on every node of the Ray cluster" in error_of(results["nowhere"])
    assert "and this is 0.0.1. Install the same release" in error_of(results["other_release"])

    assert "one is started here" in results["started_here"]["stderr"]
    assert tables_of(results["started_here"]) == imports

    assert "lost the Ray node" in results["shared_killed"]["stderr"]
    assert tables_of(results["shared_killed"]) == whole

    crashes = tables_of(results["crashes"])
    assert [row["rank"] for row in crashes["processes"]] == [0, 2, 3]
    assert ["WorkerCrashedError" in row["error"] for row in crashes["unreadable"]] == [True]

    on_disks = tables_of(results["on_disks"])
    assert on_disks["unreadable"][0]["file"] == str(tmp_path / "local/trace" / files[5].name)
    on_disks["unreadable"][0]["file"] = str(files[5])
    assert on_disks == whole
    assert "the report lacks rank 5" in results["on_disks"]["stderr"]
    page = (tmp_path / "page.html").read_text()
    assert "the timeline and the flame graph show 8 of 23 processes" in page

    same_names = tables_of(results["same_names"])
    assert sorted(row["rank"] for row in same_names["processes"]) == [0, 1, 2, 3]
    # A process's id follows the order of the files, which have other names here.
    ids = {row["rank"]: row["process"] for row in same_names["processes"]}
    expected = [row | {"process": ids[row["rank"]]} for row in imports["stragglers"]]
    assert same_names["stragglers"] == expected

    # The first worker was gone by then, and the second took its disk with it.
    rest = tables_of(results["disk_killed"])
    lost = {Path(row["file"]).name for row in rest["unreadable"] if "was lost" in row["error"]}
    lost.discard("trace")  # The first one's disk, if Ray had not yet listed that node as dead.
    read = {files[row["rank"]].name for row in rest["processes"]}
    assert lost and read
    assert lost ^ read == {files[rank].name for rank in (0, *range(1, RANKS, 2)) if rank != 5}


def test_without_ray_it_says_how_to_install_it(tmp_path):
    script = "import sys, tracewick.cli; sys.modules['ray'] = None; tracewick.cli.main()"
    command = [sys.executable, "-c", script, "report", "--ray", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "--ray needs ray" in result.stderr and "'tracewick[ray]'" in result.stderr
