import json
import subprocess
import sys

import pytest

# Markup, a terminal's escape, SQL and TeX.
ODD_NAME = "<img src=x onerror=alert(1)>\x1b[2J'); DROP VIEW slices; -- $x$ \u00e9"

# Forks two ranks after one import of torch. Rank 1 is late, and most of all in step 3.
JOB = """
import multiprocessing, time
import torch, torch.distributed as dist
import tracewick

def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def hiccup():
    time.sleep(1)

def read_loss(loss):
    return loss.item()

def main(rank):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    for step in range(5):
        with tracewick.span("work"):
            fib(17)
        if (rank, step) == (1, 3):
            hiccup()
        loss = torch.ones(4)
        dist.all_reduce(loss)
        tracewick.counter("loss", read_loss(loss.sum()) + step)
        tracewick.step()

ranks = [multiprocessing.get_context("fork").Process(target=main, args=(n,)) for n in range(2)]
for process in ranks:
    process.start()
for process in ranks:
    process.join()
"""


@pytest.fixture(scope="session")
def job(tmp_path_factory, tracewick_in):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.py").write_text(JOB)
    tracewick_in(folder)("run", "-o", "run.wick", "job.py")
    return folder / "run.wick"


@pytest.fixture
def odd_name():
    return ODD_NAME


@pytest.fixture
def small(tmp_path):
    """Two steps. The kernel is launched in the first and runs in the second."""

    def event(category, name, start, length, pid=100, tid=101, **arguments):
        times = {"ts": start, "dur": length}
        where = {"pid": pid, "tid": tid}
        return {"ph": "X", "cat": category, "name": name, **times, **where, "args": arguments}

    events = [
        event("user_annotation", "ProfilerStep#1", 0, 100),
        event("python_function", "a.py(7): main", 5, 90),
        event("cpu_op", "aten::mm", 10, 30, **{"Input Dims": [[2, 3], [3, 4]]}),
        event("cuda_runtime", "cudaLaunchKernel", 20, 5, correlation=9),
        event("user_annotation", "ProfilerStep#2", 100, 100),
        event("cpu_op", ODD_NAME, 110, 10),
        event("kernel", "gemm", 120, 50, pid=0, tid=7, device=0, stream=7, correlation=9),
    ]
    path = tmp_path / "small.json"
    path.write_text(json.dumps({"distributedInfo": {"rank": 2}, "traceEvents": events}))
    return path


@pytest.fixture
def python(tmp_path):
    def run(program, *arguments):
        command = [sys.executable, "-c", program, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run
