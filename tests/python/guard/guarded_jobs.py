"""Real Gloo jobs, which mostly sleep, and so run side by side, forked after one import of torch.

`python guarded_jobs.py FOLDER [JOB...]` leaves JOB.RANK.json and JOB.RANK.log in FOLDER.
Set OMP_NUM_THREADS=1: after `set_num_threads` and a fork, torch's first backward can crash.
"""

import json
import os
import signal
import socket
import sys
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.fsdp import fully_shard

import tracewick
from tracewick.guard import groups

TIMEOUT = 4.0
CAP = 20
LONG = 1.75 * TIMEOUT
SET_UP = timedelta(seconds=120)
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

    def start(self, *more_groups):
        """Shortens the time-outs once every rank is ready, as starting may be slow."""
        if self.name != "quick":
            compile_for(0)  # The first after a fork is slow.
        self.report_ready()
        os.read(GATE[0], 1)
        dist.barrier()
        for group in (dist.group.WORLD, *more_groups):
            if isinstance(group, dist.ProcessGroup):
                dist.set_timeout(timedelta(seconds=TIMEOUT), group)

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


@job()
@job(guarded=(), name="recompile_stock")
@job(store="file", name="recompile_file_store")
def recompile(me):
    me.start()
    if me.rank == 1:
        time.sleep(1)  # Rank 0's collective is now in flight.
        compile_for(LONG)
    return attempt(all_reduce)


@job(size=3)
@job(size=3, guarded=(0,), name="hang_partly_guarded")
def hang(me):
    me.start()
    if me.rank == 1:
        time.sleep(1)
        return attempt(all_reduce)
    return me.fail_on_0()


@job(cap=3)
def stuck(me):
    me.start()
    if me.rank == 1:
        return compile_for(partial(me.wait_for, "over"))
    return me.fail_on_0()


@job(guarded=(0,))
@job(guarded=(), name="cache_hit_stock")
def cache_hit(me):
    """Only the extension can help, as the rank that is behind has no guard."""
    me.start()
    if me.rank == 0:
        compile_for(0, [("fx_graph", 3e9), ("fx_graph", 2e9), ("autograd", 6e9)])
        me.signal("loaded")
    else:
        me.wait_for("loaded")
        time.sleep(LONG)
    first = attempt(all_reduce)
    return {"first": first, "second": me.fail_on_0()}


@job()
def absurd_savings(me):
    me.start()
    for saving in (-3e9, 15e9 * 1e9, 15):
        compile_for(0, [("fx_graph", saving)])
    return me.fail_on_0()


def forms():
    """Rank 0 cannot finish any of these alone."""
    one, two = partial(torch.ones, 2), partial(torch.ones, 4)

    def pair():
        return [one(), one()]

    def on(rank):
        return pair() if dist.get_rank() == rank else None

    return {
        "all_reduce": all_reduce,
        "async": lambda g: [
            w.wait() for w in [dist.all_reduce(one(), group=g, async_op=True) for _ in range(5)]
        ],
        "future": lambda g: dist.all_reduce(one(), group=g, async_op=True).get_future().wait(),
        "sparse": lambda g: dist.all_reduce(one().to_sparse(), group=g),
        "all_reduce_coalesced": lambda g: g.allreduce_coalesced(pair()).wait(),
        "broadcast": lambda g: dist.broadcast(one(), 1, group=g),
        "reduce": lambda g: dist.reduce(one(), 0, group=g),
        "gather": lambda g: dist.gather(one(), on(0), 0, group=g),
        "scatter": lambda g: dist.scatter(one(), on(1), 1, group=g),
        "all_gather": lambda g: dist.all_gather(pair(), one(), group=g),
        "all_gather_into_tensor": lambda g: dist.all_gather_into_tensor(two(), one(), group=g),
        "all_gather_coalesced": lambda g: g.allgather_coalesced([[one()], [one()]], [one()]).wait(),
        "all_gather_into_tensor_coalesced": lambda g: g.allgather_into_tensor_coalesced(
            [two()], [one()]
        ).wait(),
        "all_gather_object": lambda g: dist.all_gather_object([None, None], "x", group=g),
        "reduce_scatter": lambda g: dist.reduce_scatter(one(), pair(), group=g),
        "reduce_scatter_tensor": lambda g: dist.reduce_scatter_tensor(one(), two(), group=g),
        "reduce_scatter_tensor_coalesced": lambda g: g.reduce_scatter_tensor_coalesced(
            pair(), [two(), two()]
        ).wait(),
        "all_to_all": lambda g: dist.all_to_all(pair(), pair(), group=g),
        "all_to_all_single": lambda g: dist.all_to_all_single(one(), one(), group=g),
        "barrier": lambda g: dist.barrier(group=g),
        "functional": lambda g: functional.all_reduce(one(), "sum", g).tolist(),
    }


