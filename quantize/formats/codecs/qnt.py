"""Read and write .qnt, which stores a palette and packed indices without any compression.

After a 16-byte header, a file has exactly the bits that `Bits.compressed` counts. The format is
specified in docs/files.md.
"""

import zlib
from typing import BinaryIO, NamedTuple

import numpy as np

from ...errors import BadFileError
from ...image.indexed import Bits, IndexedFrames, IndexedImage, compute_index_bits
from ...image.palette import Palette
from ...image.source import StillImage, to_rgba
from ...jit.signature import Array
from ...kernels.formats.scanlines import unpack_rows
from ..catalog import EncoderSettings
from ..header import DecodeRequest, Header, make_damaged_error
from .packing import pack_indices

MAGIC = b"QNT"
VERSION = 1
HEADER_BYTES = 16
# The header ends with a CRC-32 of all the other bytes of the file.
CHECKSUM_OFFSET = 12
# The width and the height share seven bytes.
SIDE_BITS = 28


class _QntDimensions(NamedTuple):
    width: int
    height: int
    channel_count: int
    color_count: int


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return the first frame as a .qnt file."""
    palette, indices = indexed.first_frame
    height, width = indices.shape
    source_depth = 8 if settings.is_grey else 24
    channel_count = Bits.from_palette(palette, indices.size, source_depth).color_depth // 8

    fields: bytes = MAGIC + bytes([VERSION << 4 | channel_count, len(palette) - 1])
    fields += (width << SIDE_BITS | height).to_bytes(7)
    body: bytes = palette.colors[:, :channel_count].tobytes()
    # Packed as a single row, the indices are padded only at the very end.
    body += pack_indices(indices.reshape(1, -1), compute_index_bits(len(palette))).tobytes()
    checksum = zlib.crc32(body, zlib.crc32(fields))
    return b"".join([fields, checksum.to_bytes(4), body])


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a .qnt file. The rest is read and checked when it is decoded."""
    header = file.read(HEADER_BYTES)
    dimensions = _parse_header(header)

    def decode(request: DecodeRequest) -> StillImage:
        table, indices = _decode_body(header, file.read(), dimensions)
        is_grey = dimensions.channel_count == 1
        stored = IndexedImage(Palette.from_colors(to_rgba(table) if is_grey else table), indices)
        return StillImage(table[indices], is_grey=is_grey, has_source_palette=True, stored=stored)

    return Header("qnt", dimensions.width, dimensions.height, False, decode)


def _parse_header(header: bytes) -> _QntDimensions:
    if len(header) < HEADER_BYTES:
        raise make_damaged_error(".qnt", f"its header has {len(header)} of {HEADER_BYTES} bytes")
    version, channel_count = divmod(header[3], 16)
    if version != VERSION:
        raise BadFileError(f".qnt version {version} is unknown; upgrade quantize, or it is damaged")
    width, height = divmod(int.from_bytes(header[5:CHECKSUM_OFFSET]), 2**SIDE_BITS)
    if channel_count not in (1, 3, 4) or not width or not height:
        raise make_damaged_error(
            ".qnt", f"invalid header: {width} x {height} pixels, {channel_count} channels"
        )
    return _QntDimensions(width, height, channel_count, color_count=header[4] + 1)


def _decode_body(header: bytes, body: bytes, dimensions: _QntDimensions) -> tuple[Array, Array]:
    """Validate `body`, and return the (n, channel_count) palette and the (H, W) indices."""
    width, height, channel_count, color_count = dimensions
    depth = compute_index_bits(color_count)
    palette_bytes = color_count * channel_count
    index_bytes = (width * height * depth + 7) // 8
    if len(body) != palette_bytes + index_bytes:
        raise make_damaged_error(
            ".qnt", f"its body has {len(body)} bytes, not {palette_bytes + index_bytes}"
        )
    checksum = zlib.crc32(body, zlib.crc32(header[:CHECKSUM_OFFSET]))
    if checksum != int.from_bytes(header[CHECKSUM_OFFSET:]):
        raise make_damaged_error(".qnt", "wrong checksum")

    values = np.frombuffer(body, np.uint8)
    indices = np.empty((height, width), np.uint8)
    unpack_rows(values[None, palette_bytes:], depth, indices.reshape(1, -1))
    if indices.max() >= color_count:
        raise make_damaged_error(".qnt", "a pixel has no palette entry")
    return values[:palette_bytes].reshape(color_count, channel_count), indices
