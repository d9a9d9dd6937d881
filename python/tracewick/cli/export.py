"""`tracewick export`"""

from __future__ import annotations

import argparse
import os
import sys

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.cli.output import EXPORTS, check_output
from tracewick.settings.units import parse_duration, parse_numbers
from tracewick.wording import byte_size, counted, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracewick.report.model.tables import LossRow

FORMATS = {
    ".pftrace": _core.Format.PERFETTO,
    ".json": _core.Format.CHROME,
    ".json.gz": _core.Format.CHROME_GZIP,
    ".folded": _core.Format.FOLDED,
}
PARQUET = ".parquet"


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "export",
        "Convert a trace for Perfetto, Chrome's viewer, flame graphs or data frames.",
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="its extension gives the format: .pftrace (Perfetto), .json or .json.gz (Chrome), "
        ".folded (flame graphs), .parquet (a folder of tables)",
    )
    time, numbers = reading.argument_type(parse_duration), reading.argument_type(parse_numbers)
    cut = parser.add_argument_group("keep only a part")
    cut.add_argument(
        "--from",
        dest="start",
        type=time,
        metavar="TIME",
        help="from this long after the trace's start, such as 1.5s",
    )
    cut.add_argument(
        "--to", dest="end", type=time, metavar="TIME", help="up to this long after its start"
    )
    cut.add_argument("--steps", type=numbers, metavar="N[-M]", help="one step, or a run of steps")
    cut.add_argument(
        "--ranks",
        type=lambda text: [numbers(item) for item in text.split(",")],
        default=[],
        metavar="LIST",
        help="these ranks, such as 0,4-7",
    )
    return parser


def _export_file(
    options: argparse.Namespace, cut: _core.Cut, kind: _core.Format
) -> tuple[int, int, int]:
    """Returns the bytes, events and processes written."""
    check_output(options.output, EXPORTS[kind], options.traces)
    tables = reading.read(
        "Exporting",
        lambda progress: _core.export(options.traces, cut, kind, options.output, progress),
    )
    reading.warn_of_losses(tables["losses"])
    (written,) = tables["written"]
    return os.path.getsize(options.output), written["slices"], written["processes"]


def _export_tables(options: argparse.Namespace, cut: _core.Cut) -> tuple[int, int, int]:
    """Returns the bytes, events and processes written."""
    import signal

    from tracewick.report.data import parquet
    from tracewick.report.data.trace import Trace
    from tracewick.report.optional import MissingExtraError

    def work(progress: _core.Progress) -> tuple[dict[str, int], list[LossRow]]:
        dataset = _core.Dataset.open_cut(options.traces, cut, options.output, progress)
        trace = Trace(dataset, options.traces)
        dataset.report_tables()[0].head(0)
        # From here on, a signal must let the draft folder be removed. Python runs these handlers
        # after each batch.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        limits_time = any(one is not None for one in (options.start, options.end, options.steps))
        return folder.write(trace, limits_time), dataset.known_losses()

    try:
        folder = parquet.Folder(options.output)
        rows, losses = reading.read("Exporting", work)
    except (MissingExtraError, parquet.OutputError) as error:
        sys.exit(f"tracewick: {printable(str(error))}")
    reading.warn_of_losses(losses)
    size = sum(file.stat().st_size for file in folder.path.iterdir())
    return size, rows["slices"] + rows["counters"], rows["processes"]


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    output: str = options.output
    extension = next((known for known in FORMATS if output.lower().endswith(known)), None)
    if extension is None and not output.lower().rstrip("/").endswith(PARQUET):
        parser.error(f"{output!r} must end in one of {', '.join([*FORMATS, PARQUET])}")
    if options.end is not None and options.end <= (options.start or 0):
        parser.error("--to must be later than --from")

    cut = _core.Cut(options.start, options.end, options.steps, options.ranks)
    size, events, processes = (
        _export_file(options, cut, FORMATS[extension])
        if extension
        else _export_tables(options, cut)
    )
    shown_size = f" ({byte_size(size)})" if size else ""  # A pipe has no size.
    summary = (
        f"tracewick: wrote {output}{shown_size} from {counted(events, 'event')} of "
        f"{counted(processes, 'process')}"
    )
    print(printable(summary), file=sys.stderr)
    return 0
