"""Starts the compile log and the time-out guard if variables ask. Neither needs a recording."""

from tracewick.job import compiling, guard
from tracewick.notice import notice
from tracewick.settings import options

_has_started = False


def _guard() -> None:
    guard.guard_timeouts(
        cap=options.from_environment("guard_cap") or guard.DEFAULT_CAP,
        fudge=options.from_environment("guard_fudge") or guard.DEFAULT_FUDGE,
    )


def start_from_environment() -> None:
    """tracewick.pth calls this at start-up, in a venv twice."""
    global _has_started
    if _has_started:
        return
    _has_started = True
    for name, start, otherwise in (
        ("log_compile", compiling.log_compile, "compilations are not logged"),
        ("guard_timeouts", _guard, "time-outs are not guarded"),
    ):
        try:
            if options.from_environment(name):
                start()
        except ValueError as error:
            notice(f"{otherwise}, because of a TRACEWICK_ variable: {error}")
