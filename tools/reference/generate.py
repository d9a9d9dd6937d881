"""Writes the manual's pages on commands and tables from the installed package.

With `--check`, it only fails if a page is out of date.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomllib

import tracewick
from tracewick import _core

FOLDER = Path(__file__).resolve().parent
PAGES = FOLDER.parents[1] / "docs/reference"
Meanings = dict[str, str]

NOTICE = "<!-- tools/reference/generate.py writes this page. -->"
ABOUT_COMMANDS = """\
A `TRACE` is a recording's folder, [another tool's file](importing.md), or a folder of such files.

`run` exits as its program does. Every other command exits with 0, with 1 for input that it cannot
use, and with 2 for wrong usage. With `--json`, standard output is one document and nothing else."""
ABOUT_TABLES = """\
`report --json`, [`query`, `load` and Parquet](data.md) all give these tables, whole. Times are
integer nanoseconds, sizes are bytes, a set of ranks is text such as `0-3,7`, and null means
unknown. Tables without a `process` are summed over all ranks."""
SECTIONS = {
    "report": ("The report", ""),
    "events": ("Events", "These have a row for each event, and are not in `--json`."),
    "diff": (
        "`diff --json`",
        "Beside these, `gate` and `peak_gate` have their `limit` and whether they `failed`. "
        "`payoff` has the `run` that compiled longer, `extra_compile_ns`, `saved_per_step_ns`, and "
        "the `steps` until that pays off, null for never. Each is null where it does not apply.",
    ),
}


def _table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join([f"|{heading}|Meaning|", "|---|---|", *(f"|{a}|{b}|" for a, b in rows)])


def _help(*command: str) -> str:
    environment = {**os.environ, "COLUMNS": "400", "NO_COLOR": "1"}
    arguments = [sys.executable, "-m", "tracewick", *command, "--help"]
    return subprocess.check_output(arguments, env=environment, text=True)


def _options(command: str) -> list[tuple[str, str]]:
    found = re.findall(r"^  (-.*?)(?:  +|\n +)(.*)", _help(command), re.M)
    # Before Python 3.13, argparse repeats the value's name after each spelling of a flag.
    return [
        ("`" + re.sub(r" [A-Z]\S*,", ",", flags) + "`", meaning[0].upper() + meaning[1:])
        for flags, meaning in found
        if "--help" not in flags
    ]


def commands_page() -> Iterator[str]:
    yield from ("# Commands", NOTICE, ABOUT_COMMANDS)
    of_run = _options("run")
    for command, purpose in re.findall(r"^  (\w+)  +(.*)", _help(), re.M):
        yield from (f"## `{command}`", f"{purpose[0].upper()}{purpose[1:]}.")
        options = _options(command)
        if command != "run" and options and set(options) <= set(of_run):
            yield "It takes `run`'s options for the recording."
        elif options:
            yield _table("Option", options)


def _schemas() -> dict[str, dict[str, list[str]]]:
    """The columns of each table, by section."""
    sections = {
        document.lower(): {
            table: [name for name, _, _ in columns] for table, (_, columns) in tables.items()
        }
        for document, tables in _core.schemas().items()
    }
    with tempfile.NamedTemporaryFile("w") as file:
        file.write('[{"ph": "X", "name": "call", "pid": 1, "tid": 1, "ts": 0, "dur": 1}]')
        file.flush()
        loaded = tracewick.load(file.name)
        names = (name for name in loaded if name not in sections["report"])
        sections["events"] = {name: list(loaded[name].columns) for name in names}
    return sections


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _explained(meanings: Meanings) -> set[str]:
    return {name for key in meanings if not key.startswith("_") for name in key.split()}


def _rows(meanings: Meanings) -> list[tuple[str, str]]:
    return [(_quoted(key.split()), text) for key, text in meanings.items() if key[0] != "_"]


def _entry(
    table: str, columns: list[str], section: dict[str, Meanings], common: set[str]
) -> Iterator[str]:
    meanings = section[table]
    own, inherited, like = _explained(meanings), set[str](), meanings.get("_like")
    while like:
        inherited |= _explained(section[like])
        like = section[like].get("_like")
    if wrong := (own - set(columns)) | (set(columns) - own - inherited - common):
        sys.exit(f"columns.toml and the code differ on {_quoted(sorted(wrong))} of {table}")
    sentences = [meanings["_row"]]
    if shared := [name for name in columns if name in common - own]:
        sentences.append(
            f"It has {_quoted(shared)}.".replace("`process`, `pid`, `rank`", "the process")
        )
    if borrowed := [name for name in columns if name in inherited - common - own]:
        sentences.append(f"As in `{meanings['_like']}`: {_quoted(borrowed)}.")
    yield from (f"### `{table}`", " ".join(sentences))
    if own:
        yield _table("Column", _rows(meanings))


def tables_page() -> Iterator[str]:
    meanings, schemas = tomllib.loads((FOLDER / "columns.toml").read_text()), _schemas()
    yield from ("# Tables", NOTICE, ABOUT_TABLES, "## Common columns")
    yield _table("Column", _rows(meanings["common"]))
    for section, (title, about) in SECTIONS.items():
        if wrong := set(meanings[section]) ^ set(schemas[section]):
            sys.exit(f"columns.toml and the code differ on the tables {_quoted(sorted(wrong))}")
        yield from filter(None, (f"## {title}", about))
        for table in meanings[section]:
            columns = schemas[section][table]
            yield from _entry(table, columns, meanings[section], _explained(meanings["common"]))


if __name__ == "__main__":
    for name, paragraphs in (("commands.md", commands_page()), ("tables.md", tables_page())):
        text = "\n\n".join(paragraphs) + "\n"
        if sys.argv[1:] != ["--check"]:
            (PAGES / name).write_text(text)
        elif (PAGES / name).read_text() != text:
            sys.exit(f"{PAGES / name} is out of date; run {sys.argv[0]}")
