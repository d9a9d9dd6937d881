"""Plays jobs by the rules of threads, streams and collectives, and keeps what really happened.

Each writes the files that torch.profiler would leave. Times are microseconds.
"""

import json
import random
from collections import defaultdict
from dataclasses import dataclass

LOOP, GLOO_THREADS = 100, (110, 111)
COMPUTE, NCCL = 7, 20
START = 10_000_000
CALL = 2  # The length of a call to the GPU's runtime that does not wait.
RUN_BACKWARD = "<built-in method run_backward of torch._C._EngineBase object at 0x7f00>"
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class Player:
    """One process. Its host goes on at `now`, and each stream is busy until `free[stream]`."""

    def __init__(self, vendor="cuda", pid=100):
        self.api = {"cuda": "cuda", "rocm": "hip"}[vendor]
        self.pid, self.now, self.link, self.events = pid, START, 0, []
        self.free = defaultdict(int)
        self.waited_for_gpu = self.computed = 0

    def add(self, category, name, start, end, tid=LOOP, **args):
        where = {"pid": 0 if "stream" in args else self.pid, "tid": args.get("stream", tid)}
        event = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": end - start}
        self.events.append(event | where | {"args": args})

    def spend(self, category, name, length, **args):
        self.add(category, name, self.now, self.now + length, **args)
        self.now += length

    def python(self, name, length):
        self.spend("python_function", f"train.py(41): {name}", length)

    def operator(self, name, length):
        self.spend("cpu_op", name, length)

    def load(self, length):
        self.spend("user_annotation", LOADER, length)

    def end_step(self, number, start):
        self.add("user_annotation", f"ProfilerStep#{number}", start, self.now)

    def call(self, name, length=CALL):
        self.link += 1
        self.spend("cuda_runtime", self.api + name, length, correlation=self.link)
        return self.link

    def run(self, name, link, start, end, stream=COMPUTE, category="kernel"):
        self.add(category, name, start, end, correlation=link, device=0, stream=stream)
        self.free[stream] = end

    def kernel(self, name, length):
        link = self.call("LaunchKernel")
        start = max(self.now + CALL, self.free[COMPUTE])
        self.run(name, link, start, start + length)
        self.computed += length

    def wait(self, name="DeviceSynchronize"):
        length = max([self.now, *self.free.values()]) + CALL - self.now
        self.waited_for_gpu += length
        return self.call(name, length)

    def item(self):
        """CUDA waits in a call of its own, and ROCm in the copy."""
        start = self.now
        copy = max(start + 2 * CALL, self.free[COMPUTE])
        self.free[COMPUTE] = copy + CALL
        if self.api == "cuda":
            link = self.call("MemcpyAsync")
            self.wait("StreamSynchronize")
        else:
            link = self.wait("MemcpyWithStream")
        self.run("Memcpy DtoH (Device -> Host)", link, copy, copy + CALL, category="gpu_memcpy")
        self.add("cpu_op", "aten::item", start, self.now)

    def write(self, path, rank=None, size=None, offset=0):
        """Its clock is ahead by `offset`."""
        about = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": size}}
        events = [event | {"ts": event["ts"] + offset} for event in self.events]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"schemaVersion": 1, **about, "traceEvents": events}))
        return path


def write_ranks(folder, players, offsets=None):
    return [
        player.write(folder / f"{rank}.json", rank, len(players), (offsets or {}).get(rank, 0))
        for rank, player in enumerate(players)
    ]


def gloo_all_reduce(players, transfer, thread=GLOO_THREADS[0], lag=lambda: 0):
    """It does not block. Returns when each rank's thread took it up."""
    for player in players:
        player.operator("c10d::allreduce_", CALL)
    starts = [max(player.now, player.free[thread]) for player in players]
    for player, start in zip(players, starts, strict=True):
        player.free[thread] = end = max(starts) + transfer + lag()
        player.add("user_annotation", "gloo:all_reduce", start, end, thread)
    return starts


def nccl_all_reduce(players, transfer, lag=lambda: 0):
    """It queues behind the kernels launched so far. Returns when each rank's kernel started."""
    links = []
    for player in players:
        start = player.now
        links.append(player.call("LaunchKernel"))
        player.add("user_annotation", "nccl:all_reduce", start, player.now)
    starts = [max(one.now + CALL, one.free[COMPUTE], one.free[NCCL]) for one in players]
    for player, link, start in zip(players, links, starts, strict=True):
        end = max(starts) + transfer + lag()
        player.run("ncclDevKernel_AllReduce_Sum_f32_RING_LL", link, start, end, NCCL)
    return starts


@dataclass
class Ddp:
    """Each bucket is reduced while the backward pass goes on. One rank loses `delay` a step."""

    size: int
    late_rank: int
    buckets: int
    gap: int  # The work between one bucket and the next.
    delay: int
    late_bucket: int  # The delay comes before the work for this one.
    transfer: int = 20
    steps: int = 12

    def on_host(self):
        players = [Player() for _ in range(self.size)]
        for step in range(self.steps):
            start = players[0].now
            for bucket in range(self.buckets):
                if bucket == self.late_bucket:
                    players[self.late_rank].python("slow_part", self.delay)
                for player in players:
                    player.operator("autograd::engine::evaluate_function: MmBackward0", self.gap)
                gloo_all_reduce(players, self.transfer, GLOO_THREADS[bucket % len(GLOO_THREADS)])
            for player in players:
                player.now = max(player.free.values()) + CALL
                player.add("python_function", RUN_BACKWARD, start, player.now)
                player.operator("aten::add_", 100)
                player.end_step(step, start)
        return players

    def on_gpu(self, vendor="cuda", host_runs_ahead=False):
        players = [Player(vendor) for _ in range(self.size)]
        for step in range(self.steps):
            starts = [player.now for player in players]
            for bucket in range(self.buckets):
                if bucket == self.late_bucket:
                    players[self.late_rank].kernel("slow_kernel", self.delay)
                for player in players:
                    player.kernel("gemm", self.gap)
                nccl_all_reduce(players, self.transfer)
            for player, start in zip(players, starts, strict=True):
                player.call("StreamWaitEvent")
                player.free[COMPUTE] = player.free[NCCL]
                player.kernel("sgd", 100)
                if not host_runs_ahead or step == self.steps - 1:
                    player.wait()
                player.end_step(step, start)
        return players


@dataclass
class Training:
    """A loop of one process. Every `period` steps it does `extra` work, such as evaluation."""

    steps: int = 60
    work: int = 10_000
    loading: int = 0
    on_gpu: bool = False
    spread: float = 0.0  # Of each time, as a share of it.
    period: int = 10
    phase: int = 0
    extra: int = 0

    def has_extra(self, step):
        return self.extra > 0 and step % self.period == self.phase % self.period

    def play(self, seed=0):
        luck, player = random.Random(seed), Player()

        def about(length):
            return max(1, round(length * luck.gauss(1, self.spread)))

        for step in range(self.steps):
            start = player.now
            if self.loading:
                player.load(about(self.loading))
            player.python("prepare", about(self.work / 10))
            if self.on_gpu:
                player.kernel("gemm", about(self.work))
            else:
                player.operator("aten::mm", about(self.work))
            if self.has_extra(step):
                if self.on_gpu:
                    player.wait()
                player.python("evaluate", about(self.extra))
            if self.on_gpu and step == self.steps - 1:
                player.wait()
            player.end_step(step, start)
        return player
