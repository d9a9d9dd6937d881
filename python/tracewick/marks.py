"""Spans, requests, instants, counters, steps and phases that a program marks itself."""

from __future__ import annotations

import sys

from tracewick import _recorder
from tracewick.job.compiling.ledger import LEDGER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from typing import Any, SupportsFloat, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])


def _compiling() -> bool:
    """True while Dynamo traces this code. A call into C would then break the graph."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def _nothing() -> Any:
    """A `nullcontext`. Dynamo can resume inside it after a graph break, but not inside ours."""
    import contextlib

    return contextlib.nullcontext()


class _Span(_recorder.Span):
    __slots__ = ()

    def __call__(self, function: Function) -> Function:
        return _decorate(function, self._name, self._attributes)


class _NoRequest:
    """Stands for a request in code that Dynamo compiles."""

    def __enter__(self) -> _NoRequest:
        return self

    def __exit__(self, *details: object) -> None: ...
    def start(self) -> None: ...
    def token(self, count: int = 1, /) -> None: ...
    def finish(self) -> None: ...


def span(name: str, **attributes: object) -> _Span:
    """A named range: `with span("load", shard=3):`, or `@span("load")` on a function."""
    return _nothing() if _compiling() else _Span(name, attributes)


def request(
    name: str = "request", *, input_tokens: int | None = None
) -> _recorder.Request | _NoRequest:
    """A request that arrives now, and ends with its `with` block or its `finish()`.

    `start()` ends its time in the queue, and `token()` counts its output.
    """
    return _NoRequest() if _compiling() else _recorder.Request(name, input_tokens)


def phase(name: str) -> AbstractContextManager[None]:
    """A named part of start-up, which the report and `log_compile` time: `with phase("load"):`."""
    return _nothing() if _compiling() else LEDGER.phase(name)


def instant(name: str) -> None:
    """Marks this moment on the thread's timeline."""
    if not _compiling():
        _recorder.instant(name)


def counter(name: str, value: SupportsFloat) -> None:
    """Adds a sample to the series `name`."""
    if not _compiling():
        _recorder.counter(name, value)


def step() -> None:
    """Ends a step. Marked steps replace those found from the optimiser or torch.profiler."""
    if not _compiling():
        _recorder.step()


def snapshot(reason: str = "tracewick.snapshot()") -> None:
    """Saves the last seconds of this process and its children from being overwritten."""
    if not _compiling():
        _recorder.snapshot(reason)


def pause() -> None:
    """Records only steps, compilations and collectives, here and in children, until `resume`."""
    if not _compiling():
        _recorder.set_paused(True)


def resume() -> None:
    """Ends a pause of this process and its children, however it began."""
    if not _compiling():
        _recorder.set_paused(False)


def ignore(function: Function) -> Function:
    """Leaves a function's calls out of every recording. What it calls is still recorded.

    The function itself is returned. If it has other decorators, the innermost function is ignored.
    """
    if not _compiling():
        import inspect

        inner = inspect.unwrap(function)
        code = getattr(getattr(inner, "__func__", inner), "__code__", None)
        if not inspect.iscode(code):
            raise TypeError(f"ignore takes a Python function, not {type(inner).__name__}")
        _recorder.ignore(code)
    return function


def _decorate(function: Function, name: str, attributes: dict[str, object]) -> Function:
    import functools
    import inspect

    def plain(*args: Any, **kwargs: Any) -> Any:
        with span(name, **attributes):
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        with span(name, **attributes):
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with span(name, **attributes):
            return await function(*args, **kwargs)

    if inspect.isasyncgenfunction(function):
        raise TypeError("span cannot decorate an async generator; use `with span(...)` inside it")
    wrapper: Any = plain
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    # Dynamo limits recompilations by code object, so decorated functions must not share one.
    wrapper.__code__ = wrapper.__code__.replace()
    decorated: Function = functools.update_wrapper(wrapper, function)  # type: ignore[assignment]
    return decorated
