"""The columns into which a time splits, with their labels."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Part = Literal[
        "data_ns",
        "python_ns",
        "operator_ns",
        "sync_ns",
        "collective_ns",
        "gc_ns",
        "compile_ns",
        "tracing_ns",
    ]
    PathPart = Literal[
        "compute_ns",
        "comm_ns",
        "copy_ns",
        "queued_ns",
        "launch_ns",
        "sync_ns",
        "operator_ns",
        "python_ns",
        "data_ns",
        "gc_ns",
        "unknown_ns",
    ]
    Phase = Literal[
        "dynamo_ns",
        "guards_ns",
        "aot_autograd_ns",
        "inductor_ns",
        "build_ns",
        "autotune_ns",
        "cache_load_ns",
        "backward_ns",
        "cuda_graph_ns",
    ]
    StartUpPart = Literal["import_ns", "compile_ns", "warm_up_ns", "other_ns"]

PARTS: dict[Part, str] = {
    "data_ns": "data loading",
    "python_ns": "Python, and waiting in it",
    "operator_ns": "operators",
    "sync_ns": "waiting for the GPU",
    "collective_ns": "waiting for collectives",
    "gc_ns": "garbage collection",
    "compile_ns": "compilation",
    "tracing_ns": "tracing",
}
PATH_PARTS: dict[PathPart, str] = {
    "compute_ns": "GPU compute",
    "comm_ns": "GPU communication",
    "copy_ns": "GPU copies",
    "queued_ns": "gaps between kernels",
    "launch_ns": "launch latency",
    "sync_ns": "return from a sync",
    "operator_ns": "operators on the host",
    "python_ns": "Python",
    "data_ns": "data loading",
    "gc_ns": "garbage collection",
    "unknown_ns": "not in the trace",
}
PHASES: dict[Phase, str] = {
    "dynamo_ns": "Dynamo",
    "guards_ns": "guards",
    "aot_autograd_ns": "AOTAutograd",
    "inductor_ns": "Inductor",
    "build_ns": "kernel builds",
    "autotune_ns": "autotuning",
    "cache_load_ns": "cache loading",
    "backward_ns": "lazy backward",
    "cuda_graph_ns": "CUDA graphs",
}
START_UP_PARTS: dict[StartUpPart, str] = {
    "import_ns": "imports",
    "compile_ns": "compilation",
    "warm_up_ns": "warm-up steps",
    "other_ns": "the rest",
}
IDLE_CAUSES = {
    "host": "the host was late",
    "sync": "after a synchronisation",
    "launch": "launch latency",
    "queued": "between queued kernels",
    "unknown": "not in the trace",
}
