"""Numbers and names as people read them, in a job's log and in reports."""


def printable(text: str) -> str:
    """Escapes control characters, which a terminal would interpret instead of showing."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    """Cuts the middle, since names differ at either end."""
    if len(text) <= width:
        return text
    tail = (width - 3) // 3
    return f"{text[: width - 3 - tail]}...{text[len(text) - tail :]}"


def duration(nanoseconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    size = abs(nanoseconds)
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if size >= scale * 0.9995:
            digits = 0 if size >= 99.95 * scale else 1 if size >= 9.995 * scale else 2
            return f"{nanoseconds / scale:,.{digits}f} {unit}"
    return f"{nanoseconds:.0f} ns" if nanoseconds else "0"


def clock_time(epoch_ns: int, run_ns: int) -> str:
    """Formats a local time, more coarsely the longer the run is.

    The result is empty if the trace has no wall clock.
    """
    import time

    # A time outside these years is not from a wall clock.
    year_2001_ns, year_2096_ns = 10**18, 4 * 10**18
    hour_ns = 3600 * 10**9
    if not year_2001_ns < epoch_ns < year_2096_ns:
        return ""
    pattern = (
        "%H:%M:%S" if run_ns < hour_ns else "%H:%M" if run_ns < 12 * hour_ns else "%b %d %H:%M"
    )
    return time.strftime(pattern, time.localtime(epoch_ns // 10**9))


def byte_size(count: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} B"


def quantity(count: float, unit: str = "") -> str:
    """`1.23 TFLOP/s`, in powers of 1,000."""
    power = sum(count >= 999.5 * 1000**at for at in range(5))
    return f"{count / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".rstrip()


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def short_path(file: str) -> str:
    return "/".join(file.split("/")[-2:])


def located(name: str, file: str, line: int) -> str:
    """`forward (modules/linear.py:124)`"""
    return f"{name} ({short_path(file)}{f':{line}' if line else ''})" if file else name


def first_line(text: str, width: int = 106) -> str:
    line = text.strip().partition("\n")[0].rstrip(" .")
    return line if len(line) <= width else f"{line[: width - 3]}..."


def capitalized(text: str) -> str:
    """Capitalises the first word, unless it is not all letters, like the name of a file."""
    word = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if word.isalpha() else text


def cores_named(cores: float) -> str:
    """`1 core`, `0.67 cores`"""
    return "1 core" if cores == 1 else f"{round(cores, 2):g} cores"
