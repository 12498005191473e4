"""Lossy LZ77: choose indices of low distortion that deflate can store as long matches.

This module sets up the rate R and the match search, and `kernels/methods/lossy_lz77.py` runs the
search. The result is indices, with the chosen matches as hints for the PNG encoder.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...image.indexed import NO_MATCHES, IndexedImage
from ...image.palette import Palette
from ...image.source import StillImage
from ...jit.signature import Array
from ...jit.simd import WIDTH, allocate_aligned
from ...kernels.formats.matches import DEFLATE_MAX_MATCH, WINDOW_SIZE
from ...kernels.methods import lossy_lz77 as kernels
from ...kernels.methods.distortion import DistortionModel
from ...kernels.methods.match_search import BUCKET_BITS
from ...mapping.nearest import SearchPalette, build_exact_table, remap_image
from ...options.tuning import Tuning
from ...palette.design import PaletteDesign
from ...utils.threads import run_parallel, split_into_bands
from .distortion import MAX_BANDED_LAMBDA, compute_quadratic_penalty, reset_row_state


class _MatchSearch(NamedTuple):
    """The extent of the match search."""

    nearby_group_count: int  # groups of 16 distances into the rows above
    hash_key_count: int  # the number of `HASH_KEYS` used to find similar earlier positions


MATCH_SEARCHES = {
    "fast": _MatchSearch(1, 0),
    "normal": _MatchSearch(2, 2),
    "best": _MatchSearch(24, 5),
}
# For each hash key: the number of pixels that it covers, and its relative colour quantization step.
HASH_KEYS = (3, 1), (7, 2.5), (2, 1), (5, 3.2), (12, 4)
# The maximum offset of a nearby match: in rows upwards, and in groups of 16 pixels to either side.
MAX_NEARBY_ROWS = 32
MAX_NEARBY_COLUMN_GROUPS = 4
# When offsets are ranked, this horizontal distance is equivalent to one row.
PIXELS_PER_ROW = 4
# Above this group count, the search also tries to repeat the last few pixels as a pattern.
PATTERN_GROUP_THRESHOLD = 4
# An image with more pixels than this is split into bands, which are processed in parallel.
MIN_BANDED_PIXELS = 2**18
# The approximate total pixel count of the rows from which literal frequencies are estimated.
LITERAL_SAMPLE_PIXELS = 2**15
# Added to every entry's count, so that an entry absent from the sample has a finite cost.
LITERAL_PRIOR = 4
# Prevents specks in shadows: the maximum alpha distortion that a match may add, divided by λ.
ALPHA_ERROR_LIMIT = 12


class LossyParse(NamedTuple):
    """An indexed image, and the matches that its indices were chosen for."""

    image: IndexedImage
    matches: Array = NO_MATCHES  # as `IndexedFrames.match_hints`


def choose_indices(
    image: StillImage,
    design: PaletteDesign,
    model: DistortionModel,
    rd_lambda: float,
    effort: str,
    tuning: Tuning,
    jobs: int | None,
) -> LossyParse:
    """Return the indices that minimise D + λR. If `rd_lambda` is 0, no matches are searched."""
    indices = np.empty((image.height, image.width), np.uint8)
    rates = _build_rate_model(image, design, rd_lambda, MATCH_SEARCHES[effort], tuning)
    search_palette = SearchPalette(design.palette, image, model.axes)
    exact_colors = build_exact_table(design.palette, design.flat_colors)
    matches_by_band = {}

    def fill_band(rows: tuple[int, int]) -> None:
        band = _allocate_band(image.width, len(rates.hash_keys), *rows)
        match_count = kernels.choose_indices(
            image.packed,
            search_palette.create_index(),
            exact_colors,
            reset_row_state(model),
            rates,
            band,
            indices.ravel(),
        )
        matches_by_band[rows] = band.matches[:match_count]

    is_banded = image.pixel_count > MIN_BANDED_PIXELS and rd_lambda <= MAX_BANDED_LAMBDA
    bands = split_into_bands(image.height, image.pixel_count, is_banded)
    run_parallel(fill_band, bands, jobs)
    matches = np.concatenate([matches_by_band[rows] for rows in bands])
    return LossyParse(IndexedImage(design.palette, indices), matches)


def find_background(indexed: IndexedImage) -> Palette:
    """Return the majority colour of the left and right edges, or no colour without a majority.

    PNG starts each row with a zero byte. With this colour as entry 0, that byte continues a run.
    """
    edges = indexed.indices[:, [0, -1]]
    counts = np.bincount(edges.ravel())
    background = int(counts.argmax())
    return Palette([indexed.palette[background]] if 2 * counts[background] >= edges.size else [])


def allocate_buckets(key_count: int) -> Array:
    """Return the empty hash tables of a match search with `key_count` keys."""
    buckets = allocate_aligned(key_count * WIDTH << BUCKET_BITS, np.int32)
    buckets.fill(0)
    return np.reshape(buckets, (key_count, 2**BUCKET_BITS, WIDTH))


def _allocate_band(width: int, key_count: int, first_row: int, stop_row: int) -> kernels.Lz77Band:
    """Return the kernel's initial state for rows `first_row` to `stop_row`, exclusive."""
    pixel_count = (stop_row - first_row) * width
    return kernels.Lz77Band(
        history=np.zeros((2, pixel_count + 2 * kernels.HISTORY_MARGIN), np.int32),
        buckets=allocate_buckets(key_count),
        hashes=np.empty((key_count + 1, width + 3 * WIDTH), np.int32),
        matches=np.empty((pixel_count // kernels.MIN_LOSSY_MATCH, 3), np.int32),
        first_row=first_row,
        stop_row=stop_row,
    )


def _build_rate_model(
    image: StillImage, design: PaletteDesign, rd_lambda: float, search: _MatchSearch, tuning: Tuning
) -> kernels.RateModel:
    """Return the costs (λ × bits) of literals and matches, and the candidate distances."""
    nearby = _list_nearby_distances(image.width, search.nearby_group_count)
    keys = HASH_KEYS[: search.hash_key_count]
    if not rd_lambda:
        nearby = nearby[:0]
        keys = ()
    # At a larger λ, less similar pixels can form a match that lowers D + λR.
    hash_keys = [
        (pixels, 1 / (coarseness * tuning.hash_step * (rd_lambda + 1) ** 0.5))
        for pixels, coarseness in keys
    ]
    literal_bits = _estimate_literal_bits(image, design.palette, tuning)
    return kernels.RateModel(
        literal_costs=(literal_bits * rd_lambda).astype(np.float32),
        length_costs=_compute_length_costs(rd_lambda, tuning),
        nearby=nearby,
        hash_keys=np.array(hash_keys, np.float32).reshape(-1, 2),
        match_cost=tuning.match_bits * rd_lambda,
        distance_cost=tuning.distance_bits * rd_lambda,
        quadratic_penalty=compute_quadratic_penalty(rd_lambda, design, tuning),
        alpha_error_limit=ALPHA_ERROR_LIMIT * rd_lambda,
    )


def _estimate_literal_bits(image: StillImage, palette: Palette, tuning: Tuning) -> Array:
    """Return the estimated bits of each entry as a literal. Rare entries take more."""
    sampled_rows = image.pixels[:: image.pixel_count // LITERAL_SAMPLE_PIXELS + 1]
    indices = remap_image(image.replace_pixels(sampled_rows), palette, 1).image.indices
    # An index equal to its predecessor is part of a run, and is never coded as a literal.
    literals = indices[:, 1:][indices[:, 1:] != indices[:, :-1]]
    counts = np.bincount(literals, minlength=len(palette)) + LITERAL_PRIOR
    # Rounding keeps the last bits of the logarithm, which differ between CPUs, out of the result.
    information = np.log2(counts.sum() / counts).round(2)
    return np.asarray(information * tuning.rarity_bits + tuning.literal_bits)


def _compute_length_costs(rd_lambda: float, tuning: Tuning) -> Array:
    """Return `RateModel.length_costs`: 1 / length, and the length code's cost per pixel."""
    lengths, doublings_past_16 = _tabulate_lengths()
    per_pixel = doublings_past_16 * tuning.length_bits * rd_lambda / lengths
    per_pixel[: kernels.MIN_LOSSY_MATCH] = np.inf
    return np.array([1 / lengths, per_pixel], np.float32)


@functools.cache
def _tabulate_lengths() -> tuple[Array, Array]:
    """Return each match length, with 1 for 0, and its number of doublings past 16."""
    lengths = np.arange(DEFLATE_MAX_MATCH + 2.0).clip(1)
    return lengths, np.maximum(np.frexp(lengths)[1] - 4.0, 0)


@functools.lru_cache(64)
def _list_nearby_distances(width: int, group_count: int) -> Array:
    """Return `RateModel.nearby`, the groups of candidate distances, most likely first.

    These are the `group_count` nearest 16-pixel spans of the rows above, and one group of runs.
    """
    rows_up = range(1, MAX_NEARBY_ROWS + 1)
    groups_left = range(-MAX_NEARBY_COLUMN_GROUPS, MAX_NEARBY_COLUMN_GROUPS + 1)
    offsets = [(up, WIDTH * left) for up in rows_up for left in groups_left]
    offsets.sort(key=lambda offset: offset[0] + abs(offset[1]) / PIXELS_PER_ROW)
    furthest = [up * width + left + WIDTH // 2 for up, left in offsets[:group_count]]
    above = [
        (distance, kernels.COPY_MATCH) for distance in furthest if WIDTH <= distance <= WINDOW_SIZE
    ]
    same_row = [(WIDTH, kernels.RUN_MATCH)]
    if group_count > PATTERN_GROUP_THRESHOLD:
        same_row.append((WIDTH + 1, kernels.COPY_MATCH))
    return np.array([*above[:1], *same_row, *above[1:]], np.int32)
