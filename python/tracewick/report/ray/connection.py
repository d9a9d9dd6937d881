"""Joins a running Ray cluster, or starts one on this machine."""

import contextlib
import logging
import os
import re
import signal
import socket
import sys
from collections.abc import Iterator
from typing import Any

from tracewick.report.optional import MissingExtraError, require
from tracewick.report.ray import ClusterError

CONNECT_SECONDS = 10
QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}


def _require_listener(address: str) -> None:
    """Fails at once if nothing listens at the address. Ray would keep trying for minutes."""
    if match := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d+)", address):
        try:
            socket.create_connection((match[1], int(match[2])), CONNECT_SECONDS).close()
        except (OSError, OverflowError, UnicodeError) as error:
            raise ClusterError(
                f"no Ray cluster answers at {address}: {getattr(error, 'strerror', 0) or error}. "
                "Give the address that `ray start --head` printed."
            ) from None


def _start_here(ray: Any) -> None:
    """Starts a cluster on loopback only, with no dashboard and no usage reports."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable at its import.
    ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", **QUIET)


def _connect(ray: Any, address: str) -> None:
    if address == "local":
        return _start_here(ray)
    _require_listener(address)
    try:
        ray.init(address or "auto", **QUIET)
    except (ConnectionError, RuntimeError, ValueError) as error:
        if address or not isinstance(error, ConnectionError):
            cause = " ".join(str(error).split())
            raise ClusterError(f"cannot join the Ray cluster: {cause}") from None
        print("tracewick: no Ray cluster is running, so one is started here", file=sys.stderr)
        ray.shutdown()
        _start_here(ray)
    return None


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the module `ray`. An empty address means the running cluster, or else a new one."""
    try:
        ray = require("ray", "--ray")
    except MissingExtraError as error:
        raise ClusterError(str(error)) from None
    # Writing to a node that has died must not end us.
    on_broken_pipe = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    try:
        # Standard output is for the report alone.
        with contextlib.redirect_stdout(sys.stderr):
            try:
                _connect(ray, address or os.environ.get("RAY_ADDRESS", ""))
                yield ray
            finally:
                ray.shutdown()
    finally:
        signal.signal(signal.SIGPIPE, on_broken_pipe)
