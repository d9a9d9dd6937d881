"""Imports the optional packages, or says how to install them."""

import importlib
import re
import sys
from typing import Any

# What to install for each package.
REQUIREMENTS = {
    "pyarrow": "tracewick[arrow]",
    "duckdb": "tracewick[query]",
    "pandas": "pandas>=2",
    "ray": "tracewick[ray]",
}
# Earlier releases lack Arrow's PyCapsule protocol, or can read such a table only once.
OLDEST = {"pyarrow": "15.0", "duckdb": "1.5", "pandas": "2.0", "ray": "2.30"}


class MissingExtraError(ImportError):
    pass


def require(module: str, purpose: str) -> Any:
    package = module.partition(".")[0]
    oldest = OLDEST[package]
    try:
        if _release(importlib.import_module(package).__version__) >= _release(oldest):
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
    command = _install_command(REQUIREMENTS[package])
    message = f"{purpose} needs {package} {oldest} or later. Install it with: {command}"
    raise MissingExtraError(message, name=package)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def _install_command(requirement: str) -> str:
    """Names the interpreter, since the `pip` on the path often belongs to another."""
    import shlex
    import shutil
    from importlib.util import find_spec

    if find_spec("pip") is None and shutil.which("uv"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])
    return shlex.join([sys.executable, "-m", "pip", "install", requirement])
