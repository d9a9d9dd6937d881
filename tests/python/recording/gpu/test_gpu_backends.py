"""What every back end must do, through dlopen and its vendor's fake."""

import json
import signal

import pytest
from rows import kernel_calls

ALL = ("cupti12", "cupti13", "roctracer", "rocprofiler")
VENDORS = ALL[1:]


@pytest.mark.parametrize("name", ALL)
def test_work_is_linked_to_the_code_that_launched_it(play, name):
    trace = play(
        name,
        """
        def forward():
            gpu.call("GetDevice")
            gpu.kernel("_Z4gemmIfEvPT_i", duration=123_457)
        def replay():
            gpu.call("GraphLaunch", lambda now: [
                work("node", now + 2000, now + 3000, stream=9),
                work("node", now + 3000, now + 4000, stream=9),  # A tie,
                work("node", now + 3973, now + 5000, stream=9),  # and an overlap.
            ])
        with tracewick.span("step"):
            forward()
            gpu.call("MemcpyAsync", lambda now: [work("", now, now + 1000, TO_HOST, size=4096)])
        time.sleep(0.25)  # Other buffers, and later clock samples.
        thread = threading.Thread(target=replay)
        thread.start()
        thread.join()
        gpu.kernel("f", after=200 * MS)  # Still queued at the exit.
        """,
    )
    assert trace.losses == {}
    gemm = "void gemm<float>(float*, int)"
    assert kernel_calls(trace) == {gemm: 1, "node": 3, "f": 1}
    [device] = trace.report["gpu"]
    assert [device[key] for key in ("device", "ties", "overlaps")] == [1, 1, 1]
    assert device["missing_launches"] == 0
    [step] = [row for row in trace.report["annotations"] if row["name"] == "step"]
    assert 123_457 <= step["gpu_ns"] <= 124_457
    [copy] = trace.report["gpu_copies"]
    assert (copy["name"][:11], copy["bytes"], copy["total_ns"]) == ("Memcpy DtoH", 4096, 1000)

    prefix = "cuda" if "cupti" in name else "hip"
    calls = [item for item in trace.slices if item.category.startswith("cuda_")]
    assert sorted(call.name.removeprefix(prefix) for call in calls) == [
        *("GraphLaunch", "LaunchKernel", "LaunchKernel", "MemcpyAsync")
    ]
    launch_of = {call.args["correlation"]: call for call in calls}
    kernel = trace.only(gemm)
    launch = launch_of[kernel.args["correlation"]]
    assert launch.callers[-3:] == ["forward", "Gpu.kernel", "Gpu.call"]
    assert (kernel.start - launch.start, kernel.end - kernel.start) == (5000, 123_457)
    if name != "roctracer":
        assert (kernel.args["grid"], kernel.args["block"]) == ([4, 2, 1], [128, 1, 1])
        assert kernel.args["shared memory"] == 48
    nodes = trace.named("node")
    assert {launch_of[node.args["correlation"]].callers[-2] for node in nodes} == {"replay"}
    assert {node.args["stream"] for node in nodes} - {kernel.args["stream"]}


@pytest.mark.parametrize("name", VENDORS)
def test_every_odd_record_is_counted(play, name):
    trace = play(
        name,
        """
        gpu.kernel("good")
        gpu.call("LaunchKernel", lambda now: [work("early", now - 900, now + 900)])
        gpu.call("LaunchKernel", lambda now: [work("zero", 0, 0)])
        gpu.call("LaunchKernel", lambda now: [work("inverted", now - 100, now - 200)])
        gpu.call("LaunchKernel", lambda now: [work("wild", 5, 6)])
        gpu.call("LaunchKernel")
        gpu.call("StreamBeginCapture")
        gpu.call("LaunchKernel")  # Only adds a node to the graph.
        gpu.call("StreamEndCapture")
        gpu.event("drop")
        """,
    )
    assert kernel_calls(trace) == {"good": 1, "early": 1}
    assert trace.losses == {
        "gpu_before_launch": 1,
        "gpu_zero_times": 1,
        "gpu_bad_times": 2,
        "gpu_launches_without_work": 4,
        **({} if name == "roctracer" else {"gpu_dropped": 5}),
    }


@pytest.mark.parametrize("name", VENDORS)
def test_a_kill_keeps_what_was_flushed_and_says_so(play, name):
    trace = play(
        name,
        """
        import subprocess
        for _ in range(10):
            gpu.kernel()
        command = [sys.executable, "-m", "tracewick", "report", "trace0.wick", "--json"]
        bare = {key: value for key, value in os.environ.items() if "TRACEWICK" not in key}
        while b'"name": "kernel"' not in subprocess.check_output(command, env=bare):
            pass  # The live trace shows them once they are flushed.
        time.sleep(0.3)
        os.kill(os.getpid(), 9)
        """,
        status=-signal.SIGKILL,
    )
    assert kernel_calls(trace) == {"kernel": 10}
    assert trace.losses == {"gpu_not_drained": 1}


