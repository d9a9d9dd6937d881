"""Reads pickles of plain data. Nothing that a pickle names is imported or run."""

import gc
import io
import pickle
from typing import NoReturn


class _NamesCode(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> NoReturn:
        raise _NamesCode(f"{module}.{name}"[:200])


def plain_data(pickled: bytes) -> object:
    """Unpickles plain data. Raises ValueError, with the cause."""
    was_collecting = gc.isenabled()
    gc.disable()  # Garbage collections would walk the growing tree again and again.
    try:
        # Unless the file can peek, the unpickler calls `read` for each opcode.
        return _PlainUnpickler(io.BufferedReader(io.BytesIO(pickled))).load()
    except _NamesCode as code:
        raise ValueError(f"this pickle names code, {str(code)!a}, so it is refused") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"the pickle is damaged ({type(error).__name__})") from None
    finally:
        if was_collecting:
            gc.enable()
