"""Split an image into console tiles, and reassemble it."""

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..options import TileOptions

# Identity, horizontal flip, vertical flip and both. Each is its own inverse.
FLIPS = (
    np.s_[:, :, :],
    np.s_[:, :, ::-1],
    np.s_[:, ::-1, :],
    np.s_[:, ::-1, ::-1],
)


def split_into_tiles(pixels: Array, size: tuple[int, int]) -> Array:
    """Return (H, W, …) values as (tiles, tile height, tile width, …), in row-major order."""
    height, width, *trailing_shape = pixels.shape
    tile_width, tile_height = size
    if width % tile_width or height % tile_height:
        valid_size = f"{width + -width % tile_width}x{height + -height % tile_height}"
        raise BadValueError(
            f"image size {width} x {height} is not a whole number of {tile_width} x {tile_height} "
            f"tiles; use --fill {valid_size} or --pad {valid_size}"
        )
    grid = pixels.reshape(height // tile_height, tile_height, -1, tile_width, *trailing_shape)
    return grid.swapaxes(1, 2).reshape(-1, tile_height, tile_width, *trailing_shape)


def join_tiles(tiles: Array, width: int) -> Array:
    """Return `tiles` as an (H, `width`, …) image. This is the inverse of `split_into_tiles`."""
    _, tile_height, tile_width, *trailing_shape = tiles.shape
    grid = tiles.reshape(-1, width // tile_width, tile_height, tile_width, *trailing_shape)
    return np.ascontiguousarray(grid.swapaxes(1, 2).reshape(-1, width, *trailing_shape))


def count_distinct_tiles(indices: Array, k: int, options: TileOptions) -> int:
    """Return the number of distinct tiles to store, ignoring each tile's choice of palette."""
    assert options.size
    tiles = split_into_tiles(indices.astype(np.uint16) % k, options.size)
    variants = [tiles[flip] for flip in (FLIPS if options.flips else FLIPS[:1])]
    return len({min(tile.tobytes() for tile in flips) for flips in zip(*variants, strict=True)})
