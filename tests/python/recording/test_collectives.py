"""Every way to call a collective is recorded once, alike on both ranks."""

import json
import os

import pytest

torch = pytest.importorskip("torch")

JOB = """
    import os, time, torch, tracewick
    import torch.distributed as dist
    import torch.distributed._functional_collectives as functional
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    def late():
        time.sleep(0.5 * rank)
        work = dist.all_reduce(torch.ones(3), async_op=True)
        time.sleep(0.1)
        work.wait()

    def sharded():
        model = torch.nn.Linear(4, 4, bias=False)
        fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
        model(torch.ones(4)).sum().backward()

    def compiled():
        summed = lambda x: functional.all_reduce(x, "sum", dist.group.WORLD) + 1
        assert torch.compile(summed, backend="aot_eager", fullgraph=True)(torch.ones(5))[0] == 3

    one, two = (lambda: torch.ones(1)), (lambda: torch.ones(2))
    FORMS = {
        "barrier": dist.barrier,
        "late": late,
        "broadcast": lambda: dist.broadcast(two(), 1),
        "reduce": lambda: dist.reduce(two(), 1),
        "all_gather": lambda: dist.all_gather([one(), one()], one()),
        "gather": lambda: dist.gather(one(), None if rank else [one(), one()], 0),
        "scatter": lambda: dist.scatter(one(), None if rank else [one(), one()], 0),
        "reduce_scatter": lambda: dist.reduce_scatter_tensor(one(), two()),
        "all_to_all": lambda: dist.all_to_all_single(two(), two()),
        "monitored": dist.monitored_barrier,
        "message": lambda: (dist.irecv if rank else dist.isend)(two(), 1 - rank, tag=7).wait(),
        "functional": lambda: functional.all_reduce(two(), "sum", dist.group.WORLD).wait(),
        "compiled": compiled,
        "sharded": sharded,
    }
    if torch.__version__ < "2.8":  # Its FSDP does not run on a CPU.
        del FORMS["sharded"]
    rank = int(os.fork() == 0)
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    for name, form in FORMS.items():
        with tracewick.phase(name):
            form()
    dist.barrier()
    os._exit(0 if rank else os.waitstatus_to_exitcode(os.wait()[1]))
"""
# Of rank 0: kind, bytes in, bytes out, peer.
EXPECTED = {
    "barrier": [("barrier", 0, 0, None)],
    "late": [("all_reduce", 12, 12, None)],
    "broadcast": [("broadcast", 8, 8, 1)],
    "reduce": [("reduce", 8, 8, 1)],
    "all_gather": [("all_gather", 4, 8, None)],
    "gather": [("gather", 4, 8, 0)],
    "scatter": [("scatter", 8, 4, 0)],
    "reduce_scatter": [("reduce_scatter", 8, 4, None)],
    "all_to_all": [("all_to_all", 8, 8, None)],
    "monitored": [("barrier", 0, 0, None)],
    "message": [("send", 8, 0, 1)],
    "functional": [("all_reduce", 8, 8, None)],
    "compiled": [("all_reduce", 20, 20, None)],
    "sharded": [("all_gather", 32, 64, None), ("reduce_scatter", 64, 32, None)],
}


def test_every_form_with_its_sizes_and_true_times(record, tracewick):
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    trace = record(JOB, "--include", "program.py", env=environment)
    tracewick("export", trace.folder, "--ranks", "0", "-o", "zero.json")
    calls = json.loads((tracewick.folder / "zero.json").read_text())["tracewickCollectives"]
    by_form = {
        phase["name"]: [
            call
            for call in calls
            if 0 <= call["call_ns"] - phase["start_ns"] < phase["duration_ns"]
        ]
        for phase in trace.report["phases"]
        if phase["rank"] == 0 and not phase["name"].endswith(" adapter")
    }
    keys = ("kind", "input_bytes", "output_bytes", "peer")
    described = {
        name: [tuple(call[key] for key in keys) for call in found]
        for name, found in by_form.items()
    }
    expected = {name: EXPECTED[name] for name in described}
    assert described == expected
    assert EXPECTED.keys() - described == ({"sharded"} if torch.__version__ < "2.8" else set())
    assert all(call["call_ns"] <= call["start_ns"] <= call["end_ns"] for call in calls[:-1])
    (late,) = by_form["late"]
    assert late["end_ns"] - late["return_ns"] > 0.2e9
    assert not trace.report["collective_mismatches"]
    assert [row["unmatched"] for row in trace.report["groups"]] == [0]
