"""Decides which files a command may replace, and writes pages and textfiles."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
import sys
import tempfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from tracewick import _core
from tracewick.report.text import prometheus
from tracewick.report.web.page import is_page
from tracewick.wording import byte_size, printable

if TYPE_CHECKING:
    from collections.abc import Callable

HEAD_BYTES = 64 << 10
OWNER_ONLY = 0o600
READABLE_BY_ALL = 0o644
# A packet's tag and length, then those of `compressed_packets`. A length has up to 4 bytes.
COMPRESSED_PACKETS = re.compile(rb"\x0a[\x80-\xff]{,3}[\0-\x7f]\x92\x03[\x80-\xff]{,3}[\0-\x7f]")
# src/writers begins these formats with these bytes. The packet clears the state of sequence 2.
FIRST_PACKET = b"\x0a\x04\x68\x01\x50\x02"
FIRST_FOLDED_LINE = b"tracewick;self time in nanoseconds 0\n"


class Kind(NamedTuple):
    """A kind of file that we write."""

    option: str
    noun: str
    begins_ours: Callable[[bytes], bool]


def _inflated(head: bytes) -> bytes:
    """Decompresses the start of a gzip or zlib stream. Other data gives no bytes."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(head, HEAD_BYTES)
    except zlib.error:
        return b""


def _is_chrome(head: bytes) -> bool:
    return head.startswith(b"{") and b'\n"tracewick":{' in head.partition(b'"traceEvents"')[0]


def _is_perfetto(head: bytes) -> bool:
    tags = COMPRESSED_PACKETS.match(head)
    return tags is not None and _inflated(head[tags.end() :]).startswith(FIRST_PACKET)


PAGE = Kind("--html", "a page", is_page)
METRICS = Kind(
    "--textfile", "metrics", lambda head: head.startswith(prometheus.FIRST_LINE.encode())
)
EXPORTS = {
    _core.Format.PERFETTO: Kind("-o", "a Perfetto trace", _is_perfetto),
    _core.Format.CHROME: Kind("-o", "JSON", _is_chrome),
    _core.Format.CHROME_GZIP: Kind("-o", "gzipped JSON", lambda head: _is_chrome(_inflated(head))),
    _core.Format.FOLDED: Kind(
        "-o", "folded stacks", lambda head: head.startswith(FIRST_FOLDED_LINE)
    ),
}


def _refuse(output: str, cause: str, fix: str) -> NoReturn:
    sys.exit(printable(f"tracewick: {output}: {cause}. {fix}."))


def _unwritable(output: str, kind: Kind, reason: str | None) -> NoReturn:
    fix = f"Give {kind.option} a file in a folder that exists, is writable and has room"
    _refuse(output, f"cannot be written: {reason}", fix)


def _open_descriptor(output: str) -> int | None:
    """The file descriptor that a path such as `/dev/stdout` or `/dev/fd/3` names."""
    path = Path(output)
    if path.parent == Path("/dev") and path.is_symlink():
        path = path.parent / path.readlink()
    is_ours = os.path.realpath(path.parent) == os.path.realpath("/proc/self/fd")
    return int(path.name) if is_ours and path.name.isdecimal() else None


def _check_earlier_file(output: str, kind: Kind, traces: list[str]) -> None:
    rename = f"Give {kind.option} another name"
    if any(os.path.exists(trace) and os.path.samefile(trace, output) for trace in traces):
        _refuse(output, "is part of the trace", rename)
    with open(output, "rb") as file:
        head = file.read(HEAD_BYTES)
    if head and not kind.begins_ours(head):
        cause = f"exists, and does not hold {kind.noun} that tracewick wrote"
        _refuse(output, cause, f"{rename}, or move the file away")
    if not os.access(output, os.W_OK):
        _refuse(output, "is write-protected", f"{rename}, or make it writable")


def check_output(output: str, kind: Kind, traces: list[str]) -> None:
    """Exits with 1 if `output` cannot or must not be written. Call it before the slow reading."""
    if kind is PAGE and _open_descriptor(output) is not None:
        return
    try:
        try:
            mode = os.stat(output).st_mode
        except FileNotFoundError:
            mode = None
        if mode is not None:
            if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
                return
            if not stat.S_ISREG(mode):
                cause = "is a folder" if stat.S_ISDIR(mode) else "is not a file or a pipe"
                _refuse(output, cause, f"Give {kind.option} another name")
            _check_earlier_file(output, kind, traces)
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(output))).close()
    except OSError as error:
        _unwritable(output, kind, error.strerror)


def _replace(path: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(".tmp", ".tracewick-", path.parent) as scratch:
        draft = Path(scratch, "page")
        draft.touch(OWNER_ONLY)
        draft.write_bytes(content)
        draft.replace(path)


def write_page(output: str, page: bytes) -> None:
    """Replaces a file atomically. Pipes and open descriptors are written directly."""
    # The check is repeated, since reading the trace may have taken a long time.
    check_output(output, PAGE, [])
    try:
        if (descriptor := _open_descriptor(output)) is not None:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(page)
        elif os.path.exists(output) and not os.path.isfile(output):
            Path(output).write_bytes(page)
        else:
            _replace(Path(output).resolve(), page)
    except OSError as error:
        _unwritable(output, PAGE, error.strerror)
    print(printable(f"tracewick: wrote {output} ({byte_size(len(page))})"), file=sys.stderr)


class Textfile:
    """A file that node_exporter, as another user, may read at any moment.

    Each version stays open and locked until the next is written, so a second writer can tell that
    the file is in use.
    """

    def __init__(self, output: str, trace: str) -> None:
        self._output, self._trace = output, trace
        self._latest: int | None = None

    def replace(self, content: bytes) -> str | None:
        """Writes a new version, and returns an error message if that fails.

        It exits instead if the file is not ours, or if the first version cannot be written.
        """
        try:
            if not self._is_our_latest():
                self._check()
            self._write(content)
        except OSError as error:
            if self._latest is None:
                _unwritable(self._output, METRICS, error.strerror)
            return f"{self._output}: cannot be written: {error.strerror}."
        return None

    def _is_our_latest(self) -> bool:
        if self._latest is None or not os.path.exists(self._output):
            return False
        return os.path.samestat(os.fstat(self._latest), os.stat(self._output))

    def _check(self) -> None:
        if not os.path.exists(self._output):
            return
        rename = f"Give {METRICS.option} another name"
        if not os.path.isfile(self._output):
            _refuse(self._output, "is not a file", rename)
        _check_earlier_file(self._output, METRICS, [self._trace])
        with open(self._output, "rb") as file:
            if not _try_lock(file.fileno(), fcntl.LOCK_SH):
                _refuse(self._output, "another `tracewick metrics` keeps it current", rename)

    def _write(self, content: bytes) -> None:
        path = os.path.realpath(self._output)
        descriptor, draft = tempfile.mkstemp(".tmp", ".tracewick-", os.path.dirname(path))
        try:
            _try_lock(descriptor, fcntl.LOCK_EX)
            # A network file system may report a failed write only on close, so a duplicate is
            # closed.
            with open(os.dup(descriptor), "wb") as file:
                file.write(content)
            os.fchmod(descriptor, READABLE_BY_ALL)
            os.replace(draft, path)
        except OSError:
            os.close(descriptor)
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        if self._latest is not None:
            os.close(self._latest)
        self._latest = descriptor


def _try_lock(descriptor: int, kind: int) -> bool:
    """Returns False only if another process holds the lock. Some file systems have no locks."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
