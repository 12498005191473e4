"""Tile palettes from given colours: assign tiles to a fixed set, or select it from a catalogue."""

import numpy as np

from ...image.palette import Palette
from ...image.source import StillImage
from ...jit.signature import Array
from ...palette.catalog import select_entries
from ...palette.distance import match_colors
from ...palette.histogram import build_unweighted_histogram
from ...palette.reserved import is_opaque

# The maximum number of alternations between selecting the palettes and assigning the tiles.
MAX_SELECTION_ITERATIONS = 8


class TileMatcher:
    """Measures the error of every tile under any palette, for one set of tiles."""

    def __init__(self, tiles: Array, distance: str | None) -> None:
        """Prepare to measure (n, height, width, 4) RGBA `tiles`, under `distance`."""
        self._tiles = tiles
        self._distance = distance
        words = np.ascontiguousarray(tiles).view(np.int32).reshape(len(tiles), -1)
        self._colors, self._color_indices = np.unique(words, return_inverse=True)

    def assign_tiles(self, palettes: list[Palette]) -> Array:
        """Return the index of the palette that gives each tile the least error."""
        return np.asarray(np.argmin([self._measure_tiles(entries) for entries in palettes], axis=0))

    def _measure_tiles(self, palette: Palette) -> Array:
        entries = Palette(filter(is_opaque, palette))
        if not entries:
            return np.full(len(self._tiles), np.inf)
        _, costs = match_colors(entries.words, self._colors, self._distance)
        costs[self._colors >> 24 == 0] = 0  # Every palette shows a transparent pixel alike.
        return np.asarray(costs[self._color_indices].sum(axis=1))

    def select_palettes(
        self, catalog: Palette, count: int, locked: Palette, assignment: Array
    ) -> tuple[list[Palette], Array]:
        """Return palettes of at most `count` entries of `catalog`, and each tile's palette index.

        `assignment` is the initial grouping of the tiles.
        """
        for _ in range(MAX_SELECTION_ITERATIONS):
            palettes = []
            for index in np.unique(assignment):
                pixels = np.concatenate(self._tiles[assignment == index])
                histogram = build_unweighted_histogram([StillImage(pixels)])
                palettes.append(select_entries(catalog, histogram, count, locked, self._distance))
            previous, assignment = assignment, self.assign_tiles(palettes)
            if np.array_equal(previous, assignment):
                break
        return palettes, assignment
