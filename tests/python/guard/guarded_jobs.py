"""Real Gloo jobs that compile, hang or lose their store, with and without the guard.

`python guarded_jobs.py FOLDER [JOB...]` leaves JOB.RANK.json and JOB.RANK.log in FOLDER.
Set OMP_NUM_THREADS=1: after `set_num_threads` and a fork, torch's first backward can crash.
"""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import torch
import torch.distributed as dist
from collective_forms import forms
from side_by_side import (
    GROUP_TIMEOUT,
    SET_UP,
    TIMEOUT,
    all_reduce,
    attempt,
    compile_for,
    job,
    main,
    set_timeout,
)
from torch import nn
from torch.distributed.fsdp import fully_shard

import tracewick

LONG = 1.75 * TIMEOUT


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


@job()
def reduce_scatter_hang(me):
    me.start()
    return me.fail_on_0(lambda: dist.reduce_scatter_tensor(torch.ones(2), torch.ones(4)))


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
def nccl_fudge(me):
    me.start()
    added = []
    dist.distributed_c10d._add_ephemeral_timeout_for_all_pgs = added.append
    for saving in (10e9, 19e9, 1e18, -1e9):
        compile_for(0, [("fx_graph", saving)])
    return [duration.total_seconds() for duration in added]


@job()
def absurd_savings(me):
    me.start()
    for saving in (-3e9, 15e9 * 1e9, 15):
        compile_for(0, [("fx_graph", saving)])
    return me.fail_on_0()


def each_form(own_groups):
    with ThreadPoolExecutor(len(own_groups)) as pool:
        calls = [partial(forms()[name], group) for name, group in own_groups.items()]
        return dict(zip(own_groups, pool.map(attempt, calls), strict=True))


@job()
def forms_wait(me):
    own_groups = {name: dist.new_group(timeout=GROUP_TIMEOUT) for name in forms()}
    me.start(*own_groups.values())
    if me.rank == 1:
        compile_for(LONG)
    return each_form(own_groups)


@job()
def forms_hang(me):
    own_groups = {name: dist.new_group(timeout=GROUP_TIMEOUT) for name in forms()}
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


def sleep_in_callbacks(me, count, seconds):
    """Each keeps one of Gloo's two threads. Rank 1 lets the work end only once it has its own."""
    if me.rank == 1:
        me.wait_for(f"attached{count}")
    for _ in range(count):
        future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
        if me.rank == 0:
            future.then(lambda _: time.sleep(seconds))
    if me.rank == 0:
        me.signal(f"attached{count}")


@job()
def behind_callbacks(me):
    me.start()
    if me.rank == 1:
        set_timeout(60)
    sleep_in_callbacks(me, 2, LONG)
    return attempt(all_reduce)


@job()
def hang_beside_a_callback(me):
    me.start()
    sleep_in_callbacks(me, 2, 0)
    all_reduce()
    sleep_in_callbacks(me, 1, 3 * TIMEOUT)
    return me.fail_on_0()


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
    busy = dist.new_group(timeout=GROUP_TIMEOUT)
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
    held = [dist.new_group(timeout=GROUP_TIMEOUT)]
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


def barrier_within(timeout):
    options = dist.BarrierOptions()
    options.timeout, options.device = timeout, torch.device("cpu")
    dist.group.WORLD.barrier(options).wait()


@job()
def own_reduce_scatter(me):
    me.start()
    time.sleep(LONG * me.rank)
    options = dist.ReduceScatterOptions()
    options.timeout = timedelta(hours=2)
    work = dist.group.WORLD.reduce_scatter([torch.ones(1)], [[torch.ones(1)] * 2], options)
    return attempt(work.wait)


@job()
def own_timeouts(me):
    me.start()
    time.sleep(LONG * me.rank)
    longer = attempt(lambda: barrier_within(timedelta(hours=2)))
    refused = attempt(lambda: dist.all_gather([torch.ones(1)], torch.ones(1)))
    all_reduce()
    seen = dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout.total_seconds()
    shorter = me.fail_on_0(lambda: barrier_within(timedelta(seconds=1)))
    return {"longer": longer, "shorter": shorter, "refused": refused, "seen": seen}


@job(store="file")
def quick(me):
    """A file store grows with each write."""
    me.start()
    set_timeout(600)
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


@job()
def inference(me):
    """Its tensors skip most of the dispatcher."""
    me.start()
    if me.rank == 1:
        compile_for(LONG)
    with torch.inference_mode():
        return attempt(all_reduce)


def with_recording(me, guard_first):
    if guard_first:
        tracewick.guard_timeouts()
    with tracewick.trace(me.folder / f"{me.name}{me.rank}.wick"):
        tracewick.guard_timeouts()
        me.start()
        if me.rank == 1:
            compile_for(LONG)
        result = attempt(all_reduce)
        dist.broadcast(torch.ones(1), 0)
        dist.reduce_scatter_tensor(torch.ones(2), torch.ones(4))
    return result


job(guarded=(), name="guard_first")(partial(with_recording, guard_first=True))
job(guarded=(), name="recording_first")(partial(with_recording, guard_first=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