@pytest.mark.parametrize("name", VENDORS)
def test_capture_goes_on_after_a_failed_exec(play, name):
    trace = play(
        name,
        """
        gpu.kernel()
        try:
            os.execv("/no/such/program", ["x"])
        except OSError:
            gpu.kernel()
        """,
    )
    assert kernel_calls(trace) == {"kernel": 2}
    assert trace.losses == {}


@pytest.mark.parametrize("name", VENDORS)
def test_forks_and_abrupt_exits_neither_hang_nor_lose(play, name):
    """In a child, the fakes hang in any flush."""
    trace = play(
        name,
        """
        import ctypes
        gpu.kernel(after=100 * MS)
        for leave in (sys.exit, os._exit, ctypes.CDLL(None).exit):
            if (child := os.fork()) == 0:
                leave(0)
            assert os.waitpid(child, 0)[1] == 0
        gpu.kernel(after=100 * MS)
        (os._exit if gpu.prefix == "hip" else ctypes.CDLL(None).exit)(3)
        """,
        status=3,
    )
    assert kernel_calls(trace) == {"kernel": 2}
    assert trace.losses == {}


@pytest.mark.parametrize("name", VENDORS)
def test_each_block_gets_its_own_work(fakes, python, open_trace, name):
    python(
        """
        import fake_gpu, tracewick
        for block in ("first", "second"):
            with tracewick.trace(f"{block}.wick"):
                gpu = fake_gpu.Gpu()
                gpu.kernel(block)
            gpu.event("require_untouched")
            gpu.kernel("between")
        with tracewick.trace("off.wick", gpu="off"):
            gpu.kernel()
        """,
        env=fakes.environment(name),
    )
    for block, expected in (("first", {"first": 1}), ("second", {"second": 1}), ("off", {})):
        trace = open_trace(f"{block}.wick")
        assert (kernel_calls(trace), trace.losses) == (expected, {})


@pytest.mark.parametrize("name", ("roctracer", "rocprofiler"))
def test_roctx_ranges(play, name):
    trace = play(
        name,
        """
        gpu.roctx(PUSH, "outer")
        gpu.roctx(START, "loose", 41)
        gpu.roctx(MARK, "moment")
        gpu.kernel(duration=700)
        gpu.roctx(POP)
        gpu.kernel(duration=50)
        gpu.roctx(STOP, number=41)
        gpu.kernel()
        """,
    )
    times = {row["name"]: row["gpu_ns"] for row in trace.report["annotations"]}
    assert (times["outer"], times["loose"]) == (700, 750)
    assert any(event["name"] == "moment" for event in trace.events)


def test_a_full_ring_overwrites_old_work_and_counts_it(play):
    """With the activity API, each launch is stored beside its kernel."""
    trace = play("cupti13", "gpu.burst(20_000)", "subscriptions=1", "--max-size", "512K")
    kernels = trace.report["gpu"][0]["kernels"]
    assert 1000 < kernels < sum(kernel_calls(trace).values()) == 20_000
    assert abs(trace.losses["gpu_overwritten"] - 2 * (20_000 - kernels)) <= 2
    assert trace.losses.keys() <= {"gpu_overwritten", "ring_overwritten"}
    assert sum(file.stat().st_size for file in trace.folder.iterdir()) < 835_000


@pytest.mark.parametrize("size", ["256M", "128K"])
def test_the_history_has_the_gpus_time_whatever_the_ring(play, size):
    """Two streams overlap by half. From step 100 on there is one more kernel."""
    trace = play(
        "cupti13",
        """
        def plan(now, step):
            items = [work("gemm", now + 10 * US * at, now + 10 * US * (at + 1)) for at in range(40)]
            items.append(work("ncclKernel", now + 200 * US, now + 600 * US, stream=8))
            if step >= 100:
                items.append(work("sort", now + 600 * US, now + 4600 * US))
            return items
        for step in range(200):
            gpu.call("LaunchKernel", lambda now: plan(now + 5 * US, step))
            time.sleep(0.03 if step == 50 else 0.003 if step < 100 else 0.007)
            tracewick.step()
        """,
        "",
        *("--max-size", size),
    )
    report = trace.report
    assert ("gpu_overwritten" in trace.losses) == (size == "128K")
    assert {row["name"]: (row["calls"], row["total_ns"]) for row in report["kernels"]} == {
        "gemm": (8000, 80_000_000),
        "ncclKernel": (200, 80_000_000),
        "sort": (100, 400_000_000),
    }
    for row in report["history"][1:]:
        busy = 600_000 if row["first_step"] < 100 else 4_600_000
        assert (row["gpu_busy_ns"], row["gpu_comm_ns"]) == pytest.approx((busy, 400_000), rel=0.02)
    (change,) = report["changes"]
    assert (change["part"], change["name"]) == ("gpu_busy_ns", "sort")
    # What lies between a snapshot and the ring is unknown, and not idle.
    assert all(row["kernels"] > 40 for row in report["gpu_steps"])


