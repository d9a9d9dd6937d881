"""Puts the scripts, the styles and a document into one page that needs nothing else."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

STATIC = Path(__file__).with_name("static")
IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
EXPORT = re.compile(r"^export (?=(?:async function|function|class|const) (\w+))", re.MULTILINE)
# Names are cut to the same length everywhere, so that a table's row can find its slices by name.
MOST_TEXT = 400
MOST_PLAIN_TEXT = 30_000
ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath fill='%23e8710a' d='M8 1C9 5 13 6 13 10A5 5 0 0 1 3 10C3 7 7 5 8 1'/%3E%3C/svg%3E"
)

Part = TypeVar("Part")


def encode(value: object) -> str:
    """JSON in which no text from a trace can end the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def first_that_fits(build: Callable[[int], Part], sizes: Iterable[int], most_bytes: int) -> Part:
    """Builds a part for each size, and returns the first that fits, or else the last."""
    for size in sizes:
        part = build(size)
        if len(encode(part)) <= most_bytes:
            break
    return part


def halving(size: int) -> list[int]:
    return [size >> shift for shift in range(size.bit_length() + 1)]


def _script() -> str:
    """Joins the modules into one script, since a page on disk may not import modules.

    Each module becomes a function that returns its exports.
    """
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = (STATIC / f"{name}.js").read_text(encoding="utf-8")
        for _, needed in IMPORT.findall(source):
            if needed not in modules:
                add(needed)
        exports = ", ".join(EXPORT.findall(source))
        body = EXPORT.sub("", IMPORT.sub(r"const \1 = \2_js;", source))
        modules[name] = f"const {name}_js = (() => {{\n{body}return {{ {exports} }};\n}})();\n"

    add("main")
    return '"use strict";\n' + "".join(modules.values())


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def page(title: str, document: object, plain_text: str = "", served: bool = False) -> bytes:
    """`plain_text` is for readers that run no scripts, such as a mail program's preview."""
    script = _script()
    style = "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.css")))
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if served else "")
    plain = html.escape(plain_text[:MOST_PLAIN_TEXT] or "This page needs JavaScript.")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{html.escape(title)} · tracewick</title>
<link rel="icon" href="{ICON}">
<style>{style}</style>
</head>
<body>
<noscript><pre>{plain}</pre></noscript>
<script type="application/json" id="document">{encode(document)}</script>
<script>{script}</script>
</body>
</html>
""".encode(errors="backslashreplace")


def is_page(head: bytes) -> bool:
    """Whether a file that begins with `head` was made by `page`."""
    return head.startswith(b"<!doctype html>\n") and " · tracewick</title>\n".encode() in head


def title_of(paths: list[str]) -> str:
    first = Path(paths[0]).resolve().name
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1:,} more"
