"""Writes a trace's tables as a folder of Parquet files."""

from __future__ import annotations

import errno
import os
import shutil
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracewick.report.optional import require

if TYPE_CHECKING:
    from collections.abc import Mapping

    from tracewick.report.data.table import Table

# Each file's metadata holds its table's name under this key, so a later export can recognise it.
SIGNATURE = b"tracewick.table"
BATCHES_PER_ROW_GROUP = 4
OWNER_ONLY_FILE, OWNER_ONLY_FOLDER = 0o600, 0o700
# These columns rise in small steps, so delta encoding suits them.
DELTA_COLUMNS = frozenset({"id", "parent_id", "start_ns", "time_ns", "call_start_ns"})


class OutputError(Exception):
    """The message names the folder, the cause and the fix."""


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, OWNER_ONLY_FILE)


class Folder:
    """An export's folder. It appears only when complete, and replaces only an earlier export."""

    def __init__(self, output: str) -> None:
        self._parquet = require("pyarrow.parquet", "export to Parquet")
        self._arrow = require("pyarrow", "export to Parquet")
        self._output = output
        self.path = Path(os.path.realpath(output))
        try:
            os.stat(self.path.parent)
            self._require_replaceable()
        except OSError as error:
            raise self._unwritable(error) from None

    def write(self, tables: Mapping[str, Table], needs_events: bool) -> dict[str, int]:
        """Returns the number of rows of each table."""
        draft = self.path.with_name(f".tracewick-{os.urandom(8).hex()}.tmp")
        try:
            draft.mkdir(OWNER_ONLY_FOLDER)
            rows = {name: self._write_table(draft, name, table) for name, table in tables.items()}
            if needs_events and not any(rows[n] for n in ("slices", "counters", "compilations")):
                raise OutputError(
                    f"{self._output}: not written, because the trace holds no events in that time. "
                    "Widen the cut; `tracewick report` says if events were overwritten."
                )
            self._replace_with(draft)
        except OSError as error:
            # An error from reading the trace has no errno, and its message is already complete.
            raise self._unwritable(error) if error.errno else OutputError(error) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return rows

    def _replace_with(self, draft: Path) -> None:
        """A folder cannot be renamed over another, so the earlier export is moved away first."""
        self._require_replaceable()
        earlier = draft.with_suffix(".old")
        try:
            if self.path.is_file():
                self.path.unlink()
            elif self.path.exists():
                self.path.rename(earlier)
            draft.rename(self.path)
        finally:
            if earlier.exists() and not self.path.exists():
                earlier.rename(self.path)
            shutil.rmtree(earlier, ignore_errors=True)

    def _write_table(self, folder: Path, name: str, table: Table) -> int:
        reader = self._arrow.RecordBatchReader.from_stream(table)
        schema = reader.schema.with_metadata({SIGNATURE: name})
        deltas = [f.name for f in schema if f.name in DELTA_COLUMNS and f.type == "int64"]
        options: dict[str, Any] = {
            "compression": "zstd",
            "use_dictionary": [column for column in schema.names if column not in deltas],
            "column_encoding": dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        }
        rows = 0
        # We open the file ourselves, because pyarrow would take some paths for URIs.
        with (
            reader,
            open(folder / f"{name}.parquet", "wb", opener=_open_private) as file,
            self._parquet.ParquetWriter(file, schema, **options) as writer,
        ):
            while batches := list(islice(reader, BATCHES_PER_ROW_GROUP)):
                group = self._arrow.Table.from_batches(batches)
                writer.write_table(group)
                rows += group.num_rows
        return rows

    def _require_replaceable(self) -> None:
        if not self.path.exists() or (self.path.is_file() and self.path.stat().st_size == 0):
            return
        fix = "Give -o another name, or move it away."
        if not self.path.is_dir():
            raise OutputError(f"{self._output}: is a file, and this export is a folder. {fix}")
        for file in sorted(self.path.iterdir()):
            if not self._is_ours(file):
                cause = f"holds {file.name}, which tracewick did not write"
                raise OutputError(f"{self._output}: {cause}. {fix}")

    def _is_ours(self, file: Path) -> bool:
        if file.suffix != ".parquet" or file.is_symlink() or not file.is_file():
            return False
        try:
            with file.open("rb") as opened:
                metadata = self._parquet.read_metadata(opened).metadata or {}
        except (OSError, self._arrow.ArrowException):
            return False
        return bool(metadata.get(SIGNATURE) == os.fsencode(file.stem))

    def _unwritable(self, error: OSError) -> OutputError:
        no_room = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = (
            "Free some space, or export less with --steps, --from or --to"
            if no_room
            else "Give -o a name in a folder that exists and is writable"
        )
        return OutputError(f"{self._output}: cannot be written: {error.strerror}. {fix}.")
