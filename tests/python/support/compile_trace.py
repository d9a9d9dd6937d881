"""Processes that compiled, as the header of our Chrome export has them."""

MS = 1_000_000
RESIZED = "0/0: tensor 'x' size mismatch at index 0. expected 4, actual 8"


def span(name, start, end, tid=1, **rest):
    """Times are milliseconds."""
    return {"name": name, "tid": tid, "start_ns": start * MS, "end_ns": end * MS, **rest}


def graph(start, end, *inner, **rest):
    stages = [span("dynamo", start, end, open=rest.pop("open", False)), *inner]
    known = {"id": "0/0", "function": "forward", "file": "model.py", "line": 7, "shape": "x[4]"}
    return {**known, "cache": "miss", "stages": stages, **rest}


def process(*compilations, ends=(), rank=None, **rest):
    """The steps begin at 100 ms and end at `ends`."""
    borders = [time * MS for time in (100, *ends)]
    steps = [[number, *borders[number : number + 2]] for number in range(len(ends))]
    last = max([borders[-1], *(stage["end_ns"] for one in compilations for stage in one["stages"])])
    return {
        "pid": 1 + (rank or 0),
        "rank": rank,
        "state": "exited",
        "start_ns": 0,
        "end_ns": last,
        "steps": {"source": "optimizer" if ends else "none", "tid": 1, "list": steps},
        "compilations": compilations,
        **rest,
    }
