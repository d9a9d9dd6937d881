"""The lines that `log_compile` prints."""

import logging
import os
import sys

from tracewick.job.compiling.ledger import Stage
from tracewick.wording import located, printable, shorten

# Later work on a graph, such as autotuning a kernel, is logged only if it rounds to 0.01 s or more.
SHORTEST_NS = 5_000_000
LONGEST_DETAIL = 120  # In characters, for a shape or a reason.
LATER_WORK = {"backward": "the backward of", "entire_backward_compile": "the backward of"}


class _UnlessConfigured(logging.Handler):
    """Writes to standard error, until the program sets up a handler that would repeat the line."""

    def emit(self, record: logging.LogRecord) -> None:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger is not None:
            if any(handler is not self for handler in logger.handlers):
                return
            logger = logger.parent if logger.propagate else None
        try:
            sys.stderr.write(f"tracewick: {record.getMessage()}\n")
        except Exception:
            self.handleError(record)


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.2f} s"


def _rank() -> object:
    """Asks torch first, since workers that a program such as vLLM starts itself have no RANK."""
    distributed = sys.modules.get("torch.distributed")
    is_initialized = getattr(distributed, "is_initialized", None)
    if distributed and is_initialized and is_initialized() and distributed.get_world_size() > 1:
        return distributed.get_rank()
    return os.environ.get("RANK")


def _remarks(facts: dict[str, str]) -> list[str]:
    remarks = []
    if facts.get("cache") == "hit":
        saved = int(facts.get("saved_ns", 0))
        remarks.append(f"cache hit, saved {_seconds(saved)}" if saved else "cache hit")
    elif facts.get("cache") == "miss":
        remarks.append("cache miss")
    if "break 0" in facts:
        remarks.append(
            f"graph break at {os.path.basename(facts['break 0 file'])}:{facts['break 0 line']}"
        )
    if "hit_recompile_limit" in facts:
        remarks.append("recompile limit hit")
    for key, label in (("recompile_reason", "recompiled"), ("failure", "failed")):
        if key in facts:
            remarks.append(f"{label}: {shorten(facts[key], LONGEST_DETAIL)}")
    return remarks


class LiveLog:
    def __init__(self) -> None:
        self._logger = logging.getLogger("tracewick.compile")
        if self._logger.level == logging.NOTSET:
            self._logger.setLevel(logging.INFO)
        self._logger.addHandler(_UnlessConfigured())

    def _say(self, line: str) -> None:
        rank = _rank()
        self._logger.info("%s", printable(line if rank is None else f"[rank {rank}] {line}"))

    def compiled(self, run: Stage, own_ns: int, total_ns: int) -> None:
        facts = run.compilation.facts
        is_first = run.compilation.runs == 1
        if not is_first and own_ns < SHORTEST_NS:
            return
        what = located(facts.get("function", "?"), facts.get("file", ""), int(facts.get("line", 0)))
        if not is_first:
            what = f"{LATER_WORK.get(run.name, f'more ({run.name}) of')} {what}"
        if shape := facts.get("shape"):
            general = "general " if facts.get("symbolic") == "1" else ""
            what += f" for {general}shape {shorten(shape, LONGEST_DETAIL)}"
        remarks = f" ({'; '.join(_remarks(facts))})" if is_first and _remarks(facts) else ""
        self._say(
            f"compiling {what} took {_seconds(own_ns)}{remarks}, {_seconds(total_ns)} in total"
        )

    def phase_ended(self, name: str, length_ns: int, compiled_ns: int) -> None:
        # A process that waits while others compile would otherwise claim that nothing was compiled.
        compiled = f" (compilation: {_seconds(compiled_ns)})" if compiled_ns else ""
        self._say(f"{name} took {_seconds(length_ns)}{compiled}")
