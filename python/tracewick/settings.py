"""What to record, and how that reaches child processes."""

from __future__ import annotations

import os

from tracewick import folder
from tracewick.units import parse_duration, parse_numbers, parse_share, parse_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

VARIABLE = "TRACEWICK_RECORD"
SMALLEST_RING = 64 * 1024
GPU_MODES = ("auto", "native", "torch", "off")


class Settings:
    def __init__(
        self,
        *,
        min_duration: str = "0",
        max_size: str | int = "256M",
        max_depth: str | int | None = None,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        c_calls: bool = False,
        shapes: bool = False,
        show_compiler: bool = False,
        gpu: str = "auto",
        budget: str | None = None,
        snapshot_size: str | int | None = None,
        paused: bool = False,
        steps: str | None = None,
    ) -> None:
        """Raises ValueError, saying which value is wrong."""
        self.folder = ""
        self.min_duration_ns = parse_duration(str(min_duration))
        self.max_bytes = parse_size(str(max_size))
        if self.max_bytes < SMALLEST_RING:
            raise ValueError(f"a size limit of {max_size} is too small; the least is 64K")
        if max_depth is not None and not (
            str(max_depth).isdecimal() and 0 < int(max_depth) < 2**31
        ):
            raise ValueError(f"{max_depth!r} is not a depth of 1 or more")
        self.max_depth = int(max_depth or 0)
        self.include = _patterns(include)
        self.exclude = _patterns(exclude)
        self.c_calls = c_calls
        self.shapes = shapes
        self.show_compiler = show_compiler
        if gpu not in GPU_MODES:
            raise ValueError(f"{gpu!r} is not a way to record GPUs; use {', '.join(GPU_MODES)}")
        self.gpu = gpu
        self.budget = 0.0 if budget is None else parse_share(str(budget))
        self.snapshot_bytes = (
            self.max_bytes // 4 if snapshot_size is None else parse_size(str(snapshot_size))
        )
        self.steps = None if steps is None else parse_numbers(str(steps))
        self.starts_paused = paused or bool(self.steps and self.steps[0] > 0)

    def use_folder(self, path: str) -> None:
        """For whoever has claimed it. Raises OSError."""
        self.folder = os.path.abspath(path)
        if self.starts_paused:
            folder.touch(path, folder.PAUSED)

    def encode(self) -> str:
        """Like a URL's query. Importing json would double what a child pays at start-up."""
        pairs = [
            ("folder", self.folder),
            ("min_duration", f"{self.min_duration_ns}ns"),
            ("max_size", str(self.max_bytes)),
            ("max_depth", str(self.max_depth or "")),
            ("c_calls", "1" * self.c_calls),
            ("shapes", "1" * self.shapes),
            ("show_compiler", "1" * self.show_compiler),
            ("gpu", self.gpu),
            ("budget", f"{self.budget * 100:.4f}%" if self.budget else ""),
            ("snapshot_size", str(self.snapshot_bytes)),
            ("steps", "{}-{}".format(*self.steps) if self.steps else ""),
            *(("include", pattern) for pattern in self.include),
            *(("exclude", pattern) for pattern in self.exclude),
        ]
        return "&".join(
            f"{key}={value.replace('%', '%25').replace('&', '%26')}"
            for key, value in pairs
            if value
        )

    @classmethod
    def decode(cls, text: str) -> Settings:
        values: dict[str, list[str]] = {}
        for pair in text.split("&"):
            key, _, value = pair.partition("=")
            values.setdefault(key, []).append(value.replace("%26", "&").replace("%25", "%"))
        if "folder" not in values:
            raise ValueError(f"{VARIABLE} is set by `tracewick run`, not by hand")
        settings = cls(
            **{
                key: values[key][0]
                for key in (
                    "budget",
                    "gpu",
                    "snapshot_size",
                    "steps",
                    "min_duration",
                    "max_size",
                    "max_depth",
                )
                if key in values
            },
            include=values.get("include", ()),
            exclude=values.get("exclude", ()),
            c_calls="c_calls" in values,
            shapes="shapes" in values,
            show_compiler="show_compiler" in values,
        )
        settings.folder = values["folder"][0]
        return settings


def _patterns(given: Iterable[str]) -> list[str]:
    """Python records absolute file names, so `.`, `./src` and `../lib` are resolved here."""
    patterns = [given] if isinstance(given, str) else [os.fspath(pattern) for pattern in given]
    return [
        os.path.abspath(pattern) if pattern.split("/")[0] in (".", "..") else pattern.rstrip("/")
        for pattern in patterns
    ]
