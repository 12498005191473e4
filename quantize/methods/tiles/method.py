"""Quantize an image in tiles that each use one of several palettes, optionally merging tiles."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ...errors import BadValueError
from ...image.indexed import IndexedFrames, IndexedImage
from ...image.palette import BLACK, TRANSPARENT_COLOR, Palette
from ...image.source import Animation, StillImage, to_rgba
from ...image.tiling import count_distinct_tiles, join_tiles, split_into_tiles
from ...jit.signature import Array
from ...mapping.images import map_image
from ...mapping.ramps import convert_to_grey
from ...options import TileOptions
from ...options.choices import LIGHTNESS, MAX_COLORS
from ...palette.binning import index_losslessly
from ...palette.design import PaletteDesign
from ...palette.reserved import get_reserved_colors, sort_palette
from ..base import Method, MethodSettings
from .alternation import TilePaletteOptimizer
from .collection import TileCollection
from .given import TileMatcher
from .merging import flip_tiles, merge_tiles
from .packing import pack_colors


class TilePalettes(Method):
    """Assigns each tile one of several palettes of `k` entries, stored consecutively."""

    has_fixed_layout = True

    def __init__(
        self, source: StillImage | Animation, settings: MethodSettings, tiles: TileOptions
    ) -> None:
        """Raise BadValueError if `k` leaves no visible colour."""
        assert tiles.size
        super().__init__(source, settings)
        self._tiles = tiles
        self._tile_size = tiles.size
        # The image that the palettes are designed for. All the frames of an animation share them.
        self._image = source.first_frame
        if isinstance(source, Animation):
            self._image = TileCollection.from_images(source.iter_images(), tiles.size).to_image()
        options = settings.palette
        self._is_given = bool(options.user_colors) and not options.needs_selection
        if options.transparent_index is None and self._image.has_alpha:
            given_indices = [i for i, color in enumerate(options.user_colors) if not color[3]]
            # Index 0 is the convention on consoles.
            index = given_indices[0] % options.k if self._is_given and given_indices else 0
            options = options._replace(transparent_index=index)
        self._options = options
        reserved = get_reserved_colors(options)
        self._locked = Palette(color for color in reserved if color != TRANSPARENT_COLOR)
        transparent_count = len(reserved) - len(self._locked)
        self._visible_count = options.k - transparent_count
        if not self._visible_count:
            raise BadValueError("k=1 leaves no entry beside the transparent one; raise k")

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> IndexedFrames:
        """Return the quantized image. `rd_lambda` and `weights` are ignored."""
        source = self.source
        if isinstance(source, StillImage):
            return IndexedFrames.from_still(self._quantize_frame(source, None), source.metadata)
        palettes, _ = self.design_palettes(self._image)

        def iter_frames() -> Iterator[tuple[IndexedImage, float]]:
            for frame, duration in source.iter_frames():
                yield self._quantize_frame(frame, palettes), duration

        return IndexedFrames(iter_frames, source.plays, source.first_frame.metadata)

    def design_palettes(self, image: StillImage) -> tuple[list[Palette], Array]:
        """Return every palette as its `k` entries, and each tile's palette index."""
        if self._is_given:
            palettes = self._split_given_palette()
            return palettes, self._create_matcher(image).assign_tiles(palettes)
        palettes, assignment = self._pack_palettes(image) or self._fit_palettes(image)
        if self._options.needs_selection:
            catalog = Palette.from_colors(self._options.user_colors)
            palettes, assignment = self._create_matcher(image).select_palettes(
                catalog, self._visible_count, self._locked, assignment
            )
        palettes += [self._get_unused_palette(palettes)] * (self._tiles.palettes - len(palettes))
        return [self._lay_out_palette(palette) for palette in palettes], assignment

    def _get_unused_palette(self, palettes: list[Palette]) -> Palette:
        """Return the colours for a palette that no tile needs. A catalogue may lack black."""
        return palettes[0] if self._options.user_colors else Palette()

    def _create_matcher(self, image: StillImage) -> TileMatcher:
        tiles = split_into_tiles(to_rgba(image.pixels), self._tile_size)
        return TileMatcher(tiles, self.settings.dither.distance)

    def _split_given_palette(self) -> list[Palette]:
        """Return the given entries as palettes of `k`, with any transparent index applied."""
        k = self._options.k
        given = Palette.from_colors(self._options.user_colors).pad_entries(self._tiles.palettes * k)
        colors = given.colors.reshape(-1, k, 4).copy()
        if self._options.transparent_index is not None:
            colors[:, self._options.transparent_index, 3] = 0
        return [Palette.from_colors(entries) for entries in colors]

    def _quantize_frame(self, image: StillImage, palettes: list[Palette] | None) -> IndexedImage:
        """Return `image` within the tile limit, in `palettes` or else in palettes of its own."""
        stored = None if palettes else self._reuse_stored_indices(image)
        indexed = stored or self._quantize_tiles(image, palettes)
        limit = self._tiles.max_tiles
        if limit and count_distinct_tiles(indexed.indices, self._options.k, self._tiles) > limit:
            return self._quantize_merged_tiles(image, palettes, limit)
        return indexed

    def _reuse_stored_indices(self, image: StillImage) -> IndexedImage | None:
        """Return the file's palette and indices if they satisfy the options, otherwise None.

        This preserves tiles with identical indices that are displayed with different palettes.
        """
        options = self._options
        if not image.stored or options.lock or options.needs_selection:
            return None
        palette, indices = image.stored.trim_palette()
        entry_count = self._tiles.palettes * options.k
        palette_indices = split_into_tiles(indices.astype(np.uint16) // options.k, self._tile_size)
        has_mixed_tile = np.ptp(palette_indices, axis=(1, 2)).any()
        if len(palette) > entry_count or has_mixed_tile:
            return None
        is_on_grid = set(palette.round_colors(options.bits)) == set(palette)
        if not is_on_grid:
            return None
        palette = palette.pad_entries(entry_count)
        if self._is_given and palette != tuple(chain(*self._split_given_palette())):
            return None
        index = options.transparent_index
        if index is not None and palette.colors[index :: options.k, 3].any():
            return None  # Some palette has a visible colour at the transparent index.
        return IndexedImage(palette, np.ascontiguousarray(indices))

    def _quantize_merged_tiles(
        self, image: StillImage, palettes: list[Palette] | None, max_tiles: int
    ) -> IndexedImage:
        """Return `image` quantized with at most `max_tiles` distinct tiles."""
        if self.settings.dither.distance == LIGHTNESS:  # Hues would waste tiles.
            image = convert_to_grey(image)
        tiles = split_into_tiles(to_rgba(image.pixels), self._tile_size)
        merged = merge_tiles(tiles, max_tiles, self._tiles.flips)
        pixels = join_tiles(merged.expand_tiles(merged.tileset), image.width)
        palette, indices = self._quantize_tiles(image.replace_pixels(pixels), palettes)
        # Dithering makes the copies of a tile differ, so all reuse the first copy's indices.
        copies = flip_tiles(split_into_tiles(indices, self._tile_size), merged.flips)
        labels, first_indices = np.unique(merged.labels, return_index=True)
        tileset = np.zeros(merged.tileset.shape[:3], np.uint8)
        tileset[labels] = copies[first_indices]
        return IndexedImage(palette, join_tiles(merged.expand_tiles(tileset), image.width))

    def _quantize_tiles(self, image: StillImage, palettes: list[Palette] | None) -> IndexedImage:
        """Return `image` with one of `palettes` per tile, or else with palettes of its own."""
        if palettes:
            assignment = self._create_matcher(image).assign_tiles(palettes)
        else:
            palettes, assignment = self.design_palettes(image)
        k = self._options.k
        tile_width, tile_height = self._tile_size
        indices = np.empty((len(assignment), tile_height, tile_width), np.uint8)
        for index in np.unique(assignment).tolist():
            # Dithering the whole image carries error across tile borders, which hides them.
            mapped = map_image(
                image, PaletteDesign(palettes[index]), self.settings.dither, self.settings.jobs
            )
            members = assignment == index
            indices[members] = (
                split_into_tiles(mapped.indices, self._tile_size)[members] + index * k
            )
        return IndexedImage(Palette(chain(*palettes)), join_tiles(indices, image.width))

    def _lay_out_palette(self, colors: Palette) -> Palette:
        """Return `k` entries: the reserved ones at their indices, `colors`, and then padding."""
        palette = sort_palette(
            colors.merge_colors(get_reserved_colors(self._options)), self._options
        )
        padding = next((color for color in reversed(palette) if color != TRANSPARENT_COLOR), BLACK)
        return Palette(palette + (padding,) * (self._options.k - len(palette)))

    def _pack_palettes(self, image: StillImage) -> tuple[list[Palette], Array] | None:
        """Return lossless palettes and each tile's palette index, or None if packing fails.

        The palettes exclude the reserved colours.
        """
        exact = index_losslessly(image, MAX_COLORS)
        if exact is None:
            return None
        # Colours that round to the same hardware colour are merged.
        on_grid = [Palette([color]).round_colors(self._options.bits)[0] for color in exact.palette]
        reserved = {TRANSPARENT_COLOR, *self._locked}
        colors = Palette(color for color in dict.fromkeys(on_grid) if color not in reserved)
        tiles = split_into_tiles(exact.indices, self._tile_size)
        uses_entry = np.zeros((len(tiles), len(exact.palette)), np.float32)
        np.put_along_axis(uses_entry, tiles.reshape(len(tiles), -1), 1, axis=1)
        entry_to_color = np.equal.outer(on_grid, colors.words)
        tile_colors = (uses_entry @ entry_to_color) > 0
        capacity = self._visible_count - len(self._locked)
        packed = pack_colors(tile_colors, self._tiles.palettes, capacity, self._options.seed)
        if packed is None:
            return None
        missing_counts = tile_colors.astype(np.float32) @ ~packed.T  # (tiles, palettes)
        return [colors.select_entries(has_color) for has_color in packed], missing_counts.argmin(
            axis=1
        )

    def _fit_palettes(self, image: StillImage) -> tuple[list[Palette], Array]:
        """Return least-squares palettes, and each tile's palette index."""
        tiles = split_into_tiles(to_rgba(image.pixels), self._tile_size)
        optimizer = TilePaletteOptimizer(
            tiles.reshape(len(tiles), -1, 4),
            self._locked.colors[:, :3],
            self._visible_count,
            self._options.bits,
            self.settings.jobs,
        )
        palettes, assignment = optimizer.optimize_palettes(
            self._tiles.palettes, self.settings.effort, self._options.seed
        )
        return [Palette.from_colors(colors) for colors in palettes], assignment
