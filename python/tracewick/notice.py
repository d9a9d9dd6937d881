"""Our one voice inside a traced job."""

import os

from tracewick.wording import printable


def notice(message: str) -> None:
    """Goes to descriptor 2, not through `sys.stderr`, which the job may be capturing."""
    try:
        # If it closes on exec, it is a file that got the number after the job closed its stderr.
        if os.get_inheritable(2):
            os.write(2, f"tracewick: {printable(message)}\n".encode(errors="backslashreplace"))
    except OSError:
        pass
