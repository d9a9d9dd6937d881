"""Runs jobs that mostly sleep all at once, forked after one import of torch."""

import json
import os
import signal
import socket
import time
import traceback
import warnings
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import tracewick
from tracewick.job.guard import groups
from tracewick.job.hooks import adapters

TIMEOUT = 4.0
CAP = 20
SET_UP = timedelta(seconds=120)
# Before this release, Gloo keeps the time-out that a group was made with.
CAN_SHORTEN = groups.RELEASE >= (2, 9)
GROUP_TIMEOUT = SET_UP if CAN_SHORTEN else timedelta(seconds=TIMEOUT)
JOBS = {}
# Reading blocks until every rank of every job has closed the other end, or died.
GATE = []


def job(size=2, guarded=None, cap=CAP, store="tcp", name=None):
    """`guarded` lists the ranks that have the guard; by default all."""

    def register(body):
        ranks = range(size) if guarded is None else guarded
        JOBS[name or body.__name__] = (body, size, ranks, cap, store)
        return body

    return register


def set_timeout(seconds, group=None):
    group = group or dist.group.WORLD
    group._get_backend(torch.device("cpu"))._set_default_timeout(timedelta(seconds=seconds))


def compile_for(seconds, saved=()):
    """A real compilation, of a fixed length. `saved` are cache hits, announced as torch does."""

    def backend(graph, _):
        logger = torch._dynamo.utils.get_chromium_event_logger()
        for cache, nanoseconds in saved:
            logger.log_instant_event(f"{cache}_cache_hit", 0, {"time_saved_ns": nanoseconds})
        seconds() if callable(seconds) else time.sleep(seconds)
        return graph.forward

    def step(x):
        return x + 1

    torch.compile(step, backend=backend)(torch.ones(2))


def attempt(action):
    start = time.monotonic()
    try:
        action()
        error = None
    except Exception as failure:
        error = str(failure)
    return {"error": error, "seconds": time.monotonic() - start}


class Rank:
    def __init__(self, folder, name, rank, size, port):
        self.folder, self.name, self.rank, self.size, self.port = folder, name, rank, size, port

    def signal(self, event, text=""):
        scratch = self.folder / f"{self.name}.{event}.{self.rank}.new"
        scratch.write_text(text)
        scratch.rename(self.folder / f"{self.name}.{event}")

    def wait_for(self, event):
        path = self.folder / f"{self.name}.{event}"
        deadline = time.monotonic() + 100
        while not path.exists():
            assert time.monotonic() < deadline, event
            time.sleep(0.1)
        return path.read_text()

    def report_ready(self):
        os.close(GATE[1])

    def wait_until_all_are_ready(self):
        if self.name != "quick":
            compile_for(0)  # The first after a fork is slow.
        self.report_ready()
        os.read(GATE[0], 1)

    def start(self, *more_groups):
        """Shortens the time-outs once every rank is ready, as starting may be slow."""
        if not CAN_SHORTEN:
            dist.barrier()
            return
        self.wait_until_all_are_ready()
        dist.barrier()
        for group in (dist.group.WORLD, *more_groups):
            if isinstance(group, dist.ProcessGroup):
                set_timeout(TIMEOUT, group)

    def fail_on_0(self, action=None):
        """The other ranks stay away until rank 0 has given up."""
        if self.rank > 0:
            return self.wait_for("over")
        result = attempt(action or all_reduce)
        self.signal("over")
        return result


def all_reduce(group=None):
    tensor = torch.ones(1)
    dist.all_reduce(tensor, group=group)
    assert tensor.item() == dist.get_world_size(group)


def run_rank(me, body, is_guarded, cap, store):
    os.dup2(os.open(me.folder / f"{me.name}.{me.rank}.log", os.O_WRONLY | os.O_CREAT), 2)
    signal.alarm(200)
    if is_guarded:
        tracewick.guard_timeouts(cap=f"{cap}s")
    if not CAN_SHORTEN:
        me.wait_until_all_are_ready()
        store = "file"  # Connecting to a TCP store can take longer than the short time-out.
    if store != "own":
        address = {
            "tcp": f"tcp://127.0.0.1:{me.port}",
            "file": f"file://{me.folder}/{me.name}.store",
        }
        dist.init_process_group("gloo", address[store], GROUP_TIMEOUT, me.size, me.rank)
    (me.folder / f"{me.name}.{me.rank}.json").write_text(json.dumps(body(me)))
    if me.rank == 0 and store == "tcp":
        time.sleep(1)  # It serves the store.


def main(folder, *chosen):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore")
    for name in JOBS.keys() - set(chosen or JOBS):
        del JOBS[name]
    groups.load()
    compile_for(0)  # Imports the compiler once.
    with tracewick.trace(Path(folder, "builds-adapters.wick")):
        pass
    adapters.load("collectives")
    GATE.extend(os.pipe())
    children, reserved = [], []
    for name, (body, size, guarded, cap, store) in JOBS.items():
        # Bound but not listening, which keeps the port from other programs but not from the store.
        reserved.append(socket.socket())
        reserved[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved[-1].bind(("127.0.0.1", 0))
        for rank in range(size):
            if child := os.fork():
                children.append(child)
                continue
            try:
                me = Rank(Path(folder), name, rank, size, reserved[-1].getsockname()[1])
                run_rank(me, body, rank in guarded, cap, store)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
    os.close(GATE[1])
    for child in children:
        os.waitpid(child, 0)
