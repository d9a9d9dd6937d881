"""Builds an adapter from its source against the installed torch, once, and loads it."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings.recording import VARIABLE

SOURCES = Path(_recorder.__file__).parent / "adapter"
FOLDER = SOURCES / "sources/torch/adapters"
# pip keeps torch's headers and libraries in the package; conda keeps them in the prefix.
ROOTS = (Path(torch.__file__).parent, Path(sys.prefix))
BUILD_SECONDS = 300


class Unavailable(Exception):
    """The adapter cannot be used. The message gives the cause and the fix."""


def names() -> list[str]:
    return sorted(source.stem for source in FOLDER.glob("*.cpp"))


def forget_failures() -> None:
    """Lets failed builds be tried again. A failure is otherwise kept, to delay only one job."""
    with contextlib.suppress(OSError):  # `load` says what is wrong with the folder.
        for log in _cache_folder().glob(f"*-torch-{torch.__version__}-*.log"):
            log.unlink(missing_ok=True)


def load(name: str, links: Sequence[str] = ()) -> ctypes.PyDLL:
    """Builds the adapter if necessary, and loads it.

    `links` are further libraries that the adapter calls, with the compiler flags that they need.
    """
    try:
        path = _cache_folder() / f"{name}-torch-{torch.__version__}-{_build_key(name)}.so"
        if not path.exists():
            compiler = _compiler()
            log = _log_of(compiler, path)
            if log.exists():
                raise _failure(log)
            delay = _recorder.OwnDelay(f"tracewick: building the {name} adapter")
            with delay, path.with_suffix(".lock").open("w") as lock:
                _lock(lock.fileno())
                if not path.exists():
                    _build(compiler, name, links, path, log)
        return ctypes.PyDLL(str(path))
    except OSError as error:
        raise Unavailable(f"{error}. Set TRACEWICK_CACHE to an empty, writable folder.") from error


def _lock(descriptor: int) -> None:
    # Some cluster file systems have no locks. Each rank then builds, which is only slow.
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _cache_folder() -> Path:
    if chosen := os.environ.get("TRACEWICK_CACHE"):
        folder = Path(chosen)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tracewick"
    for folder in (usual, Path(tempfile.gettempdir()) / f"tracewick-{os.getuid()}"):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            continue
        # We load code from here, so it must not be a folder that someone else prepared.
        if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    raise PermissionError(f"{usual} is not writable")


def _source(name: str) -> Path:
    return FOLDER / f"{name}.cpp"


def _build_key(name: str) -> str:
    core = (Path(torch.__file__).parent / "lib/libtorch_cpu.so").resolve()
    facts = (
        torch.version.git_version,
        core.stat().st_size if core.exists() else 0,
        torch.compiled_with_cxx11_abi(),
        os.uname().machine,
        os.confstr("CS_GNU_LIBC_VERSION"),
        [file.read_bytes() for file in (_source(name), *sorted(SOURCES.rglob("*.h*")))],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else (["c++"], ["g++"], ["clang++"]):
        if program := shutil.which(command[0]):
            return [program, *command[1:]]
    missing = f"CXX is {chosen[0]}, which was not found" if chosen else "no C++ compiler was found"
    raise Unavailable(f"{missing}. Install g++ or clang++, or point CXX at one.")


def _flags(name: str, output: Path) -> list[str]:
    return [
        *("-O2", "-shared", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-w"),
        "-DNDEBUG",  # torch is built with this flag, which changes the layout of RecordFunction.
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{SOURCES}",
        *(f"-isystem{root / 'include'}" for root in ROOTS),
        *(str(_source(name)), "-o", str(output)),
        *(f"-L{root / 'lib'}" for root in ROOTS),
        *("-ltorch_cpu", "-lc10", _recorder.__file__),
    ]


def _log_of(compiler: list[str], path: Path) -> Path:
    """The path of the build log. The file exists only once this compiler has failed."""
    program = os.stat(compiler[0])
    identity = hashlib.sha256(repr((compiler, program.st_mtime)).encode()).hexdigest()[:8]
    return path.with_suffix(f".{identity}.log")


def _failure(log: Path) -> Unavailable:
    return Unavailable(f"the adapter does not compile; see {log}. `tracewick doctor` retries.")


def _build(compiler: list[str], name: str, links: Sequence[str], path: Path, log: Path) -> None:
    if log.exists():  # Another rank failed while this one waited.
        raise _failure(log)
    notice(f"building the {name} adapter for torch {torch.__version__}; this happens once")
    environment = {key: value for key, value in os.environ.items() if key != VARIABLE}
    messages = b""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        output = Path(scratch) / path.name
        for standard in ("-std=c++20", "-std=c++17"):
            try:
                result = subprocess.run(
                    [*compiler, standard, *_flags(name, output), *links],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    env=environment,
                    timeout=BUILD_SECONDS,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise Unavailable(f"{compiler[0]} ran for over {BUILD_SECONDS} s.") from None
            if result.returncode == 0 and output.exists():
                output.replace(path)
                log.unlink(missing_ok=True)
                return
            messages += result.stdout + result.stderr
    log.write_bytes(messages)
    raise _failure(log)
