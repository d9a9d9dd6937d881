"""Durations, sizes, percentages and ranges as people type them."""

NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
BYTES = {
    prefix + suffix: 1024**power
    for power, prefix in enumerate(("k", "m", "g"), start=1)
    for suffix in ("", "b", "ib")
} | {"": 1, "b": 1}


def _scaled(text: str, units: dict[str, int], example: str) -> int:
    spelled = text.strip().lower()
    number = spelled.rstrip("abcdefghijklmnopqrstuvwxyzµ")
    whole, _, fraction = number.strip().partition(".")
    digits, unit = whole + fraction, spelled[len(number) :]
    if digits.isdecimal() and (unit in units or (not unit and int(digits) == 0)):
        value: int = int(digits) * units.get(unit, 1) // 10 ** len(fraction)
        if value < 2**62:
            return value
    raise ValueError(f"{text!r} is not {example}")


def parse_duration(text: str) -> int:
    """Returns nanoseconds. The unit is required, since tools disagree on what a bare 100 means."""
    return _scaled(text, NANOSECONDS, "a duration such as 100us, 2.5ms or 1s")


def parse_size(text: str) -> int:
    """Returns bytes. K, M and G are powers of 1,024."""
    return _scaled(text, BYTES, "a size such as 512K, 256M or 1G")


def parse_percentage(text: str) -> float:
    """Returns a fraction. The percent sign is required, since a bare 0.5 could mean 50%."""
    number, sign, rest = text.strip().partition("%")
    if not sign or rest or not number.strip().replace(".", "", 1).isdecimal():
        raise ValueError(f"{text!r} is not a percentage such as 2%")
    return float(number) / 100


def parse_numbers(text: str) -> tuple[int, int]:
    """Returns the first and last number of a range such as `3-5`, or of a single `3`."""
    bounds = [bound.strip() for bound in text.split("-")]
    if len(bounds) <= 2 and all(bound.isdecimal() for bound in bounds):
        first, last = int(bounds[0]), int(bounds[-1])
        if first <= last < 2**63:
            return first, last
    raise ValueError(f"{text!r} is not a number or a range such as 3-5")
