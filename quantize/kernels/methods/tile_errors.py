"""Measure the squared error of each tile of an image under a small palette."""

from typing import Annotated

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Singles, requires
from ...jit.simd import WIDTH, load, minimum, reduce_sum, splat


@kernel
@requires("pixels % 16 == 0")
def measure_tile_errors(
    tiles: Annotated[Singles, "count 4 pixels"],
    colors: Annotated[Singles, "_ 3"],
    out: Annotated[Singles, "count"],
) -> None:
    """Sum, for each tile, the weighted squared distances of its pixels from their nearest colours.

    Args:
        tiles: Read. For each tile, planes of red, green, blue and weight.
        colors: Read. The palette.
        out: Written. The error of each tile.
    """
    for tile in range(len(tiles)):
        total = splat(np.float32(0), WIDTH)
        for offset in range(0, tiles.shape[2], WIDTH):
            red = load(tiles, (tile, 0, offset), WIDTH)
            green = load(tiles, (tile, 1, offset), WIDTH)
            blue = load(tiles, (tile, 2, offset), WIDTH)
            min_distance = splat(np.float32(np.inf), WIDTH)
            for entry in range(len(colors)):
                red_diff = red - colors[entry, 0]
                green_diff = green - colors[entry, 1]
                blue_diff = blue - colors[entry, 2]
                distance = red_diff * red_diff + green_diff * green_diff + blue_diff * blue_diff
                min_distance = minimum(min_distance, distance)
            total += min_distance * load(tiles, (tile, 3, offset), WIDTH)
        out[tile] = reduce_sum(total)
