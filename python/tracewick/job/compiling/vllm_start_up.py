"""Enters vLLM's start-up phases, piecewise graphs and CUDA graph captures in the ledger.

Only functions that run at start-up are wrapped, and none that Dynamo traces: vLLM hashes the
source files of those into its cache keys.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from tracewick.job.compiling.ledger import LEDGER, Compilation
from tracewick.job.compiling.patching import (
    FRAME_HIDDEN,
    attempt,
    observe,
    replace,
    unavailable,
    wrap,
)
from tracewick.wording import counted

WORKER_PHASES = {
    "init_device": "init device",
    "load_model": "load model",
    "determine_available_memory": "profile memory",
    "initialize_from_config": "create KV cache",
    "compile_or_warm_up_model": "warm up model",
}

_hooked_classes: set[type] = set()
# Holds each model's compilation, by the model's id, from its end until the model is saved.
_unsaved: dict[int, Compilation] = {}


def _is_new(owner: type) -> bool:
    is_new = owner not in _hooked_classes
    _hooked_classes.add(owner)
    return is_new


def _wrap_in_phase(owner: type, method: str, name: str) -> None:
    wrap(owner, method, lambda *_, **__: LEDGER.phase(name), f"vLLM's phase '{name}'")


def _tokens(first: int, last: int) -> str:
    return counted(first, "token") if first == last else f"{first}-{last} tokens"


def _note_hit(*_: object) -> None:
    if compilation := LEDGER.current():
        compilation.note(cache="hit")


def _watch_loader(owner: Any, name: str, purpose: str) -> None:
    """Notes a cache hit unless the loader returns None, which is how vLLM reports a miss."""

    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def load(*args: Any, **kwargs: Any) -> Any:
            with FRAME_HIDDEN:
                loaded = original(*args, **kwargs)
            if loaded is not None:
                attempt(purpose, _note_hit)
            return loaded

        return load

    replace(owner, name, make, purpose)


def hook_engine(core: Any, purpose: str) -> None:
    def around(*_: object, **__: object) -> AbstractContextManager[None]:
        return LEDGER.phase("init engine")

    wrap(core.EngineCore, "_initialize_kv_caches", around, purpose)


def _hook_runner(worker: Any, *_: object, **__: object) -> None:
    runner = type(getattr(worker, "model_runner", None))
    # Platforms without CUDA graphs have no such method.
    if hasattr(runner, "capture_model") and _is_new(runner):
        _wrap_in_phase(runner, "capture_model", "capture CUDA graphs")


@contextmanager
def _making_worker(wrapper: Any, *_: object, **__: object) -> Iterator[None]:
    yield
    worker = type(wrapper.worker)
    if _is_new(worker):
        for method, name in WORKER_PHASES.items():
            _wrap_in_phase(worker, method, name)
        observe(worker, "load_model", _hook_runner, "vLLM's phase 'capture CUDA graphs'")


def hook_workers(worker_base: Any, purpose: str) -> None:
    """Hooks the worker once it exists, since its class depends on the platform or a plug-in."""
    wrap(worker_base.WorkerWrapperBase, "init_worker", _making_worker, purpose)


@contextmanager
def _whole_model(model: Any, stage: str) -> Iterator[Compilation]:
    config = model.vllm_config.compilation_config
    sizes = [(size, size) for size in config.compile_sizes or ()]
    sizes += [(span.start, span.end) for span in config.get_compile_ranges()]
    shape = ", ".join(_tokens(*size) for size in sizes)
    code = model.original_code_object()
    name = f"{type(model).__name__}.{code.co_name}"
    with LEDGER.compilation(name, shape, True, stage) as compilation:
        compilation.note(file=code.co_filename, line=code.co_firstlineno)
        if not sys.modules["vllm.envs"].VLLM_DISABLE_COMPILE_CACHE:
            compilation.note(cache="miss")
        yield compilation


@contextmanager
def _saving(model: Any, *_: object, **__: object) -> Iterator[None]:
    if compilation := _unsaved.pop(id(model), None):
        LEDGER.begin("save_artifact", compilation)
    try:
        yield
    finally:
        LEDGER.end("save_artifact")


@contextmanager
def _tracing(model: Any, *_: object, **__: object) -> Iterator[None]:
    # vLLM's decorator gives each model class its own copy of this method.
    if _is_new(type(model)):
        wrap(type(model), "save_aot_compiled_function", _saving, "vLLM's saving of compiled models")
    with _whole_model(model, "dynamo") as compilation:
        yield
    _unsaved[id(model)] = compilation


def hook_tracing(wrapper: Any, purpose: str) -> None:
    """vLLM compiles ahead of time by default, which Dynamo does not announce as a compilation."""
    wrap(wrapper.TorchCompileWithNoGuardsWrapper, "aot_compile", _tracing, purpose)


def hook_cache_key(caching: Any, purpose: str) -> None:
    """Hashing the sources of torch and Triton takes seconds, before vLLM starts its own clock."""

    def around(*_: object, **__: object) -> AbstractContextManager[Any]:
        return LEDGER.compilation("vLLM's cache key", "", False, "cache_load")

    wrap(caching, "aot_compile_hash_factors", around, purpose)


def _loading(model: Any, aot_compilation_path: str) -> AbstractContextManager[Any] | None:
    return _whole_model(model, "cache_load") if os.path.exists(aot_compilation_path) else None


def hook_loading(decorators: Any, purpose: str) -> None:
    _watch_loader(decorators, "_try_load_aot_compiled_fn", purpose)
    wrap(decorators, "_try_load_aot_compiled_fn", _loading, purpose)


def _piece(
    manager: Any, *_: object, compile_range: Any, graph_index: int, num_graphs: int, **__: object
) -> AbstractContextManager[Any]:
    name = f"{manager.prefix} piece {graph_index + 1} of {num_graphs}".lstrip()
    first, last = compile_range.start, compile_range.end
    return LEDGER.compilation(name, _tokens(first, last), symbolic=first != last)


def hook_pieces(backends: Any, purpose: str) -> None:
    wrap(backends.CompilerManager, "compile", _piece, purpose)
    _watch_loader(backends.CompilerManager, "load", "hits in vLLM's compile cache")
    # vLLM raises this to reuse an identical piece that it has already compiled.
    observe(backends.StopCompiling, "__init__", _note_hit, "vLLM's reuse of identical pieces")


def _graph_name(manager: object, what: str) -> str:
    """Gives a name such as `Speculator full CUDA graph` for a SpeculatorCudaGraphManager."""
    return f"{type(manager).__name__.removesuffix('CudaGraphManager')} {what}".lstrip()


class _Captures(ExitStack):
    """Splits vLLM's one loop of captures by size. A size ends when the next's inputs are made."""

    def __init__(self, manager: object) -> None:
        super().__init__()
        self._manager = manager
        self._batch = None

    def turn_to(self, batch: Any, *_: object, **__: object) -> None:
        if batch is self._batch:  # A full graph's inputs are made again after its warm-up.
            return
        self.close()
        self._batch = batch
        counts = {"token": batch.num_tokens, "request": batch.num_reqs}
        counts["LoRA adapter"] = batch.num_active_loras
        shape = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
        name = _graph_name(self._manager, f"{batch.cg_mode.name.lower()} CUDA graph")
        self.enter_context(LEDGER.compilation(name, shape, False, "cuda_graph"))


def _by_size(purpose: str, original: Callable[..., Any]) -> Callable[..., Any]:
    def capture(self: Any, create_forward_fn: Callable[..., Any], *rest: Any, **more: Any) -> Any:
        captures = _Captures(self)

        def create(*args: Any, **kwargs: Any) -> Any:
            attempt(purpose, captures.turn_to, *args, **kwargs)
            with FRAME_HIDDEN:
                return create_forward_fn(*args, **kwargs)

        try:
            with FRAME_HIDDEN:
                return original(self, create, *rest, **more)
        except BaseException as error:
            attempt(purpose, captures.__exit__, type(error), error, error.__traceback__)
            raise
        finally:
            attempt(purpose, captures.close)

    return capture


def _all_sizes(manager: object, *_: object, **__: object) -> AbstractContextManager[Any]:
    """Covers the time around the loop of captures, so that the whole loop folds into one slice."""
    return LEDGER.compilation(_graph_name(manager, "CUDA graph set-up"), "", False, "cuda_graph")


def hook_captures(cudagraph_utils: Any, purpose: str) -> None:
    manager = cudagraph_utils.CudaGraphManager
    if list(inspect.signature(manager.capture).parameters)[1:2] == ["create_forward_fn"]:
        replace(manager, "capture", partial(_by_size, purpose), purpose)
    else:
        unavailable(purpose, "CudaGraphManager.capture takes other arguments in this release")
    wrap(manager, "capture", _all_sizes, purpose)
