"""Collect the distinct tiles of many images in bounded memory, to design one set of palettes."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...image.source import StillImage, to_rgba
from ...image.tiling import split_into_tiles

# The approximate maximum pixel count of the tiles that are kept: 8,192 tiles of 8 × 8 pixels.
MAX_PIXELS = 2**19


class TileCollection(NamedTuple):
    """Distinct tiles of one size. Beyond MAX_PIXELS, it holds a sample of them."""

    size: tuple[int, int]
    tiles: frozenset[bytes] = frozenset()  # as RGBA levels
    has_alpha: bool = False  # whether any tile has transparency, even one outside the sample

    @classmethod
    def from_images(cls, images: Iterable[StillImage], size: tuple[int, int]) -> TileCollection:
        """Return the tiles of `images`, each of which must be a whole number of tiles."""
        collection = cls(size)
        for image in images:
            tiles = split_into_tiles(to_rgba(image.pixels), size)
            distinct = frozenset(tile.tobytes() for tile in tiles)
            collection = collection.merge_tiles(cls(size, distinct, image.has_alpha))
        return collection

    def merge_tiles(self, other: TileCollection) -> TileCollection:
        """Return the tiles of both collections."""
        width, height = self.size
        max_count = MAX_PIXELS // (width * height) + 1
        tiles = self.tiles | other.tiles
        if len(tiles) > max_count:
            tiles = frozenset(_sort_by_checksum(tiles)[:max_count])
        return TileCollection(self.size, tiles, self.has_alpha or other.has_alpha)

    def to_image(self) -> StillImage:
        """Return the tiles as an image that is one tile wide."""
        width, height = self.size
        tiles = _sort_by_checksum(self.tiles)
        if self.has_alpha:
            tiles.append(bytes(4 * width * height))
        return StillImage(np.frombuffer(b"".join(tiles), np.uint8).reshape(-1, width, 4).copy())


def _sort_by_checksum(tiles: Iterable[bytes]) -> list[bytes]:
    """Return the tiles in a pseudo-random order, which does not depend on that of the images."""
    return sorted(tiles, key=lambda tile: (zlib.crc32(tile), tile))
