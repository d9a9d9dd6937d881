"""Plays an NCCL job, and writes the Kineto files that it would leave. Times are microseconds."""

import json

STREAM, NCCL_STREAM = 7, 20
KERNELS = {"all_reduce": "AllReduce", "broadcast": "Broadcast", "all_gather": "AllGather"}


class NcclJob:
    """`dialect` is how much the files say: `arguments`, `ranges` or `kernels`."""

    def __init__(self, size, dialect="arguments"):
        self.everyone = list(range(size))
        self.dialect = dialect
        self.now = [1000.0] * size
        self.events = [[] for _ in range(size)]
        self.groups = {tuple(self.everyone): 0}
        self.link = 0

    def host(self, rank, category, name, start, length, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 100, "tid": 100, "args": args}
        self.events[rank].append(event | {"ts": start, "dur": length})

    def kernel(self, rank, name, length, stream=STREAM, launch="cudaLaunchKernel"):
        """It starts 3 us after its launch, and the host waits for it."""
        self.link += 1
        start = self.now[rank]
        self.host(rank, "cuda_runtime", launch, start + 1, 1, correlation=self.link)
        self.host(rank, "kernel", name, start + 3, length, correlation=self.link, device=0)
        self.events[rank][-1] |= {"pid": 0, "tid": stream}
        self.now[rank] += 3 + length

    def python(self, rank, name, length):
        self.host(rank, "python_function", f"train.py(41): {name}", self.now[rank], length)
        self.now[rank] += length

    def steps(self, count):
        for number in range(count):
            starts = list(self.now)
            yield number
            for rank, start in enumerate(starts):
                name = f"ProfilerStep#{number}"
                self.host(rank, "user_annotation", name, start, self.now[rank] - start)

    def call(self, rank, kind, floats, ranks, suffix="", **more):
        if self.dialect != "kernels":
            shapes = {"Input Dims": [[floats]], "Input type": ["float"]}
            self.host(rank, "user_annotation", f"nccl:{kind}{suffix}", self.now[rank], 2, **shapes)
        if self.dialect == "arguments":
            args = {
                "Collective name": kind.replace("_", ""),
                "dtype": "Float",
                "In msg nelems": floats,
                "Out msg nelems": floats * (len(ranks) if kind == "all_gather" else 1),
                "Process Group Name": str(self.groups.setdefault(tuple(ranks), len(self.groups))),
                "Process Group Ranks": str(ranks) if len(ranks) < 30 else "[0, 1, ..., 9]",
            }
            self.host(rank, "cpu_op", "record_param_comms", self.now[rank], 3, **args, **more)

    def collective(
        self, kind="all_reduce", floats=1000, ranks=None, odd=None, transfer=100, **more
    ):
        """`odd` gives some ranks another kind and size."""
        ranks = ranks or self.everyone
        last = max(self.now[rank] for rank in ranks)
        for rank in ranks:
            own_kind, own_floats = (odd or {}).get(rank, (kind, floats))
            self.call(rank, own_kind, own_floats, ranks, **more)
            name = f"ncclDevKernel_{KERNELS[own_kind]}_RING_LL"
            self.kernel(rank, name, last - self.now[rank] + transfer, NCCL_STREAM)

    def write(self, folder, clocks=None):
        """`clocks` gives some ranks an offset and a drift."""
        folder.mkdir(exist_ok=True)
        for rank, events in enumerate(self.events):
            offset, drift = (clocks or {}).get(rank, (0, 0))
            rate = 1 + drift
            moved = [e | {"ts": e["ts"] * rate + offset, "dur": e["dur"] * rate} for e in events]
            info = {"rank": rank, "world_size": len(self.everyone)}
            info["pg_config"] = [
                {"pg_name": str(name), "ranks": ranks}
                for ranks, name in self.groups.items()
                if rank in ranks
            ]
            document = {"distributedInfo": info, "traceEvents": moved}
            (folder / f"rank{rank}.json").write_text(json.dumps(document))
        return folder
