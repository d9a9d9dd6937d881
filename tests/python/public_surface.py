"""Lists all that docs/reference/api.md calls public, from the installed package.

After adding to it: `.dev/main/bin/python tests/python/public_surface.py`.
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tracewick
from tracewick.settings import options

ROOT = Path(__file__).resolve().parents[2]
LISTING = Path(__file__).with_suffix(".txt")
# Beside the fixture it has no compilations and no operators, which fills the rest of a diff.
EAGER_RUN = [
    {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": 10 * step, "dur": 10}
    for step in range(5)
    for category, name in (("user_annotation", f"ProfilerStep#{step}"), ("python_function", "f"))
]


def output_of(*arguments, **variables):
    command = [sys.executable, "-m", "tracewick", *map(str, arguments)]
    environment = {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def matches(pattern, *globs):
    files = (file for glob in globs for file in ROOT.glob(glob))
    return sorted({found for file in files for found in re.findall(pattern, file.read_text())})


def signature(name, function):
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given]
    return f"{name}{inspect.Signature(bare)}"


def members(name, value):
    for member in sorted(dir(type(value)) + list(vars(value))):
        if not member.startswith("_") or member.startswith("__arrow"):
            found = getattr(value, member)
            yield signature(f"{name}.{member}", found) if callable(found) else f"{name}.{member}"


def python_names(trace):
    for name, value in inspect.getmembers(tracewick):
        if not name.startswith("_") and not inspect.ismodule(value):
            yield signature(name, value)
    yield from (f"trace({name}=)" for name in sorted(options.RECORDING))
    yield from members("trace()", tracewick.trace())
    yield from (f"request().{name}" for name in dir(tracewick.request()) if name[0] != "_")
    tables = tracewick.load(trace)
    yield from members("load()", tables)
    yield from members("load().slices", tables.slices)


def commands():
    yield "tracewick --version"
    for command in re.findall(r"^  (\w+)  ", output_of("--help"), re.M):
        yield f"tracewick {command}"
        usages = re.findall(r"^  (-.*?)(?:  |$)", output_of(command, "--help"), re.M)
        flags = {flag for usage in usages for flag in re.findall(r"(?<![\w\[])--?[\w-]+", usage)}
        yield from (f"tracewick {command} {flag}" for flag in sorted(flags - {"-h", "--help"}))
    yield from (f"--gpu {mode}" for mode in options.GPU_MODES)
    yield from (f"--extras {extra}" for extra in options.EXTRAS)


def variables():
    read = matches(r'"(TRACEWICK_[A-Z_]+)"', "src/**/*.[ch]pp", "python/**/*.py")
    return sorted({*read, *map(options.variable_of, options.ALL)})


def key_paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from key_paths(item, path)


def json_keys(trace, scratch):
    (scratch / "eager.json").write_text(json.dumps(EAGER_RUN))
    (scratch / "torch.py").write_text("raise ImportError('hidden, as it is slow to probe')")
    outputs = {
        "status": [output_of("status", trace, "--json")],
        "diff": [
            output_of("diff", before, trace, "--json", "--fail-above", "5%")
            for before in (trace, scratch / "eager.json")
        ],
        "doctor": [output_of("doctor", "--json", PYTHONPATH=str(scratch))],
    }
    for command, texts in outputs.items():
        yield from sorted(set(key_paths(list(map(json.loads, texts)), command)))
    yield from (f"report.{key}" for key in sorted(json.loads(output_of("report", trace, "--json"))))


def table_columns(trace):
    import pyarrow

    for name, table in sorted(tracewick.load(trace).items()):
        yield from sorted(f"{name}.{field.name}: {field.type}" for field in pyarrow.schema(table))


def c_names():
    for header in sorted(Path(tracewick.get_include()).rglob("*.h*")):
        text = header.read_text()
        yield f"#include <tracewick/{header.name}>"
        yield from re.findall(r"^static inline (\w+ \w+[^_]\(.*\))", text, re.M)
        yield from re.findall(r"^(class \w+|#define \w+[^_]\(.*?\))", text, re.M)


def listing(scratch):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.tar.gz", scratch, filter="data")
    trace = scratch / "format-1.wick"
    sections = {
        "Python": python_names(trace),
        "Commands": commands(),
        "Environment": variables(),
        "C and C++": c_names(),
        "Keys of --json; the rows of the report's are under Tables": json_keys(trace, scratch),
        "Tables": table_columns(trace),
        "Kinds of findings": matches(
            r'(?:finding\(|(?:\(|yield|return)\s*stake,)\s*"(\w+)"',
            "python/tracewick/report/findings/*.py",
        ),
        "Kinds of losses": matches(r'\{"(\w+)",', "src/trace/loss_kinds.hpp"),
    }
    return "\n".join("\n".join([f"# {title}", *lines, ""]) for title, lines in sections.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        LISTING.write_text(listing(Path(folder)))
