"""Hooks into private functions of other libraries, which may be missing or have changed."""

from __future__ import annotations

from tracewick import _recorder
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from types import TracebackType
    from typing import Any, TypeVar

    Result = TypeVar("Result")

_reported: set[str] = set()


def unavailable(purpose: str, cause: str) -> None:
    if purpose not in _reported:
        _reported.add(purpose)
        notice(f"going on without {purpose}: {cause}")
        _recorder.count_loss("compile_hooks_missing")


def attempt(
    purpose: str, action: Callable[..., Result], /, *args: Any, **kwargs: Any
) -> Result | None:
    """Calls `action`. If it raises, the failure is reported once and never reaches the job."""
    try:
        return action(*args, **kwargs)
    except Exception as error:
        unavailable(purpose, repr(error))
        return None


class _FrameHidden:
    """Takes the frame that holds the `with` out of a traceback. Python 3.10 puts it back."""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and traceback is not None:
            BaseException.with_traceback(error, traceback.tb_next)


FRAME_HIDDEN = _FrameHidden()


def replace(owner: Any, name: str, make: Callable[[Any], Callable[..., Any]], purpose: str) -> None:
    """Replaces a function with `make(original)`. A static or class method stays one."""
    import functools
    import inspect

    original = getattr(owner, name, None)
    if not callable(original):
        unavailable(purpose, f"this release has no {getattr(owner, '__name__', owner)}.{name}")
        return
    binding: Callable[[Any], object] | None = None
    if isinstance(owner, type):
        stored = inspect.getattr_static(owner, name)
        if isinstance(stored, classmethod):
            original, binding = stored.__func__, classmethod
        elif isinstance(stored, staticmethod) or not hasattr(type(stored), "__get__"):
            binding = staticmethod
    replacement = functools.wraps(original)(make(original))
    setattr(owner, name, binding(replacement) if binding else replacement)


def observe(owner: Any, name: str, observer: Callable[..., object], purpose: str) -> None:
    """Patches the function so that `observer` is called first, with the same arguments."""

    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def observed(*args: Any, **kwargs: Any) -> Any:
            attempt(purpose, observer, *args, **kwargs)
            with FRAME_HIDDEN:
                return original(*args, **kwargs)

        return observed

    replace(owner, name, make, purpose)


def wrap(
    owner: Any, name: str, around: Callable[..., AbstractContextManager[Any] | None], purpose: str
) -> None:
    """Patches the function to run inside `around(*args, **kwargs)`, unless that gives None."""

    def enter(*args: Any, **kwargs: Any) -> AbstractContextManager[Any] | None:
        manager = around(*args, **kwargs)
        if manager is not None:
            manager.__enter__()
        return manager

    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            manager = attempt(purpose, enter, *args, **kwargs)
            try:
                with FRAME_HIDDEN:
                    result = original(*args, **kwargs)
            except BaseException as error:
                if manager is not None:
                    attempt(purpose, _leave, manager, error)
                raise
            if manager is not None:
                attempt(purpose, manager.__exit__, None, None, None)
            return result

        return wrapped

    replace(owner, name, make, purpose)


def _leave(manager: AbstractContextManager[Any], error: BaseException) -> None:
    """Exits the manager, and restores the job's traceback.

    A manager made from a generator would add its own frames to that traceback.
    """
    traceback = error.__traceback__
    try:
        manager.__exit__(type(error), error, traceback)
    finally:
        BaseException.with_traceback(error, traceback)
