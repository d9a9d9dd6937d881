"""Holds all that is known about the compilations and start-up phases in this process."""

from __future__ import annotations

import _thread
import sys
import time

from tracewick import _recorder
from tracewick.job.compiling.patching import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Protocol

    from tracewick.job.compiling.live_log import LiveLog

    class Listener(Protocol):
        def compiling_changed(self) -> None: ...
        def saved(self, nanoseconds: float, compilation: Compilation | None) -> None: ...


# Code in these files announces a stage on behalf of the function that runs the stage.
RELAYING_FILES = ("/tracewick/job/compiling/", "/contextlib.py", "/torch/_dynamo/utils.py")


class Compilation:
    """One graph for one shape. src/format/README.md lists the facts."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.facts: dict[str, str] = {}
        self.runs = 0
        self.memo: dict[str, int] = {}  # The hooks keep their state here between two events.

    def note(self, **facts: object) -> None:
        for key, value in facts.items():
            if value is not None:
                self.facts[key] = str(int(value) if isinstance(value, bool) else value)
                _recorder.note_fact(self.number, key, self.facts[key])

    def note_break(self, reason: str, file: str, line: int) -> None:
        key = f"break {sum(name.endswith(' line') for name in self.facts)}"
        self.note(**{f"{key} file": file, f"{key} line": line, key: reason})


class Stage:
    def __init__(self, name: str, compilation: Compilation, is_run: bool) -> None:
        self.name = name
        self.compilation = compilation
        # A run is a compilation's outermost stage. The stages of a worker thread belong to the run
        # of another thread.
        self.is_run = is_run
        self.span = _recorder.begin_stage(compilation.number, name)
        self.start_ns = time.monotonic_ns()
        self.nested_ns = 0


def _frame_of_stage() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and any(part in frame.f_code.co_filename for part in RELAYING_FILES):
        frame = frame.f_back
    return frame


class Ledger:
    def __init__(self) -> None:
        self.log: LiveLog | None = None
        self.listener: Listener | None = None
        self.folds = False
        self._count = 0
        self._reset()

    def _reset(self) -> None:
        # The lock is re-entrant, since a finaliser or signal handler that compiles can run at any
        # point.
        self._lock = _thread.RLock()
        self._stacks: dict[int, list[Stage]] = {}
        self._runs: list[Stage] = []
        self._busy_since_ns = 0
        self._total_ns = 0

    def forget_parent(self) -> None:
        self._reset()
        _recorder.unfold(None)

    def total_ns(self) -> int:
        """The time in which any thread was compiling."""
        with self._lock:
            return self._total_ns + (time.monotonic_ns() - self._busy_since_ns if self._runs else 0)

    def new_compilation(self) -> Compilation:
        with self._lock:
            self._count += 1
            return Compilation(self._count)

    def current(self) -> Compilation | None:
        """The innermost compilation on this thread."""
        stack = self._stacks.get(_thread.get_ident())
        return stack[-1].compilation if stack else None

    def running(self) -> list[Compilation]:
        """The compilations that are running on any thread, oldest first."""
        with self._lock:
            return [run.compilation for run in self._runs]

    def announce(self) -> None:
        """Tells the listener that a run has begun or ended, or has been given its name."""
        if self.listener:
            with self._lock:  # Otherwise an older state could be announced after a newer one.
                attempt("the guard on time-outs", self.listener.compiling_changed)

    def announce_saving(self, nanoseconds: float, compilation: Compilation) -> None:
        if self.listener:
            attempt("the guard on time-outs", self.listener.saved, nanoseconds, compilation)

    def begin(self, name: str, compilation: Compilation) -> None:
        with self._lock:
            stack = self._stacks.setdefault(_thread.get_ident(), [])
            stage = Stage(name, compilation, is_run=compilation not in self.running())
            stack.append(stage)
            if stage.is_run:
                if not self._runs:
                    self._busy_since_ns = stage.start_ns
                self._runs.append(stage)
                compilation.runs += 1
        if stage.is_run and compilation.runs > 1:
            compilation.note(**compilation.facts)  # The first run may precede this recording.
        if stage.is_run:
            self.announce()
        if len(stack) == 1 and self.folds:
            _recorder.fold(_frame_of_stage())

    def end(self, name: str) -> None:
        """Ends a stage, and any left open inside it. A stage that was never begun is ignored."""
        stack = self._stacks.get(_thread.get_ident(), [])
        while any(stage.name == name for stage in stack) and self._end_innermost(stack) != name:
            pass

    def _end_innermost(self, stack: list[Stage]) -> str:
        with self._lock:
            stage = stack.pop()
            _recorder.end_span(stage.span)
            now = time.monotonic_ns()
            if stack:
                stack[-1].nested_ns += now - stage.start_ns if stage.is_run else stage.nested_ns
            else:
                del self._stacks[_thread.get_ident()]
            if stage.is_run:
                self._runs.remove(stage)
                if not self._runs:
                    self._total_ns += now - self._busy_since_ns
        try:
            if stage.is_run:
                self.announce()
            if stage.is_run and self.log:
                self.log.compiled(stage, now - stage.start_ns - stage.nested_ns, self.total_ns())
        finally:
            if not stack:
                _recorder.unfold(_frame_of_stage())
        return stage.name

    def compilation(
        self, function: str, shape: str, symbolic: bool, stage: str = "inductor_compile"
    ) -> _Compiling:
        """A context manager for a compilation that Dynamo does not announce as one."""
        compilation = self.new_compilation()
        compilation.note(function=function, shape=shape, symbolic=symbolic)
        return _Compiling(self, compilation, stage)

    def phase(self, name: str) -> _Phase:
        if not isinstance(name, str):
            raise TypeError(f"the name must be a str, not {type(name).__name__}")
        return _Phase(self, name)


class _Compiling:
    def __init__(self, ledger: Ledger, compilation: Compilation, stage: str) -> None:
        self._ledger, self.compilation, self._stage = ledger, compilation, stage

    def __enter__(self) -> Compilation:
        self._ledger.begin(self._stage, self.compilation)
        return self.compilation

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if error is not None:
            self.compilation.note(failure=f"{type(error).__name__}: {error}".partition("\n")[0])
        self._ledger.end(self._stage)


class _Phase:
    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name
        self._entries: list[tuple[int, int, int]] = []

    def __enter__(self) -> None:
        span = _recorder.begin_phase(self._name)
        self._entries.append((span, time.monotonic_ns(), self._ledger.total_ns()))

    def __exit__(self, *details: object) -> None:
        span, start_ns, compiled_before_ns = self._entries.pop()
        _recorder.end_span(span)
        if self._ledger.log:
            compiled_ns = self._ledger.total_ns() - compiled_before_ns
            self._ledger.log.phase_ended(self._name, time.monotonic_ns() - start_ns, compiled_ns)


LEDGER = Ledger()
