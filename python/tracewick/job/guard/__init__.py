"""Stops compilation from timing out a distributed job. The deciding is done in src/guard/.

Every traced process imports this package as it starts, so it imports nothing heavy.
"""

from __future__ import annotations

import os

from tracewick.job import compiling
from tracewick.job.compiling import imports
from tracewick.settings import options
from tracewick.settings.units import parse_duration, parse_percentage

DEFAULT_CAP = "30min"
DEFAULT_FUDGE = "20%"
LONGEST_CAP_NS = 24 * 3600 * 10**9
LARGEST_FUDGE = 1000


class Limits:
    def __init__(self, cap: str = DEFAULT_CAP, fudge: str = DEFAULT_FUDGE) -> None:
        """Raises ValueError, saying which value is wrong."""
        self.cap_ns = parse_duration(str(cap))
        if not 0 < self.cap_ns <= LONGEST_CAP_NS:
            raise ValueError(f"a cap of {cap} is not above zero and at most 1440min")
        self.fudge_percent = 100 * parse_percentage(str(fudge))
        if self.fudge_percent > LARGEST_FUDGE:
            raise ValueError(f"{fudge!r} is not a percentage from 0% to {LARGEST_FUDGE}%")


_limits: Limits | None = None


def _attach(_: object) -> None:
    from tracewick.job.guard import groups

    groups.install(lambda: _limits or Limits())


def hand_on(cap: str = DEFAULT_CAP, fudge: str = DEFAULT_FUDGE) -> Limits:
    """Sets the variables that guard child processes. On ValueError it changes nothing."""
    limits = Limits(cap, fudge)
    for name, value in (("timeouts", "1"), ("cap", cap), ("fudge", fudge)):
        os.environ[options.variable_of(f"guard_{name}")] = str(value)
    return limits


def guard_timeouts(*, cap: str = DEFAULT_CAP, fudge: str = DEFAULT_FUDGE) -> None:
    """Keeps collectives from timing out while other ranks compile, here and in child processes.

    `cap` is the most that compilation may add to a time-out. After a cache hit, the next time-out
    is extended by the time saved plus `fudge`. A group keeps the limits that it was first given.
    """
    global _limits
    is_first, _limits = _limits is None, hand_on(cap, fudge)
    if is_first:
        compiling.install()
        imports.after_import("torch", _attach)
