"""Damages the samples at random, and runs the commands on them.

Usage, in a scratch folder: mutations.py SAMPLES COUNT [SEED]. Prints how many were read.
"""

import contextlib
import importlib
import io
import json
import os
import random
import re
import resource
import shutil
import sys
from collections import Counter
from pathlib import Path

import samples
from wick_file import MAGIC

EXTREMES = [0, 1, -1, 1000, 2**20 - 1, 2**31, 2**32 - 1, 2**60, 2**62, 2**63 - 1, -(2**63)]
WORDS = [b"3.9e15", b"-3.9e15", b"9e14", b"1e308", b'"nan"', b'"inf"', b"null", b"[]", b"{}", b'""']
COMMANDS = [
    "report trace",
    "report trace --json",
    "report trace --html out.html",
    "status trace",
    "diff trace trace",
    "export trace -o out.json",
    "export trace -o out.pftrace",
]


def damaged(file, chance):
    places = [found.start() for found in re.finditer(rb"[^\0]", file)] or [0]
    at, other = chance.choice(places), chance.choice(places)
    way = chance.randrange(20)
    if way == 0:
        return file[:at]
    if way < 4:
        return file[:at] + chance.randbytes(1) + file[at + 1 :]
    if file.startswith(MAGIC):
        extreme = (chance.choice(EXTREMES) % 2**64).to_bytes(8, "little")
        new = (extreme if way < 14 else file[other : other + 8])[: chance.choice((1, 4, 8))]
        return file[:at] + new + file[at + len(new) :]
    values = list(re.finditer(rb'(?<=[:\[]) ?(-?[\d.]+|"[^"]*")', file))
    if way < 6 or not values:
        lines = file.splitlines(keepends=True) or [b""]
        lines[chance.randrange(len(lines))] = chance.choice(lines)
        return b"".join(lines)
    new = chance.choice(
        [b"%d" % chance.choice(EXTREMES), chance.choice(WORDS), chance.choice(values)[0]]
    )
    start, end = chance.choice(values).span()
    return file[:start] + new + file[end:]


def outcome(command, *arguments):
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(io.StringIO()):
            importlib.import_module(f"tracewick.cli.{command}").main(list(arguments))
    except SystemExit as refusal:
        assert re.match(r"tracewick: \S*(trace|out).+\. .+\.$", refusal.code), refusal.code
        return "refused"
    if "--json" in arguments:
        output.seek(0)
        json.load(output, parse_constant=lambda word: sys.exit(f"{word} is not JSON"))
    return "read"


def main(kind, count, seed="0"):
    if "ASAN_OPTIONS" not in os.environ:  # The sanitizer reserves terabytes.
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    traces, outcomes = getattr(samples, kind)(), Counter()
    for number in range(int(count)):
        chance = random.Random(f"{seed}-{number}")
        files = list(chance.choice(traces))
        for _ in range(chance.randint(1, 4)):
            which = chance.randrange(len(files))
            files[which] = damaged(files[which], chance)
        shutil.rmtree("trace", ignore_errors=True)
        Path("trace").mkdir()
        for rank, file in enumerate(files):
            Path(f"trace/rank{rank}").write_bytes(file)
        outcomes[outcome(*COMMANDS[number % len(COMMANDS)].split())] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
