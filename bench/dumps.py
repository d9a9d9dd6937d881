"""Flight Recorder dumps of a hung job, with the stacks that torch's watchdog includes."""

import json
import pickle
import subprocess
from pathlib import Path
from typing import Any

from bench import measure

ENTRIES = 2000
FRAMES = 30
NODE_SIZE = 8
PENDING = 12
CULPRIT = 5


def _entries(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Three calls in four are within a node. Equal values are shared, as in torch's pickles."""
    entries, numbers = [], [0, 0]
    for at in range(ENTRIES):
        group = int(at % 4 != 0)
        numbers[group] += 1
        is_done = at < ENTRIES - PENDING
        created = 1_800_000_000 * 10**9 + at * 10**6
        entries.append(
            {
                "frames": list(frames),
                "record_id": at,
                "pg_id": group,
                "process_group": None,
                "thread_name": "python",
                "thread_id": "140000000000000",
                "collective_seq_id": numbers[group],
                "p2p_seq_id": 0,
                "op_id": numbers[group],
                "profiling_name": "nccl:_all_gather_base" if group else "nccl:all_reduce",
                "time_created_ns": created,
                "input_sizes": [[4096, 1, 5120]],
                "input_dtypes": ["BFloat16"],
                "output_sizes": [[4096 * (NODE_SIZE if group else 1), 1, 5120]],
                "output_dtypes": ["BFloat16"],
                "state": "completed" if is_done else "scheduled",
                "time_discovered_started_ns": None,
                "time_discovered_completed_ns": created + 10**8 if is_done else None,
                "retired": is_done,
                "timeout_ms": 600_000,
                "is_p2p": False,
            }
        )
    return entries


def _write(folder: Path, ranks: int) -> None:
    folder.mkdir()
    frames = [{"name": f"f{at}", "filename": "/job/train.py", "line": at} for at in range(FRAMES)]
    entries = _entries(frames)
    for rank in range(ranks):
        first = rank - rank % NODE_SIZE
        groups = [
            ("0", range(ranks)),
            (str(1 + rank // NODE_SIZE), range(first, first + NODE_SIZE)),
        ]
        for entry in entries:
            entry["process_group"] = (groups[entry["pg_id"]][0], "undefined")
        dump = {
            "version": "2.10",
            "pg_config": {name: {"name": name, "ranks": str(list(own))} for name, own in groups},
            "comm_lib_version": "2.28.9",
            "pg_status": {},
            "entries": entries[:-PENDING] if rank == CULPRIT else entries,
        }
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump, 2))


def dumps(scratch: Path, rounds: int) -> None:
    for ranks, seconds in ((16, 1), (1024, 20)):
        folder = scratch / str(ranks)
        _write(folder, ranks)
        print(
            f"{ranks:,} dumps of {ENTRIES:,} entries: {measure.folder_bytes(folder) / 1e6:,.0f} MB"
        )
        status = json.loads(
            subprocess.check_output([measure.TRACEWICK, "status", folder, "--json"])
        )
        assert status["suspect_ranks"] == [CULPRIT]
        for command in ("status", "report"):
            runs = (
                measure.run([measure.TRACEWICK, command, folder]) for _ in range(min(rounds, 3))
            )
            usage = measure.typical(runs)
            measure.at_most(f"seconds of {command}", usage.seconds, seconds)
            measure.at_most(f"peak MB of {command}", usage.peak_mb, 1000)
