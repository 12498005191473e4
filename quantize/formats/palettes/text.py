"""Palettes as text: GIMP .gpl, JASC .pal, lists of hex codes, and JSON."""

import json
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...errors import BadValueError
from ...image.hex_codes import format_hex_codes
from ...options import Color
from ..markdown import FENCE

# A colour as RGB, RRGGBB or RRGGBBAA.
HEX_CODE = re.compile(r"(?:#|0x)?([0-9a-f]{3}|[0-9a-f]{6}|[0-9a-f]{8})", re.IGNORECASE)
# A comment in a line of colours. Both `#` and `;` also occur in lists of colours, so prose after
# them is a comment, but a word that starts like a colour or has the length of one is not. A
# mistyped colour is then reported, and not silently skipped.
COMMENT = re.compile(
    r"""
    //.*
    # A semicolon that starts the line, or that follows a space and does not separate two codes.
    | ^;.*
    | \s;(?!\s*\#?[0-9a-f]{6}\s*(?:;|$)).*
    # A hash before a space, another hash, or the end of the line.
    | \#(?:[\s\#].*|$)
    # A hash before two or more words, where the first does not start like a code and the second
    # has a letter that is not a hex digit.
    | \#(?![0-9a-f]{5}|(?=[a-f]*\d)\w{3})\w+\ +(?=[a-z]*[g-z])\w.*
    # A hash before a last word that has no digit, and neither the start nor the length of a code.
    | \#(?![0-9a-f]{2}|\w*\d|\w{3}$|\w{6}$)[^\s,;]+$
    """,
    re.IGNORECASE | re.VERBOSE,
)
# In a GIMP or JASC file, a line that starts with one of these is a comment.
COMMENT_PREFIXES = ("#", ";", "//")
# The start of JSON. Comments are not valid there, but match so that the error can name them.
JSON_START = re.compile(r"\s*(?://.*\n\s*)*(?:[\[{]|/\*)")
JSON_TRAILING_COMMA = re.compile(r",\s*[\]}]")
# A line of three or four decimal numbers, which could be mistaken for three-digit hex codes.
DECIMAL_COLOR = re.compile(r"[\s,;]*(\d{1,3}[\s,;]+){2,3}\d{1,3}[\s,;]*")
GIMP_HEADER_FIELD = re.compile("(name|columns|channels):", re.IGNORECASE)
GIMP_RGBA_FIELD = re.compile(r"channels:\s*rgba")
# What editors write for a colour that has no name.
PLACEHOLDER_NAME = re.compile(r"untitled|#[0-9a-f]{6,8}", re.IGNORECASE)
# Length of the prefix that is searched for the comment that identifies a Paint.NET file.
PAINT_NET_HEADER_LENGTH = 200
# Maximum number of input characters that an error message quotes.
MAX_QUOTED_LENGTH = 40


class NamedColors(tuple[Color, ...]):
    """A tuple of RGBA colours, whose `names` hold each one's name, or None where it has none."""

    names: tuple[str | None, ...]

    def __new__(cls, colors: Iterable[Color], names: Iterable[str | None] = ()) -> NamedColors:
        """Return `colors`, with either no `names` or one for each."""
        named = super().__new__(cls, colors)
        named.names = tuple(name or None for name in names) or (None,) * len(named)
        return named


class _PaletteLine(NamedTuple):
    number: int  # Starts at 1.
    text: str


def parse_color(value: Any) -> Color:
    """Return the RGBA colour for a hex code, or for three or four integers from 0 to 255."""
    if isinstance(value, str):
        value = _decode_hex_code(value)
    levels = list(value) if isinstance(value, Iterable) else []
    if len(levels) not in (3, 4) or not all(map(_is_level, levels)):
        quoted = str(value)[:MAX_QUOTED_LENGTH]
        raise BadValueError(f"{quoted} is not three or four whole numbers from 0 to 255")
    red, green, blue = map(int, levels[:3])
    alpha = int(levels[3]) if len(levels) == 4 else 255
    return red, green, blue, alpha


def _decode_hex_code(code: str) -> bytes:
    match = HEX_CODE.fullmatch(code.strip())
    if not match:
        raise BadValueError(f"{code[:MAX_QUOTED_LENGTH]!r} is not a colour like #ff8800")
    digits = match[1]
    if len(digits) == 3:
        digits = "".join(2 * digit for digit in digits)
    return bytes.fromhex(digits)


