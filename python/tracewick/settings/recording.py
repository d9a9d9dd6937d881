"""What to record, and how that reaches child processes."""

from __future__ import annotations

import os

from tracewick.settings import folder, options
from tracewick.settings.units import parse_duration, parse_numbers, parse_percentage, parse_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

VARIABLE = "TRACEWICK_RECORD"
SMALLEST_RING = 64 * 1024
SNAPSHOT_DIVISOR = 4  # By default, snapshots may take a quarter of `max_size`.
SMALLEST_BUDGET = 1e-6


class Settings:
    def __init__(self, **given: Any) -> None:
        """Takes the options of `options.RECORDING`. Raises ValueError, saying which is wrong."""
        if unknown := given.keys() - options.RECORDING.keys():
            raise TypeError(f"there is no option {min(unknown)!r}")
        self._given = {name: _as_texts(name, value) for name, value in given.items()}
        self.folder = ""
        # Without a launcher: the pid that began the recording, and whether it adopts orphans.
        self.owner = 0
        self.owner_adopts = False

        self.c_calls = bool(self._text("c_calls"))
        self.shapes = bool(self._text("shapes"))
        self.show_compiler = bool(self._text("show_compiler"))
        self.annotations_only = bool(self._text("annotations_only"))
        self.include = self._given.get("include", [])
        self.exclude = self._given.get("exclude", [])
        self.watch = self._given.get("watch", [])
        self.extras = set(self._given.get("extras", []))
        if unknown := self.extras - set(options.EXTRAS):
            raise ValueError(f"{min(unknown)!r} is not an extra; use {', '.join(options.EXTRAS)}")
        self.gpu = self._text("gpu", "auto")
        if self.gpu not in options.GPU_MODES:
            modes = ", ".join(options.GPU_MODES)
            raise ValueError(f"{self.gpu!r} is not a way to record GPUs; use {modes}")

        self.min_duration_ns = parse_duration(self._text("min_duration", "0"))
        depth = self._text("max_depth")
        if depth and not (depth.isdecimal() and 0 < int(depth) < 2**31):
            raise ValueError(f"{depth!r} is not a depth of 1 or more")
        self.max_depth = int(depth or 0)
        self.max_bytes = parse_size(self._text("max_size", "256M"))
        if self.max_bytes < SMALLEST_RING:
            raise ValueError(f"a size limit of {given['max_size']} is too small; the least is 64K")
        default_snapshot_size = str(self.max_bytes // SNAPSHOT_DIVISOR)
        self.snapshot_bytes = parse_size(self._text("snapshot_size", default_snapshot_size))
        self.budget = parse_percentage(self._text("budget") or "0%")
        if self._text("budget") and not SMALLEST_BUDGET <= self.budget <= 1:
            raise ValueError(f"{given['budget']!r} is not a percentage from 0.0001% to 100%")
        self.steps = parse_numbers(self._text("steps")) if self._text("steps") else None
        self.starts_paused = bool(self._text("paused") or (self.steps and self.steps[0] > 0))

    def _text(self, name: str, default: str = "") -> str:
        return (self._given.get(name) or [default])[0]

    def use_folder(self, path: str) -> None:
        """Records to `path`, which the caller must have claimed. Raises OSError."""
        self.folder = os.path.abspath(path)
        if self.starts_paused:
            folder.touch(path, folder.PAUSED)

    def encode(self) -> str:
        """Encodes like a URL's query, since importing json would double a child's start-up cost."""
        own = {"folder": [self.folder]}
        if self.owner:
            own["adopting_owner" if self.owner_adopts else "owner"] = [str(self.owner)]
        return "&".join(
            f"{name}={text.replace('%', '%25').replace('&', '%26')}"
            for name, texts in (own | self._given).items()
            for text in texts
        )

    @classmethod
    def decode(cls, text: str) -> Settings:
        values: dict[str, list[str]] = {}
        for pair in text.split("&"):
            name, _, value = pair.partition("=")
            values.setdefault(name, []).append(value.replace("%26", "&").replace("%25", "%"))
        if "folder" not in values:
            raise ValueError(f"{VARIABLE} is set by `tracewick run`, not by hand")
        # A child's tracewick may be older than its parent's, and know fewer options.
        settings = cls(
            **{
                name: texts if name in options.LISTS else texts[0]
                for name, texts in values.items()
                if name in options.RECORDING
            }
        )
        settings.folder = values["folder"][0]
        settings.owner_adopts = "adopting_owner" in values
        settings.owner = int((values.get("adopting_owner") or values.get("owner", ["0"]))[0])
        return settings


def _as_texts(name: str, value: Any) -> list[str]:
    if value is None:
        return []
    if options.is_switch(name):
        return ["1"] if value else []
    if name not in options.LISTS:
        return [str(value)]
    items = [value] if isinstance(value, str) else [os.fspath(item) for item in value]
    if name == "extras":
        return [extra.strip() for item in items for extra in item.split(",")]
    return items if name == "watch" else _patterns(items)


def _patterns(patterns: Iterable[str]) -> list[str]:
    """Python records absolute file names, so `.`, `./src` and `../lib` are resolved here."""
    return [
        os.path.abspath(pattern) if pattern.split("/")[0] in (".", "..") else pattern.rstrip("/")
        for pattern in patterns
    ]
