"""Parse numbers in human-readable form: with a decimal point or comma, grouping, and units."""

import contextlib
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from .cells import UnsavedFormula, WorkbookCell
from .units import parse_unit

_TO_ASCII = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{FULLWIDTH HYPHEN-MINUS}": "-",
        "\N{FULLWIDTH FULL STOP}": ".",
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    }
)
# The markers of a missing value, in lower case.
_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity"}
_MISSING |= {"<na>", "n.a.", ".", "..", "--", "\u2013", "\u2014"}
# A number among stray signs or brackets, which is an error to report rather than text.
_MALFORMED_NUMBER = re.compile(
    r"[-+(]*(?:[$€£¥] ?[-+]?[\d.,' ]+|[\d.,' ]+[$€£¥%)\];])\)?|\[[-+]?[\d.]+"
)
_AMOUNT = re.compile(
    r"""(?P<before> \D*? )
    (?P<digits>
        (?: (?<![^\W\d]) [.,] )?  # After a letter, as in Rs.500, the point belongs to the currency.
        \d (?: [\d.,'\ ]* \d )? (?: [eE][+-]?\d+ )?
    )
    (?P<after> .* )""",
    re.DOTALL | re.VERBOSE,
)
_SIGN = re.compile(r"[-+()]")


def _compile_number_pattern(decimal: str) -> re.Pattern[str]:
    """Return a pattern for a number with this decimal mark, with or without grouped digits."""
    group = "," if decimal == "." else "."
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+"
    if decimal == ".":
        integer_part += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Indian grouping, as in 1,20,000.
    mantissa = rf"(?:{integer_part})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d+)?")


_NUMBER = {decimal: _compile_number_pattern(decimal) for decimal in ".,"}


class Amount(NamedTuple):
    """A number that was written with a unit, or in accounting notation for a negative one."""

    number: str  # With a leading sign, and with its decimal mark and grouping unchanged.
    unit: str  # Empty if it has none.
    is_bracketed: bool = False


def _normalize_cell(cell: str) -> str:
    """Return `cell` stripped, with ASCII in place of typographic signs and spaces."""
    if not cell.isascii():
        cell = cell.translate(_TO_ASCII)
    return cell.strip()


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number without a unit, under either decimal mark."""
    cell = _normalize_cell(cell)
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or marks a missing value, as "NA" does."""
    return cell.strip().lower() in _MISSING


def is_number_like(cell: str) -> bool:
    """Return whether `cell` was probably meant as a number, even if it cannot be read as one."""
    if isinstance(cell, UnsavedFormula) or is_number(cell):
        return True
    return bool(split_amount(cell) or _MALFORMED_NUMBER.fullmatch(_normalize_cell(cell)))


def split_amount(cell: str) -> Amount | None:
    """Return the number and the unit of a cell such as "-$5", "(1,200.50)" or "80 kg".

    Return None for a plain number, and for text.
    """
    cell = _normalize_cell(cell)
    if cell.startswith(("'-", "'+")):  # `escape_formula` writes "-2 kg" in this way.
        cell = cell[1:]
    match = _AMOUNT.fullmatch(cell)
    if not match:
        return _parse_accounting_zero(cell)
    before, digits, after = match.groups()
    unit = parse_unit(_SIGN.sub("", before), _SIGN.sub("", after))
    if unit is None or not is_number(digits):
        return None

    signs = "".join(_SIGN.findall(before)), "".join(_SIGN.findall(after))
    if signs == ("(", ")"):
        return Amount("-" + digits, unit, is_bracketed=True)
    # Accounting programs export 2.50-, whereas 2- is a school grade.
    if signs == ("", "-") and after.lstrip().startswith("-") and not digits.isdigit():
        return Amount("-" + digits, unit)
    if unit and signs == ("-", ""):
        return Amount("-" + digits, unit)
    if unit and signs in (("", ""), ("+", "")):
        return Amount(digits, unit)
    return None


def _parse_accounting_zero(cell: str) -> Amount | None:
    """Return zero for "$ -" or "- €", which is how the accounting format shows it."""
    match = re.fullmatch(r"([$€£¥]) *-|- +([$€£¥])", cell)
    return Amount("0", match[1] or match[2]) if match else None


def detect_decimal_mark(cells: Iterable[tuple[int, str]], separator: str) -> str:
    """Return the decimal mark of the first cell that can be read with only one of the two.

    `cells` are pairs of a line number and a cell. If none is conclusive, the mark is a point,
    unless a cell such as "1,234" is ambiguous; then BadValueError is raised.
    """
    first_ambiguous = None
    for line, cell in cells:
        amount = split_amount(cell)
        number = amount.number if amount else _normalize_cell(cell)
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(number)]
        if len(marks) == 1:
            return marks[0]
        # Semicolons and euros suggest a country where a point groups thousands.
        can_point_group = separator == ";" or (amount is not None and amount.unit == "€")
        can_be_grouped = "," in number or ("." in number and can_point_group)
        if marks and can_be_grouped and first_ambiguous is None:
            first_ambiguous = line, cell
    if first_ambiguous:
        line, cell = first_ambiguous
        raise BadValueError(
            f"line {line}: {cell} may have a decimal mark or a thousands separator; "
            "say which mark is decimal with --decimal"
        )
    return "."


def parse_number(cell: str, decimal: str) -> float:
    """Return the value of a number without a unit, or NaN if `cell` is not one."""
    if isinstance(cell, WorkbookCell) and type(cell.value) in (int, float):
        return float(cell.value)
    cell = _normalize_cell(cell)
    if not _NUMBER[decimal].fullmatch(cell):
        return math.nan
    group = "," if decimal == "." else "."
    ungrouped = cell.replace(group, "").replace(" ", "").replace("'", "")
    return float(ungrouped.replace(",", "."))


def parse_numbers(cells: Sequence[str], decimal: str) -> Array:
    """Return the values of `cells`. Those that are not numbers give NaN or infinity.

    This is `parse_number` for many cells, with the faster `float` wherever the two agree.
    """
    text = "\0".join(cells)
    # `float` accepts 1_000, and reads a point that groups thousands as a decimal point.
    needs_slow_path = "_" in text or (decimal == "," and "." in text)
    if needs_slow_path:
        return np.array([parse_number(cell, decimal) for cell in cells])
    with_points = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
    with contextlib.suppress(ValueError):
        return np.array(with_points, float)
    values = []
    for cell, with_point in zip(cells, with_points, strict=True):
        try:
            values.append(float(with_point))
        except ValueError:
            values.append(parse_number(cell, decimal))
    return np.array(values)
