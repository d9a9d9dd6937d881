"""Each tool as a context manager: entering starts it, leaving stops it and saves its trace."""

import contextlib
import cProfile
import ctypes
import importlib.util
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tracewick

Tool = Callable[[Path], contextlib.AbstractContextManager[Any]]
EVENTS = ("PY_START", "PY_RESUME", "PY_THROW", "PY_RETURN", "PY_YIELD", "PY_UNWIND")


def _build_empty_hooks(scratch: Path, with_torch: bool) -> ctypes.PyDLL:
    library = scratch / "empty_hooks.so"
    if library.exists():
        return ctypes.PyDLL(str(library))
    command = ["c++", "-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-w", "-o", str(library)]
    command += [
        str(Path(__file__).with_name("empty_hooks.cpp")),
        f"-I{sysconfig.get_path('include')}",
    ]
    if with_torch:
        import torch

        root = Path(torch.__file__).parent
        command += ["-DWITH_TORCH", f"-I{root}/include", f"-L{root}/lib", "-ltorch_cpu", "-lc10"]
        command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    subprocess.run(command, check=True)
    return ctypes.PyDLL(str(library))


def _empty_hooks(library: ctypes.PyDLL, with_torch: bool, reads_clock: bool) -> Tool:
    @contextlib.contextmanager
    def tool(_: Path) -> Iterator[None]:
        if with_torch:
            library.hook_operators()
        if sys.version_info >= (3, 12):
            library.empty_callback.restype = ctypes.py_object
            events = [getattr(sys.monitoring.events, name) for name in EVENTS]
            sys.monitoring.use_tool_id(3, "empty")
            for event in events:
                sys.monitoring.register_callback(3, event, library.empty_callback(reads_clock))
            sys.monitoring.set_events(3, sum(events))
        else:
            library.hook_profile(reads_clock)
        yield  # The process ends with the measurement, so nothing is removed.

    return tool


@contextlib.contextmanager
def _viztracer(output: Path) -> Iterator[None]:
    from viztracer import VizTracer

    with VizTracer(output_file=str(output / "trace.json"), ignore_c_function=True, verbose=0):
        yield


@contextlib.contextmanager
def _torch_profiler(output: Path) -> Iterator[None]:
    import torch

    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, with_stack=True) as profile:
        yield
    profile.export_chrome_trace(str(output / "trace.json"))


@contextlib.contextmanager
def _trace0(output: Path) -> Iterator[None]:
    from trace0 import Tracer

    with Tracer(str(output / "trace.pb")):
        yield


def available_tools(scratch: Path, with_torch: bool) -> dict[str, Tool]:
    library = _build_empty_hooks(scratch, with_torch)
    tools: dict[str, Tool] = {
        "untraced": lambda _: contextlib.nullcontext(),
        "empty hooks": _empty_hooks(library, with_torch, reads_clock=False),
        "hooks reading a clock": _empty_hooks(library, with_torch, reads_clock=True),
        "tracewick": tracewick.trace,
        "with a full ring": lambda output: tracewick.trace(output, max_size="128K"),
        "trace0": _trace0,
        "cProfile": lambda _: cProfile.Profile(),
        "VizTracer": _viztracer,
        "torch.profiler": _torch_profiler,
    }
    if with_torch:
        del tools["hooks reading a clock"]
    if importlib.util.find_spec("trace0") is None:  # It needs Python 3.13.
        del tools["trace0"]
    return tools
