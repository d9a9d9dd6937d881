"""Tells whether a Python will start the recorder, without running it."""

from __future__ import annotations

import os

from tracewick.settings.recording import VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.job.hooks.commands import PythonChild

START_FILE = "tracewick.pth"
UNKNOWN = "unknown"
LIBRARY_FOLDERS = ("lib", "lib64", "local/lib", "local/lib64")
PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def obstacle_to_recording(child: PythonChild) -> str | None:
    """Why the child will not be recorded, or `UNKNOWN`. None if it will be. Raises OSError."""
    if not child.environment.get(VARIABLE):
        return f"its environment lacks {VARIABLE}"
    if "S" in child.flags:
        return "-S skips the file that starts tracewick"
    folders = _site_folders(child)
    if folders is None:
        return UNKNOWN
    if any(os.path.exists(os.path.join(folder, START_FILE)) for folder in folders):
        return None
    if any(map(_adds_site_folders, folders)):
        return UNKNOWN
    return "tracewick is not installed in the site-packages that it reads"


def _site_folders(child: PythonChild) -> list[str] | None:
    """The folders in which `site` looks for `.pth` files. None if the layout is unusual."""
    variables = {} if child.flags & {"E", "I"} else child.environment
    if child.interpreter is None or variables.get("PYTHONHOME"):
        return None
    real = os.path.realpath(child.interpreter)
    venv = _prefix_of(child.interpreter)
    settings = _venv_settings(venv)
    if settings and settings.get("include-system-site-packages", "true").lower() != "true":
        return _package_folders(venv, "python") or None

    base = os.path.dirname(settings["home"]) if "home" in settings else _prefix_of(real)
    version = os.path.basename(real)
    if not any(os.path.exists(os.path.join(path, "os.py")) for path in _libraries(base, version)):
        return None
    prefixes = [base, venv] if settings else [base]
    if not child.flags & {"s", "I"} and not variables.get("PYTHONNOUSERSITE"):
        home = child.environment.get("HOME") or os.path.expanduser("~")
        prefixes.append(child.environment.get("PYTHONUSERBASE") or os.path.join(home, ".local"))
    return [folder for prefix in prefixes for folder in _package_folders(prefix, version)]


def _prefix_of(interpreter: str) -> str:
    return os.path.dirname(os.path.dirname(interpreter))


def _venv_settings(prefix: str) -> dict[str, str]:
    try:
        with open(os.path.join(prefix, "pyvenv.cfg"), "rb") as file:
            lines = [os.fsdecode(line).partition("=") for line in file]
    except FileNotFoundError:
        return {}
    return {key.strip().lower(): value.strip() for key, _, value in lines}


def _libraries(prefix: str, version: str) -> list[str]:
    """The library folders under `prefix`, including Debian's `lib/python3`.

    For example, `lib/python3.13` matches both the version `python3.13` and the version `python`.
    """
    folders = [os.path.join(prefix, folder) for folder in LIBRARY_FOLDERS]
    return [
        os.path.join(folder, name)
        for folder in filter(os.path.isdir, folders)
        for name in os.listdir(folder)
        if name.startswith(version) or name == "python3"
    ]


def _package_folders(prefix: str, version: str) -> list[str]:
    libraries = _libraries(prefix, version)
    folders = (os.path.join(library, name) for library in libraries for name in PACKAGE_FOLDERS)
    return list(filter(os.path.isdir, folders))


def _adds_site_folders(folder: str) -> bool:
    """Whether the folder adds other site folders, as an environment layered on another does."""
    for name in os.listdir(folder):
        if name.endswith(".pth") or name == "sitecustomize.py":
            with open(os.path.join(folder, name), "rb") as file:
                if b"addsitedir" in file.read():
                    return True
    return False
