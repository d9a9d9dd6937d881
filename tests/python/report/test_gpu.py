import pytest
from gpu_trace import AUTOGRAD, LOOP, US, GpuTrace, microseconds, path_parts

CAUSES = ("idle_host", "idle_sync", "idle_launch", "idle_queued", "idle_unknown")


@pytest.fixture
def trace():
    return GpuTrace()


def gpu_times(rows, key="gpu_ns"):
    return {row["name"]: row[key] / US for row in rows if row[key]}


def test_times_are_unions_over_streams(tracewick, trace):
    trace.device("gemm", 0, 40)
    trace.device("gemm", 20, 50, stream=8)
    trace.device("ncclDevKernel_AllReduce", 30, 70, stream=9)
    trace.device("Memcpy HtoD (Pinned -> Device)", 60, 80, category="gpu_memcpy", bytes=40_000)
    trace.device("Memset (Device)", 90, 100, category="gpu_memset")
    trace.device("phase", 0, 500, category="gpu_user_annotation")
    report = trace.report(tracewick)
    [gpu] = report["gpu"]
    assert microseconds(gpu, "span", "busy", "idle", "idle_unknown") == (100, 90, 10, 10)
    assert microseconds(gpu, "compute", "comm", "exposed_comm") == (50, 40, 20)
    assert microseconds(gpu, "copy", "exposed_copy") == (30, 20)
    assert (gpu["kernels"], gpu["missing_launches"]) == (3, 5)
    assert [(row["bytes"], row["bytes_per_second"]) for row in report["gpu_copies"]] == [
        (40_000, 2e9),
        (None, None),
    ]
    classes = [(row["class"], *microseconds(row, "total", "max")) for row in report["kernels"]]
    assert classes == [("matmul", 70, 40), ("communication", 40, 40)]


def test_ties_and_overlaps_are_counted_and_no_time_twice(tracewick, trace):
    trace.host("cpu_op", "aten::mm", 0, 9)
    for launched, start, end in ((0, 10, 20), (2, 20, 30), (4, 30.001, 40), (6, 38, 50)):
        trace.kernel("gemm", launched, start, end)
    report = trace.report(tracewick)
    [gpu] = report["gpu"]
    assert (gpu["ties"], gpu["near_ties"], gpu["overlaps"]) == (1, 1, 1)
    assert gpu["busy_ns"] == report["operators"][0]["gpu_ns"] == 39_999
    assert report["kernels"][0]["total_ns"] == 41_999
    assert path_parts(report["critical_path"][0])["compute"] == 39.999


def test_each_idle_moment_has_one_cause_and_its_host_code(tracewick, trace):
    trace.host("python_function", "main.py(3): train", 0, 400)
    trace.kernel("a", 0, 5, 20)
    trace.kernel("b", 2, 23, 50)  # Queued: 3.
    trace.host("cpu_op", "aten::item", 10, 52)
    trace.call("cudaStreamSynchronize", 10, 52)  # Waits for 40, so answers for as much.
    trace.host("python_function", "data.py(9): augment", 100, 190)
    trace.kernel("c", 200, 207, 210)  # Late by 151, then 6 on its way.
    trace.device("d", 230, 240)  # Unknown: 20.
    report = trace.report(tracewick)
    assert microseconds(report["gpu"][0], *CAUSES) == (111, 40, 6, 3, 20)
    assert [
        (row["cause"], row["name"], row["caller"], row["total_ns"] / US, row["gaps"])
        for row in report["gpu_idle"][:3]
    ] == [
        ("host", "augment (data.py:9)", "augment (data.py:9)", 90, 1),
        ("sync", "aten::item", "train (main.py:3)", 40, 1),
        ("host", "train (main.py:3)", "train (main.py:3)", 20, 1),
    ]


