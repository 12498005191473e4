"""Estimate SSIMULACRA2 (Sneyers, 2022), the perceptual metric behind `quality`.

The metric compares two images in XYB at up to six scales. For each channel and scale it takes the
1-norm and the 4-norm of three error maps, and it turns a weighted sum of those terms into a score.
For speed, this estimate leaves out the terms of negligible weight. Every pixel is scored, however
large the image.
"""

import functools
import math
from typing import NamedTuple, override

import numpy as np

from ..image.source import StillImage, find_changed_rows, pack_pixels, strip_padding
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import PackedImage
from ..kernels.metrics import ssimulacra2 as kernels

# The metric's published weights, by position in its list of channel × scale × six terms.
WEIGHTS = {
    9: 1.104, 15: 1.842, 16: 11.44, 21: 1.879, 22: 10.95, 25: 0.968, 28: 0.998, 39: 7.467,
    41: 17.45, 45: 6.684, 47: 1.028, 48: 225.2, 51: 19.21, 54: 176.4, 57: 24.43, 58: 0.285,
    63: 34.78, 64: 44.84, 93: 8.827, 94: 23.19, 96: 95.11, 97: 0.986, 98: 0.983, 100: 171.3,
    101: 0.981,
}  # fmt: skip

MAX_SCALES = 6
# The metric needs sides of at least this many pixels, and halves a scale only if it has them.
MIN_SIDE = 8
# The shortest side, in pixels, of an image that has all the scales.
MIN_SIDE_FOR_ALL_SCALES = (MIN_SIDE - 1) * 2 ** (MAX_SCALES - 2) + 1

# The number of rows that make one row of the last scale.
ROW_ALIGNMENT = 2 ** (MAX_SCALES - 1)

# The grey levels over which an image with alpha is scored: 10% and 90% of white.
DARK_BACKGROUND = 25.5
LIGHT_BACKGROUND = 229.5


class _PyramidLayout(NamedTuple):
    """The arrangement of the pyramids of one image size, and the weights of their planes."""

    scales: Array  # see `kernels.Scales`
    size: int  # the number of values
    weights: Array  # (3, scales, 6)


def get_backgrounds(image: StillImage) -> tuple[float, ...]:
    """Return the grey levels to composite `image` over. An opaque image needs only one."""
    return (DARK_BACKGROUND, LIGHT_BACKGROUND) if image.has_alpha else (0,)