def each_form(own_groups):
    with ThreadPoolExecutor(len(own_groups)) as pool:
        calls = [partial(forms()[name], group) for name, group in own_groups.items()]
        return dict(zip(own_groups, pool.map(attempt, calls), strict=True))


@job()
def forms_wait(me):
    own_groups = {name: dist.new_group(timeout=SET_UP) for name in forms()}
    me.start(*own_groups.values())
    if me.rank == 1:
        compile_for(LONG)
    return each_form(own_groups)


@job()
def forms_hang(me):
    own_groups = {name: dist.new_group(timeout=SET_UP) for name in forms()}
    me.start(*own_groups.values())
    results = {}
    me.fail_on_0(lambda: results.update(each_form(own_groups)))
    return results


@job()
def idle_after_forms(me):
    """Work that is finished, but that nobody has waited for, must not look like a hang."""
    me.start()
    for form in forms().values():
        form(dist.group.WORLD)
    received = torch.zeros(1)
    works = [dist.reduce_scatter_tensor(torch.ones(2), torch.ones(4), async_op=True)]
    if me.rank == 0:
        works += [dist.irecv(received, 1), dist.irecv(received, 1, tag=1)]
    time.sleep(LONG)
    if me.rank == 1:
        works += [dist.isend(torch.ones(1), 0), dist.isend(torch.ones(1), 0, tag=1)]
    for work in works:
        work.wait()
    return {**attempt(all_reduce), "received": received.item()}


@job()
def slow_callback(me):
    """It runs on Gloo's thread, after the collective."""
    me.start()
    time.sleep(me.rank)
    future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    return attempt(lambda: (future.then(lambda _: time.sleep(LONG)).wait(), all_reduce()))


@job(size=3)
def subgroups(me):
    """2 waits for 1, which waits for 0, which compiles."""
    first, second = (dist.new_group(ranks, timeout=SET_UP) for ranks in ([0, 1], [1, 2]))
    me.start(first, second)
    if me.rank == 0:
        compile_for(LONG)
    mine = [group for group in (first, second) if isinstance(group, dist.ProcessGroup)]
    return attempt(lambda: [all_reduce(group) for group in mine])


@job(size=3)
def outsider_compiles(me):
    pair = dist.new_group([0, 1], timeout=SET_UP, group_desc="pair")
    me.start(pair)
    if me.rank == 2:
        return compile_for(partial(me.wait_for, "over"))
    return me.fail_on_0(partial(all_reduce, pair))


@job()
def hang_beside_a_busy_group(me):
    busy = dist.new_group(timeout=SET_UP)
    me.start()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(me.fail_on_0)
        going = torch.ones(1)
        while going.item():
            time.sleep(0.05)
            going.fill_(not result.done())
            dist.broadcast(going, 0, group=busy)
    return result.result()


def train(me, model):
    model(torch.ones(4)).sum().backward()
    me.start()
    if me.rank == 1:
        compile_for(LONG)
    return attempt(lambda: model(torch.ones(4)).sum().backward())


@job()
def fsdp(me):
    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    return train(me, fully_shard(nn.Linear(4, 4), mesh=mesh))


def ddp_model():
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
    for _ in range(2):  # The second step rebuilds the buckets, with collectives of its own.
        model(torch.ones(4)).sum().backward()
    return model


@job()
def ddp(me):
    return train(me, ddp_model())


@job()
def ddp_hang(me):
    model = ddp_model()
    me.start()
    return me.fail_on_0(lambda: model(torch.ones(4)).sum().backward())


@job(size=4)
def staggered(me):
    """Gloo allows this, as no single wait is as long as the time-out."""
    me.start()
    time.sleep(me.rank * TIMEOUT / 2)
    parts = [torch.ones(1) for _ in range(me.size)] if me.rank == 0 else None
    return attempt(lambda: dist.gather(torch.ones(1), parts))


@job()
def long_transfer(me):
    """Rank 1 runs only in brief bursts, as if the network were slow."""
    tensor = torch.ones(16 << 20)
    me.signal(f"pid{me.rank}", str(os.getpid()))
    me.start()
    if me.rank == 1:
        work = dist.all_reduce(tensor, async_op=True)
        me.signal("sending")
        return attempt(work.wait)
    peer = int(me.wait_for("pid1"))
    me.wait_for("sending")

    def transfer():
        os.kill(peer, signal.SIGSTOP)
        work = dist.all_reduce(tensor, async_op=True)
        for _ in range(3):
            time.sleep(TIMEOUT / 2)
            summed = int(tensor[::4096].sum())
            os.kill(peer, signal.SIGCONT)
            while int(tensor[::4096].sum()) == summed and not work.is_completed():
                pass
            os.kill(peer, signal.SIGSTOP)
        os.kill(peer, signal.SIGCONT)
        work.wait()

    return {**attempt(transfer), "least": tensor.min().item()}


