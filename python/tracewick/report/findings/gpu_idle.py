"""Findings on a GPU that has nothing to do, by what the host did meanwhile."""

from __future__ import annotations

from collections import Counter

from tracewick.report.findings.claims import code_of
from tracewick.report.findings.gpu_code import caller_of, calling_code, host_code
from tracewick.report.findings.stakes import worst
from tracewick.report.model.gpu import steady_devices, steady_idle
from tracewick.report.model.rows import by_process, steady, step_of
from tracewick.wording import counted, duration, percent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracewick.report.findings.stakes import Code, Stake
    from tracewick.report.model.tables import GpuIdleRow, GpuRow, GpuStepRow, Report

    # A finding's stake, kind, text and further evidence, and the code that it blames.
    Found = tuple[Stake, str, str, str, Code | None]

NOTABLE_SHARE = 0.2
# The share of a device's time from which each problem is reported.
STARVED_SHARE = 0.15
SYNC_SHARE = 0.05
ALLOCATOR_SHARE = 0.10
GAPS_SHARE = 0.15
STALL_SHARE = 0.25
# Without steps, code that holds up the GPU less often than this is set-up.
FEWEST_GAPS = 10
# The advice for a synchronisation, keyed by the outermost operator or by the API call.
SYNC_CURES = {
    (
        "aten::item",
        "aten::is_nonzero",
        "aten::_local_scalar_dense",
        "aten::equal",
        "aten::allclose",
    ): ("Keep such values on the GPU, and read them only every so many steps."),
    ("aten::nonzero", "aten::index", "aten::index_put_", "aten::masked_select", "aten::_unique2"): (
        "The size of its result depends on the data. Multiply by a mask or use torch.where, and "
        "keep any indices on the GPU."
    ),
    ("aten::to", "aten::copy_", "aten::_to_copy"): (
        "Copy less often, or through pinned memory with non_blocking=True; make constants on the "
        "GPU once."
    ),
    ("cudaDeviceSynchronize", "hipDeviceSynchronize"): "Remove that torch.cuda.synchronize().",
}
CURE_FOR_SYNC = "Avoid .item(), .cpu() and blocking copies in the loop."


def _time(sites: list[GpuIdleRow]) -> int:
    return sum(row["total_ns"] for row in sites)


def _late(row: GpuRow | GpuStepRow) -> int:
    """The idle time that the host has caused."""
    return row["idle_sync_ns"] + row["idle_host_ns"] + row["idle_launch_ns"]


def _kernel_sizes(stake: Stake) -> str:
    rows = [row for row in stake.rows if "kernels" in row]
    kernels = sum(row["kernels"] for row in rows)
    if not kernels:
        return ""
    mean = sum(row["busy_ns"] - row["exposed_copy_ns"] for row in rows) / kernels
    return f"{counted(round(kernels / len(rows)), 'kernel')} of {duration(mean)} on average"


def _cure_for_launches(tables: Report) -> str:
    """Suggests only the remedies that the job does not use already."""
    is_compiled = tables["compilations"] or any(
        row["role"] == "compiled_region" for row in (*tables["operators"], *tables["annotations"])
    )
    cures = [] if is_compiled else ["torch.compile"]
    if all(row["role"] != "graph_launch" for row in tables["annotations"]):
        cures.append("CUDA graphs")
    return f"Try {', '.join(cures)} or larger batches." if cures else "Try larger batches."


def _tracing_costs(tables: Report) -> Counter[int]:
    """Returns each process's tracing cost in a step, or without steps during its GPU's work.

    Tracing delays the host by that much.
    """
    costs: Counter[int] = Counter()
    spans = {row["process"]: row for row in tables["gpu"]}
    for rows in map(steady, by_process(tables["history"])):
        process = rows[0]["process"]
        if steps := sum(row["split_steps"] for row in rows):
            costs[process] = sum(row["tracing_ns"] or 0 for row in rows) // steps
        elif gpu := spans.get(process):
            during = [
                row
                for row in rows
                if -row["duration_ns"] < row["start_ns"] - gpu["start_ns"] < gpu["span_ns"]
            ]
            whole = sum(row["split_ns"] for row in during) or 1
            costs[process] = gpu["span_ns"] * sum(r["tracing_ns"] or 0 for r in during) // whole
    return costs


