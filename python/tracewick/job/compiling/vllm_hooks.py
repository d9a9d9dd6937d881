"""Waits for vLLM's modules. The hooks themselves are loaded only in a job that imports vLLM."""

import os

from tracewick.job.compiling.imports import after_import
from tracewick.job.compiling.patching import attempt, unavailable

# Each row has vLLM's module, our hook in vllm_start_up, and what is lost without that hook.
HOOKS = (
    ("vllm.v1.engine.core", "hook_engine", "vLLM's engine initialisation"),
    ("vllm.v1.worker.worker_base", "hook_workers", "the phases of vLLM's workers"),
    ("vllm.compilation.wrapper", "hook_tracing", "vLLM's ahead-of-time compilation"),
    ("vllm.compilation.caching", "hook_cache_key", "the time of vLLM's cache key"),
    ("vllm.compilation.decorators", "hook_loading", "vLLM's loading of compiled models"),
    ("vllm.compilation.backends", "hook_pieces", "vLLM's piecewise graphs"),
    ("vllm.v1.worker.gpu.cudagraph_utils", "hook_captures", "vLLM's CUDA graphs by size"),
)


def _await(folder: str, name: str, hook: str, purpose: str) -> None:
    def put_in(module: object) -> None:
        from tracewick.job.compiling import vllm_start_up

        attempt(purpose, getattr(vllm_start_up, hook), module, purpose)

    # A module that has moved is never imported, so its absence would go unnoticed.
    path = os.path.join(folder, *name.split(".")[1:])
    if os.path.exists(f"{path}.py") or os.path.isdir(path):
        after_import(name, put_in)
    else:
        unavailable(purpose, f"this release has no {name}")


def _await_modules(vllm: object) -> None:
    for folder in list(getattr(vllm, "__path__", ()))[:1]:
        for hook in HOOKS:
            _await(folder, *hook)


def install() -> None:
    after_import("vllm", _await_modules)