def _is_level(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and 0 <= int(value) <= 255


def parse_hex_list(text: str) -> list[Color]:
    """Return the colours for hex codes that are separated by white space, commas or semicolons."""
    return [parse_color(code) for code in re.findall(r"[^\s,;]+", text)]


def parse_palette(text: str) -> Sequence[Color]:
    """Return the RGBA colours in `text`, whose format is detected from its content.

    Raises:
        BadValueError: `text` is not a palette. The message includes the line number, if any.
    """
    text = FENCE.sub("", text)  # Newlines are kept, so line numbers do not change.
    if JSON_START.match(text):
        return _parse_json(text)
    lines = _split_nonblank_lines(text)
    content = [line for line in lines if not line.text.startswith(COMMENT_PREFIXES)]
    signature = content[0].text.lower() if content else ""
    if signature == "gimp palette":
        return _parse_gimp(content[1:])
    if signature == "jasc-pal":
        return _parse_jasc(content[1:])
    # Here a line that starts with "#" may be a colour, so all lines are passed on.
    return _parse_hex_file(lines, text)


def _split_nonblank_lines(text: str) -> list[_PaletteLine]:
    lines = [_PaletteLine(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    return [line for line in lines if line.text.strip(",;\t ")]


def _parse_lines(
    lines: list[_PaletteLine], parse_line: Callable[[str], list[Color]]
) -> list[Color]:
    """Concatenate the results of `parse_line`, and add the line number to any error."""
    colors: list[Color] = []
    for line in lines:
        try:
            colors += parse_line(line.text)
        except BadValueError as error:
            raise BadValueError(f"line {line.number}: {error}") from None
    return colors


def _parse_gimp(lines: list[_PaletteLine]) -> NamedColors:
    """Return the colours of a GIMP palette, from the lines after its signature."""
    has_alpha = any(GIMP_RGBA_FIELD.fullmatch(line.text.lower()) for line in lines)
    channel_count = 4 if has_alpha else 3

    def parse_line(line: str) -> list[Color]:
        levels = line.split()[:channel_count]  # The colour's name may follow them.
        return [_parse_decimal_color(levels, channel_count)]

    color_lines = [line for line in lines if not GIMP_HEADER_FIELD.match(line.text)]
    colors = _parse_lines(color_lines, parse_line)
    names = (" ".join(line.text.split()[channel_count:]) for line in color_lines)
    return NamedColors(
        colors, (None if PLACEHOLDER_NAME.fullmatch(name) else name for name in names)
    )


def _parse_jasc(lines: list[_PaletteLine]) -> list[Color]:
    """Parse the lines after the JASC signature: a version, a count, and one line per colour."""

    def parse_line(line: str) -> list[Color]:
        return [_parse_decimal_color(COMMENT.sub("", line).split(), min_channel_count=3)]

    colors = _parse_lines(lines[2:], parse_line)
    stated_count = lines[1].text[:MAX_QUOTED_LENGTH] if len(lines) >= 2 else "none"
    if stated_count != str(len(colors)):
        raise BadValueError(f"colour count is {len(colors)}, but the header has {stated_count}")
    return colors


def _parse_decimal_color(tokens: list[str], min_channel_count: int) -> Color:
    is_numeric = all(re.fullmatch("[0-9]{1,3}", token) for token in tokens)
    if len(tokens) < min_channel_count or not is_numeric:
        quoted = " ".join(tokens)[:MAX_QUOTED_LENGTH]
        raise BadValueError(f"{quoted!r} is not {min_channel_count} numbers from 0 to 255")
    return parse_color([int(token) for token in tokens])


def _parse_hex_file(lines: list[_PaletteLine], text: str) -> list[Color]:
    # Paint.NET writes AARRGGBB.
    is_alpha_first = "paint.net" in text[:PAINT_NET_HEADER_LENGTH].lower()
    colors = _parse_lines(lines, lambda line: _parse_hex_line(line, is_alpha_first))
    if not is_alpha_first and "#" not in text and _is_likely_alpha_first(colors):
        raise BadValueError("its codes may be AARRGGBB; write them as #RRGGBB or #RRGGBBAA")
    return colors


def _parse_hex_line(line: str, is_alpha_first: bool) -> list[Color]:
    """Parse a line of hex codes. If `is_alpha_first`, eight digits mean AARRGGBB."""
    codes = COMMENT.sub("", line)
    if DECIMAL_COLOR.fullmatch(codes):
        quoted = codes[:MAX_QUOTED_LENGTH]
        raise BadValueError(f"{quoted!r} looks like decimal RGB; use hex codes, or a .gpl file")
    if is_alpha_first:
        codes = re.sub(r"\b(\w\w)(\w{6})\b", r"\2\1", codes)
    return parse_hex_list(codes)


def _is_likely_alpha_first(colors: list[Color]) -> bool:
    """Return whether `colors` appear to be opaque AARRGGBB codes parsed as RRGGBBAA."""
    is_red_saturated = all(color[0] == 255 for color in colors)
    return is_red_saturated and _has_alpha(colors)


def _has_alpha(colors: Sequence[Color]) -> bool:
    return any(color[3] < 255 for color in colors)


def _parse_json(text: str) -> list[Color]:
    """Return the colours in a JSON list, which may be an object's "palette" or "colors"."""
    try:
        value = json.loads(text, parse_float=_parse_json_float)
    except json.JSONDecodeError as error:
        raise BadValueError(f"line {error.lineno}: {_describe_json_error(error)}") from None
    except (ValueError, RecursionError) as error:
        raise BadValueError(f"not valid JSON ({error})") from None
    if isinstance(value, dict):
        fields = {key.lower(): field for key, field in value.items()}
        value = fields.get("palette", fields.get("colors"))
    if not isinstance(value, list):
        raise BadValueError('expected a list of colours, or an object with one under "palette"')
    return [parse_color(color) for color in value]


def _parse_json_float(text: str) -> float:
    """Return an integral value such as 255.0 as an int, so that it is accepted as a level.

    The exception is 1.0, which may be on a scale from 0 to 1. It stays a float and is rejected.
    """
    value = float(text)
    return int(value) if value.is_integer() and value != 1 else value


def _describe_json_error(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos :]
    if after.startswith(("//", "/*")):
        return f"JSON does not allow {after[:2]} comments; delete them"
    # The error points at the comma or at the bracket after it, depending on Python's version.
    if JSON_TRAILING_COMMA.match(after) or JSON_TRAILING_COMMA.match(before[-1:] + after):
        return "JSON does not allow a comma after the last item; delete it"
    return f"not valid JSON ({error.msg}, at column {error.colno})"


def render_palette(colors: NamedColors, format_name: str) -> str:
    """Return the content of a palette file in the format "json", "hex", "pal" or "gpl".

    Alpha is written only if some colour is not opaque.
    """
    codes = format_hex_codes(b"".join(map(bytes, colors)))
    channel_count = 4 if _has_alpha(colors) else 3
    if format_name == "json":
        return json.dumps(codes, indent=1) + "\n"
    if format_name == "hex":
        # Codes with alpha keep their "#", which rules out AARRGGBB.
        prefix = "" if _has_alpha(colors) else "#"
        return "".join(code.removeprefix(prefix) + "\n" for code in codes)
    if format_name == "pal":
        return _render_jasc(colors, channel_count)
    return _render_gimp(colors, codes, channel_count)


def _render_jasc(colors: Sequence[Color], channel_count: int) -> str:
    lines = ["JASC-PAL", "0100", str(len(colors))]
    for color in colors:
        lines.append(" ".join(str(level) for level in color[:channel_count]))
    return "".join(line + "\r\n" for line in lines)


def _render_gimp(colors: NamedColors, codes: list[str], channel_count: int) -> str:
    lines = ["GIMP Palette", "Name: quantize"]
    if channel_count == 4:
        lines.append("Channels: RGBA")
    lines.append("#")
    for color, name, code in zip(colors, colors.names, codes, strict=True):
        levels = " ".join(f"{level:3}" for level in color[:channel_count])
        one_line_name = " ".join((name or code).split())
        lines.append(f"{levels}\t{one_line_name}")
    return "".join(line + "\n" for line in lines)
