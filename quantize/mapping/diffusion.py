"""Dither by error diffusion, with the weights of Floyd and Steinberg or of Atkinson.

Each pixel takes its nearest entry and passes its error on to its neighbours. That keeps the average
colour accurate, but an error that grows too large makes specks and smears, so it is capped.
"""

import functools

import numpy as np

from ..image.palette import Palette
from ..image.source import StillImage
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import OPAQUE
from ..kernels.mapping import diffusion as kernels
from ..kernels.mapping.nearest import ExactColors
from ..options import DitherOptions
from .gamut import build_gamut_table
from .mixing import (
    SMALL_PALETTE_SIZE,
    MixingSettings,
    build_rgb_cube,
    build_threshold_pattern,
    compute_entry_light,
)
from .nearest import SearchPalette, remap_image

# The fraction of an error that each neighbour gets, from `kernels.RIGHT` to `kernels.TWO_BELOW`.
DIFFUSION_WEIGHTS = {
    "floyd-steinberg": (7 / 16, 0, 3 / 16, 5 / 16, 1 / 16, 0),
    "atkinson": (1 / 8,) * 6,
}
# Without gamut limiting, errors are capped at ERROR_CAP / ∛(entry count) levels to prevent specks.
ERROR_CAP = 100
# The number of rows above a band that are diffused and discarded, to hide the seam.
WARM_UP_ROWS = 3 * WIDTH
# The approximate number of pixels in each call of the kernels.
CHUNK_PIXELS = 2**16
# The area from which an opaque image looks up a large palette's entries in an inverse map.
INVERSE_MAP_MIN_PIXELS = 2**17

_NO_TABLE = np.empty(0, np.int32)


