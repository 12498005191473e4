"""Load a palette from a file, a name or a list of colours, and save one to a file."""

import numbers
import os
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

from .errors import BadFileError, BadValueError, FileError, QuantizeError, make_file_error
from .formats.catalog import IMAGE_SUFFIXES, get_suffix
from .formats.palettes import binary, text
from .formats.palettes.named import NAMED_PALETTES, get_named_palette
from .formats.palettes.text import NamedColors
from .options import Color, PaletteLike
from .options.choices import MAX_CATALOG_COLORS, MAX_COLORS
from .utils.files import save_file

# The suffixes that a palette can be saved with.
PALETTE_FORMATS = ("gpl", "hex", "pal", "act", "json", "csv", "png")
TABLE_SUFFIXES = ("csv", "tsv")
# Size limit for a palette file that is not an image.
MAX_FILE_BYTES = 2**20
# Float colours are on a 0..1 scale if all values are below this, which allows for rounding error.
MAX_UNIT_LEVEL = 255.5 / 255
# If the maximum is below this, a 0..255 scale is implausible, since every colour would be black.
MIN_BYTE_SCALE_PEAK = 2
COLOR_COUNT_MESSAGE = f"a palette must have 1 to {MAX_CATALOG_COLORS:,} colours"


def load_palette(source: PaletteLike) -> NamedColors:
    """Return a palette as a tuple of 1 to 10,000 colours, each (red, green, blue, alpha) to 255.

    Its attribute `names` has each colour's name from a .gpl or .csv file, or None.

    Args:
        source: The path of a palette file or an image, the name of a built-in palette, hex codes
            such as "000,f80,fff", a sequence of colours, a Pillow image of mode P, or the flat list
            of its `getpalette()`. A string is a path if that file exists.
            Floats are rounded to integers, after scaling if all of them lie within 0..1.

    Raises:
        QuantizeError: The file cannot be read, or the source is not a palette.
    """
    colors: Sequence[Color]
    if isinstance(source, NamedColors):
        colors = source
    elif isinstance(source, os.PathLike):
        colors = _load_file(os.fspath(source))
    elif isinstance(source, str):
        colors = _load_file(source) if os.path.isfile(source) else _parse_name_or_codes(source)
    elif hasattr(source, "getpalette"):
        colors = _read_pillow_palette(source)
    elif hasattr(source, "__array__"):
        colors = _parse_sequence(source.__array__().tolist())
    elif isinstance(source, Iterable):
        colors = _parse_sequence(list(source))
    else:
        colors = []
    if not 1 <= len(colors) <= MAX_CATALOG_COLORS:
        raise BadValueError(f"{COLOR_COUNT_MESSAGE}, not {len(colors):,}")
    return colors if isinstance(colors, NamedColors) else NamedColors(colors)


def save_palette(
    palette: PaletteLike,
    path: str | os.PathLike[str],
    *,
    force: bool = False,
    names: Sequence[str | None] | None = None,
    counts: Sequence[int] | None = None,
) -> None:
    """Write a palette in the format that the suffix of `path` names.

    Args:
        palette: Anything that `load_palette` takes.
        path: A path that ends in .gpl, .hex, .pal, .act, .json, .csv or .png.
        force: Whether to replace an existing file that has other content.
        names: Each colour's name or None, for .gpl and .csv. The default is those of `palette`.
        counts: Each colour's pixel count, for .csv.
    """
    colors = load_palette(palette)
    for keyword, values in {"names": names, "counts": counts}.items():
        if values is not None and len(values) != len(colors):
            raise BadValueError(f"{keyword} has {len(values)} values for {len(colors)} colours")
    if names is not None:
        colors = NamedColors(colors, names)
    path = os.fspath(path)
    format_name = get_palette_format(path)
    if format_name in ("act", "png") and len(colors) > MAX_COLORS:
        raise BadValueError(
            f".{format_name} holds {MAX_COLORS} colours, not {len(colors):,}; use .gpl"
        )
    if format_name == "act":
        data = binary.render_act(colors)
    elif format_name == "png":
        data = binary.render_swatch(colors)
    elif format_name == "csv":
        from .tables.palettes import render_palette_table

        data = render_palette_table(colors, counts)
    else:
        data = text.render_palette(colors, format_name).encode()
    save_file(path, data, force=force)


def get_palette_format(path: str) -> str:
    """Return the suffix of `path`, or raise `BadValueError` if it is not a palette format."""
    format_name = get_suffix(path)
    if format_name not in PALETTE_FORMATS:
        raise BadValueError(f"{path}: a palette file must end in .{', .'.join(PALETTE_FORMATS)}")
    return format_name


def _read_pillow_palette(image: Any) -> list[Color]:
    """Return the entries of a Pillow image of mode P, with their transparency."""
    if image.mode != "P":
        raise BadValueError(
            f"a palette image must have mode P, not {image.mode}; quantize it first"
        )
    image = image.copy()
    image.apply_transparency()
    return [
        text.parse_color(levels) for levels in batched(image.getpalette("RGBA"), 4, strict=True)
    ]


def _parse_sequence(items: list[Any]) -> list[Color]:
    """Return the colours in a list of hex codes, of rows of numbers, or of RGB levels in turn."""
    if len(items) % 3 == 0 and all(isinstance(item, numbers.Integral) for item in items):
        items = list(batched(items, 3, strict=True))
    rows = [item for item in items if isinstance(item, Iterable) and not isinstance(item, str)]
    values = [value for row in rows for value in row]
    is_in_range = all(
        isinstance(value, numbers.Real) and abs(float(value)) < 256 for value in values
    )
    has_floats = not all(isinstance(value, numbers.Integral) for value in values)
    if len(rows) == len(items) and is_in_range and has_floats:
        if MAX_UNIT_LEVEL <= max(values) < MIN_BYTE_SCALE_PEAK:
            raise BadValueError(f"palette values reach {max(values):.3g}; clip them to 0..1")
        scale = 255 if max(values) < MAX_UNIT_LEVEL else 1
        items = [[round(scale * float(value)) for value in row] for row in rows]
    return [text.parse_color(item) for item in items]


def _parse_name_or_codes(source: str) -> list[Color]:
    try:
        return text.parse_hex_list(get_named_palette(source) or source)
    except BadValueError as error:
        # The string may also be a mistyped path or name, so the message mentions both.
        raise BadValueError(
            f"{error}, a file that exists, or one of {', '.join(NAMED_PALETTES)}"
        ) from None


def _load_file(path: str) -> Sequence[Color]:
    """Return the colours in a file. Any failure is a `FileError` that names the path."""
    try:
        return _read_colors(path)
    except UnicodeDecodeError:
        raise BadFileError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except QuantizeError as error:
        error_type = type(error) if isinstance(error, FileError) else BadFileError
        raise error_type(f"{path}: {error}") from None
    except OSError as error:
        raise make_file_error(error, f"read {path}") from error


def _read_colors(path: str) -> Sequence[Color]:
    suffix = get_suffix(path)
    if suffix in IMAGE_SUFFIXES:
        return binary.read_image_palette(path)
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise BadValueError("the file exceeds the 1 MB limit for a palette")
    if data.startswith(b"RIFF"):
        return binary.parse_riff(data)
    if suffix == "act":
        return binary.parse_act(data)
    content = data.decode("utf-8-sig")
    if suffix in TABLE_SUFFIXES:
        from .tables.palettes import parse_palette_table

        return parse_palette_table(content)
    colors = text.parse_palette(content)
    if not colors:
        raise BadValueError(f"{COLOR_COUNT_MESSAGE}, not 0")
    return colors
