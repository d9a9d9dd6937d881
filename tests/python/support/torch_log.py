"""Writes the records of a `TORCH_TRACE` log by hand."""

import json

EPOCH_US = 1_700_000_000_000_000


def record(kind, body, payload=None, graph="0/0", at=0, pid=77, **more):
    """`at` is in milliseconds."""
    fields = {kind: body, **more}
    if graph:
        frame, count = map(int, graph.split("/"))
        fields |= {"frame_id": frame, "frame_compile_id": count}
    line = f"V1114 22:13:{20 + at / 1000:09.6f} {pid} torch/_dynamo/utils.py:1] "
    if payload is None:
        return line + json.dumps(fields) + "\n"
    text = payload if isinstance(payload, str) else json.dumps(payload, indent=0)
    lines = "".join(f"\t{one}\n" for one in text.split("\n"))
    return line + json.dumps(fields | {"has_payload": "wrong"}) + "\n" + lines


def event(phase, name, at, args=None, **more):
    payload = {"name": name, "ts": EPOCH_US + 1000 * at, "args": args, "ph": phase}
    return record("chromium_event", {}, payload, at=at, **more)


def stage(name, start, end, *inside, **more):
    return event("B", name, start, **more) + "".join(inside) + event("E", name, end, **more)


def frame(start, end, *inside, name="f", metrics=None, **more):
    stack = {"stack": [{"line": 3, "name": name, "filename": 0}]}
    known = {"co_name": name, "co_filename": "m.py", "co_firstlineno": 3, "start_time_us": 1}
    return stage(
        "dynamo",
        start,
        end,
        record("str", ["m.py", 0], graph=None, at=start, pid=more.get("pid", 77)),
        record("dynamo_start", stack, at=start, **more),
        *inside,
        record("compilation_metrics", known | (metrics or {}), at=end, **more),
        **more,
    )
