"""Classify columns as measurements, text, identifiers or row numbers."""

import re
from collections.abc import Container, Sequence

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from .numbers import is_missing, is_number_like

# Nouns that name an identifier when a word such as "no" or "code" follows them.
_ENTITIES = (
    "account|article|card|case|client|cust|customer|emp|employee|invoice|item|member|order|part"
    "|passenger|patient|phone|post|postal|product|record|ref|respondent|roll|row|sample|serial"
    "|stock|store|student|subject|ticket|transaction|user|zip"
)
# These are matched against a name's words, in lower case with spaces between.
IDENTIFIER = re.compile(
    rf"""(?:.*\ )?(?:id|identifier|[ug]?uid) | id\ .* | .*(?:nummer|编号|序号|学号|工号|番号)
    | (?:{_ENTITIES})\ ?(?:id|no|nr|num|number|code|key|index|\#)
    | index | idx | row(?:\ ?names?)? | unnamed\ 0 | \# | zip | phone | sku | isbn | ean""",
    re.VERBOSE,
)
# A Mach number or a level of NO is a measurement, so these must also differ in every row.
AMBIGUOUS_IDENTIFIER = re.compile(r"(?:.* )?(?:no|nr|number|key|code|#)|")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]0*")
# The gaps between the words of "customerId" and "CUSTOMERID".
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=ID$)")
# Below these row counts, measurements may be consecutive integers by chance.
MIN_ROWS_IN_ORDER = 4
MIN_ROWS_SHUFFLED = 20


def select_columns(
    selection: str | None, names: list[str], unsuitable: Container[int]
) -> list[int]:
    """Return the column indices for `selection`, which has comma-separated names or positions.

    Without a selection, return all indices that are not in `unsuitable`.
    """
    if selection:
        return [_find_column_index(name.strip(), names) for name in selection.split(",")]
    indices = [index for index in range(len(names)) if index not in unsuitable]
    if not indices:
        raise BadValueError("its columns are all text or identifiers; choose some with --columns")
    return indices


def _find_column_index(name: str, names: list[str]) -> int:
    """Return the index for a case-insensitive column `name`, or for a 1-based position."""
    if names.count(name) == 1:
        return names.index(name)
    folded = [other.casefold() for other in names]
    if folded.count(name.casefold()) == 1:
        return folded.index(name.casefold())
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise BadValueError(f"no single column is {name!r}; there are {', '.join(names)}")


def is_numeric_column(cells: Sequence[str]) -> bool:
    """Return whether at least half of the cells that are not missing look like numbers.

    A few malformed cells do not make a column text: they are errors to report.
    """
    filled = [cell for cell in cells if not is_missing(cell)]
    number_count = sum(map(is_number_like, filled))
    return bool(filled) and number_count >= len(filled) / 2


def is_identifier(name: str, cells: Sequence[str]) -> bool:
    """Return whether a column has the name of an identifier and holds no fractions.

    An empty name counts if all cells differ, since pandas and R save their index without one.
    """
    filled = [cell.strip() for cell in cells if not is_missing(cell)]
    if any(map(_FRACTION.fullmatch, filled)):
        return False
    spaced = _WORD_BOUNDARY.sub(" ", name).casefold()
    words = " ".join(re.findall(r"[^\W_]+|#", spaced))
    if IDENTIFIER.fullmatch(words):
        return True
    is_unique = len(set(filled)) == len(filled)
    return is_unique and bool(AMBIGUOUS_IDENTIFIER.fullmatch(words))


def is_row_number_column(name: str, values: Array) -> bool:
    """Return whether a column holds only row numbers.

    It does if it counts up from 0 or 1. In a longer table, consecutive integers in any order and
    from any start are enough. A column named like a coordinate never does.
    """
    if name in ("x", "y", "z") or len(values) < MIN_ROWS_IN_ORDER:
        return False
    # These tests are cheap, and rule out most columns before they are sorted.
    has_integer_minimum = values.min() % 1 == 0
    if not has_integer_minimum or np.ptp(values) != len(values) - 1:
        return False
    if len(values) >= MIN_ROWS_SHUFFLED:
        return bool((np.diff(np.sort(values)) == 1).all())
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())
