"""`tracewick status`"""

from __future__ import annotations

import sys
import time
from typing import Any

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.text.status import render

CLEAR_SCREEN = "\x1b[H\x1b[2J"
WATCH_SECONDS = 1.0


def _nest_threads(tables: _core.Tables) -> None:
    processes, threads = tables["processes"], tables["threads"]
    for process in processes:
        process.update(collective=None, threads=[])
    for thread in threads:
        thread.update(stack=[], operator=None, frames=[], ranges=[])
        processes[thread.pop("process")]["threads"].append(thread)
    for frame in tables["frames"]:
        thread = threads[frame.pop("thread")]
        if frame["category"] == "user_annotation":
            thread["ranges"].append(frame["name"])
            continue
        thread["frames"].append(frame)
        thread["stack"].append(frame["name"])
        if frame["category"] == "cpu_op":
            thread["operator"] = frame["name"]


def _nest_waits(tables: _core.Tables) -> None:
    waits = tables["waits"]
    for wait in waits:
        wait.update(waiting=[], missing_ranks=[], unseen_ranks=[])
    for call in tables["waiters"]:
        wait, process = waits[call.pop("wait")], tables["processes"][call.pop("process")]
        wait["waiting"].append({"rank": process["rank"], **call})
        longest = process["collective"]
        if longest is None or call["duration_ns"] > longest["duration_ns"]:
            process["collective"] = {"group": wait["group"], **call}
    for row in tables["absent"]:
        waits[row["wait"]]["missing_ranks" if row["is_seen"] else "unseen_ranks"].append(
            row["rank"]
        )


def _document(trace: str) -> dict[str, Any]:
    tables = reading.read("Reading", lambda progress: _core.status([trace], progress))
    _nest_threads(tables)
    _nest_waits(tables)
    first_failure = None
    for row in tables["first_failure"]:
        process = tables["processes"][row["process"]]
        first_failure = {key: process[key] for key in ("pid", "rank", "host")}
        first_failure["certain"] = row["certain"]
    return {
        "processes": tables["processes"],
        "missing_ranks": sorted(
            {rank for wait in tables["waits"] for rank in wait["missing_ranks"]}
        ),
        "waits": tables["waits"],
        "first_failure": first_failure,
        "losses": tables["losses"],
    }


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "status",
        "Say what each process of a live or dead job is doing, from its files alone.",
    )
    parser.add_argument("trace", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("--json", action="store_true", help="print every process, whole, as JSON")
    parser.add_argument(
        "--watch", action="store_true", help="refresh every second, until the job has ended"
    )
    options = parser.parse_args(arguments)
    if options.watch and options.json:
        parser.error("--json prints one document; to watch, call it in a loop")

    while True:
        document = _document(options.trace)
        if options.json:
            reading.print_json(document)
            return 0
        text = render(document)
        if options.watch:
            clear = CLEAR_SCREEN if sys.stdout.isatty() else "\n"
            text = f"{clear}{time.strftime('%X')}  {text}"
        reading.print_text(text)
        sys.stdout.flush()
        if not options.watch or not any(map(_may_change, document["processes"])):
            return 0
        time.sleep(WATCH_SECONDS)


def _may_change(process: _core.Row) -> bool:
    return process["state"] in ("running", "unknown") and process["silent_ns"] is not None
