"""What the tests of `metrics` share: the programs and the text format of Prometheus."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
MANUAL = (ROOT / "docs/reference/metrics.md").read_text()
(RULES,) = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)
PATIENCE_SECONDS = 200
LABEL = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
SAMPLE = re.compile(rf"tracewick_(\w+)\{{((?:{LABEL},?)+)\}} (\S+)")

# Steps until told to hang, and hangs until told to end.
OBEDIENT = """
    import os, time, tracewick

    while not os.path.exists("hang"):
        time.sleep(0.01)
        tracewick.step()
    while not os.path.exists("end"):
        time.sleep(0.01)
"""


def program(name):
    """Debian and the makers name node_exporter differently."""
    found = shutil.which(name) or shutil.which(f"prometheus-{name.replace('_', '-')}")
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def promtool(*arguments, **options):
    command = [program("promtool"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def eventually(probe):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def _unescaped(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Scrape:
    def __init__(self, text):
        self.text, self.samples = text, []
        for line in text.splitlines():
            if not line.startswith("#"):
                name, labels, *_, value = SAMPLE.fullmatch(line).groups()
                pairs = {key: _unescaped(text) for key, text in re.findall(LABEL, labels)}
                assert not {"job", "instance"} & set(pairs)
                self.samples.append((name, pairs, float(value)))
        self.series = {(name, *labels.items()): value for name, labels, value in self.samples}
        assert len(self.series) == len(self.samples)
        self.names = {name for name, _, _ in self.samples}

    def all(self, name, **wanted):
        wanted = {key: str(value) for key, value in wanted.items()}
        return [
            (labels, value)
            for own, labels, value in self.samples
            if own == name and wanted.items() <= labels.items()
        ]

    def __call__(self, name, **wanted):
        """The value of the one series that fits; None if there is none."""
        found = self.all(name, **wanted)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def check(self):
        promtool("check", "metrics", input=self.text)
