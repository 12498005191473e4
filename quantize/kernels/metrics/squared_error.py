"""Sum the squared error between an image and its quantized form."""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Bytes, Flag, Ints, inline, requires
from ...jit.simd import WIDTH, Lanes, convert, gather, load, reduce_sum, splat
from ..image.pixels import (
    TRANSPARENCY_SCALE,
    Channels,
    Row,
    composite_over_grey,
    extract_channel,
    load_pixels,
)


@inline
def _compute_squared_distances(first: Lanes, second: Lanes, alpha: int) -> Lanes:
    """Return the squared distances between packed colours, in squared levels."""
    distances = splat(np.float32(0), WIDTH)
    if alpha:
        difference = (extract_channel(first, 3) - extract_channel(second, 3)) * TRANSPARENCY_SCALE
        distances = difference * difference
    for index in range(3):
        if alpha:
            difference = composite_over_grey(first, index) - composite_over_grey(second, index)
        else:
            difference = extract_channel(first, index) - extract_channel(second, index)
        distances += difference * difference
    return distances


@kernel
@requires("1 <= entries <= 256", "count % 16 == 0", "count <= size // channels")
def sum_squared_errors(
    row: Row,
    channels: Channels,
    alpha: Flag,
    colors: Annotated[Ints, "entries"],
    indices: Annotated[Bytes, "count"],
) -> float:
    """Return the sum of the squared errors of the first `count` pixels, in squared levels.

    Args:
        row: (1, pixels × channels), read. The original image.
        channels: The number of bytes in a pixel.
        alpha: Whether any pixel or palette entry is not opaque.
        colors: (entries,), read. The packed palette.
        indices: (count,), read. Each pixel's palette index.
    """
    sums = splat(0.0, WIDTH)
    for x in range(0, len(indices), WIDTH):
        original = load_pixels(row, 0, x, channels)
        quantized = gather(colors, convert(load(indices, x, WIDTH), np.int32), np.int32)
        sums += convert(_compute_squared_distances(original, quantized, alpha), np.float64)
    return float(reduce_sum(sums))
