"""Options from `pyproject.toml` and from the environment, which wins."""

from __future__ import annotations

import os
import sys

from tracewick.settings import options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


def defaults(wanted: Iterable[str]) -> dict[str, Any]:
    """Raises ValueError, naming the file or the variable."""
    found = _from_project() | _from_environment()
    return {name: found[name] for name in wanted if name in found}


def _checked(name: str, value: Any, origin: str) -> Any:
    from tracewick.settings.recording import Settings

    try:
        if name in options.RECORDING:
            Settings(**{name: value})
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None
    return value


def _from_environment() -> dict[str, Any]:
    return {
        name: _checked(name, value, options.variable_of(name))
        for name in options.ALL
        if (value := options.from_environment(name)) is not None
    }


def _nearest_project() -> tuple[str, bytes]:
    try:
        folder = os.getcwd()
    except OSError:
        return "", b""
    while True:
        path = os.path.join(folder, "pyproject.toml")
        try:
            with open(path, "rb") as file:
                return path, file.read()
        except OSError:
            if folder == os.path.dirname(folder):
                return "", b""
            folder = os.path.dirname(folder)


def _from_project() -> dict[str, Any]:
    path, content = _nearest_project()
    # The parser takes longer to import than the rest of our start-up.
    if b"tool.tracewick" not in content:
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        table = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("tracewick", {})
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(table, dict):
        raise ValueError(f"{path}: tool.tracewick must be a table")
    found = {}
    for key, value in table.items():
        name, origin = key.replace("-", "_"), f"{path}: {key}"
        if name not in options.ALL:
            raise ValueError(f"{origin}: there is no such option; see `tracewick run --help`")
        if options.is_switch(name) != isinstance(value, bool):
            raise ValueError(f"{origin}: a switch takes true or false, and no other option does")
        if name in options.LISTS:
            items = value if isinstance(value, list) else [value]
            value = [_beside(path, str(item)) for item in items]
        found[name] = _checked(name, value, origin)
    return found


def _beside(project: str, pattern: str) -> str:
    if pattern.split("/")[0] not in (".", ".."):
        return pattern
    return os.path.normpath(os.path.join(os.path.dirname(project), pattern))
