"""Write a C header file with the palette and the indices, which are packed as in `raw`."""

import re

import numpy as np

from ...image.indexed import IndexedFrames
from ...jit.signature import Array
from ..catalog import EncoderSettings
from . import raw

BYTES_PER_LINE = 16
RGB565 = 5, 6, 5


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return C source that defines the first frame's dimensions, palette and packed indices."""
    # Identifiers derive from the file name, so that one program can include several images.
    name = _to_c_identifier(settings.name)
    palette, indices = indexed.first_frame
    data = raw.encode_indexed(indexed, settings)
    table = palette.table
    if settings.codes:  # The table is indexed by device code. Unused codes are black.
        table = np.zeros((max(settings.codes) + 1, table.shape[1]), np.uint8)
        table[list(settings.codes)] = palette.table

    height, width = indices.shape
    color_count, channel_count = table.shape
    plane_count, depth = raw.compute_layout(color_count, settings)
    bytes_per_plane = len(data) // plane_count
    macros = {
        "WIDTH": width,
        "HEIGHT": height,
        "COLORS": color_count,
        "BITS_PER_PIXEL": depth,
        "BYTES_PER_ROW": bytes_per_plane // height,
    }
    if settings.is_planar:
        macros |= {"PLANES": plane_count, "BYTES_PER_PLANE": bytes_per_plane}

    line_starts = range(0, len(data), BYTES_PER_LINE)
    lines = [
        "#pragma once",
        "",
        "#include <stdint.h>",
        "",
        *(f"#define {name.upper()}_{macro} {value}" for macro, value in macros.items()),
        "",
        f"static const uint8_t {name}_palette[{color_count}][{channel_count}] = {{",
        *(f"    {{{_format_hex(bytes(color))}}}," for color in table),
        "};",
        "",
        *(
            _format_rgb565_palette(name, table)
            if settings.bits and settings.bits[:3] == RGB565
            else []
        ),
        "/* Rows from the top; the leftmost pixel is in the high bits. */",
        f"static const uint8_t {name}_indices[{len(data)}] = {{",
        *(f"    {_format_hex(data[start : start + BYTES_PER_LINE])}," for start in line_starts),
        "};",
        "",
    ]
    return "\n".join(lines).encode()


def _format_rgb565_palette(name: str, table: Array) -> list[str]:
    """Return the lines that define the palette as 16-bit words, with red in the high bits."""
    red, green, blue = (table[:, :3].astype(int) >> (3, 2, 3)).T
    words = red << 11 | green << 5 | blue
    return [
        f"static const uint16_t {name}_palette_565[{len(words)}] = {{",
        *(f"    0x{word:04x}," for word in words),
        "};",
        "",
    ]


def _to_c_identifier(file_name: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", file_name.lower())
    return name if name[:1].isalpha() else f"image_{name}"


def _format_hex(data: bytes) -> str:
    """Return the bytes in the form `0x01, 0x02`."""
    return "0x" + data.hex(" ").replace(" ", ", 0x")
