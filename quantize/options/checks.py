"""Parse and validate single values, given as Python objects or as text from the command line.

Each function takes the option's name for its message, and raises `BadValueError` for a bad value.
"""

import contextlib
import numbers
import re
from collections.abc import Iterable
from typing import Any

from ..errors import BadValueError

SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
MAX_SECONDS = 10**7


def parse_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return `value` as an int from `low` to `high`. A bool is rejected."""
    # The `type` test is a fast path, since `isinstance` is slow for an abstract class.
    is_integer = type(value) is int or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    )
    if not is_integer or value < low or (high is not None and value > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise BadValueError(f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def parse_float(name: str, value: Any, low: float, high: float) -> float:
    """Return `value` as a float from `low` to `high`."""
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise BadValueError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)


def parse_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return the item of `choices` that matches `value` case-insensitively."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise BadValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


def parse_byte_count(name: str, value: Any) -> int:
    """Return a size in bytes, from a number or text such as "1.5MB" or "64KiB"."""
    if isinstance(value, str):
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(|[kmg]i?)b?", value.strip().lower())
        if not match:
            raise BadValueError(f"{name} must look like 50kB, 1.5MB or 20000, not {value!r}")
        value = round(float(match[1]) * SIZE_UNITS[match[2]])
    return parse_int(name, value, 1)


def parse_quality_range(name: str, value: Any) -> tuple[float, float]:
    """Return the minimum and target scores, from a number, a pair, or text such as "60-80"."""
    if isinstance(value, str):
        match = re.fullmatch(r"(?:([\d.]+) *- *)?([\d.]+)", value.strip())
        with contextlib.suppress(ValueError):
            if match:
                value = float(match[1] or match[2]), float(match[2])
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    bounds = value if is_pair else (value, value)
    low, high = (parse_float(name, bound, 0, 100) for bound in bounds)
    if low > high:
        raise BadValueError(f"{name} must be MIN-MAX with the lower first, not {low:g}-{high:g}")
    return low, high


def parse_seconds(name: str, value: Any) -> float:
    """Return a time in seconds, from a number or text such as "1:05.5"."""
    if isinstance(value, str):
        text = value.strip()
        if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)s?", text):
            raise BadValueError(f"{name} must be seconds or MM:SS.s, not {text!r}")
        parts = reversed(text.rstrip("s").split(":"))
        value = sum(float(part) * 60**power for power, part in enumerate(parts))
    return parse_float(name, value, 0, MAX_SECONDS)


def parse_codes(name: str, value: Any) -> tuple[int, ...]:
    """Return byte values, from numbers or from a list in decimal, "0x" or "0b" notation."""
    with contextlib.suppress(ValueError):
        if isinstance(value, str):
            tokens = re.findall(r"[^\s,;]+", value.lower())
            value = [int(token, 0 if token.startswith(("0x", "0b")) else 10) for token in tokens]
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise BadValueError(f"{name} must look like 0,1,2,3,5,6, not {value!r}")
    return tuple(parse_int("each code", code, 0, 255) for code in value)


def parse_size(name: str, value: Any) -> tuple[int, ...]:
    """Return a width and a height, from a pair or text such as "800x480"."""
    if isinstance(value, str) and re.fullmatch(r"\d+\s*[xX×]\s*\d+", value.strip()):
        value = [int(side) for side in re.findall(r"\d+", value)]
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise BadValueError(f"{name} must be a width and a height, such as 800x480, not {value!r}")
    return tuple(parse_int(f"each side of {name}", side, 1) for side in value)


def parse_rectangle(name: str, value: Any) -> tuple[int, ...]:
    """Return (width, height, left, top), from four numbers or text such as "64x48+8+0"."""
    if isinstance(value, str) and re.fullmatch(r"\d+\s*[xX×]\s*\d+(\s*\+\s*\d+){2}", value.strip()):
        value = [int(part) for part in re.findall(r"\d+", value)]
    if not isinstance(value, tuple | list) or len(value) != 4:
        raise BadValueError(f"{name} must be WxH+X+Y, such as 640x480+100+50, not {value!r}")
    offsets = (parse_int(f"each offset of {name}", offset, 0) for offset in value[2:])
    return *parse_size(name, value[:2]), *offsets


def parse_channel_bits(name: str, value: Any) -> tuple[int, ...]:
    """Return the bit depths of R, G, B and optionally A, from digits such as 565, 4444 or 5."""
    digits = "".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not re.fullmatch("[1-8]|[1-8]{3,4}", digits):
        raise BadValueError(f"{name} must look like 565, 4444 or 5, each 1 to 8, not {value!r}")
    if len(digits) == 1:
        digits *= 3
    return tuple(map(int, digits))
