"""Runs a command, and passes on signals and the exit status as if we were that command."""

from __future__ import annotations

import os

from tracewick import _recorder
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import NoReturn

    from tracewick.cli.bystander import Bystander
else:
    import _signal as signal  # The public module only adds enums, which are slow to import.

QUIET_SECONDS = 5
FIRST_QUIET_SECONDS = 1
FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGABRT,
}


def _become(command: list[str], environment: dict[str, str], mask: set[int]) -> NoReturn:
    status = 126
    try:
        _recorder.die_with_parent()  # SIGKILL cannot be forwarded.
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        notice(f"cannot run {command[0]}: {error.strerror}")
        status = 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        os._exit(status)


def _has_reached(child: int, received: signal.struct_siginfo, bystander: Bystander) -> bool:
    """Whether the signal needs no forwarding, because the child got it too or sent it.

    A second SIGTERM or SIGINT could interrupt the job's handling of the first.
    """
    went_to_group = bystander.got(received.si_signo)
    # The terminal sends every signal except SIGHUP to the whole group.
    from_terminal = received.si_code > 0 and received.si_signo != signal.SIGHUP
    if from_terminal or received.si_pid == child:
        return True
    return went_to_group and os.getpgid(child) == os.getpgrp()


def run_to_end(
    command: list[str],
    environment: dict[str, str],
    tend: Callable[[], None],
    prepare: Callable[[], object] | None = None,
) -> tuple[int, int]:
    """Returns the command's pid and exit status. The status is negative for a signal.

    `tend` looks after our other children. It is called at the start, and whenever one of them may
    have ended. `prepare` is called once, if the command runs for long enough to get started.
    """
    awaited = {*FORWARDED, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if child == 0:
        _become(command, environment, set(mask))
    # This import comes after the fork, so that it does not delay the job.
    from tracewick.cli.bystander import Bystander

    bystander = Bystander()
    tend()
    while True:
        received = signal.sigtimedwait(awaited, FIRST_QUIET_SECONDS if prepare else QUIET_SECONDS)
        if received is None and prepare:
            prepare()
            prepare = None
        elif received is None:
            bystander.forget()
        elif received.si_signo == signal.SIGCHLD:
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid == child:
                bystander.close()
                return child, os.waitstatus_to_exitcode(status)
            tend()
        elif not _has_reached(child, received, bystander):
            os.kill(child, received.si_signo)


def exit_like(status: int) -> int:
    """Returns the status. If a signal ended the command, this process dies of the same signal."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core would replace the program's.
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
    os.kill(os.getpid(), -status)
    return 128 - status
