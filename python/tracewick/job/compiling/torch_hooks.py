"""Turns the events that torch's compiler announces to itself into entries of the ledger.

All of this is private to torch. What an event lacks is read from the compiler's frames, so that
no function on the path of a compilation is wrapped, and its errors look as they always do.
"""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

from tracewick import _recorder
from tracewick.job.compiling import recompiles, shapes
from tracewick.job.compiling.ledger import LEDGER, Compilation
from tracewick.job.compiling.patching import attempt, observe, unavailable, wrap

STANDARD_LIBRARY = os.path.dirname(os.__file__)
# Most of a compilation's calls are in these paths, and few calls of any other thread are.
COMPILER_FOLDERS = [
    *(f"/torch/_{name}" for name in ("dynamo/", "inductor/", "functorch/", "subclasses/", "ops")),
    *(f"/torch/_{name}" for name in ("guards", "prims", "refs/", "decomp/", "meta_", "logging/")),
    *(f"/torch/utils/_{name}" for name in ("sympy/", "ordered_set", "pytree", "config_module")),
    *("/torch/_export/", "/torch/fx/", "/sympy/", "/networkx/", "/jinja2/"),
    *("/torch/_library/", "/torch/utils/_indented_buffer", "/torch/utils/weak", "/mpmath/"),
    *("<frozen abc>", "<frozen _collections_abc>"),
    *(os.path.join(STANDARD_LIBRARY, name) for name in ("re/_", "collections/")),
    *(
        os.path.join(STANDARD_LIBRARY, f"{name}.py")
        for name in ("inspect", "tokenize", "dis", "dataclasses", "typing", "enum", "weakref")
    ),
]
# Dynamo raises these to leave a function uncompiled. That counts as a graph break, or as a failure
# where graph breaks are forbidden.
SKIPS = ("Unsupported", "RecompileLimitExceeded", "CacheLimitExceeded")
NEAR_FRAMES = 24

_by_id: dict[str, Compilation] = {}


