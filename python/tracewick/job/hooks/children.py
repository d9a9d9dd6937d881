"""Counts and names the Python children that are not recorded. It changes nothing about them.

The command and its environment usually show whether a child will be recorded. Where they do not, as
with a version manager's script named `python`, we look for the child's file once the child has had
time to make it.
"""

from __future__ import annotations

import os
import time

from tracewick import _recorder
from tracewick.notice import notice
from tracewick.settings.folder import PROCESS_SUFFIX, parent_in
from tracewick.wording import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import FrameType
    from typing import Any

NAMES_FILE = "unrecorded.txt"
MOST_NAMED = 10
# Once this many children are pending, those that have ended unnoticed are cleared out.
MOST_PENDING = 1000
# Any Python starts within this time, even from a busy network file system.
START_SECONDS = 10
# A shell script exits with one of these if it could not run the program.
CANNOT_RUN = (126, 127)
# The processes that these modules start are not part of the job.
TOOL_MODULES = (
    "tracewick.",
    "torch._dynamo.",
    "torch._inductor.",
    "torch.utils.collect_env",
    "torch.utils.cpp_extension",
    "triton.",
)
SPAWNERS = ("subprocess", "gevent.subprocess")
PASSING_THROUGH = (*SPAWNERS, "os", "gevent.os")
OWN_WRAPPERS = "tracewick.job.hooks."

_folder = ""
_standard_error: tuple[int, int] | None = None
_named: set[str] = set()
# By pid, the name and the monotonic starting time of each child that may yet be recorded.
_pending: dict[int, tuple[str, float]] = {}
# By pid, the last signal that this process has sent to each child.
_sent_signals: dict[int, int] = {}


def install(folder: str) -> None:
    global _folder, _standard_error
    _folder, _standard_error = folder, _identify_standard_error()
    _named.clear()
    _pending.clear()
    _recorder.set_callbacks("/subprocess.py", "_execute_child", on_return=_on_subprocess)
    _recorder.set_callbacks("/subprocess.py", "send_signal", on_enter=_on_signal)
    _recorder.set_callbacks("/multiprocessing/popen_fork.py", "_send_signal", on_enter=_on_signal)
    _recorder.set_callbacks("/multiprocessing/popen_spawn_posix.py", "_launch", on_return=_on_spawn)
    _recorder.set_callbacks(
        "/multiprocessing/forkserver.py", "ensure_running", on_return=_on_server
    )


def _identify_standard_error() -> tuple[int, int] | None:
    try:
        status = os.fstat(2)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _spawning_frames(frame: FrameType | None) -> tuple[list[str], str]:
    """Returns the functions on the stack that only pass a command on, and their caller's module."""
    functions: list[str] = []
    while frame is not None:
        module = _module_of(frame)
        if module not in PASSING_THROUGH and not module.startswith(OWN_WRAPPERS):
            return functions, module
        functions.append(frame.f_code.co_name)
        frame = frame.f_back
    return functions, ""


def _on_subprocess(frame: FrameType) -> None:
    if _module_of(frame) in SPAWNERS and not _spawning_frames(frame)[1].startswith(TOOL_MODULES):
        given = frame.f_locals
        _check(given["executable"], given["args"], given["env"], given["cwd"], given["self"].pid)


def _on_spawn(frame: FrameType) -> None:
    command = frame.f_locals["cmd"]
    _check(command[0], command, pid=frame.f_locals["self"].pid)


def _on_server(frame: FrameType) -> None:
    """An unrecorded fork server stands for all the processes that it forks."""
    given = frame.f_locals
    if "args" in given:  # Otherwise the server was already running.
        _check(given["exe"], given["args"], pid=given["pid"])


def _on_signal(frame: FrameType) -> None:
    check_running()
    if len(_sent_signals) >= MOST_PENDING:
        _sent_signals.clear()
    given = frame.f_locals
    if "sig" in given:  # Otherwise this is another library's subprocess.py.
        _sent_signals[getattr(given["self"], "pid", 0)] = given["sig"]


def take_sent_signal(pid: int) -> int | None:
    return _sent_signals.pop(pid, None)