class Ssimulacra2Scorer:
    """Scores versions of one image, whose pyramids it builds only once."""

    def __init__(self, image: StillImage) -> None:
        self._original = _upscale_to_min_side(image.packed)
        self._layout = _plan_pyramid(self._original.width, self._original.height)
        self._all_rows = range(self._original.height)
        self._pyramids = {
            background: self._build_pyramid(self._original, background)
            for background in get_backgrounds(image)
        }

    def compute_score(self, image: PackedImage) -> float:
        """Return the score of `image`, to three decimals: 100 if it is unchanged, and else lower.

        With alpha, it is the lower of the scores over a dark and a light background.
        """
        distorted = _upscale_to_min_side(image)
        if np.array_equal(distorted.values, self._original.values):
            # The emulated rounding noise would otherwise lower the score of an unchanged image.
            return 100.0
        # This is the metric's fitted curve from the weighted sum to a score.
        loss = 0.95624 * self._compute_loss(distorted)
        loss = 2.32677 * loss - 0.0208845 * loss**2 + 6.2485e-5 * loss**3
        return round(float(100 - 10 * loss**0.62763), 3)

    def _compute_loss(self, distorted: PackedImage) -> float:
        """Return the largest weighted sum of the terms over any background."""
        row_sums = self._allocate_row_sums()
        return max(
            self._compare_rows(
                original, self._build_pyramid(distorted, background), self._all_rows, row_sums
            )
            for background, original in self._pyramids.items()
        )

    def _build_pyramid(self, image: PackedImage, background: float) -> Array:
        pyramid = np.empty(self._layout.size, np.float32)
        self._convert_rows(image, background, self._all_rows, pyramid)
        return pyramid

    def _convert_rows(self, image: PackedImage, background: float, rows: range, out: Array) -> None:
        kernels.build_pyramid(image, background, self._layout.scales, rows.start, rows.stop, out)

    def _compare_rows(self, first: Array, second: Array, rows: range, row_sums: Array) -> float:
        """Update `row_sums` for `rows` of two pyramids, and return the loss of all rows."""
        scales, _, weights = self._layout
        column_count = _compute_stride(self._original.width) + WIDTH
        moments = np.zeros((kernels.MOMENT_COUNT, column_count), np.float32)
        flat_counts = np.empty(column_count // WIDTH + 1, np.int32)
        return kernels.compare_pyramids(
            first, second, scales, weights, moments, flat_counts, rows.start, rows.stop, row_sums
        )

    def _allocate_row_sums(self) -> Array:
        return np.empty((3, len(self._layout.scales), len(self._all_rows), kernels.TERM_COUNT))


class FrameScorer(Ssimulacra2Scorer):
    """Scores the frames of an animation. Each costs only the rows that differ from the last."""

    def __init__(self, image: StillImage) -> None:
        super().__init__(image)
        self._distorted = self._original
        self._states = {
            background: (pyramid.copy(), self._allocate_row_sums())
            for background, pyramid in self._pyramids.items()
        }
        self._stale_rows = self._all_rows  # whose sums are out of date

    def replace_source(self, image: StillImage) -> None:
        """Score against `image` from now on. Its size and `has_alpha` must be unchanged."""
        original = _upscale_to_min_side(image.packed)
        if rows := self._mark_changed_rows(self._original, original):
            for background, pyramid in self._pyramids.items():
                self._convert_rows(original, background, rows, pyramid)
        self._original = original

    @override
    def _compute_loss(self, distorted: PackedImage) -> float:
        rows = self._mark_changed_rows(self._distorted, distorted)
        self._distorted = distorted
        losses = []
        for background, (pyramid, row_sums) in self._states.items():
            if rows:
                self._convert_rows(distorted, background, rows, pyramid)
            original = self._pyramids[background]
            losses.append(
                self._compare_rows(original, pyramid, self._stale_rows or range(1), row_sums)
            )
        self._stale_rows = range(0)
        return max(losses)

    def _mark_changed_rows(self, old: PackedImage, new: PackedImage) -> range:
        """Return the aligned range of rows in which two images differ, and mark it as stale."""
        rows = find_changed_rows(old, new, ROW_ALIGNMENT)
        if rows:
            stale = self._stale_rows or rows
            self._stale_rows = range(min(stale.start, rows.start), max(stale.stop, rows.stop))
        return rows


def _upscale_to_min_side(image: PackedImage) -> PackedImage:
    """Return the image, with its pixels repeated if a side is too short for the metric."""
    if min(image.height, image.width) >= MIN_SIDE:
        return image
    pixels = strip_padding(image)
    for axis, length in enumerate(pixels.shape):
        pixels = pixels.repeat(math.ceil(MIN_SIDE / length), axis)
    return pack_pixels(pixels[..., None].view(np.uint8))


@functools.lru_cache(64)
def _plan_pyramid(width: int, height: int) -> _PyramidLayout:
    """Return the layout for an image size, from the full size down."""
    stride = _compute_stride(width)
    # At full size only Y has weight. With fewer scales the weights shift, and some land on B.
    b_offset = 0 if min(height, width) >= MIN_SIDE_FOR_ALL_SCALES else height * stride
    scales = [[width, height, stride, 0, 0, b_offset]]
    size = b_offset + height * stride
    # The metric tests a scale's size before it halves it.
    while len(scales) < MAX_SCALES and min(height, width) >= MIN_SIDE:
        height, width, stride = (height + 1) // 2, (width + 1) // 2, _compute_stride(stride) // 2
        offsets = [size + channel * height * stride for channel in range(3)]
        scales.append([width, height, stride, *offsets])
        size += 3 * height * stride
    # As in the reference, the weights are used in order however many scales there are.
    shape = 3, len(scales), kernels.TERM_COUNT
    weights = np.array([WEIGHTS.get(position, 0.0) for position in range(math.prod(shape))])
    return _PyramidLayout(np.array(scales, np.int32), size, weights.reshape(shape))


def _compute_stride(width: int) -> int:
    return width + -width % kernels.BLOCK_WIDTH
