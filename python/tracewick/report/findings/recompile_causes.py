"""What a failed guard means, and what to do about it."""

from __future__ import annotations

import re

from tracewick.wording import first_line

# Each entry has a pattern in torch's text, the cause and the advice. The last two may use the
# pattern's groups.
CAUSES = (
    (
        r"tensor '(.+)' size mismatch at index (\d+)",
        "dimension {1} of {0} changed",
        "mark it dynamic with torch._dynamo.mark_dynamic(tensor, {1}), or pad it to a few sizes",
    ),
    (
        r"tensor '(.+)' stride mismatch",
        "the strides of {0} changed",
        "make it contiguous, or mark the dimension that varies dynamic",
    ),
    (r"tensor '(.+)' dtype mismatch", "the dtype of {0} changed", "convert it before the call"),
    (
        r"tensor '(.+)' rank mismatch",
        "the number of dimensions of {0} changed",
        "reshape it before the call",
    ),
    (
        r"tensor '(.+)' requires_grad mismatch",
        "requires_grad of {0} changed",
        "keep it the same in every call",
    ),
    (
        r"GLOBAL_STATE changed: (\w+)",
        "{0} changed",
        "expect one compilation for each setting, and warm them all up",
    ),
    (
        r"([\w.\[\]']+)\.size\(\)\[(\d+)\]",
        "dimension {1} of {0} left the range that it was compiled for",
        "keep it above 1 and avoid branches on it, or pad it",
    ),
    (
        r"len\((.+?)\) ==",
        "the length of {0} changed",
        "keep it fixed, or stack the items in a tensor",
    ),
    (
        r"___check_(?:obj|type)_id\((.+?),",
        "{0} was another object or type",
        "pass the same one each time, or expect one compilation for each",
    ),
    (
        r"^([\w.\[\]']+) == ",
        "the value of {0} changed",
        "pass it as a tensor, or keep it out of the compiled function",
    ),
)
UNKNOWN_ADVICE = "run with TORCH_LOGS=recompiles to see every guard that fails"


def explain(reason: str | None) -> tuple[str, str]:
    """`because dimension 0 of x changed`, and the advice."""
    guard = re.sub(r"^[\s-]*\d+/\d+: ", "", first_line(reason or "", 1000))
    # Older releases write the argument x as L['x'].
    guard = re.sub(r"\b[LG]\['(\w+)'\]", r"\1", guard)
    for pattern, cause, advice in CAUSES:
        if found := re.search(pattern, guard):
            return f"because {cause.format(*found.groups())}", advice.format(*found.groups())
    return "because a guard failed" if guard else "for a reason not recorded", UNKNOWN_ADVICE
