"""Locate the parts of a TIFF or BigTIFF file, so that a copy can omit all other data."""

import io
import struct
from collections.abc import Container
from typing import BinaryIO, NamedTuple

import numpy as np

# Size of one value in bytes, by field type.
TYPE_SIZES = {
    **dict.fromkeys((1, 2, 6, 7), 1),  # BYTE, ASCII, SBYTE, UNDEFINED
    **dict.fromkeys((3, 8), 2),  # SHORT, SSHORT
    **dict.fromkeys((4, 9, 11, 13), 4),  # LONG, SLONG, FLOAT, IFD
    **dict.fromkeys((5, 10, 12, 16, 17, 18), 8),  # RATIONAL, SRATIONAL, DOUBLE and BigTIFF's three
}
PIXEL_DATA_TAGS = (
    (273, 279),  # StripOffsets, StripByteCounts
    (324, 325),  # TileOffsets, TileByteCounts
)


class _Extent(NamedTuple):
    offset: int
    length: int


class _IfdEntry(NamedTuple):
    """An IFD entry.

    Attributes:
        raw: The entry's bytes as stored.
        value_size: Size of one value in bytes, or 0 if the field type is unknown.
        values: The extent of the values, which lies inside the entry if they fit there.
    """

    tag: int
    raw: bytes
    value_size: int
    values: _Extent


class TiffDirectory:
    """The first image file directory (IFD) of a file that Pillow has accepted.

    A directory is a count of entries, the entries, and the offset of the next directory.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        header = self._read_extent(_Extent(0, 16))
        self._byte_order = "<" if header.startswith(b"II") else ">"
        is_bigtiff = b"+" in header[2:4]
        self._header_size = 16 if is_bigtiff else 8
        self._count_format = struct.Struct(self._byte_order + ("Q" if is_bigtiff else "H"))
        self._offset_format = struct.Struct(self._byte_order + ("Q" if is_bigtiff else "I"))
        self._entry_format = struct.Struct(self._byte_order + ("HHQQ" if is_bigtiff else "HHII"))

        # The header ends with the offset of the first directory.
        offset_position = self._header_size - self._offset_format.size
        (self._start,) = self._offset_format.unpack_from(header, offset_position)
        count_field = self._read_extent(_Extent(self._start, self._count_format.size))
        (entry_count,) = self._count_format.unpack(count_field)
        entries_start = self._start + self._count_format.size
        entries_end = entries_start + entry_count * self._entry_format.size
        positions = range(entries_start, entries_end, self._entry_format.size)
        self._entries = [self._read_entry(position) for position in positions]
        self._end = entries_end + self._offset_format.size

    def compute_data_end(self) -> int:
        """Return the offset of the end of the directory, its values and its pixel data."""
        extents = [*self._read_pixel_extents(), *(entry.values for entry in self._entries)]
        return int(max(self._end, *(offset + length for offset, length in extents)))

    def filter_tags(self, tags: Container[int]) -> bytes:
        """Return the file with only its pixel data and `tags`.

        Every part keeps its offset, and any gaps are filled with zeros.
        """
        entries = [entry for entry in self._entries if entry.tag in tags]
        external_values = [
            entry.values for entry in entries if entry.values.length > self._offset_format.size
        ]
        extents = [_Extent(0, self._header_size), *external_values, *self._read_pixel_extents()]
        parts = [(extent.offset, self._read_extent(extent)) for extent in extents]

        directory = self._count_format.pack(len(entries))
        directory += b"".join(entry.raw for entry in entries)
        directory += self._offset_format.pack(0)  # No other directory follows.
        parts.append((self._start, directory))

        copy = bytearray(max(offset + len(data) for offset, data in parts if data))
        for offset, data in parts:
            copy[offset : offset + len(data)] = data
        return bytes(copy)

    def _read_extent(self, extent: _Extent) -> bytes:
        """Return the bytes of `extent`, clipped to the end of the file."""
        # A damaged file may state values that are too large to seek to or to allocate.
        file_size = self._file.seek(0, io.SEEK_END)
        self._file.seek(min(extent.offset, file_size))
        return self._file.read(min(extent.length, file_size))

    def _read_entry(self, position: int) -> _IfdEntry:
        raw = self._read_extent(_Extent(position, self._entry_format.size))
        tag, field_type, value_count, offset = self._entry_format.unpack(raw)
        value_size = TYPE_SIZES.get(field_type, 0)
        length = value_count * value_size
        if length <= self._offset_format.size:  # The values are inline, in the offset field.
            offset = position + self._entry_format.size - self._offset_format.size
        return _IfdEntry(tag, raw, value_size, _Extent(offset, length))

    def _read_unsigned_values(self, tag: int) -> list[int]:
        for entry in self._entries:
            if entry.tag == tag and entry.value_size:
                dtype = f"{self._byte_order}u{entry.value_size}"
                return list(np.frombuffer(self._read_extent(entry.values), dtype).tolist())
        return []

    def _read_pixel_extents(self) -> list[_Extent]:
        extents: list[_Extent] = []
        for offsets_tag, lengths_tag in PIXEL_DATA_TAGS:
            offsets = self._read_unsigned_values(offsets_tag)
            lengths = self._read_unsigned_values(lengths_tag)
            extents += map(_Extent, offsets, lengths, strict=False)
        return extents
