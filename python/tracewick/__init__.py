"""A flight recorder and profiler for Python and PyTorch jobs.

The names in `__all__` are the public API. The submodules are not.
"""

import os as _os

from tracewick.job.compiling import log_compile
from tracewick.job.guard import guard_timeouts
from tracewick.marks import (
    counter,
    ignore,
    instant,
    pause,
    phase,
    request,
    resume,
    snapshot,
    span,
    step,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.job.recording import trace
    from tracewick.report.data.trace import Trace
else:

    def __getattr__(name: str) -> object:
        """Imports `trace` on first use, so that commands that only read never import the hooks."""
        if name != "trace":
            raise AttributeError(f"module 'tracewick' has no attribute {name!r}")
        from tracewick.job.recording import trace

        return trace

    def __dir__() -> list[str]:
        return [*globals(), "trace"]


del TYPE_CHECKING

__all__ = [
    "counter",
    "get_include",
    "guard_timeouts",
    "ignore",
    "instant",
    "load",
    "log_compile",
    "pause",
    "phase",
    "request",
    "resume",
    "snapshot",
    "span",
    "step",
    "trace",
]


def load(path: "str | _os.PathLike[str]", *more: "str | _os.PathLike[str]") -> "Trace":
    """A trace's slices and the report's tables, as Arrow. Each is read when it is first used."""
    from tracewick.report.data.trace import open_trace

    return open_trace([path, *more])


def get_include() -> str:
    """The folder to give a C or C++ compiler for `<tracewick/tracewick.h>`."""
    return _os.path.join(_os.path.dirname(__file__), "include")


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext tracewick` calls."""
    from tracewick import notebook

    notebook.register(shell)
