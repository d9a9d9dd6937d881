"""Defines the options for the command line, `trace()`, pyproject.toml and the environment."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, TypedDict

    class Options(TypedDict, total=False):
        c_calls: bool
        shapes: bool
        show_compiler: bool
        extras: Iterable[str]
        watch: Iterable[str]
        gpu: str
        min_duration: str
        max_depth: int | None
        include: Iterable[str]
        exclude: Iterable[str]
        annotations_only: bool
        budget: str | None
        max_size: str | int
        snapshot_size: str | int | None
        paused: bool
        steps: str | None


GPU_MODES = ("auto", "native", "torch", "off")
EXTRAS = (
    *("args", "returns", "exceptions", "tasks", "logging", "print"),
    *("modules", "memory", "resources", "source"),
)

# Each option has the name of its value, which is empty for a switch, and its help.
RECORDING = {
    "c_calls": ("", "also record calls from Python into C"),
    "shapes": ("", "also record the shapes and dtypes of operator inputs"),
    "show_compiler": ("", "also record the calls and operators inside torch.compile's compiler"),
    "extras": ("NAMES", "also record these, separated by commas; see below"),
    "watch": ("PATTERN", "record a variable's values as a counter; may be repeated"),
    "gpu": ("HOW", "record GPU activity: auto (default), native, torch or off"),
    "min_duration": ("TIME", "leave out calls and operators shorter than this, such as 100us"),
    "max_depth": ("N", "leave out Python calls nested deeper than this"),
    "include": ("PATTERN", "record only the Python functions that match; may be repeated"),
    "exclude": ("PATTERN", "leave out the functions and operators that match; may be repeated"),
    "annotations_only": ("", "leave out all calls and operators"),
    "budget": ("SHARE", "keep the cost under this share of the time, such as 2%"),
    "max_size": ("SIZE", "keep the latest SIZE of events for each process (default: 256M)"),
    "snapshot_size": ("SIZE", "the limit on events saved around slow steps (default: max-size/4)"),
    "paused": ("", "start paused, until `tracewick resume`"),
    "steps": ("N-M", "pause outside these steps"),
}
# These work without a recording too, so `trace()` leaves them to functions of their own.
LAUNCHING = {
    "log_compile": ("", "log each compilation, and the running total, as it happens"),
    "guard_timeouts": ("", "keep collectives from timing out while other ranks compile"),
    "guard_cap": ("TIME", "the most that compilation may add to a time-out (default: 30min)"),
    "guard_fudge": ("N%", "what to add to the time that a cache hit saved (default: 20%)"),
}
ALL = RECORDING | LAUNCHING
LISTS = ("extras", "watch", "include", "exclude")
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def is_switch(name: str) -> bool:
    return not ALL[name][0]


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def variable_of(name: str) -> str:
    return f"TRACEWICK_{name.upper()}"


def from_environment(name: str) -> Any:
    """The option's value, or None if its variable is unset or empty. Raises ValueError."""
    text = os.environ.get(variable_of(name))
    if not text:
        return None
    if not is_switch(name):
        return text.split(",") if name in LISTS else text
    if text.lower() not in TRUTH:
        raise ValueError(f"{variable_of(name)}: {text!r} is not 1 or 0")
    return TRUTH[text.lower()]


def parse(arguments: list[str], known: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """Returns the options, including `output` and `help`, and the remaining arguments.

    Raises ValueError. It is written by hand, because importing argparse would add a quarter to the
    start-up time of `run`.
    """
    names = {flag_of(name): name for name in known} | {"-o": "output", "--output": "output"}
    options: dict[str, Any] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("--", "-m"):
        word = rest.pop(0)
        flag, equals, value = word.partition("=")
        name = names.get(flag) or names.get(flag.replace("--no-", "--", 1), "")
        if word in ("-h", "--help"):
            options["help"] = True
        elif name in ALL and is_switch(name) and not equals:
            options[name] = flag in names
        elif flag not in names or (name in ALL and is_switch(name)):
            raise ValueError(f"there is no option {word}")
        else:
            if not equals and rest:
                value = rest.pop(0)
            if not value:
                raise ValueError(f"{flag} needs a value")
            options[name] = [*options.get(name, ()), value] if name in LISTS else value
    return options, rest


def help_for(names: Iterable[str]) -> str:
    rows = [
        ("-o, --output DIR", "where the trace goes (default: NAME.wick, or the next free name)")
    ]
    rows += ((f"{flag_of(name)} {ALL[name][0]}", ALL[name][1]) for name in names)
    return "".join(f"  {usage:22}{text}\n" for usage, text in rows) + (
        "\nA PATTERN is a glob for a name ('Model.*', 'aten::as_*'), a module (torch.nn) or a part"
        " of a\npath (train.py, ./src). The extras are\n"
        f"{', '.join(EXTRAS)}.\n\n"
        "Defaults come from [tool.tracewick] in pyproject.toml, and variables such as\n"
        "TRACEWICK_MAX_SIZE. Undo a switch that they set with --no-, as in --no-shapes."
    )
