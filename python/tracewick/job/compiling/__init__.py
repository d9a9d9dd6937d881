"""Follows torch.compile and vLLM, for a recording, for the live log, or for both.

Every traced process imports this package as it starts, so its modules import nothing heavy.
"""

import os

from tracewick.job.compiling import imports, vllm_hooks
from tracewick.job.compiling.ledger import LEDGER
from tracewick.settings import options

__all__ = ["LEDGER", "install", "log_compile"]


_installed = False


def _hook_dynamo(utilities: object) -> None:
    from tracewick.job.compiling import torch_hooks

    torch_hooks.hook_events(utilities)


def _hook_inductor(inductor: object) -> None:
    from tracewick.job.compiling import torch_hooks

    torch_hooks.hook_standalone(inductor)


def install() -> None:
    """Installs each hook when its library is imported. The hooks are never removed."""
    global _installed
    if _installed:
        return
    _installed = True
    os.register_at_fork(after_in_child=LEDGER.forget_parent)
    imports.after_import("torch._dynamo.utils", _hook_dynamo)
    imports.after_import("torch._inductor", _hook_inductor)
    vllm_hooks.install()


def log_compile() -> None:
    """Logs each compilation and `phase` as it ends, here and in child processes, without tracing.

    The lines go to the logger `tracewick.compile` at level INFO.
    """
    from tracewick.job.compiling.live_log import LiveLog

    os.environ[options.variable_of("log_compile")] = "1"
    LEDGER.log = LEDGER.log or LiveLog()
    install()
