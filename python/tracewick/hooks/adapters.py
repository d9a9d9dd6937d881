"""Builds an adapter from its source against the installed torch, once, and loads it."""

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
from tracewick.settings import VARIABLE

SOURCES = Path(_recorder.__file__).parent / "adapter"
BUILD_SECONDS = 300
BUILD_SPAN = "tracewick: building the torch adapter"


class Unavailable(Exception):
    """Says why, and what would help."""


def load(name: str, retry: bool = False, links: Sequence[str] = ()) -> ctypes.PyDLL:
    """`links` are further libraries of ours that it calls.

    A failed build is remembered, so that it delays one job only. `retry` forgets all of them.
    """
    try:
        path = _cache_folder() / f"{name}-torch-{torch.__version__}-{_build_key(name)}.so"
        for log in path.parent.glob(f"*-torch-{torch.__version__}-*.log") if retry else ():
            log.unlink(missing_ok=True)
        if not path.exists():
            compiler = _compiler()
            with _recorder.Span(BUILD_SPAN), path.with_suffix(".lock").open("w") as lock:
                _lock(lock.fileno())
                if not path.exists():
                    _build(compiler, name, links, path)
        return ctypes.PyDLL(str(path))
    except OSError as error:
        raise Unavailable(f"{error}. Set TRACEWICK_CACHE to an empty, writable folder.") from error


def _lock(descriptor: int) -> None:
    try:  # noqa: SIM105
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        pass  # Some cluster file systems have no locks. Each rank then builds, which is only slow.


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
    return SOURCES / f"sources/torch/adapters/{name}.cpp"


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
    # pip keeps torch's headers and libraries in the package; conda keeps them in the prefix.
    roots = (Path(torch.__file__).parent, Path(sys.prefix))
    return [
        *("-O2", "-shared", "-fPIC", "-fno-plt", "-fvisibility=hidden", "-w"),
        "-DNDEBUG",  # As torch itself is built: it changes the layout of RecordFunction.
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{SOURCES}",
        *(f"-isystem{root / 'include'}" for root in roots),
        *(str(_source(name)), "-o", str(output)),
        *(f"-L{root / 'lib'}" for root in roots),
        *("-ltorch_cpu", "-lc10", _recorder.__file__),
    ]


def _build(compiler: list[str], name: str, links: Sequence[str], path: Path) -> None:
    program = os.stat(compiler[0])
    identity = hashlib.sha256(repr((compiler, program.st_mtime)).encode()).hexdigest()[:8]
    log = path.with_suffix(f".{identity}.log")
    failure = Unavailable(f"the adapter does not compile; see {log}. `tracewick doctor` retries.")
    if log.exists():
        raise failure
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
    raise failure
