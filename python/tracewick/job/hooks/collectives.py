"""Tells the recorder of torch's process groups, and attaches the adapter that sees their calls."""

from __future__ import annotations

import sys

from tracewick import _recorder
from tracewick.notice import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

C10D = "/torch/distributed/distributed_c10d.py"
CHANGING_GROUPS = ("split_group", "shrink_group", "destroy_process_group", "_abort_process_group")

_tried = False
_detach: Callable[[], None] | None = None
_defined: set[int] = set()
# Counts the groups that have had this name and these ranks. All members get the same count.
_generations: dict[tuple[str, tuple[int, ...]], int] = {}


def install() -> None:
    # A first build of the adapter must not fall between two ranks' handshakes.
    _recorder.set_callbacks(C10D, "init_process_group", _attach, _note_rank)
    _recorder.set_callbacks(C10D, "_new_process_group_helper", on_return=_on_new_group)
    for function in CHANGING_GROUPS:
        _recorder.set_callbacks(C10D, function, on_return=_follow_groups)
    if _note_rank(None):
        _attach(None)
        _follow_groups(None)


def remove() -> None:
    global _tried, _detach
    detach, _detach, _tried = _detach, None, False
    _defined.clear()
    if detach is not None:
        detach()


def _note_rank(_: FrameType | None) -> bool:
    distributed = sys.modules.get("torch.distributed")
    if not distributed or not hasattr(distributed, "get_rank") or not distributed.is_initialized():
        return False
    _recorder.set_rank(distributed.get_rank())
    return True


def _attach(_: FrameType | None) -> None:
    global _tried, _detach
    if _tried:
        return
    _tried = True
    from tracewick.job.hooks import adapters

    try:
        library = adapters.load("collectives")
        if library.tracewick_attach() != 0:
            raise adapters.Unavailable("this torch's dispatcher refused the adapter.")
        _detach = library.tracewick_detach
        native = sys.modules["torch"]._C
        _recorder.record_waits(native._distributed_c10d.Work, native.Future)
    except adapters.Unavailable as reason:
        notice(f"collectives are not matched across ranks: {reason}")
        _recorder.count_loss("collectives_missing")


def _world() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]._world


def _on_new_group(frame: FrameType) -> None:
    """Defines the group now, since torch may run a barrier before it notes the members."""
    variables = frame.f_locals
    if (group := variables.get("pg")) in _world().pg_names:
        _define(group, variables["global_ranks_in_group"] or range(variables["group_size"]))


def _follow_groups(_: FrameType | None) -> None:
    world = _world()
    alive = {group._id(): group for group in world.pg_names}
    for address in _defined - alive.keys():
        _defined.remove(address)
        _recorder.forget_group(address)
    for address, group in alive.items():
        if address not in _defined:
            positions = world.pg_group_ranks.get(group, {})
            _define(group, sorted(positions, key=positions.get))


def _define(group: Any, members: Any) -> None:
    name, ranks = _world().pg_names[group], tuple(members)
    generation = _generations[name, ranks] = _generations.get((name, ranks), -1) + 1
    backends = _world().pg_backend_config.get(group, "")
    _defined.add(group._id())
    _recorder.define_group(group._id(), name, generation, backends, ranks, _calls_so_far(group))


def _calls_so_far(group: Any) -> int:
    """The number of the group's earlier collectives, for a recording that starts in mid-job.

    Gloo's count includes point-to-point messages, so only NCCL's is used.
    """
    if group.name() != "nccl":
        return 0
    try:
        return int(group._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):
        return 0
