"""GIF constants, and the block encoders that `differencing` and `precoded` share."""

import struct

from ....image.indexed import Region, compute_index_bits
from ....image.palette import Palette

# The first bytes of each kind of block.
EXTENSION = b"!"
IMAGE = b","
TRAILER = b";"
GRAPHIC_CONTROL = EXTENSION + b"\xf9"
COMMENT = EXTENSION + b"\xfe"
PLAIN_TEXT = EXTENSION + b"\x01"
NETSCAPE_LOOP = EXTENSION + b"\xff\x0bNETSCAPE2.0"
ANIMEXTS_LOOP = EXTENSION + b"\xff\x0bANIMEXTS1.0"
ICC_PROFILE = EXTENSION + b"\xff\x0bICCRGBG1012"

# GIF's disposal methods. After a frame is displayed, its rectangle is left unchanged, cleared to
# transparent, or restored to its previous content.
GIF_DISPOSE_NONE, GIF_DISPOSE_BACKGROUND, GIF_DISPOSE_PREVIOUS = 1, 2, 3

# The fields of a graphic control extension: flags, delay and transparent index. The flags hold
# the disposal method above their two lowest bits.
CONTROL_FIELDS = struct.Struct("<BHB")
DISPOSAL_SHIFT = 2
TRANSPARENCY_FLAG = 0x01
# The screen descriptor or an image descriptor has this flag if a colour table follows it.
COLOR_TABLE_FLAG = 0x80

# The size of the signature plus the screen descriptor, and the offset of the descriptor's flags.
HEADER_BYTES = 13
HEADER_FLAGS_OFFSET = 10
# The header's last byte is 0, or encodes the pixel aspect ratio as (byte + 15) / 64.
ASPECT_BIAS = 15
ASPECT_DENOMINATOR = 64

# Delays are counted in ticks.
TICK_MILLISECONDS = 10
MAX_DELAY_TICKS = 2**16 - 1
MAX_SUB_BLOCK_BYTES = 255


def compute_table_depth(palette: Palette) -> int:
    """Return the index bit depth of the smallest colour table that holds `palette`."""
    return max(compute_index_bits(len(palette)), 1)


def encode_table_flags(palette: Palette) -> int:
    """Return the descriptor flags that declare the colour table for `palette`."""
    return COLOR_TABLE_FLAG | (compute_table_depth(palette) - 1)


def encode_color_table(palette: Palette) -> bytes:
    """Return the palette as RGB bytes, with its entries padded to a power of two."""
    return palette.pad_entries(1 << compute_table_depth(palette)).colors[:, :3].tobytes()


def compute_min_code_size(color_count: int) -> int:
    """Return the LZW minimum code size in bits. GIF requires at least 2."""
    return max(compute_index_bits(color_count), 2)


def encode_frame_header(
    region: Region,
    delay: int,
    disposal: int,
    transparent_index: int | None,
    local_palette: Palette | None = None,
) -> bytes:
    """Return a frame's graphic control extension, image descriptor and local colour table.

    Args:
        region: The rows and columns that the frame covers.
        delay: The display time in ticks, which is clamped to MAX_DELAY_TICKS.
        disposal: One of the GIF_DISPOSE constants.
        transparent_index: The index whose pixels leave the canvas unchanged, if there is one.
        local_palette: The frame's palette, or None if it uses the global colour table.
    """
    flags = disposal << DISPOSAL_SHIFT
    if transparent_index is not None:
        flags |= TRANSPARENCY_FLAG
    fields = CONTROL_FIELDS.pack(flags, min(delay, MAX_DELAY_TICKS), transparent_index or 0)
    control = GRAPHIC_CONTROL + encode_sub_blocks(fields)

    rows, columns = region
    width, height = columns.stop - columns.start, rows.stop - rows.start
    descriptor = IMAGE + struct.pack("<4H", columns.start, rows.start, width, height)
    if not local_palette:
        return control + descriptor + b"\0"
    table_flags = bytes([encode_table_flags(local_palette)])
    return control + descriptor + table_flags + encode_color_table(local_palette)


def encode_sub_blocks(data: bytes) -> bytes:
    """Return `data` as length-prefixed sub-blocks, followed by the empty terminator block."""
    starts = range(0, len(data), MAX_SUB_BLOCK_BYTES)
    blocks = (data[start : start + MAX_SUB_BLOCK_BYTES] for start in starts)
    return b"".join(bytes([len(block)]) + block for block in blocks) + b"\0"
