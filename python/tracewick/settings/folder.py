"""Claims a folder for a trace, and finds its files. Nothing here removes or replaces one."""

import os
import time

MARKER = "job.txt"
SUFFIX = ".wick"
PROCESS_SUFFIX = ".rec"
SOURCES = "sources"
# Commands to the job, which src/recorder/control.cpp looks for.
PAUSED = "paused"
SNAPSHOT = "snapshot"
# The positions and sizes of fields in a process file's header; see src/format/README.md.
ENDED_OFFSET = 12
PID_OFFSET = 80
PARENT_PID_OFFSET = 84
START_TIME_OFFSET = 88
LOSSES_OFFSET = 488
LOSS_SLOTS = 64
LOSS_KIND_BYTES = 32
LOSS_BYTES = 40
COMMAND_OFFSET = 3600
COMMAND_NAME_BYTES = 64
# The index of the start time among the fields of /proc/PID/stat that follow the command.
START_TIME_FIELD = 19
# Another process may have made the marker but not filled it yet. We wait a second for that.
MARKER_POLLS = 100
MARKER_POLL_SECONDS = 0.01


def job_key() -> str:
    """A key that the processes of one job share, even if they start separately as under srun."""
    variables = os.environ
    if "TRACEWICK_JOB" in variables:
        return variables["TRACEWICK_JOB"]
    if "SLURM_STEP_ID" in variables and variables.get("SLURM_NTASKS", "1") != "1":
        return f"slurm {variables.get('SLURM_JOB_ID')}.{variables['SLURM_STEP_ID']}"
    if variables.get("TORCHELASTIC_RUN_ID", "none") != "none":
        return f"torchrun {variables['TORCHELASTIC_RUN_ID']}"
    if "LOCAL_RANK" in variables or "OMPI_COMM_WORLD_RANK" in variables:
        return f"children of {os.uname().nodename} {os.getppid()}"
    return f"{os.uname().nodename} {os.getpid()} {time.time_ns()}"


def _join(folder: str, key: str) -> bool:
    """Claims the folder for this job. Returns True also if it already belongs to this job."""
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except FileExistsError:
        return False
    marker = os.path.join(folder, MARKER)
    content = os.fsencode(f"tracewick trace of: {key}\n")
    names = os.listdir(folder)
    if not names:
        try:
            with open(marker, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(content)
            return True
        except FileExistsError:
            pass
        except OSError as error:
            raise OSError(error.errno, error.strerror, folder) from None
    elif MARKER not in names:
        return False
    for _ in range(MARKER_POLLS):
        with open(marker, "rb") as file:
            if found := file.read():
                return found == content
        time.sleep(MARKER_POLL_SECONDS)
    return False


def claim(folder: str) -> bool:
    """Returns False if the folder holds something else. Raises OSError if it cannot be made."""
    return _join(folder, job_key())


def claim_free_name(folder: str) -> str:
    """Claims the first free folder among `run.wick`, `run-2.wick` and so on."""
    key = job_key()
    stem, extension = os.path.splitext(folder.rstrip("/"))
    number = 1
    while not _join(folder, key):
        number += 1
        folder = f"{stem}-{number}{extension}"
    return folder


def cannot_write(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}. Choose another folder with -o."


def touch(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    return path


def is_trace(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, MARKER))


def process_files(folder: str) -> list[str]:
    return [
        os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(PROCESS_SUFFIX)
    ]


def host_name() -> str:
    return os.uname().nodename.replace("/", "_")


def files_of_this_host(folder: str, since_ns: int) -> list[tuple[int, str]]:
    """The pid and path of each process file begun after this monotonic time, oldest first."""
    prefix = f"{host_name()}-"
    found = []
    for name in os.listdir(folder):
        if not name.startswith(prefix) or not name.endswith(PROCESS_SUFFIX):
            continue
        pid, _, begun_ns = name.removeprefix(prefix).removesuffix(PROCESS_SUFFIX).partition("-")
        if pid.isdecimal() and begun_ns.isdecimal() and int(begun_ns) >= since_ns:
            found.append((int(begun_ns), int(pid), f"{folder}/{name}"))
    return [(pid, path) for _, pid, path in sorted(found)]


def _header_field(path: str, offset: int, size: int = 4) -> int:
    with open(path, "rb") as file:
        file.seek(offset)
        return int.from_bytes(file.read(size), "little")


def parent_in(path: str) -> int:
    return _header_field(path, PARENT_PID_OFFSET)


def has_ended(path: str) -> bool:
    return bool(_header_field(path, ENDED_OFFSET))


def note_command(path: str, name: str, status: int) -> None:
    """Writes the command's name and exit status into a file's header.

    Launchers may share a file, so a success does not replace another launcher's failure.
    """
    if status == 0 and _header_field(path, COMMAND_OFFSET, 8):
        return
    numbers = (value.to_bytes(8, "little", signed=True) for value in (time.monotonic_ns(), status))
    with open(path, "r+b") as file:
        file.seek(COMMAND_OFFSET)
        file.write(b"".join(numbers))
        file.write(os.fsencode(name)[:COMMAND_NAME_BYTES].ljust(COMMAND_NAME_BYTES, b"\0"))


def is_being_written(path: str) -> bool:
    """Whether the file's process is still recording. The file must be from this host."""
    try:
        if has_ended(path):
            return False
        with open(f"/proc/{_header_field(path, PID_OFFSET)}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
        start_time = _header_field(path, START_TIME_OFFSET, 8)
        return fields[0] != b"Z" and int(fields[START_TIME_FIELD]) == start_time
    except (OSError, IndexError):
        return False


def _loss_kinds(path: str) -> list[bytes]:
    """The kind of loss in each slot of the header. A free slot gives empty bytes."""
    with open(path, "rb") as file:
        file.seek(LOSSES_OFFSET)
        slots = file.read(LOSS_SLOTS * LOSS_BYTES)
    return [slots[at:][:LOSS_KIND_BYTES].rstrip(b"\0") for at in range(0, len(slots), LOSS_BYTES)]


def has_loss(path: str, kind: bytes) -> bool:
    try:
        return kind in _loss_kinds(path)
    except OSError:
        return False


def add_loss(path: str, kind: bytes) -> bool:
    """Adds one loss of a new kind to a file that is no longer written. False on failure."""
    try:
        offset = LOSSES_OFFSET + _loss_kinds(path).index(b"") * LOSS_BYTES
        with open(path, "r+b") as file:
            file.seek(offset)
            file.write(kind.ljust(LOSS_KIND_BYTES, b"\0") + (1).to_bytes(8, "little"))
    except (OSError, ValueError):
        return False
    return True
