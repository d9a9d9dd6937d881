"""Writes small Kineto traces by hand. Times are microseconds."""

import json

LOOP, AUTOGRAD = 100, 101
US = 1000


class GpuTrace:
    def __init__(self, rank=0):
        self.rank = rank
        self.events = []
        self.last_link = 0

    def host(self, category, name, start, end, tid=LOOP, **args):
        self._add(category, name, start, end, LOOP, tid, args)

    def step(self, number, start, end):
        self.host("user_annotation", f"ProfilerStep#{number}", start, end)

    def call(self, name, start, end, tid=LOOP, category="cuda_runtime"):
        """Returns the call's link."""
        self.last_link += 1
        self.host(category, name, start, end, tid, correlation=self.last_link)
        return self.last_link

    def device(self, name, start, end, link=0, stream=7, category="kernel", **args):
        args |= {"correlation": link, "device": 0, "stream": stream}
        self._add(category, name, start, end, 0, stream, args)

    def kernel(self, name, launched, start, end, stream=7, tid=LOOP):
        """With a launch call that takes 1 us."""
        link = self.call("cudaLaunchKernel", launched, launched + 1, tid)
        self.device(name, start, end, link, stream)

    def _add(self, category, name, start, end, pid, tid, args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "args": args}
        self.events.append(event | {"ts": start, "dur": round(end - start, 3)})

    def write(self, folder):
        path = folder / f"rank{self.rank}.json"
        info = {"rank": self.rank}
        path.write_text(json.dumps({"distributedInfo": info, "traceEvents": self.events}))
        return path

    def report(self, tracewick):
        return tracewick.json("report", self.write(tracewick.folder))


def microseconds(row, *keys):
    return tuple(row[f"{key}_ns"] / US for key in keys)


def path_parts(row):
    """The parts of a `critical_path` row that are not zero."""
    parts = (key for key in row if key.endswith("_ns") and key not in ("start_ns", "duration_ns"))
    return {key.removesuffix("_ns"): row[key] / US for key in parts if row[key]}
