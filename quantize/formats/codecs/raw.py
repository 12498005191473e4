"""Write pixels as packed bits for a display device, without a header or a palette.

The leftmost pixel is in the high bits, and each row is padded to a whole byte.
"""

import numpy as np

from ...errors import BadValueError
from ...image.indexed import IndexedFrames, compute_index_bits, select_bit_depth
from ..catalog import EncoderSettings
from .packing import pack_indices


def compute_layout(color_count: int, settings: EncoderSettings) -> tuple[int, int]:
    """Return the smallest (plane count, bits per pixel in a plane) for all possible pixel values.

    The values are `settings.codes`, if set. Otherwise they are the indices of a palette of
    `color_count` entries, or of `settings.min_color_count` entries if that is larger.
    """
    index_count = max(color_count, settings.min_color_count)
    value_count = max(settings.codes) + 1 if settings.codes else index_count
    if settings.is_planar:
        return max(compute_index_bits(value_count), 1), 1
    return 1, select_bit_depth(value_count)


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return the packed pixels of the first frame. Bit planes start with the lowest bit."""
    palette, indices = indexed.first_frame
    if 0 < len(settings.codes) < len(palette):
        raise BadValueError("there is no code for transparent pixels; add --background")
    plane_count, depth = compute_layout(len(palette), settings)
    values = np.array(settings.codes, np.uint8).take(indices) if settings.codes else indices
    planes = [(values >> bit) & 1 for bit in range(plane_count)] if settings.is_planar else [values]
    return b"".join(pack_indices(plane, depth).tobytes() for plane in planes)
