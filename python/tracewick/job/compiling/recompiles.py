"""Finds the cached graph that a recompiled call comes nearest to.

torch tells only the first guard that failed for each graph. The other guards are judged here from
their text, since running them would call the job's code and reorder the guards.
src/readers/torch_trace/guards.cpp ranks the graphs of a log by the same rules.
"""

import ast
import inspect
import re
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

STEP = re.compile(r"\['([^'\\]*)'\]|\[(-?\d+)\]|\.(\w+)")
SOURCE = rf"(?P<source>[LG](?:{STEP.pattern})+)"
TENSOR = re.compile(
    rf"check_tensor\({SOURCE}, .*, (?P<dtype>torch\.\w+), device=[^,]*, "
    r"requires_grad=(?P<requires_grad>\w+), size=\[(?P<sizes>[^\]]*)\]"
)
IDENTITY = re.compile(rf"___check_(?P<of>obj|type)_id\({SOURCE}, (?P<id>\d+)\)")
VALUE = re.compile(rf"{SOURCE} (?:==|is) (?P<value>.*)")
NOT_NONE = re.compile(rf"{SOURCE} is not None")
LENGTH = re.compile(rf"len\({SOURCE}\) == (?P<length>\d+)")
# The first pattern is torch's text for a failed tensor guard. The second finds L['x'], which torch
# shortens to x in every failure.
TENSOR_FAILURE = re.compile(r"tensor '.*' (\w+) mismatch( at index \d+)?")
LOCAL = re.compile(r"L\['(.*?)'\]")

# Indexing these containers and comparing these constants runs none of the job's code.
CONTAINERS = (dict, OrderedDict, list, tuple)
CONSTANTS = (bool, int, float, str, type(None))
UNKNOWN = object()


def _is_one_of(value: object, types: tuple[type, ...]) -> bool:
    return any(type(value) is one for one in types)  # `in` could run a metaclass's `__eq__`.


def _step_into(owner: Any, step: re.Match[str]) -> Any:
    key, index, name = step.groups()
    if name is not None:
        value = inspect.getattr_static(owner, name, UNKNOWN)
        is_computed = inspect.getattr_static(type(value), "__get__", None) is not None
        return UNKNOWN if is_computed else value
    try:
        return (
            owner[key if index is None else int(index)]
            if _is_one_of(owner, CONTAINERS)
            else UNKNOWN
        )
    except (LookupError, TypeError):
        return UNKNOWN


def _tensor_differences(tensor: Any, guard: re.Match[str]) -> list[str]:
    torch = sys.modules["torch"]
    if not _is_one_of(tensor, (torch.Tensor, torch.nn.Parameter)):
        return []
    with torch._C.DisableTorchFunction():
        if tensor.is_nested:
            return []
        found = [
            key for key in ("dtype", "requires_grad") if str(getattr(tensor, key)) != guard[key]
        ]
        sizes = [str(size) for size in tensor.shape]
    wanted = guard["sizes"].replace(",", " ").split()
    if len(wanted) != len(sizes):
        return [*found, "rank"]
    differing = (at for at, size in enumerate(sizes) if wanted[at] not in ("None", size))
    return [*found, *(f"size at index {at}" for at in differing)]


def _differs_from(value: object, text: str) -> bool:
    try:
        wanted = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return False
    if not _is_one_of(wanted, CONSTANTS):
        return False
    return type(value) is not type(wanted) or value != wanted


class _Call:
    def __init__(self, local_names: dict[str, Any], global_names: dict[str, Any]) -> None:
        self._values: dict[str, Any] = {"L": local_names, "G": global_names}

    def _value_of(self, guard: re.Match[str]) -> Any:
        path = guard["source"][0]
        value = self._values[path]
        for step in STEP.finditer(guard["source"]):
            path += step[0]
            if path not in self._values:
                self._values[path] = UNKNOWN if value is UNKNOWN else _step_into(value, step)
            value = self._values[path]
        return value

    def differences(self, text: str) -> list[str]:
        """The ways in which the call fails one guard.

        Each is named by its kind, so that `training` in every layer of a model is one difference.
        """
        patterns = (TENSOR, IDENTITY, NOT_NONE, VALUE, LENGTH)
        guard = next(filter(None, (pattern.match(text) for pattern in patterns)), None)
        if guard is None or (value := self._value_of(guard)) is UNKNOWN:
            return []
        if guard.re is TENSOR:
            return _tensor_differences(value, guard)
        if guard.re is IDENTITY:
            fails = id(value if guard["of"] == "obj" else type(value)) != int(guard["id"])
        elif guard.re is NOT_NONE:
            fails = value is None
        elif guard.re is VALUE:
            fails = _differs_from(value, guard["value"])
        else:
            fails = _is_one_of(value, CONTAINERS) and len(value) != int(guard["length"])
        return [list(STEP.finditer(guard["source"]))[-1][0]] if fails else []


def _plain(guard: str) -> str:
    return LOCAL.sub(r"\1", guard).partition("#")[0].partition("\n")[0].strip()


def _distance(call: _Call, manager: Any, reason: str) -> int:
    """The number of ways in which the call differs from one graph's guards."""
    failed = _plain(reason)
    for guard in manager.root.get_epilogue_lambda_guards():
        if failed in map(_plain, guard.verbose_code_parts()):
            # This guard bounds a symbolic size. Such guards are checked last, so all others passed.
            return 0
    found, is_counted = set(), False
    for text in manager.code_parts:
        if differences := call.differences(text):
            found.update(differences)
            is_counted |= _plain(text) == failed
    if of_tensor := TENSOR_FAILURE.match(failed):
        found.add(of_tensor[1] + (of_tensor[2] or ""))
    elif not is_counted:
        found.add(failed)
    return len(found)


def _cache_entries(variables: dict[str, Any]) -> Iterator[Any]:
    if "cache_entries_for_reasons" in variables:
        yield from variables["cache_entries_for_reasons"]
        return
    entry = variables["cache_entry"]
    while entry is not None:
        yield entry
        entry = entry.next


def nearest_reason(reasons: list[str], variables: dict[str, Any]) -> str:
    """Picks the reason that belongs to the cached graph nearest to this call.

    Each of `reasons` has the form `0/1: guard`. `variables` are the locals of Dynamo's `_compile`.

    Among equally near graphs, the oldest gives the reason. That graph would have served if the job
    had not changed anything since.
    """
    if len(reasons) == 1:
        return reasons[0]
    call = _Call(dict(variables["locals"]), variables["globals"])
    entries = {str(entry.compile_id): entry for entry in _cache_entries(variables)}

    def rank(reason: str) -> tuple[int, bool, int]:
        compile_id, _, failure = reason.partition(": ")
        entry = entries[compile_id]
        # A graph whose objects were freed has lost its guards, so it may be further than it seems.
        is_freed = not entry.guard_manager.code_parts
        distance = 1 if is_freed else _distance(call, entry.guard_manager, failure)
        return distance, is_freed, entry.compile_id.frame_compile_id

    return min(reasons, key=rank)
