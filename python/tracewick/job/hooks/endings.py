"""Notes how this process and its children end, which a killed process cannot say for itself."""

from __future__ import annotations

import atexit
import os
import sys

from tracewick import _recorder
from tracewick.job.hooks import children, tracebacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

FAILURE = 1
UNKNOWN_STATUS = 0
# These are part of the format; see src/format/README.md.
ONLY_REQUESTED = 256
OF_A_THREAD = 512
SENT_BY_PARENT = "sent"
MESSAGE_FILE = "<message>"
INTERRUPTED = -2  # Python ends itself with SIGINT.

_noted_pid: int | None = None


def install() -> None:
    global _noted_pid
    _noted_pid = None
    _recorder.set_callbacks("/subprocess.py", "_handle_exitstatus", on_return=_on_reaped)
    _recorder.set_callbacks("/threading.py", "invoke_excepthook", on_enter=_on_thread_failed)
    # `_shutdown` begins before the wait for threads and before the exit handlers, both of which a
    # launcher may cut short.
    _recorder.set_callbacks("/threading.py", "_shutdown", lambda _: note_uncaught_exception())
    _recorder.set_callbacks("/traceback.py", "print_exc", on_enter=_on_printing)
    for file in ("popen_fork.py", "popen_forkserver.py"):
        _recorder.set_callbacks(f"/multiprocessing/{file}", "poll", on_return=_on_polled)
    _recorder.set_launch_callback(_on_built_in)


def _is_in(frame: FrameType | None, file_ending: str, function: str) -> bool:
    code = frame and frame.f_code
    return code is not None and code.co_name == function and code.co_filename.endswith(file_ending)


def _status_of(code: object) -> int:
    """The exit status that `sys.exit(code)` gives."""
    if code is None:
        return 0
    return code & 0xFF if isinstance(code, int) else FAILURE


def _note_with_message(error: BaseException, status: int) -> None:
    message = tracebacks.message_of(error).replace("\0", " ")
    entry = f"{message}\0{MESSAGE_FILE}\0\0" if message else ""
    entry += tracebacks.of_failed_request(error)
    _recorder.note_ending(os.getpid(), status, tracebacks.of_exception(error) + entry)


def _note(error: BaseException, status: int) -> None:
    global _noted_pid
    if _noted_pid != os.getpid():
        _noted_pid = os.getpid()
        _note_with_message(error, status)
        _recorder.snapshot(f"uncaught {type(error).__name__}")


def _on_built_in(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    caller = sys._getframe().f_back
    if name != "exit":
        children.on_os_call(caller, name, args, kwargs, result)
    elif len(args) == 1 and (status := _status_of(args[0])):
        _on_exit_call(caller, status)


def _on_exit_call(caller: FrameType | None, status: int) -> None:
    """Notes a call of `sys.exit`, and the exception being handled, if there is one.

    Launchers such as Hydra catch the job's exception, print it, and then exit.
    """
    handled = sys.exc_info()[1]
    if handled is not None and _is_in(caller, "/torch/multiprocessing/spawn.py", "_wrap"):
        _note(handled, status)
    elif not _is_in(caller, "/multiprocessing/spawn.py", "spawn_main"):  # It only relays a status.
        if handled is None:
            _recorder.note_ending(os.getpid(), ONLY_REQUESTED + status, tracebacks.of_exit(caller))
        else:
            _note_with_message(handled, ONLY_REQUESTED + status)


def _on_printing(frame: FrameType) -> None:
    error = sys.exc_info()[1]
    if error is not None and _is_in(frame.f_back, "/multiprocessing/process.py", "_bootstrap"):
        _note(error, FAILURE)


def _on_thread_failed(_: FrameType) -> None:
    error = sys.exc_info()[1]
    if error is not None and not isinstance(error, SystemExit):
        _note_with_message(error, OF_A_THREAD)
        _recorder.snapshot(f"uncaught {type(error).__name__} in a thread")


def _on_reaped(frame: FrameType) -> None:
    child = frame.f_locals["self"]
    if child.returncode is None:
        return
    children.note_end(child.pid, child.returncode)
    was_sent = children.take_sent_signal(child.pid) == -child.returncode
    if child.returncode:
        _recorder.note_ending(child.pid, child.returncode, SENT_BY_PARENT if was_sent else "")


def _on_polled(frame: FrameType) -> None:
    # Only the call of `poll` that waited for the child has one of these locals.
    if not {"sts", "timeout"}.isdisjoint(frame.f_locals):
        _on_reaped(frame)


def note_uncaught_exception() -> None:
    error = getattr(sys, "last_value", None)
    if error is None or (traceback := error.__traceback__) is None:
        return
    # An interactive session and pytest set `last_value` too, and go on.
    if hasattr(sys, "ps1") or traceback.tb_frame.f_back is not None:
        return
    _note(error, INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILURE)


def _compare_with_uncaught(address: int, kind: type) -> None:
    """Marks the block's exception as caught if an unrelated exception ended the program."""
    if (last := getattr(sys, "last_value", None)) is not None:
        chain = [last, *(origin for _, origin in tracebacks.origins(last))]
        if not any(id(error) == address and type(error) is kind for error in chain):
            _recorder.note_caught()


def note_end_of_block(error: BaseException) -> None:
    """The recording stops here, so only the process's exit can tell if `error` was caught."""
    _recorder.expect_exit(True)
    atexit.unregister(_compare_with_uncaught)
    # Holding the exception would keep its frames' tensors alive.
    atexit.register(_compare_with_uncaught, id(error), type(error))
    if not isinstance(error, SystemExit | GeneratorExit):
        _note(error, UNKNOWN_STATUS)
    elif isinstance(error, SystemExit) and (status := _status_of(error.code)):
        _note(error, status)
