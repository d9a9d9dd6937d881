"""Our one voice inside a traced job."""

import os


def notice(message: str) -> None:
    """Goes to descriptor 2, not through `sys.stderr`, which the job may be capturing."""
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(2, f"tracewick: {message}\n".encode(errors="backslashreplace"))
    except OSError:
        pass
