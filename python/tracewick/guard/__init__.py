"""Stops compilation from timing out a distributed job. The deciding is done in src/guard/.

Every traced process imports this package as it starts, so it imports nothing heavy.
"""

from __future__ import annotations

import os

from tracewick import compiling
from tracewick.compiling import imports
from tracewick.notice import notice
from tracewick.units import parse_duration

VARIABLE = "TRACEWICK_GUARD"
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
        # The sign is required, as a bare 0.5 could mean a half.
        number, sign, rest = str(fudge).strip().partition("%")
        is_percentage = sign and not rest and number.replace(".", "", 1).isdecimal()
        if not is_percentage or float(number) > LARGEST_FUDGE:
            raise ValueError(f"{fudge!r} is not a percentage from 0% to {LARGEST_FUDGE}%")
        self.fudge_percent = float(number)

    def encode(self) -> str:
        return f"cap={self.cap_ns}ns,fudge={self.fudge_percent:f}%"

    @classmethod
    def decode(cls, text: str) -> Limits:
        values = {} if text == "1" else dict(pair.partition("=")[::2] for pair in text.split(","))
        if not values.keys() <= {"cap", "fudge"}:
            raise ValueError(f"{text!r} is neither 1 nor of the form cap=30min,fudge=20%")
        return cls(**values)


_limits: Limits | None = None
_has_read_environment = False


def _attach(_: object) -> None:
    from tracewick.guard import groups

    groups.install(lambda: _limits or Limits())


def _start(limits: Limits) -> None:
    global _limits
    is_first, _limits = _limits is None, limits
    if is_first:
        compiling.install()
        imports.after_import("torch", _attach)


def start_from_environment() -> None:
    """tracewick.pth calls this at start-up, in a venv twice."""
    global _has_read_environment
    if _has_read_environment or os.environ[VARIABLE] == "0":
        return
    _has_read_environment = True
    try:
        _start(Limits.decode(os.environ[VARIABLE]))
    except ValueError as error:
        notice(f"time-outs are not guarded, because of {VARIABLE}: {error}")


def guard_timeouts(*, cap: str = DEFAULT_CAP, fudge: str = DEFAULT_FUDGE) -> None:
    """Keeps collectives from timing out while other ranks compile, here and in child processes.

    `cap` is the most that compilation may add to a time-out. After a cache hit, the next time-out
    is extended by the time saved plus `fudge`. A group keeps the limits that it was first given.
    """
    limits = Limits(cap, fudge)
    os.environ[VARIABLE] = limits.encode()
    _start(limits)