def on_os_call(
    caller: FrameType | None,
    function: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    result: Any,
) -> None:
    if function == "waitpid":
        pid, status = result
        if pid in _pending and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            note_end(pid, os.waitstatus_to_exitcode(status))
        return
    functions, starter = _spawning_frames(caller)
    if "_execute_child" in functions or starter.startswith(TOOL_MODULES):
        return
    if function == "system":
        _check("/bin/sh", ["sh", "-c", *args, *kwargs.values()])
        return
    given = dict(zip(("path", "argv", "env"), args, strict=False)) | kwargs
    program = given.get("path")
    if isinstance(program, int):
        program = os.path.realpath(f"/proc/self/fd/{program}")
    search_path = os.environ.get("PATH", os.defpath) if function == "posix_spawnp" else ""
    _check(program, given.get("argv", ()), given.get("env"), pid=result, search_path=search_path)
    if result is None:  # This process is about to be replaced.
        check_running()
        _recorder.flush()


def _check(
    program: Any,
    arguments: Sequence[Any],
    environment: Mapping[Any, Any] | None = None,
    directory: Any = None,
    pid: int | None = None,
    search_path: str | None = None,
) -> None:
    """`search_path` is where `program` is looked for, if not in the child's PATH."""
    try:
        from tracewick.job.hooks import commands, interpreters

        if search_path is not None:
            program = (
                commands.Command(program, arguments, {"PATH": search_path}, None).find_program()
                or ""
            )
        command = commands.Command(program, arguments, environment, directory)
        child = commands.python_run_by(command)
        obstacle = None if child is None else interpreters.obstacle_to_recording(child)
    except (OSError, TypeError, ValueError):  # No descriptor is free, or the job's call is wrong.
        return
    if child is None or obstacle is None:
        return
    if obstacle != interpreters.UNKNOWN:
        _report(child.name, obstacle)
    elif pid is not None:
        if len(_pending) >= MOST_PENDING:
            check_running()
        _pending[pid] = child.name, time.monotonic()


def note_end(pid: int, status: int) -> None:
    """`status` is negative for a signal, which may have come before Python had started."""
    child = _pending.pop(pid, None)
    if child is not None and status >= 0 and status not in CANNOT_RUN:
        _report_if_missing(pid, *child)


def check_running() -> None:
    """Checks the children that nobody has waited for, without reaping them."""
    for pid, (name, started) in list(_pending.items()):
        try:
            end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except OSError:  # The job has reaped it unnoticed, or it is our parent's child.
            _pending.pop(pid, None)
            continue
        if end is not None:
            note_end(pid, end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)
        elif time.monotonic() - started > START_SECONDS:
            _pending.pop(pid, None)
            _report_if_missing(pid, name, started)


def _report_if_missing(pid: int, name: str, started: float) -> None:
    try:
        is_missing = not _may_have_file(pid, started - START_SECONDS)
    except (OSError, ValueError):  # A file is being pruned, or is not ours.
        return
    if is_missing:
        _report(name, "it made no file, so its Python may lack tracewick")


def _may_have_file(pid: int, since: float) -> bool:
    """Whether the process or one of its children may have made a file.

    A script may start Python as its child instead of replacing itself with Python.
    """
    for name in os.listdir(_folder):
        if not name.endswith(PROCESS_SUFFIX):
            continue
        path = os.path.join(_folder, name)
        if name.startswith("retired-"):
            if time.time() - os.path.getmtime(path) < time.monotonic() - since:
                return True
            continue
        *_, owner, begun_ns = name.removesuffix(PROCESS_SUFFIX).split("-")
        if int(owner) == pid or (int(begun_ns) / 1e9 >= since and parent_in(path) == pid):
            return True
    return False


def _report(name: str, reason: str) -> None:
    _recorder.count_loss("children_unrecorded")
    line = printable(f"{name} is not recorded: {reason}")
    if line in _named or len(_named) >= MOST_NAMED:
        return
    _named.add(line)
    # Between a fork and an exec, descriptor 2 may already be the child's output.
    if _add_to_names_file(line) and _identify_standard_error() == _standard_error:
        notice(line)


def _add_to_names_file(line: str) -> bool:
    """Returns False if the file already has this line, or has MOST_NAMED lines."""
    try:
        with open(
            os.path.join(_folder, NAMES_FILE),
            "a+b",
            opener=lambda path, flags: os.open(path, flags, 0o600),
        ) as file:
            file.seek(0)
            lines = file.read().splitlines()
            if line.encode() in lines or len(lines) >= MOST_NAMED:
                return False
            file.write(f"{line}\n".encode())
    except OSError:
        pass
    return True
