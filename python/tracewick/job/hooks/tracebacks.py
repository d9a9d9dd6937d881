"""Encodes an exception's types and frames for the trace, as src/format/README.md describes.

The reader chooses which of the frames to show.
Only `status` shows the message, which may hold secrets.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType

    Place = tuple[str, str, int]  # A function, its file and the line that was running.

# Two exceptions with this many files each still fit in one record.
MOST_FILES = 32
LONGEST_CHAIN = 100
LONGEST_MESSAGE = 300
MOST_MESSAGE_ARGUMENTS = 4
# Allocators that raise a plain RuntimeError are known only by their words.
OUT_OF_MEMORY_WORDS = (
    "DefaultCPUAllocator: can't allocate memory",
    "DefaultCPUAllocator: not enough memory",
    "CUDA error: out of memory",
    "HIP error: out of memory",
    "CUDA out of memory",
    "HIP out of memory",
)
SIZE = r"(\d+(?:\.\d*)?) (bytes|[KMGTPE]iB)"
UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
# These patterns match the messages of torch's allocators and NumPy's.
SIZES_OF_A_FAILED_REQUEST = {
    "<requested>": rf"(?:[Tt]ried|Unable) to allocate {SIZE}",
    "<unused>": rf"{SIZE} is reserved by PyTorch but unallocated",
}
TRACEBACK_HEADING = "Traceback (most recent call last):\n"
PRINTED_FRAME = r'  File "([^\0]+)", line (\d{1,9}), in ([\w<>.]+)'


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    # Calling `str` on the error would run the job's code.
    message = error.args[0] if isinstance(error, RuntimeError) and error.args else None
    return type(message) is str and any(words in message for words in OUT_OF_MEMORY_WORDS)


def _is_from_pool(error: BaseException | None) -> bool:
    """multiprocessing and concurrent.futures attach a worker's traceback as such a cause."""
    return type(error).__name__ in ("RemoteTraceback", "_RemoteTraceback")


def _printed_places(text: object) -> list[Place]:
    """The frames of the last traceback in `text`, outermost first."""
    if not isinstance(text, str) or TRACEBACK_HEADING not in text:
        return []
    import re

    places = []
    for line in text.rpartition(TRACEBACK_HEADING)[2].splitlines():
        if not line.startswith("  "):  # The message begins.
            break
        if found := re.fullmatch(PRINTED_FRAME, line):
            places.append((found[3], found[1], int(found[2])))
    return places


def _places(error: BaseException) -> list[Place]:
    """The error's frames, innermost first. If a worker sent it, they begin in that worker."""
    places = []
    printed = None
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        places.append((code.co_name, code.co_filename, entry.tb_lineno or 0))
        if code.co_name == "reraise" and code.co_filename.endswith("/torch/_utils.py"):
            printed = getattr(entry.tb_frame.f_locals.get("self"), "exc_msg", None)
        entry = entry.tb_next
    if _is_from_pool(error.__cause__):
        printed = getattr(error.__cause__, "tb", None)
    return (places + _printed_places(printed))[::-1]


def origins(error: BaseException) -> Iterator[tuple[str, BaseException]]:
    """The exceptions that led to this one, nearest first, with "caused by" or "while handling"."""
    words = "caused by"
    seen = {id(error)}
    while len(seen) < LONGEST_CHAIN and not _is_from_pool(error.__cause__):
        if type(error).__name__ in ("ExceptionGroup", "BaseExceptionGroup"):
            error = getattr(error, "exceptions", [error])[0]
        elif error.__cause__ is not None:
            error = error.__cause__
        elif error.__context__ is not None and not error.__suppress_context__:
            words, error = "while handling", error.__context__
        if id(error) in seen:
            return
        seen.add(id(error))
        yield words, error


def _spell(heading: str, places: Iterable[Place]) -> str:
    # The file alone decides whether a frame is the user's code, so we keep only the innermost frame
    # of each file.
    by_file: dict[str, str] = {}
    for function, file, line in places:
        by_file.setdefault(file, f"{function}\0{file or '?'}\0{line}\0")
    frames = list(by_file.values())
    if len(frames) > MOST_FILES:  # The user's code is at one end or the other.
        del frames[MOST_FILES // 2 : -MOST_FILES // 2]
    return f"{heading}\0\0\0{''.join(frames)}"


def _heading(error: BaseException) -> str:
    return type(error).__name__ + (" (out of memory)" if _is_out_of_memory(error) else "")


def message_of(error: BaseException) -> str:
    """Builds the message from the error's arguments, since `str` would run the job's code."""
    values = [*BaseException.args.__get__(error)[:MOST_MESSAGE_ARGUMENTS]]  # type: ignore[attr-defined]
    if isinstance(error, OSError):
        values.append(OSError.filename.__get__(error))
    text = ", ".join(
        str(value)
        for value in values
        if type(value) is str or (type(value) is int and value.bit_length() <= 64)
    )
    # torch's loader passes on a worker's whole traceback, which ends with the message.
    if TRACEBACK_HEADING in text:
        text = text.rstrip().rpartition("\n")[2]
    return text if len(text) <= LONGEST_MESSAGE else f"{text[: LONGEST_MESSAGE - 3]}..."


def of_failed_request(error: BaseException) -> str:
    """The bytes that an allocator says it was asked for, and had reserved without using."""
    failed = next(filter(_is_out_of_memory, [error, *(one for _, one in origins(error))]), None)
    if failed is None:
        return ""
    import re

    words = [text for text in BaseException.args.__get__(failed) if type(text) is str]  # type: ignore[attr-defined]
    if type(failed).__module__.startswith("numpy."):
        words = [str(failed)]
    entries = ""
    for file, pattern in SIZES_OF_A_FAILED_REQUEST.items():
        if found := re.search(pattern, " ".join(words)):
            entries += f"{round(float(found[1]) * 1024 ** UNITS.index(found[2]))}\0{file}\0\0"
    return entries


def of_exception(error: BaseException) -> str:
    """Encodes the error and one origin: the one that ran out of memory, or else the earliest."""
    text = _spell(_heading(error), _places(error))
    if chain := list(origins(error)):
        words, origin = next((pair for pair in chain if _is_out_of_memory(pair[1])), chain[-1])
        text += _spell(f"{words} {_heading(origin)}", _places(origin))
    return text


def of_exit(caller: FrameType | None) -> str:
    """Encodes the stack at a call of `sys.exit`, which has not raised yet."""
    places = []
    while caller is not None:
        places.append((caller.f_code.co_name, caller.f_code.co_filename, caller.f_lineno or 0))
        caller = caller.f_back
    return _spell("SystemExit", places)
