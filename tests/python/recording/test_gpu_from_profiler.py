"""`--gpu torch`. The real profiler runs its windows, and a fake device adds events to each."""

import pytest

JOB = """
    import threading, time
    import torch
    from torch._C import _autograd
    from tracewick.job.hooks import torch_fallback

    class Event:
        def __init__(self, name, start, duration, link, on_device, annotation=False):
            answers = dict(
                name=name, start_ns=start, duration_ns=duration, correlation_id=link,
                device_type=_autograd.DeviceType.CUDA if on_device else _autograd.DeviceType.CPU,
                device_resource_id=7 if on_device else threading.get_native_id(),
                device_index=2, is_user_annotation=annotation, metadata_json='"bytes": 64, "x": 1',
            )
            for method, answer in answers.items():
                setattr(self, method, lambda answer=answer: answer)

    pending, windows = [], []
    really_disable = _autograd._disable_profiler
    class Result:
        def __init__(self):
            self.all = really_disable().events() + pending
            windows.append(len(pending))
            pending.clear()
        def events(self):
            return self.all
    _autograd._disable_profiler = Result
    torch_fallback.WINDOW_NS = 1
    torch_fallback.ACTIVITIES["cuda"] = "CPU"

    def launch(x, link):
        time.sleep(0.001)
        now = time.time_ns()
        pending.extend([
            Event("cudaLaunchKernel", now, 100, link, False),
            Event("gemm", now + 200, 1001, link, True),
            Event("Memcpy HtoD (Pinned -> Device)", now + 2000, 10, link, True),
            Event("drawn over the work", now, 5000, link, True, annotation=True),
        ])
        time.sleep(0.001)

    library = torch.library.Library("demo", "DEF")
    library.define("launch(Tensor x, int link) -> ()")
    library.impl("launch", launch, "CPU")

    torch._C._cuda_init = lambda: None
    torch.cuda.init()
    model = torch.nn.Identity()
    for link in (1, 2):
        torch.ops.demo.launch(model(torch.ones(1)), link)
    torch.ones(1, requires_grad=True).backward()  # It ends a window, as a module call does.
    torch.ops.demo.launch(torch.ones(1), 3)
    with torch.autograd.profiler.profile(use_kineto=True) as own:
        _autograd._disable_profiler = really_disable
        torch.ones(1)
    assert any(event.name == "aten::ones" for event in own.function_events)
    assert [count for count in windows if count] == [4, 4, 4], windows
"""


def test_device_events_come_in_windows_and_join_our_operators(record):
    pytest.importorskip("torch")
    trace = record(JOB, "--gpu", "torch")
    report = trace.report
    assert trace.losses == {"gpu_from_torch": 1, "gpu_left_to_profiler": 1}
    assert [(row["name"], row["calls"], row["total_ns"]) for row in report["kernels"]] == [
        ("gemm", 3, 3003)
    ]
    assert [row["bytes"] for row in report["gpu_copies"]] == [192]
    assert [(row["device"], row["missing_launches"]) for row in report["gpu"]] == [(2, 0)]
    [operator] = [row for row in report["operators"] if row["name"] == "demo::launch"]
    assert (operator["calls"], operator["gpu_ns"]) == (3, 3033)


def test_an_unknown_way_is_refused(tracewick):
    result = tracewick("run", "--gpu", "cuda", "--", "true", status=2)
    assert "use auto, native, torch, off" in result.stderr


BARE_LOOP = """
    import threading, torch
    from torch._C import _autograd
    from tracewick import _recorder
    from tracewick.job.hooks import torch_fallback
    torch_fallback.LONGEST_WINDOW_SECONDS = 0.05
    torch_fallback.ACTIVITIES["cuda"] = "CPU"
    torch._C._cuda_init = lambda: None

    seen = []
    def observe(name):
        real = getattr(_recorder, name)
        setattr(_recorder, name, lambda *given: (seen.append(given), real(*given)))
    def loop(is_done):
        torch.cuda.init()
        x = torch.ones(1)
        while not is_done():
            x = x * x
"""


def test_a_loop_without_boundaries_still_has_its_windows_closed(record):
    pytest.importorskip("torch")
    source = BARE_LOOP + "    observe('close_window'); loop(lambda: len(seen) >= 3)"
    assert record(source, "--gpu", "torch").losses == {"gpu_from_torch": 1}


def test_a_window_that_cannot_be_closed_is_counted(record):
    pytest.importorskip("torch")
    ending = """
    observe('count_loss')
    threading.Thread(target=loop, args=[lambda: ("gpu_long_windows",) in seen]).start()
    """
    losses = record(BARE_LOOP + ending, "--gpu", "torch").losses
    assert losses["gpu_long_windows"] == 1
    assert "gpu_not_drained" not in losses  # It was closed as its thread ended.


def test_no_window_is_open_while_a_graph_is_captured(record):
    pytest.importorskip("torch")
    source = """
        import torch
        from tracewick.job.hooks import torch_fallback
        torch_fallback.ACTIVITIES["cuda"] = "CPU"
        torch._C._cuda_init = lambda: None
        torch.cuda.init()
        is_open = torch._C._autograd._profiler_enabled
        graph = {}
        source = "def capture_begin(): pass\\ndef capture_end(): pass"
        exec(compile(source, "/torch/cuda/graphs.py", "exec"), graph)
        assert is_open()
        graph["capture_begin"]()
        torch.nn.Identity()(1)
        assert not is_open()
        graph["capture_end"]()
        assert is_open()
    """
    assert record(source, "--gpu", "torch").losses == {"gpu_from_torch": 1}