@job(store="own")
def recreated(me):
    for turn in range(3):
        address = f"tcp://127.0.0.1:{me.port}"
        dist.init_process_group("gloo", address, SET_UP, me.size, me.rank)
        for _ in range(2):
            group = dist.new_group()
            all_reduce(group)
            dist.destroy_process_group(group)
        del group
        if turn == 2:
            return recompile(me)
        time.sleep(turn / 2)  # With and without the guard's own connection.
        dist.barrier()
        dist.destroy_process_group()
        me.signal(f"closed{turn}{me.rank}")
        me.wait_for(f"closed{turn}{1 - me.rank}")
    return None


@job()
def destroyed_during_a_hang(me):
    held = [dist.new_group(timeout=SET_UP)]
    me.start(held[0])

    def abandon():
        work = dist.all_reduce(torch.ones(1), group=held[0], async_op=True)
        dist.destroy_process_group(held.pop())
        work.wait()

    return me.fail_on_0(abandon)


def interrupted(me, interruption):
    me.signal(f"pid{me.rank}", str(os.getpid()))
    me.start()
    if me.rank == 1:
        compile_for(lambda: (time.sleep(TIMEOUT + 1), os.kill(os.getpid(), interruption)))
        return None
    result = attempt(all_reduce)
    if interruption == signal.SIGSTOP:
        os.kill(int(me.wait_for("pid1")), signal.SIGKILL)
    return result


job(name="killed_compiling")(partial(interrupted, interruption=signal.SIGKILL))
job(name="stopped_compiling")(partial(interrupted, interruption=signal.SIGSTOP))


def without_store(me, interruption):
    """The last rank only serves the store. A healthy job must go on, and a hang must still fail."""
    timeout = {"timeout": SET_UP, "wait_for_workers": False}
    if me.rank == 2:
        _server = dist.TCPStore("127.0.0.1", me.port, 2, True, **timeout)
        me.signal("pid", str(os.getpid()))
        me.report_ready()
        return me.wait_for("never")
    server = int(me.wait_for("pid"))
    store = dist.TCPStore("127.0.0.1", me.port, 2, False, **timeout)
    dist.init_process_group("gloo", store=store, rank=me.rank, world_size=2, timeout=SET_UP)
    me.start()
    if me.rank == 0:
        os.kill(server, interruption)
        me.signal("lost")
        me.wait_for("compiled")
    else:
        me.wait_for("lost")
        compile_for(1)
        me.signal("compiled")
    results = {"healthy": attempt(all_reduce), "hang": me.fail_on_0()}
    if me.rank == 0:
        os.kill(server, signal.SIGKILL)
    return results


job(size=3, store="own", name="store_killed")(partial(without_store, interruption=signal.SIGKILL))
job(size=3, store="own", name="store_stopped")(partial(without_store, interruption=signal.SIGSTOP))


@job()
def own_timeouts(me):
    me.start()
    time.sleep(LONG * me.rank)
    longer = attempt(lambda: dist.barrier(timeout=timedelta(hours=2)))
    refused = attempt(lambda: dist.all_gather([torch.ones(1)], torch.ones(1)))
    all_reduce()
    seen = dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout.total_seconds()
    shorter = me.fail_on_0(lambda: dist.barrier(timeout=timedelta(seconds=1)))
    return {"longer": longer, "shorter": shorter, "refused": refused, "seen": seen}


@job(store="file")
def quick(me):
    """A file store grows with each write."""
    me.start()
    dist.set_timeout(timedelta(minutes=10))
    time.sleep(2)
    dist.barrier()
    before = (me.folder / "quick.store").stat().st_size
    for _ in range(100):
        all_reduce()
        time.sleep(0.01)
    return (me.folder / "quick.store").stat().st_size - before


@job()
def forks(me):
    me.start()
    if (child := os.fork()) == 0:
        compile_for(0, [("fx_graph", 9e9)])
        os._exit(0)
    return {**attempt(all_reduce), "child": os.waitpid(child, 0)[1]}


@job()
def recorded(me):
    with tracewick.trace(me.folder / f"recorded{me.rank}.wick", max_size="64K"):
        me.start()
        if me.rank == 0:
            compile_for(0, [("fx_graph", 1e9)])
            me.signal("loaded")
        else:
            compile_for(lambda: (me.wait_for("loaded"), time.sleep(LONG)))
        result = attempt(all_reduce)
        time.sleep(0.5)
        for _ in range(100_000):
            tracewick.instant("fills the ring")
    return result


def run_rank(me, body, is_guarded, cap, store):
    os.dup2(os.open(me.folder / f"{me.name}.{me.rank}.log", os.O_WRONLY | os.O_CREAT), 2)
    signal.alarm(200)
    if is_guarded:
        tracewick.guard_timeouts(cap=f"{cap}s")
    if store != "own":
        address = {
            "tcp": f"tcp://127.0.0.1:{me.port}",
            "file": f"file://{me.folder}/{me.name}.store",
        }
        dist.init_process_group("gloo", address[store], SET_UP, me.size, me.rank)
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


if __name__ == "__main__":
    main(*sys.argv[1:])
