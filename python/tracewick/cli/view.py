"""`tracewick view`"""

import argparse
import contextlib
import getpass
import shlex
import signal
import socket
import sys
import threading
from urllib.parse import urlsplit

from tracewick import _core
from tracewick.cli import parser_for, reading
from tracewick.report.findings import with_findings
from tracewick.report.web.server import ADDRESS, Server
from tracewick.report.web.session import Session
from tracewick.wording import printable

PERFETTO = "https://ui.perfetto.dev"


def _port(text: str) -> int:
    if text.isdecimal() and int(text) < 2**16:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme in ("http", "https") and parts.netloc:
        return text
    raise argparse.ArgumentTypeError(f"{text!r} is not an address such as {PERFETTO}")


def _login() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return socket.gethostname()


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "view",
        "Serve the report with a timeline of every event, for a browser.",
    )
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=reading.TRACE_HELP)
    parser.add_argument("--port", type=_port, default=0, help="on loopback (default: a free one)")
    parser.add_argument(
        "--perfetto",
        type=_address,
        default=PERFETTO,
        metavar="URL",
        help="the Perfetto UI to hand ranges to (default: %(default)s)",
    )
    options = parser.parse_args(arguments)

    viewer = reading.read("Opening", lambda _: _core.Viewer(options.traces, finds_paths=True))
    session = Session(options.traces, viewer, options.perfetto)
    try:
        server = Server(options.port, session.routes)
    except OSError as error:
        sys.exit(f"tracewick: port {options.port}: {error.strerror}. Give another --port.")
    threading.Thread(target=server.serve, daemon=True).start()
    forwarding = f"ssh -N -L {server.port}:{ADDRESS}:{server.port} {shlex.quote(_login())}"
    print(f"Open {server.url}")
    print(f"From another machine, first run there: {printable(forwarding)}")
    print("Stop with Ctrl-C.", flush=True)

    tables = with_findings(reading.read("Reading", session.read))
    with contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session.publish(tables)
        del tables
        threading.Event().wait()
    return 0