def _caller(function: str) -> FrameType:
    frame: FrameType | None = sys._getframe(1)
    for _ in range(NEAR_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_name == function:
            return frame
        frame = frame.f_back
    raise LookupError(f"this release does not announce it from {function}")


def _headline(text: object) -> str:
    return str(text).strip().partition("\n")[0]


def _graph_breaks() -> list[Any]:
    reasons: list[Any] = sys.modules["torch._dynamo.output_graph"].graph_break_reasons
    return reasons


def _note_function(compilation: Compilation) -> None:
    variables = _caller("_compile").f_locals
    code = variables["code"]
    if code.co_filename.endswith("/_dynamo/external_utils.py"):
        # Dynamo compiles torch's own modules through one wrapper, whose name tells nothing.
        wrapped = variables["locals"].get("fn")
        code = getattr(getattr(type(wrapped), "forward", wrapped), "__code__", code)
    name = getattr(code, "co_qualname", code.co_name)
    compilation.note(function=name, file=code.co_filename, line=code.co_firstlineno)
    compilation.memo["must_not_break"] = bool(variables.get("one_graph"))
    compilation.note(**shapes.of_arguments(dict(variables["locals"])))


def _note_recompilation(compilation: Compilation) -> None:
    variables = _caller("_compile").f_locals
    reasons = variables.get("reasons") or variables.get("recompile_reasons")
    if not reasons and (only := variables.get("recompile_reason")):
        reasons = [only]
    if reasons and "recompile_reason" not in compilation.facts:
        nearest = attempt("the nearest cached graph", recompiles.nearest_reason, reasons, variables)
        compilation.note(recompile_reason=_headline(nearest or reasons[0]))
    if variables.get("exceeded"):
        compilation.note(hit_recompile_limit=True)


def _note_graph(compilation: Compilation) -> None:
    compilation.note(**shapes.of_graph(_caller("call_user_compiler").f_locals["gm"]))


def _count_breaks(compilation: Compilation) -> None:
    compilation.memo["earlier_breaks"] = len(_graph_breaks())


def _note_breaks(compilation: Compilation) -> None:
    # Each attempt at a function lists its break again; the last is the one that was compiled.
    for found in _graph_breaks()[compilation.memo.get("earlier_breaks", 0) :][-1:]:
        place = found.user_stack[-1]
        compilation.note_break(_headline(found.reason), place.filename, place.lineno or 0)


# What to learn when an event of this name begins or ends, and what is lost if that fails.
READINGS: dict[tuple[str, str], list[tuple[str, Callable[[Compilation], None]]]] = {
    ("B", "dynamo"): [
        ("names of compiled functions", _note_function),
        ("graph breaks", _count_breaks),
    ],
    ("B", "entire_frame_compile"): [("recompile reasons", _note_recompilation)],
    ("B", "backend_compile"): [("shapes of graphs", _note_graph)],
    ("E", "dynamo"): [("recompile reasons", _note_recompilation), ("graph breaks", _note_breaks)],
}


def _outside_torch() -> dict[str, object]:
    frame = sys._getframe(1)
    torch_folder = f"{sys.modules['torch'].__path__[0]}/"
    while frame.f_back and any(
        part in frame.f_code.co_filename
        for part in (torch_folder, "/tracewick/job/compiling/", "/contextlib.py")
    ):
        frame = frame.f_back
    return {"file": frame.f_code.co_filename, "line": frame.f_lineno}


def _owner(name: str, announced_id: str) -> Compilation:
    compile_id = announced_id.partition("_")[0]  # This drops the attempt's number from 0/0_1.
    if name == "dynamo":
        compilation = _by_id[compile_id] = LEDGER.new_compilation()
        compilation.note(id=compile_id)
        return compilation
    # A thread with no compile id of its own works for the compilation that is running.
    if (
        known := LEDGER.current()
        or _by_id.get(compile_id)
        or next(reversed(LEDGER.running()), None)
    ):
        return known
    compilation = LEDGER.new_compilation()
    compilation.note(function=f"standalone {name}", **_outside_torch())
    if compile_id != "None":
        _by_id[compile_id] = compilation
        compilation.note(id=compile_id)
    return compilation


def _on_event(event: dict[str, Any]) -> None:
    kind, name = event["ph"], event["name"]
    if kind == "B":
        LEDGER.begin(name, _owner(name, str((event["args"] or {}).get("compile_id"))))
    try:
        if compilation := LEDGER.current():
            for purpose, read in READINGS.get((kind, name), ()):
                attempt(purpose, read, compilation)
            if (kind, name) == ("B", "dynamo"):
                LEDGER.announce()
    finally:
        if kind == "E":
            LEDGER.end(name)


def _saved_ns(memo: dict[str, int]) -> int:
    """AOTAutograd's saving includes that of the graphs under it."""
    return max(memo.get("autograd", 0), memo.get("fx_graph", 0))


def _count_saving(compilation: Compilation, cache: str, metadata: dict[str, Any]) -> None:
    memo = compilation.memo
    before = _saved_ns(memo)
    saved = metadata.get("time_saved_ns") or metadata.get("time_saved_ms", 0) * 10**6
    memo[cache] = memo.get(cache, 0) + int(saved)
    if _saved_ns(memo) > before:
        LEDGER.announce_saving(_saved_ns(memo) - before, compilation)


def _on_instant(
    _: object, event_name: str, time_ns: int, metadata: Any = None, *rest: Any, **more: Any
) -> None:
    cache, _, result = event_name.partition("_cache_")
    compilation = LEDGER.current()
    if compilation is None or result not in ("hit", "miss"):
        return
    memo = compilation.memo
    if result == "hit":
        _count_saving(compilation, cache, metadata or {})
    # A lazily compiled backward has its own cache look-up, which says nothing about the graph that
    # the job first waited for.
    if compilation.runs > 1:
        return
    if result == "hit":
        compilation.note(saved_ns=_saved_ns(memo))
    memo["rebuilt"] = memo.get("rebuilt") or event_name == "fx_graph_cache_miss"
    compilation.note(cache="miss" if memo["rebuilt"] else result)


def _on_metrics(metrics: Any) -> None:
    compilation = LEDGER.current()
    if compilation is None or not metrics.fail_type:
        return
    lines = [line.strip() for line in str(metrics.fail_reason).splitlines() if line.strip()] or [""]
    # A back end's error comes on the line after "backend='inductor' raised:".
    reason = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    if metrics.fail_type not in SKIPS or compilation.memo.get("must_not_break"):
        compilation.note(failure=f"{metrics.fail_type}: {reason}")
    elif metrics.fail_user_frame_filename:
        compilation.note_break(
            reason, metrics.fail_user_frame_filename, metrics.fail_user_frame_lineno or 0
        )


def hook_events(utilities: Any) -> None:
    _recorder.set_compiler_folders(COMPILER_FOLDERS)
    observe(utilities, "record_chromium_event_internal", _on_event, "the account of torch.compile")
    observe(utilities, "log_compilation_event", _on_metrics, "failures of compilations")
    if logger := getattr(utilities, "ChromiumEventLogger", None):
        observe(logger, "log_instant_event", _on_instant, "compile cache results")
    else:
        unavailable("compile cache results", "this release has no ChromiumEventLogger")


def _standalone(
    gm: Any, example_inputs: Any, *rest: Any, **more: Any
) -> AbstractContextManager[Any] | None:
    if LEDGER.current():
        return None
    names = (str(node.target) for node in gm.graph.nodes if node.op == "placeholder")
    facts = shapes.describe(zip(names, example_inputs, strict=False))
    compiling = LEDGER.compilation(type(gm).__name__, str(facts["shape"]), bool(facts["symbolic"]))
    compiling.compilation.note(**_outside_torch())
    return compiling


def hook_standalone(inductor: Any) -> None:
    """Wraps Inductor's entry points, or each stage of their work would count as a compilation."""
    for name in ("compile", "standalone_compile"):
        if hasattr(inductor, name):
            wrap(inductor, name, _standalone, "standalone compilations")
