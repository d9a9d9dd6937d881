"""Samples in Prometheus's text format."""

from __future__ import annotations

from functools import lru_cache

from tracewick.report.findings.metrics import HELP, PREFIX, Sample, is_counter
from tracewick.wording import printable

FIRST_LINE = "# Written by tracewick metrics.\n"


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    """Quotes a label's value.

    The format can escape only newlines, backslashes and quotes, so other control characters and
    stray bytes are spelled out.
    """
    lines = (printable(line) for line in text.split("\n"))
    escaped = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return f'"{escaped}"'


def _number(value: float) -> str:
    return repr(value) if isinstance(value, float) else str(int(value))


def render(samples: list[Sample]) -> bytes:
    """The result is UTF-8, whatever the locale."""
    families: dict[str, dict[str, float]] = {name: {} for name in HELP}
    for name, labels, value in samples:
        series = ",".join(f"{label}={_quoted(text)}" for label, text in labels if text)
        # Two names can be spelled alike, and one repeated series would spoil the whole scrape.
        families[name].setdefault(series, value)
    lines = [FIRST_LINE]
    for name, values in families.items():
        if not values:
            continue
        lines.append(f"# HELP {PREFIX}{name} {HELP[name]}\n")
        lines.append(f"# TYPE {PREFIX}{name} {'counter' if is_counter(name) else 'gauge'}\n")
        lines += (f"{PREFIX}{name}{{{one}}} {_number(value)}\n" for one, value in values.items())
    return "".join(lines).encode()
