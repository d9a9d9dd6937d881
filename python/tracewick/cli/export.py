"""`tracewick export`"""

import argparse
import os
import sys

from tracewick import _core
from tracewick.cli import reading
from tracewick.text.layout import byte_size, counted, printable
from tracewick.units import parse_duration

FORMATS = {
    ".pftrace": _core.Format.PERFETTO,
    ".json": _core.Format.CHROME,
    ".json.gz": _core.Format.CHROME_GZIP,
    ".folded": _core.Format.FOLDED,
}


def _time(text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _numbers(text: str) -> tuple[int, int]:
    bounds = [bound.strip() for bound in text.split("-")]
    if len(bounds) <= 2 and all(bound.isdecimal() for bound in bounds):
        first, last = int(bounds[0]), int(bounds[-1])
        if first <= last < 2**63:
            return first, last
    raise argparse.ArgumentTypeError(f"{text!r} is not a number or a range such as 3-5")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tracewick export",
        description="Convert a trace for Perfetto, Chrome's viewer or flame graphs.",
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="its extension gives the format: .pftrace (Perfetto), .json or .json.gz (Chrome), "
        ".folded (flame graphs)",
    )
    cut = parser.add_argument_group("keep only a part")
    cut.add_argument(
        "--from",
        dest="start",
        type=_time,
        metavar="TIME",
        help="from this long after the trace's start, such as 1.5s",
    )
    cut.add_argument(
        "--to", dest="end", type=_time, metavar="TIME", help="up to this long after its start"
    )
    cut.add_argument("--steps", type=_numbers, metavar="N[-M]", help="one step, or a run of steps")
    cut.add_argument(
        "--ranks",
        type=lambda text: [_numbers(item) for item in text.split(",")],
        default=[],
        metavar="LIST",
        help="these ranks, such as 0,4-7",
    )
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    output: str = options.output
    extension = next((known for known in FORMATS if output.lower().endswith(known)), None)
    if extension is None:
        parser.error(f"{output!r} must end in one of {', '.join(FORMATS)}")
    if options.end is not None and options.end <= (options.start or 0):
        parser.error("--to must be later than --from")

    cut = _core.Cut(options.start, options.end, options.steps, options.ranks)
    tables = reading.read(
        "Exporting",
        lambda progress: _core.export(options.traces, cut, FORMATS[extension], output, progress),
    )
    reading.warn_of_losses(tables["losses"])
    (written,) = tables["written"]
    summary = (
        f"tracewick: wrote {output} ({byte_size(os.path.getsize(output))}) from "
        f"{counted(written['slices'], 'event')} of "
        f"{counted(written['processes'], 'process', 'processes')}"
    )
    print(printable(summary), file=sys.stderr)
    return 0
