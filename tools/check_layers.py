"""Fails when a C++ file includes from a folder that its own folder may not use."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC_HEADERS = "tracewick/"
RECORDER_API = "recorder/api.h"

# The include prefixes that each folder may use, beside its own.
MAY_USE: dict[str, tuple[str, ...]] = {
    "src/format": (),
    "src/posix": (),
    "src/recorder": ("format/", "posix/"),
    "src/sources/cpython": (RECORDER_API, "recorder/notes.hpp"),
    "src/sources/native": (RECORDER_API, PUBLIC_HEADERS, "posix/"),
    "src/sources/torch": (RECORDER_API, "guard/api.h"),
    "src/sources/cuda": (RECORDER_API, "sources/gpu/"),
    "src/sources/rocm": (RECORDER_API, "sources/gpu/"),
    "src/sources/gpu": (RECORDER_API, "posix/"),
    "src/guard": ("posix/",),
    "src/trace": (),
    "src/readers": ("format/", "trace/"),
    "src/analysis": ("trace/",),
    "src/writers": ("trace/",),
    "src/pruning": ("format/", "trace/", "readers/wick/", "analysis/"),
    "src/bindings": ("",),
    "include/tracewick": (),
}


def violations(root: Path) -> Iterator[str]:
    ours = tuple(
        f"{folder.name}/" for top in ("src", "include") for folder in root.glob(f"{top}/*")
    )
    for path in sorted([*root.glob("src/**/*.[ch]*"), *root.glob("include/**/*.h*")]):
        name = path.relative_to(root).as_posix()
        layer = next((layer for layer in MAY_USE if name.startswith(f"{layer}/")), None)
        if layer is None:
            yield f"{name}: its folder is not declared in tools/check_layers.py"
            continue
        allowed = (layer.split("/", 1)[1] + "/", *MAY_USE[layer])
        for quote, header in re.findall(
            r'^\s*#\s*include\s*(["<])(.+?)[">]', path.read_text(), re.M
        ):
            is_ours = quote == '"' or header.startswith(ours)
            if is_ours and (".." in header or not header.startswith(allowed)):
                yield f"{name}: {layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if sys.argv[1:] else ROOT)) or None)
