"""A flight recorder and profiler for Python and PyTorch jobs.

The names in `__all__` are the public API. The submodules are not.
"""

import os as _os

from tracewick.compiling import log_compile
from tracewick.guard import guard_timeouts
from tracewick.marks import counter, instant, phase, span, step
from tracewick.recording import trace

__all__ = [
    "counter",
    "get_include",
    "guard_timeouts",
    "instant",
    "log_compile",
    "phase",
    "span",
    "step",
    "trace",
]


def get_include() -> str:
    """The folder to give a C or C++ compiler for `<tracewick/tracewick.h>`."""
    return _os.path.join(_os.path.dirname(__file__), "include")