class IdleTime:
    """The GPUs' idle time in steady steps, and the host code behind it."""

    def __init__(self, tables: Report) -> None:
        self.tables = tables
        self.devices = steady_devices(tables)
        self.has_steps = bool(tables["gpu_steps"])
        self.sites = steady_idle(tables)
        self.tracing = _tracing_costs(tables)
        # Data loading and garbage collection have findings of their own.
        self.explained = {
            (row["process"], row["step"]): row["data_ns"] + row["gc_ns"]
            for row in tables["critical_path"]
        }

    def of(self, cause: str, *activities: str) -> list[GpuIdleRow]:
        return [r for r in self.sites if r["cause"] == cause and r["activity"] in activities]

    def _due_to(self, sites: list[GpuIdleRow]) -> str:
        share = percent(sites[0]["total_ns"], _time(sites))
        return f"{share} of it is due to {host_code(sites[0], self.tables)}"

    def share_of(self, cause: str, sites: list[GpuIdleRow]) -> float:
        """Returns the share of the idle time with this `cause` that is due to `sites`.

        Without steps, only recurring gaps count, since the first call of anything is slow.
        """
        time = _time(sites)
        if not self.has_steps:
            count = len(self.devices)
            recurring = (row for row in sites if row["gaps"] >= FEWEST_GAPS * count)
            time = sum(max(0, row["total_ns"] - count * row["longest_ns"]) for row in recurring)
        return time / (_time([row for row in self.sites if row["cause"] == cause]) or 1)

    def stall(self) -> Iterator[Found]:
        """Reports one long gap in a run without steps. With steps, it counts as a slow step."""
        sites = [] if self.has_steps else self.of("host", "python", "operator")
        site = max(sites, key=lambda row: row["longest_ns"], default=None)
        if site is None or 2 * site["longest_ns"] <= _time(sites):
            return
        devices = [rows for rows in self.devices if rows[0]["process"] == site["longest_process"]]
        if stake := worst(devices, lambda _: site["longest_ns"], STALL_SHARE, self.tables):
            code = host_code(site, self.tables)
            advice = "Most of it is one stall: if that is start-up, profile later steps."
            detail = f"one gap has {duration(site['longest_ns'])} of {code}"
            text = f"The GPU waits for the host, in {code}. {advice}"
            yield stake, "host_bound", text, detail, calling_code(site, self.tables)

    def late_host(self) -> Iterator[Found]:
        sites = self.of("host", "python", "operator")
        # Data loading and garbage collection are subtracted step by step, the rest by its share.
        known = [row for row in self.sites if row["cause"] == "host"]
        by_step = _time(self.of("host", "data", "gc")) / (_time(known) or 1)
        share = self.share_of("host", sites) + by_step if known else 1

        def starved(row: GpuRow | GpuStepRow) -> float:
            explained = self.explained.get((row["process"], step_of(row)), 0)
            late = share * row["idle_host_ns"] - explained
            return late + row["idle_launch_ns"] - self.tracing[row["process"]]

        if stake := worst(self.devices, starved, STARVED_SHARE, self.tables):
            yield stake, "host_bound", *self._words_for_host(stake, sites)

    def _words_for_host(
        self, stake: Stake, sites: list[GpuIdleRow]
    ) -> tuple[str, str, Code | None]:
        top = sites[0] if sites and sites[0]["total_ns"] >= NOTABLE_SHARE * _time(sites) else None
        detail = self._due_to(sites) if top else _kernel_sizes(stake)
        if (
            top
            and top["name"]
            and 2 * top["total_ns"] > _time(sites)
            and top["activity"] == "python"
        ):
            code = host_code(top, self.tables)
            cure = "Make that cheaper, run it less often, or move it to a worker."
            text = f"The GPU waits for the host, in {code}. {cure}"
            return text, detail, calling_code(top, self.tables)
        where = self._launching_code(stake, sites)
        kernels = _kernel_sizes(stake).replace(" on average", " a step" if self.has_steps else "")
        what = f" to launch {kernels}" if kernels else ""
        text = f"The GPU waits for the host{what}{where}. {_cure_for_launches(self.tables)}"
        return text, detail, None

    def _launching_code(self, stake: Stake, sites: list[GpuIdleRow]) -> str:
        # Backward operators are left out, since the forward code determines what they launch.
        forward = [row for row in sites if row["caller"] and "Backward" not in (row["name"] or "")]
        callers: Counter[str] = Counter()
        for row in forward:
            callers[caller_of(row, self.tables)] += row["total_ns"]
        for caller, time in callers.most_common(1):
            if 2 * time > _time(forward):
                return f", most of all from {caller}"
        for cost in self.tables["loop_costs"]:
            if (cost["process"], cost["kind"]) == (stake.worst["process"], "model") and cost[
                "name"
            ]:
                return f", for the model that {code_of(cost)} calls"
        return ""

    def syncs(self) -> Iterator[Found]:
        sites = self.of("sync", "python", "operator", "data")
        share = self.share_of("sync", sites)

        def drained(row: GpuRow | GpuStepRow) -> float:
            return min(share * row["idle_sync_ns"], _late(row) - self.tracing[row["process"]])

        if stake := worst(self.devices, drained, SYNC_SHARE, self.tables):
            code = host_code(sites[0], self.tables)
            cures = (cure for names, cure in SYNC_CURES.items() if sites[0]["name"] in names)
            cure = next(cures, CURE_FOR_SYNC)
            text = f"Synchronising empties the GPU's queue: {code} waits for it. {cure}"
            yield stake, "gpu_sync", text, self._due_to(sites), calling_code(sites[0], self.tables)

    def allocator(self) -> Iterator[Found]:
        of_host, of_sync = self.of("host", "allocator"), self.of("sync", "allocator")
        late, drained = self.share_of("host", of_host), self.share_of("sync", of_sync)
        names = {row["name"] for row in (*of_host, *of_sync)}
        in_calls = sum(r["total_ns"] for r in self.tables["annotations"] if r["name"] in names)
        in_calls //= sum(row["steps"] for row in self.tables["loops"]) or len(self.devices) or 1

        def allocating(row: GpuRow | GpuStepRow) -> float:
            direct = late * row["idle_host_ns"] + drained * row["idle_sync_ns"]
            # Freeing memory waits for the GPU's queue to empty, so the host also loses the lead
            # that hid its own work. While the queue still had work, that lead hid the cost of
            # tracing too.
            tracing = self.tracing[row["process"]] * _late(row) / (row["span_ns"] or 1)
            return max(direct, drained * min(in_calls, _late(row) - tracing))

        if stake := worst(self.devices, allocating, ALLOCATOR_SHARE, self.tables):
            sites = sorted([*of_host, *of_sync], key=lambda row: -row["total_ns"])
            text, site = self._words_for_allocator(sites)
            yield stake, "gpu_allocator", text, self._due_to(sites), calling_code(site, self.tables)

    def _words_for_allocator(self, sites: list[GpuIdleRow]) -> tuple[str, GpuIdleRow]:
        """Returns the finding's text, and the site that the text names."""
        emptyings = sum(r["calls"] for r in self.tables["functions"] if r["name"] == "empty_cache")
        freeing = next((r for r in sites if "Free" in (r["name"] or "") and r["caller"]), None)
        if emptyings > 1:
            caller = caller_of(freeing, self.tables) if freeing else "The loop"
            return (
                f"{caller} calls torch.cuda.empty_cache(), so the GPU waits while its memory is "
                "freed and allocated again. Remove that call."
            ), freeing or sites[0]
        code = host_code(sites[0], self.tables)
        if "Host" in (sites[0]["name"] or ""):
            text = f"The GPU waits while {code} pins new memory. Pin one buffer, and reuse it."
            return text, sites[0]
        return (
            f"The GPU waits for {code}: torch's allocator keeps going to the driver, as when sizes "
            "vary or memory is nearly full. Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, "
            "or pad to a few sizes."
        ), sites[0]

    def gaps(self) -> Iterator[Found]:
        if stake := worst(self.devices, lambda row: row["idle_queued_ns"], GAPS_SHARE, self.tables):
            text = "The GPU idles between kernels that are already queued. Fuse small kernels."
            yield stake, "kernel_gaps", text, _kernel_sizes(stake), None


def problems(tables: Report) -> Iterator[Found]:
    idle = IdleTime(tables)
    yield from list(idle.stall()) or idle.late_host()
    yield from idle.syncs()
    yield from idle.allocator()
    yield from idle.gaps()