def test_gpu_time_goes_to_operator_shape_module_and_annotation(tracewick, trace):
    trace.host("user_annotation", "train", 0, 100)
    trace.host("python_function", "nn.Module: Net_0", 1, 40)
    trace.host("python_function", "nn.Module: Linear_0", 2, 20)
    trace.host("cpu_op", "aten::linear", 3, 19)
    trace.host("cpu_op", "aten::mm", 4, 18, **{"Input Dims": [[2, 3]], "Input type": ["float"]})
    trace.kernel("gemm", 5, 200, 210)
    trace.host("cpu_op", "triton_poi_0", 25, 30)
    trace.device(
        "triton_poi_0", 210, 213, trace.call("cuLaunchKernel", 26, 27, LOOP, "cuda_driver")
    )
    trace.host("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 50, 60, AUTOGRAD)
    trace.host("cpu_op", "aten::mm", 51, 59, AUTOGRAD)
    trace.kernel("gemm", 52, 213, 233, tid=AUTOGRAD)
    trace.host("cpu_op", "replay", 110, 120)
    graph = trace.call("hipGraphLaunch", 111, 119)
    trace.device("first", 233, 234, graph)
    trace.device("second", 234, 236, graph)
    report = trace.report(tracewick)
    assert gpu_times(report["operators"]) == {"aten::mm": 30, "triton_poi_0": 3, "replay": 3}
    assert gpu_times(report["annotations"]) == {"train": 33}
    assert gpu_times(report["gpu_modules"]) == {"Net_0": 13, "Linear_0": 10}
    assert gpu_times(report["gpu_modules"], "self_gpu_ns") == {"Net_0": 3, "Linear_0": 10}
    assert report["gpu_shapes"] == [
        {"operator": "aten::mm", "input_dims": "[[2,3]]", "input_types": '["float"]', "gpu_ns": 1e4}
    ]
    [gpu] = report["gpu"]
    assert (gpu["queue_depth_max"], gpu["launch_delay_p50_ns"]) == (5, 160 * US)


def test_a_step_lasts_until_the_gpu_has_caught_up(tracewick, trace):
    for step in range(3):
        trace.step(step, 10 * step, 10 * step + 10)
        trace.kernel("gemm", 10 * step + 1, 5 + 100 * step, 105 + 100 * step)
    report = trace.report(tracewick)
    rows = [(row["kernels"], *microseconds(row, "span", "busy")) for row in report["gpu_steps"]]
    assert rows == [(1, 105, 100), (1, 100, 100), (1, 100, 100)]
    assert [path_parts(row) for row in report["critical_path"]] == [
        {"python": 1, "operator": 1, "launch": 3, "compute": 100},
        {"compute": 100},
        {"compute": 100},
    ]


def test_work_left_over_from_before_the_trace_is_in_no_step(tracewick, trace):
    trace.step(0, 0, 10)
    trace.device("old", 2, 50)
    trace.device("old", 50, 90)
    trace.kernel("new", 5, 90, 100)
    [step] = trace.report(tracewick)["gpu_steps"]
    assert (step["kernels"], *microseconds(step, "span", "busy")) == (1, 10, 10)


def test_critical_path_crosses_python_threads_streams_and_syncs(tracewick, trace):
    trace.step(0, 0, 300)
    trace.host("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter", 0, 30)
    trace.host("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 40, 70, AUTOGRAD)
    trace.kernel("gemm", 50, 55, 100, tid=AUTOGRAD)
    trace.call("cudaStreamWaitEvent", 60, 61, AUTOGRAD)
    trace.kernel("ncclKernel", 62, 102, 200, stream=9, tid=AUTOGRAD)
    trace.kernel("hidden", 75, 100, 150)
    trace.call("cudaDeviceSynchronize", 80, 204)
    [path] = trace.report(tracewick)["critical_path"]
    assert path_parts(path) == {
        "data": 30,
        "python": 10 + 96,
        "operator": 11,
        "launch": 4,
        "compute": 45,
        "queued": 2,
        "comm": 98,
        "sync": 4,
    }


def test_sync_notes_name_the_stream_that_was_awaited(tracewick, trace):
    trace.step(0, 0, 200)
    trace.kernel("awaited", 0, 5, 100)
    record = trace.call("cudaEventRecord", 2, 3)
    trace.kernel("nccl_bystander", 4, 9, 101, stream=8)
    wait = trace.call("cudaStreamWaitEvent", 6, 7)
    note = {"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": record}
    trace.device("Stream Wait Event", 6, 7, wait, 9, "cuda_sync", **note)
    trace.kernel("waiting", 8, 103, 150, stream=9)
    trace.kernel("nccl_bystander", 10, 101, 151, stream=8)
    sync = trace.call("cudaStreamSynchronize", 20, 152)
    trace.device("Stream Sync", 20, 152, sync, 9, "cuda_sync", cuda_sync_kind="Stream Sync")
    [path] = trace.report(tracewick)["critical_path"]
    assert path_parts(path) == {
        "operator": 1,
        "launch": 4,
        "compute": 142,
        "queued": 3,
        "sync": 2,
        "python": 48,
    }


def test_a_copy_to_pageable_memory_is_a_sync(tracewick, trace):
    trace.kernel("gemm", 0, 5, 100)
    trace.host("cpu_op", "aten::to", 9, 112)
    link = trace.call("cudaMemcpyAsync", 10, 111)
    trace.device("Memcpy DtoH (Device -> Pageable)", 100, 110, link, category="gpu_memcpy")
    trace.kernel("gemm", 140, 140, 150)
    [row] = trace.report(tracewick)["gpu_idle"]
    assert (row["cause"], row["name"], row["total_ns"]) == ("sync", "aten::to", 30 * US)


def test_a_sync_waits_for_work_whose_launch_was_lost(tracewick, trace):
    trace.step(0, 0, 100)
    trace.kernel("gemm", 0, 1, 40)
    trace.call("hipDeviceSynchronize", 10, 100)
    trace.device("gemm", 41, 98)
    [path] = trace.report(tracewick)["critical_path"]
    assert path_parts(path) == {"operator": 1, "compute": 96, "queued": 1, "sync": 2}


def test_waiting_behind_unrecorded_work_is_not_launch_latency(tracewick, trace):
    trace.step(0, 0, 100)
    trace.kernel("gemm", 0, 50_001, 50_011)
    report = trace.report(tracewick)
    assert path_parts(report["critical_path"][0])["unknown"] == 50_000
    assert report["findings"] == []


def test_a_long_wait_between_streams_is_found_without_its_call(tracewick, trace):
    trace.kernel("gemm", 0, 1, 5000)
    trace.kernel("ncclKernel", 2, 5002, 6000, stream=9)
    [path] = trace.report(tracewick)["critical_path"]
    assert path_parts(path) == {"operator": 1, "compute": 4999, "queued": 2, "comm": 998}


def test_peak_memory(tracewick, trace):
    trace.kernel("gemm", 0, 5, 10)
    for time, held in ((1, 512), (2, 4096), (3, 1024)):
        args = {"Device Type": 1, "Device Id": 0, "Total Allocated": held, "Bytes": 1}
        sample = {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "args": args}
        trace.events.append(sample | {"pid": LOOP, "tid": LOOP, "ts": time})
    [peak] = trace.report(tracewick)["memory"]
    assert (peak["device"], peak["peak_bytes"], peak["peak_at_ns"]) == ("cuda:0", 4096, 2 * US)


def test_without_a_gpu_the_tables_are_empty_and_the_text_is_silent(tracewick, trace):
    trace.host("cpu_op", "aten::add", 0, 10)
    report = trace.report(tracewick)
    for table in ("gpu", "gpu_steps", "gpu_idle", "critical_path", "kernels", "memory", "findings"):
        assert report[table] == []
    assert "GPU" not in tracewick("report", trace.write(tracewick.folder)).stdout


def test_steps_whose_work_never_ran_are_left_out(tracewick, trace):
    """The host has issued eight steps when a kernel of the sixth asserts."""
    for step in range(8):
        trace.host("user_annotation", "Optimizer.step#SGD.step", 10 * step + 8, 10 * step + 10)
        if step <= 5:
            end = 100 * step + (110 if step < 5 else 11)
            trace.kernel("gemm", 10 * step + 1, 100 * step + 10, end)
    report = trace.report(tracewick)
    assert [row["step"] for row in report["steps"]] == [0, 1, 2, 3, 4]
    assert report["loops"][0]["mean_ns"] == 100 * US
