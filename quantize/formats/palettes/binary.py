"""Palettes in binary files: Adobe .act, Microsoft RIFF .pal, and images."""

import struct
from collections.abc import Sequence

from ...errors import BadValueError
from ...options import MAX_PIXELS, Color
from ..catalog import EncoderSettings, load_codec
from .text import parse_color

# An .act file is a table of 256 RGB colours. A trailer may follow, with the number of colours in
# use and the index of the transparent one.
ACT_ENTRIES = 256
ACT_TABLE_BYTES = 3 * ACT_ENTRIES
ACT_TRAILER = struct.Struct(">2H")
ACT_NO_TRANSPARENCY = 0xFFFF
# Size of "RIFF", the length and the form type at the start of a RIFF file.
RIFF_HEADER_BYTES = 12
# Size of "data", the length, the version and the entry count at the start of the palette chunk.
RIFF_DATA_HEADER_BYTES = 12
# The side of each colour's square in a swatch image, in pixels.
SWATCH_SIDE = 16


def parse_act(data: bytes) -> list[Color]:
    """Return the RGBA colours in an Adobe colour table."""
    if len(data) not in (ACT_TABLE_BYTES, ACT_TABLE_BYTES + ACT_TRAILER.size):
        raise BadValueError(f"an .act file must have 768 or 772 bytes, not {len(data)}")
    color_count = ACT_ENTRIES
    transparent_index = ACT_NO_TRANSPARENCY
    if trailer := data[ACT_TABLE_BYTES:]:
        color_count, transparent_index = ACT_TRAILER.unpack(trailer)
    if not 0 < color_count <= ACT_ENTRIES:
        color_count = ACT_ENTRIES
    colors = []
    for index in range(color_count):
        red, green, blue = data[3 * index : 3 * index + 3]
        alpha = 0 if index == transparent_index else 255
        colors.append((red, green, blue, alpha))
    return colors


def render_act(colors: Sequence[Color]) -> bytes:
    """Return RGBA colours as an Adobe colour table, with its trailer."""
    transparent_indices = [index for index, color in enumerate(colors) if color[3] == 0]
    has_partial_alpha = any(0 < color[3] < 255 for color in colors)
    if len(transparent_indices) > 1 or has_partial_alpha:
        raise BadValueError(
            ".act holds one transparent entry and no partial transparency; use .gpl or .hex"
        )
    transparent_index = transparent_indices[0] if transparent_indices else ACT_NO_TRANSPARENCY
    table = b"".join(bytes(color[:3]) for color in colors)
    return table.ljust(ACT_TABLE_BYTES, b"\0") + ACT_TRAILER.pack(len(colors), transparent_index)


def parse_riff(data: bytes) -> list[Color]:
    """Return the colours in a Microsoft RIFF palette, which are all opaque."""
    chunk_start = data.find(b"data", RIFF_HEADER_BYTES)
    entries_start = chunk_start + RIFF_DATA_HEADER_BYTES
    color_count = int.from_bytes(data[entries_start - 2 : entries_start], "little")
    entries_end = entries_start + 4 * color_count
    is_palette = data[8:RIFF_HEADER_BYTES] == b"PAL " and chunk_start >= 0
    if not is_palette or len(data) < entries_end:
        raise BadValueError("the RIFF file is not a complete Microsoft palette")
    # The fourth byte of an entry has flags, and not alpha.
    return [
        parse_color(data[offset : offset + 3]) for offset in range(entries_start, entries_end, 4)
    ]


def read_image_palette(path: str) -> list[Color]:
    """Return an indexed image's palette, or another image's colours in order of appearance."""
    # These import NumPy, which the other palette formats do not need.
    from ...palette.binning import index_losslessly
    from ..header import DecodeRequest
    from ..read import open_image

    with open_image(path, MAX_PIXELS) as header:
        image = header.decode(DecodeRequest()).first_frame
    indexed = image.stored
    if indexed is None:
        indexed = index_losslessly(image, 256)
    elif header.format in ("gif", "tiff"):
        indexed = indexed.trim_palette()
    if indexed is None:
        raise BadValueError("not an indexed image or a swatch of at most 256 colours")
    return [parse_color(color) for color in indexed.palette.colors]


def render_swatch(colors: Sequence[Color]) -> bytes:
    """Return an indexed PNG that shows the colours as a row of squares."""
    import numpy as np

    from ...image.indexed import IndexedFrames, IndexedImage
    from ...image.palette import Palette

    row = np.arange(len(colors), dtype=np.uint8).repeat(SWATCH_SIDE)
    swatch = IndexedImage(Palette.from_colors(colors), np.tile(row, (SWATCH_SIDE, 1)))
    return bytes(
        load_codec("png").encode_indexed(IndexedFrames.from_still(swatch), EncoderSettings())
    )
