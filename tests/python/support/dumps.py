"""Writes dumps as torch's Flight Recorder does."""

import itertools
import pickle

_clock = itertools.count(1_800_000_000 * 10**9, 1000)


def entry(group, name, number, state="scheduled", size=4, message=0, caller=None):
    frames = [("all_reduce", "/lib/site-packages/torch/distributed/distributed_c10d.py", 9), caller]
    return {
        "frames": [
            dict(zip(("name", "filename", "line"), frame, strict=True)) for frame in frames if frame
        ],
        "pg_id": int(group),
        "process_group": (group, "undefined"),
        "collective_seq_id": number,
        "p2p_seq_id": message,
        "profiling_name": f"nccl:{name}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "output_sizes": [[size]],
        "output_dtypes": ["Float"],
        "state": state,
        "retired": state == "completed",
        "is_p2p": message != 0,
    }


def dump(rank, groups, entries):
    return {
        "version": "2.10",
        "pg_config": {
            name: {"name": name, "desc": "undefined", "ranks": str(ranks)}
            for name, ranks in groups.items()
            if rank in ranks
        },
        "comm_lib_version": "2.28.9",
        "pg_status": {},
        "entries": [one | {"time_created_ns": next(_clock)} for one in entries],
    }


def write_dumps(folder, dumps, name="trace_{}", save=pickle.dumps):
    folder.mkdir(exist_ok=True)
    for rank, data in enumerate(dumps):
        (folder / name.format(rank)).write_bytes(save(data))
