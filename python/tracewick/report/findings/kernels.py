"""Findings on kernels that are known to be slow, and to have a cure."""

from __future__ import annotations

import re
from collections import Counter

from tracewick.report.findings.claims import MOST_NAME
from tracewick.report.findings.stakes import LEAST_NS, finding
from tracewick.report.model.gpu import busy_time
from tracewick.wording import duration, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.model.loops import Loop
    from tracewick.report.model.tables import FindingRow, Report

# Each entry has a pattern for the kernels' names, a pattern for the forward operators behind them,
# the share of the loop from which they are reported, and the finding's text.
SLOW_KERNELS = (
    (
        r"indexing_backward_kernel",
        r"aten::index",
        0.25,
        "The backward pass of indexing with a tensor{where}, as in table[ids], takes {share} of "
        "the GPU's time: it adds up repeated indices one by one. Use F.embedding or index_select "
        "there.",
    ),
    (
        r"nchwToNhwc|nhwcToNchw",
        r"aten::cudnn_convolution.*",
        0.10,
        "Convolutions{where} convert their tensors' layout at each call, for {share} of the GPU's "
        "time. Give the model and its inputs memory_format=torch.channels_last.",
    ),
    (
        r"dgemm|_f64f64_|tensorop_d\d+gemm",
        r"aten::(add|badd)?b?mm",
        0.25,
        "Matrix products in float64{where} take {share} of the GPU's time. Unless you need that "
        "precision, convert to float32: NumPy's arrays are float64 by default.",
    ),
)


def _where(operators: str, tables: Report) -> str:
    """Names the user's function that launches most of these operators' GPU work, if one does."""
    callers: Counter[str] = Counter()
    for row in tables["gpu_callers"]:
        if re.fullmatch(operators, row["operator"]):
            callers[row["function"]] += row["gpu_ns"]
    most = (name for name, time in callers.items() if 2 * time > callers.total())
    return next((f" in {shorten(name, MOST_NAME)}" for name in most), "")


def find(tables: Report, loops: list[Loop]) -> Iterator[FindingRow]:
    loop = next((one for one in loops if one.gpu_idle is not None), None)
    all_kernels = sum(row["total_ns"] for row in tables["kernels"])
    if loop is None or not all_kernels:
        return
    busy, whole = busy_time(loop, tables)
    for pattern, operators, least_share, words in SLOW_KERNELS:
        rows = [row for row in tables["kernels"] if re.search(pattern, row["name"])]
        share = sum(row["total_ns"] for row in rows) / all_kernels
        if (stake := round(share * busy)) >= max(LEAST_NS, least_share * whole):
            name = re.findall(rf"\w*(?:{pattern})\w*", rows[0]["name"])[0]
            time = duration(stake / (loop.steps or 1)) + (" a step" if loop.steps else "")
            evidence = f"{time}, above all in {shorten(name, 70)}"
            text = words.format(share=f"{share:.0%}", where=_where(operators, tables))
            yield finding("slow_kernel", text, evidence, stake, (loop.process, None, 0))
