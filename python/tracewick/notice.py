"""Prints tracewick's messages inside a traced job."""

import os

from tracewick.wording import printable


def notice(message: str) -> None:
    """Writes to descriptor 2, not through `sys.stderr`, which the job may be capturing."""
    try:
        # If descriptor 2 closes on exec, the job has closed its stderr and another file has reused
        # the number.
        if os.get_inheritable(2):
            os.write(2, f"tracewick: {printable(message)}\n".encode(errors="backslashreplace"))
    except OSError:
        pass
