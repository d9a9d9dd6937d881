"""Runs `report --ray` on a real cluster: a head without CPUs, and two workers.

usage: ray_cluster.py FOLDER   Leaves what each command gave in FOLDER/results.json.

It must be the first process of new network, mount and pid namespaces, so that Ray reaches nothing
but loopback and ends with it. Worker N sees FOLDER/diskN at FOLDER/local; all else is shared.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
# So that a dead node is noticed in seconds.
HEALTH = {"health_check_period_ms": 300, "health_check_initial_delay_ms": 0}


@contextlib.contextmanager
def mounted(disk):
    """The processes that start meanwhile keep the mount."""
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["mount", "--bind", disk, "local"], check=True)
    yield
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["umount", "local"], check=True)


def start_cluster():
    """Gives the pid of each worker node's raylet."""
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    cluster.add_node(
        num_cpus=0, gcs_server_port=6379, include_dashboard=False, _system_config=HEALTH, **NODE
    )
    raylets = []
    for disk in ("disk0", "disk1"):
        with mounted(disk):
            node = cluster.add_node(num_cpus=1, **NODE)
        raylets.append(node.all_processes["raylet"][0].process.pid)
    return raylets


def kill_tree(pid):
    children = [
        int(child)
        for listing in Path(f"/proc/{pid}/task").glob("*/children")
        for child in listing.read_text().split()
    ]
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    for child in children:
        with contextlib.suppress(OSError):
            kill_tree(child)


def report(*arguments):
    """In this process, which has paid for importing Ray already."""
    from tracewick.cli.report import main

    with (
        open("stdout", "w") as out,
        open("stderr", "w") as errors,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
    ):
        try:
            status = main(list(arguments))
        except SystemExit as ending:
            print(ending.code, file=sys.stderr)
            status = 1
    return {"status": status, **{name: Path(name).read_text() for name in ("stdout", "stderr")}}


@contextlib.contextmanager
def killed_midway(raylet):
    """As the third summary is joined."""
    from unittest import mock

    from tracewick import _core

    class Joiner(_core.Joiner):
        joined = 0

        def add(self, summary):
            self.joined += 1
            if self.joined == 3:
                kill_tree(raylet)
            return super().add(summary)

    with mock.patch.object(_core, "Joiner", Joiner):
        yield


def crashing_summarize(file, *number):
    """Kills its process: always for rank 1's file, and for rank 3's the first time."""
    from tracewick.report.ray import tasks

    mark = Path(os.environ["RAY_TMPDIR"], "crashed")
    if b"rank3." in file and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if b"rank1." in file:
        os.kill(os.getpid(), signal.SIGKILL)
    return tasks.summarize(file, *number)


def main():
    from unittest import mock

    from tracewick.report.ray import pool, tasks

    assert os.getpid() == 1
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    results = {"nobody": report("whole", "--ray", ADDRESS)}
    results["started_here"] = report("--ray", "imports", "--json")
    workers = start_cluster()
    results["on_disks"] = report("local/trace", "--ray", ADDRESS, "--json", "--html", "page.html")
    results["same_names"] = report("local/same", "--ray", "--json")
    results["nowhere"] = report("local/typo", "--ray", ADDRESS)
    with mock.patch.object(tasks, "summarize", crashing_summarize):
        results["crashes"] = report("imports", "--ray", ADDRESS, "--json")
    with mock.patch.object(tasks, "release", lambda: "0.0.1"):
        results["other_release"] = report("whole", "--ray", ADDRESS)
    with killed_midway(workers[0]), mock.patch.object(pool, "WINDOW", 5):
        results["shared_killed"] = report("whole", "--ray", ADDRESS, "--json")
    with killed_midway(workers[1]):
        results["disk_killed"] = report("local/trace", "--ray", ADDRESS, "--json")
    Path("results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
    os._exit(0)  # The kernel ends the cluster with us, sooner than Ray would.