class ErrorDiffusion:
    """The tables for diffusing one image, shared by the threads that process its bands."""

    def __init__(
        self,
        image: StillImage,
        mixing: MixingSettings,
        exact: ExactColors,
        options: DitherOptions,
        jobs: int | None,
    ) -> None:
        palette = mixing.palette
        is_small = len(palette) <= SMALL_PALETTE_SIZE
        self.image = image
        self.exact = exact
        self.search_palette = SearchPalette(palette, image)
        # This pattern only chooses among the nodes of the gamut table.
        self.pattern = build_threshold_pattern("bayer", 1)

        self.gamut = _NO_TABLE
        if mixing.should_limit_gamut:
            self.gamut = build_gamut_table(palette, mixing.is_linear, mixing.should_compress_gamut)
        has_inverse_map = (
            image.pixel_count >= INVERSE_MAP_MIN_PIXELS and not is_small and not image.has_alpha
        )
        weights = _compute_weights(str(options.name), options.strength, mixing.is_linear)
        self.initial_state = kernels.DiffusionState(
            entries=compute_entry_light(palette, mixing.is_linear),
            weights=weights,
            carried=np.zeros((image.width + 2 * kernels.STRIP_LAG, 8), np.float32),
            inverse_map=_build_inverse_map(palette, jobs) if has_inverse_map else _NO_TABLE,
            max_error=_compute_max_error(mixing),
            alpha=image.has_alpha,
            is_linear=mixing.is_linear,
            is_small_palette=is_small,
            has_second_row=bool(weights[kernels.TWO_BELOW]),
            width=image.width,
        )

    def dither_rows(self, first: int, stop: int, out: Array) -> None:
        """Write the indices of rows `first` to `stop` to `out`, which has the image's shape."""
        raster = self.image.raster
        width = self.image.width
        state = self.initial_state._replace(carried=self.initial_state.carried.copy())
        palette_index = self.search_palette.create_index(allow_grid=len(state.inverse_map) == 0)
        # Errors carry over from one chunk to the next only if it is made of whole strips.
        chunk_rows = -(-CHUNK_PIXELS // (WIDTH * width)) * WIDTH
        targets = np.empty(chunk_rows * width + 2 * WIDTH, np.int32)

        def diffuse_chunk(top: int, rows: Array) -> None:
            kernels.prepare_targets(
                raster, self.exact, self.pattern, self.gamut, top, top + len(rows), targets
            )
            kernels.diffuse_errors(palette_index, state, targets, rows)

        if first > 0:
            state.carried[:, :3] = _generate_initial_errors(len(state.carried)) * state.max_error
            discarded = np.empty((WIDTH, width), np.uint8)
            for top in range(first - WARM_UP_ROWS, first, WIDTH):
                diffuse_chunk(top, discarded)
        for top in range(first, stop, chunk_rows):
            diffuse_chunk(top, out[top : min(top + chunk_rows, stop)])


def _compute_weights(method: str, strength: float, is_linear: bool) -> Array:
    """Return the fraction of a pixel's error that each of its six neighbours gets."""
    weights = np.array(DIFFUSION_WEIGHTS[method], np.float32)
    # Atkinson drops a quarter of the error, which in linear light would crush the shadows.
    total = weights.sum() if is_linear else 1
    weights *= strength / total
    return weights


@functools.lru_cache(4)  # Seeding the generator takes a tenth of the time for a photograph.
def _generate_initial_errors(count: int) -> Array:
    """Return a column of `count` random errors, as fractions of the maximum error.

    With zero errors, all pixels of a uniform row would reach their first dot together. The
    resulting stripes outlast the warm-up, and would mark the seam.
    """
    return np.random.RandomState(0).uniform(-0.5, 0.5, (count, 1))


@functools.lru_cache(8)
def _compute_max_error(mixing: MixingSettings) -> float:
    """Return the maximum error that a pixel may pass on in each channel, as light."""
    count = len(mixing.palette)
    if not mixing.should_limit_gamut:
        return float(round(ERROR_CAP / count ** (1 / 3)))
    entries = compute_entry_light(mixing.palette, mixing.is_linear)[:, :count]
    if count <= SMALL_PALETTE_SIZE:
        # A dark colour may need a rare dot of the brightest entry.
        return float(np.ptp(entries, axis=1).max())
    # Mixing neighbours needs no larger error than the gap between them, and a larger one makes
    # specks and smears.
    gaps = _find_longest_tree_edges(entries)
    return float(max(np.median(gaps), gaps.max() / 2))


def _find_longest_tree_edges(entries: Array) -> Array:
    """Return each entry's longest edge in a minimum spanning tree, built by Prim's algorithm.

    `entries` has shape (channels, count). An edge's length is the largest difference in a channel.
    """
    distances = np.abs(entries[:, :, None] - entries[:, None]).max(axis=0)
    count = len(distances)
    longest = np.zeros(count, np.float32)
    is_in_tree = np.arange(count) == 0
    distance_to_tree = distances[0].copy()
    nearest_in_tree = np.zeros(count, int)
    while not is_in_tree.all():
        entry = int(np.where(is_in_tree, np.inf, distance_to_tree).argmin())
        is_in_tree[entry] = True
        ends = [entry, nearest_in_tree[entry]]
        longest[ends] = np.maximum(longest[ends], distance_to_tree[entry])
        nearest_in_tree[distances[entry] < distance_to_tree] = entry
        distance_to_tree = np.minimum(distance_to_tree, distances[entry])
    return longest


@functools.lru_cache(4)
def _build_inverse_map(palette: Palette, jobs: int | None) -> Array:
    """Return the entry nearest to the centre of each cell, as `DiffusionState.inverse_map`.

    That is not always the nearest to a colour in the cell, but its error is passed on anyway.
    """
    indices = np.arange(len(palette), dtype=np.int32)
    colors_with_indices = (palette.words & ~OPAQUE) | (indices << 24)
    nearest = remap_image(build_rgb_cube(), palette, jobs).image.indices
    return np.asarray(colors_with_indices.take(nearest.ravel()))
