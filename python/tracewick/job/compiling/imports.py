"""Runs a callback once a module has been imported.

The recorder's own watches cannot do this: the live log works without a recording, and many of
these modules are first imported inside the compiler, whose calls are folded away.
"""

from __future__ import annotations

import sys

from tracewick.job.compiling.patching import FRAME_HIDDEN, attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, SupportsIndex

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def _announce(module: ModuleType, name: str) -> None:
    for callback in _waiting.pop(name, ()):
        attempt(f"the hooks into {name}", callback, module)


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace on the module."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` see the real loader, if the job calls `importlib.util.find_spec`."""
        return type(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._real.__reduce_ex__(protocol)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._real
        with FRAME_HIDDEN:
            self._real.exec_module(module)
        _announce(module, self._spec.name)


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    _waiting.setdefault(name, []).append(callback)
    if name in sys.modules:
        _announce(sys.modules[name], name)
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
