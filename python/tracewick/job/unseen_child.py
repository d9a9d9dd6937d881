"""Runs a short program from inside the job, and hides it from the job's signal handlers."""

from __future__ import annotations

import os
import posix  # gevent patches `os`.
import time

from tracewick.job.hooks import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # The public module only adds enums, which are slow to import.

POLL_SECONDS = 0.002
# The hooks that run after a fork return within this time.
RESEND_SECONDS = 0.02


def run(
    command: list[str], environment: dict[str, str], stdin: int, seconds: float, after_fork: bool
) -> int:
    """Returns the program's exit status, which is negative for a signal. Raises OSError.

    The program is killed after `seconds`. The job's signals are blocked meanwhile, so a handler can
    see our SIGCHLD only if the job has other threads.
    """
    handled = {number for number in signal.valid_signals() if callable(signal.getsignal(number))}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*handled, signal.SIGCHLD})
    try:
        actions = [
            (os.POSIX_SPAWN_DUP2, stdin, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        pid = posix.posix_spawn(command[0], command, environment, file_actions=actions, setpgroup=0)
        status = _wait(pid, time.monotonic() + seconds)
        _take_signal_of(pid)
        if after_fork:
            _postpone(handled.difference(mask))
        return status
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait(pid: int, deadline: float) -> int:
    try:
        while (ended := posix.waitpid(pid, os.WNOHANG))[0] == 0:
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            threads.sleep(POLL_SECONDS)
    except ChildProcessError:  # The job ignores SIGCHLD, so the kernel keeps no status.
        return 0
    return os.waitstatus_to_exitcode(ended[1])


def _take_signal_of(pid: int) -> None:
    """Consumes our child's SIGCHLD. It is sent again if it may stand for the job's children too."""
    taken = signal.sigtimedwait({signal.SIGCHLD}, 0)
    if taken is None:
        return
    try:
        waiting = posix.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        waiting = None
    if waiting is not None or taken.si_pid != pid:
        os.kill(os.getpid(), signal.SIGCHLD)


def _postpone(numbers: set[signal.Signals]) -> None:
    """Delays pending signals until the hooks that run after a fork have returned.

    Inside such a hook, Python ignores what a handler raises, such as SIGTERM's SystemExit.
    """
    taken = []
    while numbers and (received := signal.sigtimedwait(numbers, 0)):
        taken.append(received.si_signo)

    def resend() -> None:
        threads.sleep(RESEND_SECONDS)
        for number in taken:
            os.kill(os.getpid(), number)

    if taken:
        threads.start(resend)
