"""Finds the vendor's tracing library, preferring the copy that torch has loaded."""

import os
import struct
import sys

from tracewick import _recorder

CUPTI = "libcupti.so"
ROCPROFILER = "librocprofiler-sdk.so"
ROCTRACER = "libroctracer64"
CUPTI_WHEELS = {"12": "nvidia/cuda_cupti/lib", "13": "nvidia/cu13/lib"}
# Each tool sets one of these for the program that it runs.
TOOL_VARIABLES = {
    "NSYS_PROFILING_SESSION_ID": "Nsight Systems",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR": "Nsight Compute",
    "NV_SANITIZER_INJECTION_PORT_BASE": "Compute Sanitizer",
    "CUDA_INJECTION64_PATH": "the tool that CUDA_INJECTION64_PATH names",
}


def _loaded(prefix: str) -> str:
    return os.fsdecode(_recorder.loaded_library(prefix))


def find() -> str:
    """Returns the library's path, or a bare name for the loader to look for."""
    version = sys.modules["torch"].version
    if getattr(version, "hip", None):
        return _loaded(ROCPROFILER) or _loaded(ROCTRACER) or f"{ROCTRACER}.so.4"
    if loaded := _loaded(CUPTI):
        return loaded
    major = str(version.cuda).partition(".")[0]
    name = f"{CUPTI}.{major}"
    toolkit = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    folders = [os.path.join(root, CUPTI_WHEELS.get(major, "")) for root in sys.path if root]
    folders += [f"{sys.prefix}/lib", f"{toolkit}/extras/CUPTI/lib64", f"{toolkit}/lib64"]
    paths = (os.path.join(folder, name) for folder in folders)
    return next(filter(os.path.exists, paths), name)


def other_tool() -> str:
    return next((tool for name, tool in TOOL_VARIABLES.items() if os.environ.get(name)), "")


def survives_profiler(library: str) -> bool:
    """Whether we can use the library after the job's torch.profiler, and spare its next session."""
    name = os.path.basename(library)
    if name.startswith(ROCTRACER):
        return False  # torch.profiler registers with it once, and we would displace that for good.
    return not name.startswith(CUPTI) or os.environ.get("TEARDOWN_CUPTI") != "1"


def is_rocprofiler(library: str) -> bool:
    return os.path.basename(library).startswith(ROCPROFILER)


def links_rocprofiler(torch_folder: str) -> bool:
    """Whether torch links rocprofiler-sdk. This works before torch is imported.

    It must be checked, because asking HIP for an SDK that is not there ends the process.
    """
    try:
        with open(os.path.join(torch_folder, "lib/libtorch_cpu.so"), "rb") as file:
            return any(name.startswith(ROCPROFILER.encode()) for name in _needed(file.fileno()))
    except (OSError, struct.error, IndexError):
        return False


def _needed(descriptor: int) -> list[bytes]:
    """The libraries that a 64-bit ELF file links against."""
    dynamic_section, needed_tag, header_bytes, longest_name = 6, 1, 64, 256
    table, count = struct.unpack_from("<40xQ12xH", os.pread(descriptor, 64, 0))
    headers = os.pread(descriptor, count * header_bytes, table)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", headers))
    return [
        os.pread(descriptor, longest_name, sections[strings][1] + value).partition(b"\0")[0]
        for kind, offset, size, strings in sections
        if kind == dynamic_section
        for tag, value in struct.iter_unpack("<qQ", os.pread(descriptor, size, offset))
        if tag == needed_tag
    ]
