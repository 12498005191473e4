"""Split a CSV or TSV file, or a Markdown table, into cells, and detect its separator."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice, repeat
from typing import BinaryIO, NamedTuple

from ..errors import BadFileError, BadValueError
from ..formats.markdown import FENCE
from .cells import (
    BYTE_ORDER_MARK,
    CellGrid,
    CsvStyle,
    NumberedRow,
    RowBlock,
    get_block_height,
    group_into_blocks,
)
from .numbers import is_missing, is_number, is_number_like, split_amount

# The earlier one wins a tie: a comma may be a decimal mark, and a space may be part of a name.
SEPARATORS = "\t;|, "
# The size of the sample for separator detection, which is enough to extend past any titles.
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 2**20
# The characters of a ruled line such as "----+----". One or two dashes mark a missing value.
RULE_CHARACTERS = "-:=+| \t\xa0"
MIN_RULE_LENGTH = 3
MARKDOWN_RULE = re.compile(r"^ *\|[ :]*-[-:| ]*\r?$", re.MULTILINE)
# The largest limit that the csv module accepts on every platform.
MAX_FIELD_SIZE = 2**31 - 1
_COMMA_MESSAGE = "it may be one column with decimal commas; name the decimal mark with --decimal"

# Opens the input from its start.
type Opener = Callable[[], AbstractContextManager[BinaryIO]]


class _SeparatorScore(NamedTuple):
    """How well a separator splits a sample. Scores compare field by field, and higher is better."""

    is_tab_free: bool
    has_matching_header: bool
    numeric_digit_count: int


def open_delimited(
    opener: Opener, encoding: str, decimal: str | None, separator: str | None = None
) -> CellGrid:
    """Return the cells of a text file, which are read lazily.

    `decimal` is the decimal mark, or None if unknown. It decides whether "1,5" is one cell or two.
    If `separator` is None, it is detected from the numbers in the file.
    """
    with _open_text(opener, encoding) as file:
        sample = file.read(SAMPLE_CHARACTERS)
        if "\0" in sample:
            raise UnicodeError  # Binary data, or UTF-16 read as an encoding of single bytes.
    byte_order_mark = BYTE_ORDER_MARK if sample.startswith(BYTE_ORDER_MARK) else ""
    sample = sample.removeprefix(byte_order_mark)
    is_markdown = bool(MARKDOWN_RULE.search(sample))
    separator = "|" if is_markdown else separator or _detect_separator(sample, decimal)

    def iter_lines() -> Iterator[str]:
        with _open_text(opener, encoding) as file:
            file.read(len(byte_order_mark))
            yield from map(_strip_markdown, file) if is_markdown else file

    def iter_rows() -> Iterator[NumberedRow]:
        return _parse_rows(iter_lines(), separator)

    def iter_blocks(first_line: int, width: int) -> Iterator[RowBlock]:
        body = islice(iter_lines(), first_line - 1, None)
        return _parse_blocks(body, separator, first_line, width)

    newline = "\n" if "\n" in sample and "\r\n" not in sample else "\r\n"
    preamble = byte_order_mark
    excel_hint = f"sep={separator}"
    if sample.startswith(excel_hint):
        preamble += excel_hint + newline
    csv_separator = "" if is_markdown or separator == " " else separator
    style = CsvStyle(csv_separator, encoding=encoding, preamble=preamble, newline=newline)
    return CellGrid(iter_rows, iter_blocks, style)


@contextlib.contextmanager
def _open_text(opener: Opener, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open the input as text, and convert a decoding error to one that suggests --encoding."""
    try:
        with opener() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise BadFileError(
            f"not {encoding} text, .xlsx, .npy or .mat; if it is text, name its encoding with "
            "--encoding, such as cp1252, gbk or utf-16"
        ) from None


def _strip_markdown(line: str) -> str:
    """Return a line of a Markdown table without its outer bars and padding."""
    if MARKDOWN_RULE.match(line):
        return ""
    cells = line.strip().removeprefix("|").removesuffix("|").split("|")
    return "|".join(cell.strip() for cell in cells)


def _parse_blocks(
    lines: Iterator[str], separator: str, line: int, width: int
) -> Iterator[RowBlock]:
    """Yield the blocks of `width` columns in `lines`, the first of which has the number `line`."""
    while batch := list(islice(lines, get_block_height(width))):
        columns = _split_plain_lines(batch, separator, width)
        if columns is None:
            # A quoted cell may continue in the next batch, so the csv module reads all the rest.
            break
        yield RowBlock(range(line, line + len(batch)), columns)
        line += len(batch)
    yield from group_into_blocks(_parse_rows(chain(batch, lines), separator, line), width)


