import json
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

import pytest


@dataclass
class Slice:
    category: str
    name: str
    pid: int
    tid: int
    start: int
    end: int
    args: dict
    parent: "Slice | None" = field(default=None, repr=False)

    def contains(self, other):
        return self.start <= other.start and other.end <= self.end

    @property
    def callers(self):
        """Outermost first."""
        names, frame = [], self.parent
        while frame:
            names.append(frame.name)
            frame = frame.parent
        return names[::-1]


def nest(slices):
    """Sets the parents, and fails if calls and operators of one thread overlap partly."""
    stacks = {}
    for item in sorted(slices, key=lambda item: (item.start, -item.end)):
        if item.category in ("user_annotation", "step") or "stream" in item.args:
            continue
        stack = stacks.setdefault((item.pid, item.tid), [])
        while stack and not stack[-1].contains(item):
            assert stack.pop().end <= item.start, f"{item} overlaps its predecessor"
        item.parent = stack[-1] if stack else None
        stack.append(item)
    return slices


class Recording:
    """A trace folder, seen through `report --json` and the Chrome export."""

    def __init__(self, tracewick, folder, result=None):
        self.tracewick, self.folder, self.result = tracewick, tracewick.folder / folder, result

    @cached_property
    def report(self):
        return self.tracewick.json("report", self.folder)

    @cached_property
    def events(self):
        output = self.folder.with_suffix(".json")
        self.tracewick("export", self.folder, "-o", output)
        return json.loads(output.read_text(), parse_float=Decimal)["traceEvents"]

    @cached_property
    def slices(self):
        found = []
        for event in self.events:
            if event["ph"] == "X":
                args, start = event.get("args", {}), int(event["ts"] * 1000)
                name = event["name"]
                if event["cat"] == "python_function":
                    name = name.split("): ", 1)[-1]
                tid = args.get("home_tid", event["tid"])
                end = start + int(event["dur"] * 1000)
                found.append(Slice(event["cat"], name, event["pid"], tid, start, end, args))
        return nest(found)

    @property
    def losses(self):
        return {row["kind"]: row["count"] for row in self.report["losses"]}

    def named(self, name):
        return [item for item in self.slices if item.name == name]

    def only(self, name):
        (item,) = self.named(name)
        return item

    def calls(self, name):
        tables = ("functions", "operators", "annotations")
        return sum(
            row["calls"] for key in tables for row in self.report[key] if row["name"] == name
        )

    def open_calls(self):
        return [row["name"] for row in self.report["open_calls"]]


@pytest.fixture
def write(tmp_path):
    def write(source, name="program.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    return write


@pytest.fixture
def open_trace(tracewick):
    return lambda folder, result=None: Recording(tracewick, folder, result)


@pytest.fixture
def record(tracewick, write, open_trace, tmp_path):
    """Runs `source` under `tracewick run OPTIONS`."""

    def record(source, *options, **settings):
        folder = f"trace{len(list(tmp_path.glob('*.wick')))}.wick"
        result = tracewick("run", "-o", folder, *options, write(source), **settings)
        return open_trace(folder, result)

    return record


@pytest.fixture
def python(write, tmp_path):
    """Runs `source` with no launcher."""

    def python(source, *arguments, **options):
        command = [sys.executable, write(source), *arguments]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    return python


@pytest.fixture
def verdict(tracewick):
    """The report's first line, without pids, once compared with the JSON and with `status`."""

    def verdict(trace, kind="failure"):
        line = tracewick("report", trace).stdout.splitlines()[0]
        first = tracewick.json("report", trace)["findings"][0]
        assert (first["kind"], first["failure"]) == (kind, True), line
        timeless = re.compile(r"[\d.]+ [mun]?s\b")  # A live job's times move on.
        assert timeless.sub("", first["text"]) == timeless.sub("", line)
        if kind != "collective_mismatch":
            sentence = timeless.sub("", line.split(". ")[0]).lower()
            assert (
                sentence
                in timeless.sub("", " ".join(tracewick("status", trace).stdout.split())).lower()
            )
        return re.sub(r" \(pid \d+\)", "", line)

    return verdict


@pytest.fixture
def assert_healthy(tracewick):
    def assert_healthy(trace):
        findings = tracewick.json("report", trace)["findings"]
        assert not [row for row in findings if row["failure"] or "failure" in row["kind"]]
        assert tracewick.json("status", trace)["first_failure"] is None

    return assert_healthy
