"""Read the numeric variables of MATLAB's .mat files, versions 5 to 7.

SciPy's reader is not used, because it crashes the process on some damaged files, and because it
inflates a variable before it reports its size.

After its header, a file is a sequence of data elements. A variable is an element, possibly
compressed, that contains four subelements: flags, shape, name and values.
"""

import contextlib
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from ...image.source import StillImage
from ...jit.signature import Array
from ..arrays import read_array
from ..header import (
    DecodeRequest,
    Header,
    NotAnImageError,
    make_damaged_error,
    make_unsupported_error,
)

HEADER_BYTES = 128
# The byte order for `struct` and NumPy, by the last two bytes of the header.
BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
# An element starts with a tag, which states its data type and its size.
TAG_BYTES = 8
# The data types of the elements that hold a variable.
MATRIX_TYPE = 14
COMPRESSED_TYPE = 15
# The dtype of an element's values, by its data type. It may be narrower than the variable's class.
ELEMENT_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
# The dtype of a variable, by the class in the low byte of its flags. No other class is numeric.
CLASS_DTYPES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 6))
COMPLEX_FLAG = 0x800
# Length of the prefix of a compressed variable that is inflated to read flags, shape and name.
DESCRIPTION_BYTES = 1024
MAX_VALUE_BYTES = 8
# Minimum width and height for a uint8 matrix to count as a grey image.
MIN_GREY_SIDE = 5


class MatVariable(NamedTuple):
    """A real numeric array, with a NumPy `dtype` code such as "f8". `read_values` loads it."""

    shape: tuple[int, ...]
    dtype: str
    read_values: Callable[[], Array]


class _Element(NamedTuple):
    """A data element: the data type from its tag, and its bytes without tag or padding."""

    data_type: int
    data: memoryview


_MISSING_ELEMENT = _Element(0, memoryview(b""))


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of the image in a .mat file, which must hold exactly one."""
    images = [
        variable for variable in read_mat_variables(file.read()).values() if _is_image(variable)
    ]
    if len(images) != 1:
        found = f"{len(images)} images instead of one" if images else "no H x W x 3 image"
        raise NotAnImageError(f"it contains {found}")
    (image,) = images
    height, width = image.shape[:2]

    def decode(request: DecodeRequest) -> StillImage:
        values = image.read_values()
        # The bird image of the k-means exercise stores levels from 0 to 255 as doubles.
        is_above_unit_range = values.dtype.kind == "f" and values.max() > 1
        if is_above_unit_range and np.isin(values, range(256)).all():
            values = values.astype(np.uint8)
        return read_array(values, max_pixels, copy=False)

    return Header("mat", width, height, False, decode)


def read_mat_variables(data: bytes) -> dict[str, MatVariable]:
    """Return the real numeric variables of a .mat file by name, with their values still unread."""
    if data.startswith(b"MATLAB 7.3"):
        raise make_unsupported_error(".mat", "version 7.3", "save it with -v7")
    byte_order = BYTE_ORDERS.get(data[HEADER_BYTES - 2 : HEADER_BYTES])
    if byte_order is None:
        raise make_damaged_error(".mat", "its header is truncated or malformed")
    by_name = {}
    with _translate_errors():
        for element in _iter_elements(memoryview(data)[HEADER_BYTES:], byte_order):
            name, variable = _parse_variable(element, byte_order)
            if name and variable is not None:
                by_name[name] = variable
    return by_name


def _is_image(variable: MatVariable) -> bool:
    shape = variable.shape
    if len(shape) == 3:
        return shape[2] in (3, 4)
    return len(shape) == 2 and variable.dtype == "u1" and min(shape) >= MIN_GREY_SIDE


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (struct.error, zlib.error, ValueError, KeyError, OverflowError) as error:
        raise make_damaged_error(".mat", "a variable is truncated or malformed") from error


def _iter_elements(data: memoryview, byte_order: str) -> Iterator[_Element]:
    while len(data):
        data_type, size = struct.unpack_from(byte_order + "2I", data)
        start = TAG_BYTES
        if data_type > 0xFFFF:
            # A small element has its size and its type in four bytes, and its data in the rest.
            size, data_type = divmod(data_type, 2**16)
            start = 4
        end = start + size
        yield _Element(data_type, data[start:end])
        padding = 0 if data_type == COMPRESSED_TYPE else -end % 8
        data = data[end + padding :]


def _iter_subelements(element: _Element, byte_order: str, max_bytes: int) -> Iterator[_Element]:
    """Iterate over the subelements of a variable, inflating at most `max_bytes`."""
    if element.data_type != COMPRESSED_TYPE:
        return _iter_elements(element.data, byte_order)
    matrix = zlib.decompressobj().decompress(element.data, max_bytes)
    return _iter_elements(memoryview(matrix)[TAG_BYTES:], byte_order)


def _parse_variable(element: _Element, byte_order: str) -> tuple[str, MatVariable | None]:
    """Return a variable's name and description, or ("", None) unless it is real and numeric."""
    if element.data_type not in (MATRIX_TYPE, COMPRESSED_TYPE):
        raise ValueError(element.data_type)
    description = _iter_subelements(element, byte_order, DESCRIPTION_BYTES)
    (flags,) = struct.unpack_from(byte_order + "I", next(description, _MISSING_ELEMENT).data)
    dtype = CLASS_DTYPES.get(flags & 0xFF)
    if dtype is None or flags & COMPLEX_FLAG:
        return "", None
    dimensions = next(description, _MISSING_ELEMENT).data
    name = next(description, _MISSING_ELEMENT).data
    shape = tuple(np.frombuffer(dimensions, byte_order + "u4").tolist())

    def read_values() -> Array:
        # The limit keeps a file from inflating to much more than its stated shape needs.
        max_bytes = 2 * DESCRIPTION_BYTES + MAX_VALUE_BYTES * math.prod(shape)
        with _translate_errors():
            _flags, _shape, _name, stored = _iter_subelements(element, byte_order, max_bytes)
            column_major = np.frombuffer(stored.data, byte_order + ELEMENT_DTYPES[stored.data_type])
            return column_major.reshape(shape[::-1]).T.astype(dtype)

    return bytes(name).decode("latin-1"), MatVariable(shape, dtype, read_values)
