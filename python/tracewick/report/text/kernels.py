"""The report's sections on what the GPUs ran, and on the code that launched it."""

from __future__ import annotations

from collections import Counter

from tracewick.report.text.layout import TOP, columns, section, top_of
from tracewick.wording import byte_size, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import GpuShapeRow, Report

FEW = 5
NOISE = ("void ", "at::native::", "(anonymous namespace)::")


def kernel_name(name: str) -> str:
    """Strips the parameter list, and the prefixes that nearly all kernels share."""
    for noise in NOISE:
        name = name.replace(noise, "")
    if name.endswith(")"):
        depth = 0
        for at in range(len(name) - 1, 0, -1):
            depth += (name[at] == ")") - (name[at] == "(")
            if depth == 0:
                return name[:at].rstrip()
    return name


def kernels(tables: Report) -> list[str]:
    rows = tables["kernels"]
    if not rows:
        return []
    whole = sum(row["total_ns"] for row in rows)
    cells = (
        (
            duration(row["total_ns"]),
            f"{row['calls']:,}",
            duration(row["p50_ns"]),
            duration(row["p95_ns"]),
            kernel_name(row["name"]),
        )
        for row in rows[:TOP]
    )
    classes = ", ".join(
        f"{row['class']} {percent(row['total_ns'], whole)}"
        for row in tables["kernel_classes"][:FEW]
    )
    table = columns(("total", "calls", "median", "95th", "name"), cells)
    return section(top_of("Kernels", TOP, len(rows)), [*table, f"By class: {classes}"])


def copies(tables: Report) -> list[str]:
    rows = tables["gpu_copies"]
    cells = (
        (
            duration(row["total_ns"]),
            f"{row['calls']:,}",
            "-" if row["bytes"] is None else byte_size(row["bytes"]),
            "-" if row["bytes_per_second"] is None else f"{byte_size(row['bytes_per_second'])}/s",
            row["name"],
        )
        for row in rows[:FEW]
    )
    table = columns(("total", "calls", "size", "bandwidth", "name"), cells)
    return section(top_of("Copies", FEW, len(rows)), table if rows else [])


def operators(tables: Report) -> list[str]:
    """Lists operators by GPU time, each with its costliest shape among the calls with shapes."""
    rows = sorted((r for r in tables["operators"] if r["gpu_ns"]), key=lambda row: -row["gpu_ns"])
    shapes: dict[str, GpuShapeRow] = {}
    sampled: Counter[str] = Counter()
    for shape in tables["gpu_shapes"]:
        sampled[shape["operator"]] += shape["gpu_ns"]
        shapes.setdefault(shape["operator"], shape)
    cells = []
    for row in rows[:FEW]:
        name = row["name"]
        if (top := shapes.get(name)) and top["input_dims"].strip("[],"):
            dims = top["input_dims"][1:-1].replace(",[]", "").removeprefix("[],")
            name += f", {percent(top['gpu_ns'], sampled[name])} for {dims}"
        cells.append((duration(row["gpu_ns"]), f"{row['calls']:,}", name))
    heading = "operator, and its costliest shape" if shapes else "operator"
    table = columns(("GPU", "calls", heading), cells)
    return section(top_of("GPU time by operator", FEW, len(rows)), table if rows else [])


def modules(tables: Report) -> list[str]:
    rows = tables["gpu_modules"]
    top = sorted(rows, key=lambda row: -row["self_gpu_ns"])[:FEW]
    cells = ((duration(row["self_gpu_ns"]), duration(row["gpu_ns"]), row["name"]) for row in top)
    table = columns(("self", "total", "module"), cells)
    return section(top_of("Forward GPU time by module", FEW, len(rows)), table if rows else [])
