"""The manual's links lead somewhere, and its commands work as it shows them."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import pytest
from dumps import dump, entry, write_dumps
from nsys_export import NsysExport

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
# Other tests run these, which need a launcher, a cluster or a browser, or do not end by themselves.
NOT_RUN_HERE = re.compile(r"torchrun|vllm|pytest|--ray|--textfile|^tracewick (view|attach)")
JOB = """
import time, tracewick
def train_step():
    loss = 0.5
    time.sleep(0.004)
for _ in range(32):
    with tracewick.request():
        train_step()
    tracewick.step()
"""


def commands_in(text):
    blocks = re.findall(r"```sh\n(.*?)```", text, re.S)
    return [line for block in blocks for line in block.splitlines() if line.startswith("tracewick")]


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    links = [
        (page, page.parent / (file or page.name), anchor)
        for page in (*MANUAL, ROOT / "CHANGELOG.md", *ROOT.glob("src/**/*.md"))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", page.read_text())
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert len(links) > 100 and not broken
    assert {target.resolve() for _, target, _ in links} >= set(MANUAL[1:])


def test_every_kind_of_finding_is_listed():
    listing = (ROOT / "tests/python/public_surface.txt").read_text()
    kinds = listing.partition("# Kinds of findings\n")[2].partition("\n\n")[0].split()
    page = (ROOT / "docs/reference/findings.md").read_text()
    assert len(kinds) > 20 and not [kind for kind in kinds if f"`{kind}`" not in page]


def provide(tracewick, name):
    """Makes the trace that a command names, if no earlier one has."""
    path = tracewick.folder / name
    if path.exists():
        return
    if name.endswith(".wick"):
        tracewick("run", "-o", name, "train.py")
    elif name.endswith(".json.gz"):
        path.write_bytes(gzip.compress(b'[{"ph":"X","name":"f","pid":1,"tid":1,"ts":0,"dur":5}]'))
    elif name.endswith(".sqlite"):
        export = NsysExport()
        export.kernel("gemm", 0, 2, 9)
        export.write(path)
    elif name == "dumps/":
        calls = [entry("0", "all_reduce", 1, "completed"), entry("0", "all_reduce", 2)]
        write_dumps(path, [dump(rank, {"0": [0, 1]}, calls[: 2 - rank]) for rank in range(2)])


@pytest.mark.parametrize(
    "page",
    [page for page in MANUAL if page != TUTORIAL and commands_in(page.read_text())],
    ids=lambda page: page.stem,
)
def test_the_commands_of_a_page_work(tracewick, page):
    for name in ("train.py", "server.py"):
        (tracewick.folder / name).write_text(JOB)
    for line in commands_in(page.read_text()):
        _, command, *arguments = shlex.split(line)
        if NOT_RUN_HERE.search(line):
            own = line.partition(" -- ")[0]
            known = tracewick(command, "--help").stdout
            assert all(flag in known for flag in re.findall(r" (--?[a-z][\w-]*)", own)), line
            continue
        if command != "run":
            provide(tracewick, arguments[0])
        result = tracewick(command, *arguments, status=None)
        # On a busy machine the gate may rightly fail.
        assert result.returncode == 0 or ("--fail-above" in line and result.stdout), result.stderr


def test_the_tutorial_leads_from_slow_to_fixed(tracewick):
    pytest.importorskip("torch")
    program = Path(shutil.copy(ROOT / "examples/segment.py", tracewick.folder))
    program.write_text(program.read_text().replace("STEPS = 40", "STEPS = 12"))
    first_lines = []
    for kind, block in re.findall(r"```(sh|diff)\n(.*?)```", TUTORIAL.read_text(), re.S):
        lines = block.splitlines(keepends=True)
        if kind == "diff":
            old, new = ("".join(one[1:] for one in lines if one[0] != other) for other in "+-")
            assert old in program.read_text()
            program.write_text(program.read_text().replace(old, new))
            continue
        for line in filter(lambda line: not NOT_RUN_HERE.search(line), lines):
            output = tracewick(*shlex.split(line)[1:]).stdout
            if not line.startswith("tracewick run"):
                first_lines.append(" ".join(output.partition("\n\n")[0].split()))
    slow, better, fixed, difference = first_lines
    assert "segment.py:45) calls gc.collect() in every step" in slow
    assert re.search(r"pixel_accuracy \(.*segment.py:24\) takes .* tiny operators", better)
    assert "pixel_accuracy" not in fixed and "faster" in difference
