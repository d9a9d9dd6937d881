"""Finds the Python that a command will run, through `#!` lines, `env` and simple shell commands."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

MOST_WRAPPERS = 8
HEAD_BYTES = 512
SHELLS = ("sh", "bash", "dash", "zsh")
SHELL_OPERATORS = "();<>|&\n"
# The shell expands a word that has one of these characters, so we cannot take it literally.
SHELL_EXPANSIONS = frozenset("$`{*?~")
# pip and uv begin a script's second line like this where a `#!` line cannot name the Python.
SECOND_LINE_EXEC = b"'''exec' "
# These programs run a command. The number is how many arguments precede it if there are no options.
PREFIXES = {"nohup": 0, "nice": 0, "setsid": 0, "timeout": 1, "taskset": 1}
# With these flags, Python prints something and runs nothing.
ONLY_PRINTS = frozenset("Vh?")


class Command:
    """A command, in the forms that `subprocess` accepts. Raises TypeError or ValueError."""

    def __init__(
        self,
        program: Any,
        arguments: Sequence[Any],
        environment: Mapping[Any, Any] | None,
        directory: Any,
    ) -> None:
        self.program = os.fsdecode(program)
        _own_name, *self.arguments = map(os.fsdecode, arguments)
        if environment is None:
            environment = dict(entry.partition(b"=")[::2] for entry in _recorder.environment())
        self.environment = {os.fsdecode(k): os.fsdecode(v) for k, v in dict(environment).items()}
        self.directory = "" if directory is None else os.fsdecode(directory)

    def find_program(self) -> str | None:
        search_path = "" if os.sep in self.program else self.environment.get("PATH", os.defpath)
        for folder in search_path.split(os.pathsep):
            path = os.path.join(self.directory, folder, self.program)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return os.path.abspath(path)
        return None

    def go_on_with(self, words: list[str]) -> bool:
        """Becomes the command `NAME=VALUE ... PROGRAM ARGUMENTS`. False if there is no program."""
        for at, word in enumerate(words):
            name, is_assignment, value = word.partition("=")
            if not (is_assignment and name.isidentifier()):
                self.program, *self.arguments = words[at:]
                return True
            self.environment[name] = value
        return False


class PythonChild:
    def __init__(self, interpreter: str | None, path: str, command: Command) -> None:
        """`interpreter` is None if a script at `path` chooses it."""
        self.interpreter = interpreter
        self.environment = command.environment
        self.flags, self.target = _parse_options(command.arguments)
        # The name omits the other arguments, which may hold secrets.
        self.name = f"{path} {self.target}".rstrip()


def python_run_by(command: Command) -> PythonChild | None:
    """The Python process that the command starts. Raises OSError.

    Returns None for any other program, for tracewick itself, and where we cannot tell.
    """
    child = _find_python(command)
    if child is None or child.flags & ONLY_PRINTS:
        return None
    is_ours = child.target == "-m tracewick" or os.path.basename(child.target) == "tracewick"
    return None if is_ours else child


def _find_python(command: Command) -> PythonChild | None:
    for _ in range(MOST_WRAPPERS):
        path = command.find_program()
        if path is None:
            return None
        with open(path, "rb") as file:
            first_line, _newline, later_lines = file.read(HEAD_BYTES).partition(b"\n")
        is_script = first_line.startswith(b"#!")
        if _is_python(path):
            return PythonChild(None if is_script else path, path, command)
        if not is_script:
            if not _unwrap(os.path.basename(path), command):
                return None
        elif later_lines.startswith(SECOND_LINE_EXEC):
            command.arguments = []
            return (
                None if os.path.basename(path) == "tracewick" else PythonChild(None, path, command)
            )
        else:
            interpreter = os.fsdecode(first_line[2:]).strip().split(maxsplit=1)
            command.go_on_with([*interpreter, path, *command.arguments])
    return None


def _is_python(path: str) -> bool:
    """`python`, `python3.13t` and `pypy3`, but not `python3-config`."""
    names = (os.path.basename(path), os.path.basename(os.path.realpath(path)))
    return path == sys.executable or any(
        name.rstrip("dmt").rstrip("0123456789.") in ("python", "pypy") for name in names
    )


def _unwrap(name: str, command: Command) -> bool:
    """Replaces `command` with the one that the program `name` runs. False if that is unknown."""
    words = command.arguments
    if name == "env":
        return _unwrap_env(command)
    if name in SHELLS:
        return len(words) > 1 and words[0] == "-c" and _unwrap_shell(words[1], command)
    if name in PREFIXES and words and not words[0].startswith("-"):
        return command.go_on_with(words[PREFIXES[name] :])
    return False


def _unwrap_env(command: Command) -> bool:
    words = command.arguments
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option in ("-", "-i", "--ignore-environment"):
            command.environment.clear()
        elif option in ("-u", "--unset") and words:
            command.environment.pop(words.pop(0), None)
        elif option.startswith("-S"):
            words[:0] = option[2:].split()
        elif option != "--":
            return False
    return command.go_on_with(words)


def _unwrap_shell(text: str, command: Command) -> bool:
    import shlex

    lexer = shlex.shlex(text.strip(), posix=True, punctuation_chars=SHELL_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words = list(lexer)
    while len(words) > 2 and words[0] == "cd" and words[2] == "&&":
        command.directory = os.path.join(command.directory, words[1])
        del words[:3]
    # The first program is the only one that is sure to run.
    ends = (at for at, word in enumerate(words) if not word.strip(SHELL_OPERATORS))
    words = words[: next(ends, None)]
    if words[:1] == ["exec"]:
        del words[0]
    if not command.go_on_with(words):
        return False
    before_arguments = words[: len(words) - len(command.arguments)]
    is_literal = all(SHELL_EXPANSIONS.isdisjoint(word) for word in before_arguments)
    # What follows `env` decides the variables and the program too.
    return is_literal and (
        os.path.basename(command.program) != "env" or SHELL_EXPANSIONS.isdisjoint(text)
    )


def _parse_options(arguments: list[str]) -> tuple[set[str], str]:
    """Python's one-letter flags, and what it runs: a script, `-m MODULE`, `-c` or nothing."""
    flags: set[str] = set()
    words = iter(arguments)
    for word in words:
        if word == "--":
            return flags, next(words, "")
        if word == "-" or not word.startswith("-"):
            return flags, word
        if word == "--check-hash-based-pycs":
            next(words, "")
            continue
        if word.startswith("--"):  # All the others print a version or help.
            return set(ONLY_PRINTS), ""
        for at, letter in enumerate(word[1:], start=2):
            if letter not in "cmWX":
                flags.add(letter)
                continue
            value = word[at:] or next(words, "")
            if letter in "cm":
                return flags, "-c" if letter == "c" else f"-m {value}"
            break
    return flags, ""
