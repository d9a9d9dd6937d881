"""Attaches to torch's operators: through the compiled adapter, or else the prebuilt callbacks."""

import re
from collections.abc import Callable

import torch

from tracewick import _recorder
from tracewick.job.hooks import adapters
from tracewick.notice import notice
from tracewick.settings.recording import Settings

# The first and last releases of torch whose types are known to match prebuilt_operators.cpp.
KNOWN_RELEASES = ((2, 6), (2, 16))
HEADER = "include/ATen/record_function.h"
# The declarations that prebuilt_operators.cpp relies on. The patterns match the header once its
# comments and white space are removed.
DECLARATIONS = (
    r"RecordScope:uint8_t\{FUNCTION=0,BACKWARD_FUNCTION,TORCHSCRIPT_FUNCTION,(\w+,){4}USER_SCOPE,"
    r"(\w+,){,16}\}",
    r"structObserverContext\{virtual~ObserverContext\(\)=default;protected:\w+\(\)=default;\}",
    r"StartCallback=std::unique_ptr<ObserverContext>\(\*\)\(constRecordFunction&\);",
    r"EndCallback=void\(\*\)\(constRecordFunction&,ObserverContext\*\);",
    r"private:StartCallbackstart_;EndCallbackend_;doublesampling_prob_=1\.0;"
    r"std::array<bool,[^;]*NUM_SCOPES\)>scopes_=\{\};(bool\w+=false;){,16}\}",
    r"constchar\*name\(\)const;",
    r"boolisAsync\(\)const;",
)


def _header_matches() -> bool:
    for root in adapters.ROOTS:
        try:
            text = re.sub(r"//.*|\s", "", (root / HEADER).read_text(errors="replace"))
        except OSError:
            continue
        return all(re.search(declaration, text) for declaration in DECLARATIONS)
    return False


def prebuilt_fits() -> bool:
    """Whether our declarations match this torch. Wrong ones would crash the job."""
    release = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    return KNOWN_RELEASES[0] <= release <= KNOWN_RELEASES[1] or _header_matches()


def attach(settings: Settings) -> Callable[[], None] | None:
    """Returns the function that detaches."""
    try:
        library = adapters.load("operators")
    except adapters.Unavailable as reason:
        return _attach_prebuilt(settings, reason)
    if settings.annotations_only:
        library.tracewick_attach_ranges()
    else:
        library.tracewick_attach(settings.shapes)
    return library.tracewick_detach


def _attach_prebuilt(settings: Settings, reason: adapters.Unavailable) -> Callable[[], None] | None:
    if prebuilt_fits():
        obstacle = _recorder.attach_prebuilt_operators(settings.annotations_only)
    else:
        obstacle = f"torch {torch.__version__} needs an adapter"
    if obstacle:
        notice(f"operators and record_function ranges are not recorded: {obstacle}, and {reason}")
        _recorder.count_loss("operators_missing")
        return None
    if settings.shapes and not settings.annotations_only:
        notice(f"shapes are not recorded: {reason}")
        _recorder.count_loss("source_failed")
    return _recorder.detach_prebuilt_operators
