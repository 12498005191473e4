"""Read and write the PNG container: a signature followed by checksummed chunks."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import deflate

from ....image.metadata import COLOR_CHUNKS
from ...header import make_damaged_error

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# A chunk is its length and its type, then its data, and then a CRC-32 of its type and data.
CHUNK_HEADER = struct.Struct(">I4s")
CRC_BYTES = 4
# The chunks that hold the pixels and the frames.
IMAGE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")
# The placeholder type of a chunk that has a wrong checksum but does not affect the image.
DAMAGED_CHUNK = b"?"
INCHES_PER_METRE = 1 / 0.0254

# The data of IHDR: width, height, bit depth, colour type, and the methods of compression,
# filtering and interlacing.
IMAGE_HEADER = struct.Struct(">2I5B")
# The data of acTL: the number of frames and the number of plays.
ANIMATION_CONTROL = struct.Struct(">2I")
# The data of fcTL: sequence number, width, height, left, top, the numerator and denominator of the
# delay in seconds, disposal method and blend flag.
FRAME_CONTROL = struct.Struct(">5I2H2B")
# The data of fdAT starts with a sequence number.
SEQUENCE_NUMBER_BYTES = 4


class Chunk(NamedTuple):
    """A chunk's four-letter type and its data. For DAMAGED_CHUNK, `data` is the entire chunk."""

    kind: bytes
    data: bytes


def pack_chunk(kind: bytes, data: bytes | bytearray = b"") -> bytes:
    """Return a serialized chunk, with its length and its checksum."""
    checksum = deflate.crc32(data, deflate.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, checksum.to_bytes(CRC_BYTES)])


def read_chunks(file: BinaryIO) -> Iterator[Chunk]:
    """Yield the chunks before IEND, and leave the file position after IEND.

    Raises:
        BadFileError: The file is truncated, or a chunk that affects the image is damaged.
    """
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(len(SIGNATURE)) != SIGNATURE:
        raise make_damaged_error(
            "PNG", "its signature was altered, perhaps by a text-mode transfer"
        )
    end = len(SIGNATURE)
    while True:
        header = file.read(CHUNK_HEADER.size).ljust(CHUNK_HEADER.size, b"\0")
        length, kind = CHUNK_HEADER.unpack(header)
        end += CHUNK_HEADER.size + length + CRC_BYTES
        if end > file_size:
            raise make_damaged_error("PNG", f"it is truncated at {file_size} bytes")
        data = file.read(length)
        checksum = file.read(CRC_BYTES)
        if int.from_bytes(checksum) == deflate.crc32(data, deflate.crc32(kind)):
            if kind == b"IEND":
                return
            yield Chunk(kind, data)
        elif _can_ignore_chunk(kind):
            yield Chunk(DAMAGED_CHUNK, header + data + checksum)
        else:
            raise make_damaged_error("PNG", f"wrong checksum in chunk {format_chunk_type(kind)!r}")


def format_chunk_type(kind: bytes) -> str:
    """Return a chunk type as text for a message, replacing non-ASCII bytes."""
    return kind.decode("ascii", "replace")


def find_png_end(file: BinaryIO, start: int) -> int:
    """Return the offset after the PNG that starts at `start`, without checking its chunks.

    If the PNG is truncated, the offset may lie beyond the end of the file.
    """
    position = file.seek(start + len(SIGNATURE))
    while header := file.read(CHUNK_HEADER.size):
        length = int.from_bytes(header[:4])
        position = file.seek(position + CHUNK_HEADER.size + length + CRC_BYTES)
        if header.endswith(b"IEND"):
            break
    return position


def _can_ignore_chunk(kind: bytes) -> bool:
    """Return whether the pixels and their colours are the same without a chunk of this type."""
    is_ancillary = kind.isalpha() and kind[:1].islower()
    return is_ancillary and kind not in (*IMAGE_CHUNKS, *COLOR_CHUNKS, b"iCCP")