def test_work_counts_although_none_has_its_launch_in_the_ring(play):
    trace = play(
        "cupti13",
        """
        start = gpu.now()
        items = [work("gemm", start + US * at, start + US * (at + 1)) for at in range(8000)]
        gpu.submit(None, start, start + 1, items)
        time.sleep(0.5)
        gpu.call("LaunchKernel")
        """,
        "",
        *("--max-size", "128K"),
    )
    assert "gpu_overwritten" in trace.losses
    assert [row["calls"] for row in trace.report["kernels"]] == [8000]


@pytest.mark.parametrize(
    ("name", "options", "loss", "cause"),
    [
        ("cupti13", "subscribe_status=39", "gpu_other_profiler", "such as Nsight"),
        ("cupti13", "subscribe_status=999", "gpu_refused", "cuptiSubscribe gave error 999"),
        ("cupti12", "enable_status=15", "gpu_refused", "cuptiActivityEnable gave error 15"),
        ("cupti13", "version=140000", "gpu_unknown_version", "CUPTI 14.0"),
        ("cupti13", "driver_status=34", "gpu_no_driver", "libcuda.so.1 gave error 34"),
        ("roctracer", "version=5", "gpu_unknown_version", "roctracer 5"),
        ("rocprofiler", "version=600", "gpu_unknown_version", "rocprofiler-sdk 0.x"),
        ("rocprofiler", "locked=1", "gpu_started_late", "before torch is imported"),
    ],
)
def test_a_refusal_is_named_and_the_job_runs(play, name, options, loss, cause):
    trace = play(name, "gpu.kernel(); print('done')", options)
    assert trace.result.stdout == "done\n"
    assert cause in trace.result.stderr and "WARNING: 1 processes" in trace.result.stderr
    assert trace.losses == {loss: 1}


def test_a_missing_library_or_symbol_is_named(record, fakes):
    for library, loss, cause in [
        ("libcupti.so.99", "gpu_no_library", "libcupti.so.99: cannot open"),
        ("libm.so.6", "gpu_unknown_version", "libm.so.6 lacks cuptiGetVersion"),
    ]:
        trace = record("pass", env=fakes.environment(TRACEWICK_GPU_LIBRARY=library))
        assert cause in trace.result.stderr
        assert trace.losses == {loss: 1}


def test_doctor_names_the_library_or_the_cause(fakes, python):
    check = """
        import json
        from tracewick.cli import doctor
        print(json.dumps([doctor.check_gpu("cuda"), doctor.check_gpu("rocm")]))
    """
    cuda, _ = json.loads(python(check, env=fakes.environment("cupti13")).stdout)
    assert cuda[0] and cuda[1].startswith("CUPTI 13.")
    cuda, rocm = json.loads(python(check, env=fakes.environment("rocprofiler", "locked=1")).stdout)
    assert not cuda[0] and "another vendor" in cuda[1]
    assert not rocm[0] and "before torch is imported" in rocm[1]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("cupti12", "cuda/v100_2022_cudagraph_overlaps.json.gz"),
        ("cupti13", "cuda/b200_moe_eager_overlaps.json.gz"),
        ("roctracer", "rocm/mi300x_qwen05b.json.gz"),
        ("rocprofiler", "rocm/vllm_piecewise_graphs.json.gz"),
    ],
)
def test_a_replayed_trace_gives_its_figures(
    fakes, tracewick, shared_traces, public_figures, name, file
):
    [expected] = json.loads((public_figures / "expected_gpu.json").read_text())[file]
    command = ("run", "-o", "replay.wick", fakes.sources / "replay.py", shared_traces / file)
    tracewick(*command, env=fakes.environment(name))
    [device] = tracewick.json("report", "replay.wick")["gpu"]
    assert {key: device[key] for key in expected} == expected


def test_a_step_lasts_until_its_work_ends_in_the_summary_of_run_too(play):
    trace = play(
        "cupti13",
        """
        first = gpu.now() + 100 * MS
        for start in range(first, first + 300 * MS, 50 * MS):
            gpu.call("LaunchKernel", lambda now: [work("gemm", start, start + 50 * MS)])
            tracewick.step()
        time.sleep(0.5)
        """,
    )
    assert trace.report["loops"][0]["median_ns"] == pytest.approx(50e6, rel=0.01)
    assert "6 steps: median 50." in trace.result.stderr.replace("49.9", "50.0")