def _split_plain_lines(lines: list[str], separator: str, width: int) -> list[Sequence[str]] | None:
    """Return the columns of `lines`, or None if they need the csv module.

    Full lines without quotes, padding, fences or rules can be split in one call, twice as fast.
    """
    separator_counts = set(map(str.count, lines, repeat(separator)))
    if separator == " " or separator_counts != {width - 1}:
        return None
    text = separator.join(map(str.rstrip, lines, repeat("\r\n")))
    has_quote_or_fence = any(character in text for character in '"`~')
    # The search for a single character is much faster, and is usually conclusive.
    has_padding = " " in text and (text.startswith(" ") or separator + " " in text)
    if has_quote_or_fence or has_padding:
        return None
    cells = text.split(separator)
    columns: list[Sequence[str]] = [cells[index::width] for index in range(width)]
    # One column with content in every row proves that no row is blank or a rule.
    for column in columns:
        if all(map(str.strip, column, repeat(RULE_CHARACTERS))):
            return columns
    return None


def _parse_rows(
    lines: Iterable[str], separator: str, first_line: int = 1, strict: bool = True
) -> Iterator[NumberedRow]:
    """Yield the rows in `lines` that have content. With `strict`, bad quoting is an error."""
    # Under a wrong separator, a whole line is one field.
    csv.field_size_limit(MAX_FIELD_SIZE)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            # Most rows end in a digit, so they skip the slower test.
            if cells and (cells[-1][-1:].isdigit() or _has_content(cells)):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise BadValueError(f"line {line}: {error}; check its quotes") from None


def _has_content(cells: list[str]) -> bool:
    """Return whether a row is neither blank, a Markdown fence nor a ruled line."""
    text = "".join(cells)
    if not text.strip() or FENCE.fullmatch(text):
        return False
    if text.strip(RULE_CHARACTERS):
        return True
    return all(len(cell.strip()) < MIN_RULE_LENGTH for cell in cells)


def _detect_separator(sample: str, decimal: str | None) -> str:
    """Return the separator that splits `sample` best.

    For a single column, return one that leaves its cells whole.
    """
    scores = {}
    for candidate in SEPARATORS:
        score = _score_separator(sample, candidate)
        if score is not None:
            scores[candidate] = score
    if not scores:
        return ","
    separator = max(scores, key=scores.__getitem__)
    if _is_one_column_of_amounts(sample, separator, decimal):
        return "\t" if "," in sample else ","
    if separator == "," and _is_one_column_with_decimal_commas(sample, decimal):
        return "\t"
    return separator


def _split_sample(sample: str, separator: str) -> list[list[str]]:
    """Return the stripped cells of the first rows of `sample`, as `separator` splits them."""
    rows = _parse_rows(io.StringIO(sample, newline=""), separator, strict=False)
    return [[cell.strip() for cell in cells] for _, cells in islice(rows, SAMPLE_ROWS)]


def _score_separator(sample: str, separator: str) -> _SeparatorScore | None:
    """Return the score of `separator`, or None if it finds numbers in too few rows with digits."""
    rows = _split_sample(sample, separator)
    numeric_rows = [cells for cells in rows if len(cells) > 1 and any(map(is_number_like, cells))]
    rows_with_digits = [cells for cells in rows if any(map(str.isdigit, "".join(cells)))]
    if not numeric_rows or len(numeric_rows) < len(rows_with_digits) / 2:
        return None
    first = rows.index(numeric_rows[0])
    # Spaces are excluded, since a title may have as many words as the table has columns.
    can_have_header = first > 0 and separator != " "
    cells = list(chain.from_iterable(numeric_rows))
    numbers = "".join(filter(_is_number_or_amount, cells))
    return _SeparatorScore(
        is_tab_free="\t" not in "".join(cells),
        has_matching_header=can_have_header and len(rows[first - 1]) == len(rows[first]),
        numeric_digit_count=sum(map(str.isdigit, numbers)),
    )


def _is_number_or_amount(cell: str) -> bool:
    return is_number(cell) or split_amount(cell) is not None


def _is_one_column_of_amounts(sample: str, separator: str, decimal: str | None) -> bool:
    """Return whether `separator` would only split amounts, as in "80 kg" or "$1,200.50"."""
    if separator not in (",", " "):
        return False
    lines = ["\t".join(cells) for cells in _split_sample(sample, "\t")]
    if not any(amount and amount.unit for amount in map(split_amount, lines)):
        return False
    start = next(index for index, line in enumerate(lines) if _is_number_or_amount(line))
    if not all(_is_number_or_amount(line) or is_missing(line) for line in lines[start:]):
        return False
    if start > 0:
        header = lines[start - 1]
        return separator not in header
    if separator == " " or not any("," in line for line in lines):
        return True
    if decimal is None:
        raise BadValueError(_COMMA_MESSAGE)
    return decimal == ","


def _is_one_column_with_decimal_commas(sample: str, decimal: str | None) -> bool:
    """Return whether lines such as "1,5" each hold one number rather than two."""
    first_row, *other_rows = _split_sample(sample, "\t")
    if not all(re.fullmatch(r"-?\d+(,\d+)?", cells[0]) for cells in other_rows):
        return False
    has_single_name = first_row[0].isidentifier()
    if decimal is None and has_single_name:
        raise BadValueError(_COMMA_MESSAGE)
    return decimal == ","
