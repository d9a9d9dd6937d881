"""Describes a compilation's inputs, without touching anything that would add a guard."""

import re
import sys
from collections.abc import Iterable
from typing import Any

MOST_INPUTS = 12
# What Dynamo calls a function's local variable: L['x'].
LOCAL = re.compile(r"^L\['(\w+)'\]")
WEIGHT = re.compile(r"\._(parameters|buffers)\[")


def describe(inputs: Iterable[tuple[str, Any]]) -> dict[str, object]:
    """Returns the facts `shape`, such as `x[4, s0], y[8]`, and `symbolic`. Weights are omitted."""
    torch = sys.modules["torch"]
    shapes, symbolic = [], False
    for name, value in inputs:
        if issubclass(type(value), torch.SymInt):
            symbolic = True
        elif issubclass(type(value), torch.Tensor) and not WEIGHT.search(name):
            with torch._C.DisableTorchFunction():
                if value.is_nested or isinstance(value, torch.nn.Parameter):
                    continue
                sizes = [str(size) for size in value.shape]
            symbolic |= not all(size.isdecimal() for size in sizes)
            shapes.append(LOCAL.sub(r"\1", name) + f"[{', '.join(sizes)}]")
    if len(shapes) > MOST_INPUTS:
        shapes[MOST_INPUTS:] = [f"and {len(shapes) - MOST_INPUTS} more"]
    return {"shape": ", ".join(shapes), "symbolic": symbolic}


def of_arguments(variables: dict[str, Any]) -> dict[str, object]:
    """Describes the tensors among a function's arguments, for use before there is a graph."""
    inputs = list(variables.items())
    for name, value in variables.items():
        if type(value) in (tuple, list):
            inputs += ((f"{name}[{at}]", item) for at, item in enumerate(value[:MOST_INPUTS]))
    return describe(inputs)


def of_graph(module: Any) -> dict[str, object]:
    """Describes the inputs of a graph that Dynamo made."""

    def name_of(node: Any) -> str:
        name = getattr(getattr(node.meta.get("grapharg"), "source", None), "name", node.name)
        return str(name() if callable(name) else name)

    placeholders = (node for node in module.graph.nodes if node.op == "placeholder")
    return describe((name_of(node), node.meta.get("example_value")) for node in placeholders)
