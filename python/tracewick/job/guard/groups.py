"""Tells the guard about process groups, compilations and cache hits. It sees no collective."""

import atexit
import ctypes
import os
import sys
import weakref
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch

from tracewick.job.compiling import LEDGER, imports
from tracewick.job.compiling.ledger import Compilation
from tracewick.job.compiling.patching import FRAME_HIDDEN, attempt, replace
from tracewick.job.guard import Limits
from tracewick.job.hooks import adapters, process
from tracewick.notice import notice
from tracewick.wording import located, printable

CORE = Path(__file__).with_name("libtracewick_guard.so")
PURPOSE = "the guard on time-outs"
RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])
# Whenever one of these returns, a group may have come or gone.
GROUP_CHANGES = ("_update_default_pg", "_new_group_with_tag", "_register_pg_in_world")


def _described(compilation: Compilation | None) -> bytes:
    facts = compilation.facts if compilation else {}
    name = located(
        facts.get("function", "a graph"), facts.get("file", ""), int(facts.get("line", 0))
    )
    return printable(name).encode(errors="backslashreplace")


def load() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    """Loads the guard's library and its adapter. Raises Unavailable."""
    if RELEASE < (2, 6):
        raise adapters.Unavailable(f"torch {torch.__version__} is too old; the guard needs 2.6")
    core = ctypes.CDLL(str(CORE))
    return core, adapters.load("guard", links=[str(CORE)])


class _Job:
    """This process's part in whichever distributed job it is in."""

    def __init__(self, c10d: Any, limits: Callable[[], Limits]) -> None:
        self._c10d, self._limits = c10d, limits
        self._default: weakref.ref[Any] | None = None
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()
        self._obstacle: str | None = None
        self._is_loaded = False
        # The adapter is loaded now, because a later first build would delay a rank that others are
        # waiting for.
        try:
            self._core, self._adapter = load()
            self._is_loaded = True
        except adapters.Unavailable as reason:
            self._obstacle = str(reason)

    def follow_groups(self) -> None:
        world = self._c10d._world
        default = world.default_pg
        if self._default is not None and (default is None or default is not self._default()):
            self.leave()
        if default not in world.pg_names or default.size() == 1:
            return
        if world.pg_map[default][0] == "fake":
            return
        if not self._is_loaded:
            if self._obstacle:
                notice(f"time-outs are not guarded, and torch's own apply: {self._obstacle}")
            self._obstacle = None
            return
        if self._default is None:
            self._default = weakref.ref(default)
            self._adapter.tracewick_connect(world.pg_names[default].encode(), default.rank())
            self.compiling_changed()
        for group, name in list(world.pg_names.items()):
            ranks = range(default.size()) if group is default else world.pg_group_ranks.get(group)
            if group not in self._seen and ranks and len(ranks) > 1:
                self._seen.add(group)
                self._guard(group, name, list(ranks))

    def _guard(self, group: Any, name: str, ranks: list[int]) -> None:
        label = "the default group" if group is self._c10d._world.default_pg else f"group {name}"
        description = group.group_desc if group._device_types else "undefined"
        if description not in ("undefined", "default_pg", ""):
            label += f" '{printable(description)}'"
        limits = self._limits()
        self._adapter.tracewick_guard_group(
            name.encode(),
            label.encode(errors="backslashreplace"),
            (ctypes.c_int * len(ranks))(*ranks),
            len(ranks),
            ctypes.c_int64(limits.cap_ns),
            ctypes.c_double(limits.fudge_percent),
        )

    def leave(self) -> None:
        if self._default is not None:
            self._default = None
            self._adapter.tracewick_disconnect()

    def forget_parent(self) -> None:
        self._default = None

    def compiling_changed(self) -> None:
        if self._default is not None:
            running = LEDGER.running()
            self._core.tw_guard_compiling(_described(running[0]) if running else b"")

    def saved(self, nanoseconds: float, compilation: Compilation | None) -> None:
        if self._default is not None:
            self._core.tw_guard_saved(ctypes.c_double(nanoseconds), _described(compilation))
            if RELEASE < (2, 9):
                self._add_fudge_to_nccl(nanoseconds)

    def _add_fudge_to_nccl(self, saved_ns: float) -> None:
        """Extends NCCL's time-out by the fudge, where torch is too old for the adapter to do it.

        torch itself adds the time that was saved.
        """
        limits = self._limits()
        fudge_ns = min(saved_ns * limits.fudge_percent / 100, limits.cap_ns - saved_ns)
        if fudge_ns > 0:
            self._c10d._add_ephemeral_timeout_for_all_pgs(timedelta(microseconds=fudge_ns / 1000))


def _following(job: _Job) -> Callable[[Any], Callable[..., Any]]:
    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def followed(*args: Any, **kwargs: Any) -> Any:
            with FRAME_HIDDEN:
                result = original(*args, **kwargs)
            attempt(PURPOSE, job.follow_groups)
            return result

        return followed

    return make


def _follow_autotune_cache(job: _Job, codecache: Any) -> None:
    """Hooks the autotune cache, whose hits are seen only when it extends NCCL's time-out.

    The other caches that extend the time-out also announce their hits as events.
    """

    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def extend(time_saved_ns: int) -> Any:
            if sys._getframe(1).f_code.co_filename.endswith("/autotune_cache.py"):
                attempt(PURPOSE, job.saved, time_saved_ns, LEDGER.current())
            with FRAME_HIDDEN:
                return original(time_saved_ns)

        return extend

    if hasattr(codecache, name := "add_ephemeral_timeout_increase_for_distributed"):
        replace(codecache, name, make, PURPOSE)


def _follow_splits(job: _Job) -> None:
    """Hooks the functions that split and shrink groups.

    Before torch 2.14 they call none of GROUP_CHANGES. Other modules import them by name, so each of
    those references is replaced too.
    """
    for module in ("distributed.distributed_c10d", "distributed", "distributed.device_mesh"):
        for name in ("split_group", "shrink_group"):
            if hasattr(owner := sys.modules.get(f"torch.{module}"), name):
                replace(owner, name, _following(job), PURPOSE)


def install(limits: Callable[[], Limits]) -> None:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if c10d is None or process.is_compile_worker():
        return
    job = _Job(c10d, limits)
    for name in GROUP_CHANGES:
        if hasattr(c10d, name):
            replace(c10d, name, _following(job), PURPOSE)
    if not hasattr(c10d, "_register_pg_in_world"):
        _follow_splits(job)
    LEDGER.listener = job
    imports.after_import(
        "torch._inductor.codecache", lambda module: _follow_autotune_cache(job, module)
    )
    os.register_at_fork(after_in_child=job.forget_parent)
    atexit.register(job.leave)
    job.follow_groups()
