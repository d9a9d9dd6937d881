"""Names the process and its threads, finds its rank, and tells an exit from a death."""

from __future__ import annotations

import os
import sys

from tracewick import _recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
LAUNCHERS = (
    "torchrun",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate",
    "deepspeed",
)
MULTIPROCESSING_SERVERS = ("multiprocessing.resource_tracker", "multiprocessing.forkserver")

MOST_RANK_DIGITS = 9  # A longer number may not fit in 32 bits.

_name = ""
# Called around os._exit and the exec functions, which leave without running exit handlers.
before_abrupt_exit: list[Callable[[], None]] = []
after_failed_exit: list[Callable[[], None]] = []


def rename(name: str) -> None:
    global _name
    _name = name
    _recorder.name_process(name)


def is_compile_worker() -> bool:
    return bool(sys.argv) and sys.argv[0].endswith("/_inductor/compile_worker/__main__.py")


def _program_name() -> str:
    """The name omits the program's arguments, which may hold secrets."""
    if is_compile_worker():
        return "Inductor compile worker"
    script = sys.argv[0] if sys.argv else ""
    if script not in ("-m", "-c"):
        return os.path.basename(script) or "python"
    given = sys.orig_argv[-len(sys.argv)]
    if script == "-m":
        return given.removeprefix("-m")
    return next((server for server in MULTIPROCESSING_SERVERS if server in given), "python -c")


def _rank_from_environment() -> int | None:
    names: tuple[str, ...] = RANK_VARIABLES
    if os.environ.get("SLURM_NTASKS", "1") != "1" and "SLURM_STEP_ID" in os.environ:
        names += ("SLURM_PROCID",)
    values = (os.environ.get(name, "") for name in names)
    ranks = (int(value) for value in values if value.isdecimal() and len(value) <= MOST_RANK_DIGITS)
    return next(ranks, None)


def _on_process_body(frame: FrameType) -> None:
    process = frame.f_locals["self"]
    target = getattr(getattr(process, "_target", None), "__name__", None)
    rename(f"{process.name} ({target})" if target else process.name)
    _recorder.start_sampler()


def _on_c_function(frame: FrameType) -> None:
    """Stops the sampler's thread, since `unshare` and `setns` fail if there is a second thread."""
    if frame.f_locals.get("name_or_ordinal") in ("unshare", "setns"):
        _recorder.stop_sampling()


def install() -> None:
    if not _name:
        rename(_program_name())
        os.register_at_fork(
            after_in_child=lambda: rename(f"fork of {_name.removeprefix('fork of ')}")
        )
    # Under srun or mpirun a launcher is numbered too, but it is no rank of the job.
    if _name not in LAUNCHERS and (rank := _rank_from_environment()) is not None:
        _recorder.set_rank(rank)
    _recorder.set_role("<frozen importlib._bootstrap>", "_find_and_load", "import")
    _recorder.set_role("/threading.py", "_bootstrap_inner", "thread body")
    _recorder.set_callbacks("/multiprocessing/process.py", "_bootstrap", on_enter=_on_process_body)
    _recorder.set_callbacks("/ctypes/__init__.py", "__getitem__", on_enter=_on_c_function)
    _recorder.announce_exits(before_abrupt_exit, after_failed_exit)
