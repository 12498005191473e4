"""Measure a result against a quality target.

A target has three conditions. The SSIMULACRA2 score of the whole image must reach the quality.
Since an average hides small, severe artefacts, the local error must stay below a limit everywhere.
Neither detects a change of hue well, so the colour shifts have limits too.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..kernels.image.pixels import PackedImage
from .color_shift import ColorShiftMapper
from .local_error import LocalErrorMapper
from .ssimulacra2 import Ssimulacra2Scorer

# By quality: the maximum butteraugli distance anywhere in the image.
BUTTERAUGLI_LIMITS = {0: 40, 50: 9, 70: 5, 80: 3.5, 90: 2.2, 100: 0.6}
# The local error only estimates butteraugli, so it must stay below this fraction of the limit.
SAFETY_FACTOR = 0.84
# By quality: the maximum solid shift, in CIEDE2000. A tint may shift TINT_RATIO times as far.
SOLID_SHIFT_LIMITS: dict[int, float] = {0: 40, 50: 8, 70: 4, 80: 3, 90: 2, 100: 1}
TINT_RATIO = 2
# The shifts are exact but for the kernel's approximations, which this fraction of a limit covers.
SHIFT_SAFETY_FACTOR = 0.985


class QualityTarget(NamedTuple):
    """The three conditions that a result must meet."""

    score: float  # the minimum SSIMULACRA2 score
    max_local_error: float = math.inf
    max_color_error: float = math.inf  # see `ErrorMaps.color`

    @classmethod
    def from_quality(cls, quality: float) -> QualityTarget:
        """Return the conditions for a `quality` from 0 to 100."""
        return cls(
            quality,
            SAFETY_FACTOR * _interpolate_limit(BUTTERAUGLI_LIMITS, quality),
            SHIFT_SAFETY_FACTOR * _interpolate_limit(SOLID_SHIFT_LIMITS, quality),
        )

    @property
    def has_error_limits(self) -> bool:
        """Whether it limits the errors of cells, and not only the score."""
        return math.isfinite(self.max_local_error) or math.isfinite(self.max_color_error)


class ErrorMaps(NamedTuple):
    """The errors of one result, as planes of cells."""

    local: Array  # on butteraugli's scale, where 0 is no visible change
    solid: Array  # the solid shift, in CIEDE2000
    color: Array  # the larger of the solid shift and the tint shift / TINT_RATIO

    @classmethod
    def from_planes(cls, local_errors: Array, shifts: Array) -> ErrorMaps:
        """Return the maps for the planes of `LocalErrorMapper` and of `ColorShiftMapper`."""
        solid_shifts, tint_shifts = shifts
        return cls(local_errors, solid_shifts, np.maximum(solid_shifts, tint_shifts / TINT_RATIO))

    def find_failing_cells(self, target: QualityTarget) -> Array:
        """Return a mask of the cells that exceed a limit of `target`."""
        return (self.local > target.max_local_error) | (self.color > target.max_color_error)


class Measurement(NamedTuple):
    """The perceptual quality of one image, or the worst of several."""

    score: float  # on SSIMULACRA2's scale, where 100 is no visible change
    # The maximum of each of the `ErrorMaps`.
    max_local_error: float = 0
    max_solid_shift: float = 0
    max_color_error: float = 0
    maps: ErrorMaps | None = None  # None for several images

    @classmethod
    def from_maps(cls, score: float, maps: ErrorMaps) -> Measurement:
        """Return the measurement of one image."""
        local_error, solid_shift, color_error = (float(plane.max()) for plane in maps)
        return cls(score, local_error, solid_shift, color_error, maps)

    def has_reached(self, target: QualityTarget) -> bool:
        """Return whether all conditions of `target` hold."""
        return (
            self.score >= target.score
            and self.max_local_error <= target.max_local_error
            and self.max_color_error <= target.max_color_error
        )

    @property
    def quality(self) -> float:
        """The highest quality whose conditions all hold, or 0 if there is none."""
        return max(min(self._compute_qualities().values()), 0)

    @property
    def limiting_condition(self) -> str:
        """The name of the condition that determines `quality`."""
        qualities = self._compute_qualities()
        return min(qualities, key=qualities.__getitem__)

    def _compute_qualities(self) -> dict[str, float]:
        """Return the highest quality that each condition allows."""
        local_error = self.max_local_error / SAFETY_FACTOR
        color_error = self.max_color_error / SHIFT_SAFETY_FACTOR
        return {
            "score": self.score,
            "local error": _invert_limit(BUTTERAUGLI_LIMITS, local_error),
            "colour shift": _invert_limit(SOLID_SHIFT_LIMITS, color_error),
        }


# The measurement of a result in which no pixel has changed.
LOSSLESS = Measurement(score=100.0)


def merge_measurements(measurements: Iterable[Measurement]) -> Measurement:
    """Return the lowest score and the largest of each error, which may be of different images."""
    worst = LOSSLESS
    for measurement in measurements:
        worst = Measurement(
            min(worst.score, measurement.score),
            max(worst.max_local_error, measurement.max_local_error),
            max(worst.max_solid_shift, measurement.max_solid_shift),
            max(worst.max_color_error, measurement.max_color_error),
        )
    return worst


class QualityMeter:
    """Measures any number of results of one image, which it preprocesses only once."""

    def __init__(self, image: StillImage, weights: Array) -> None:
        """Prepare to measure against `image`, with its `weights` from `compute_error_weights`."""
        self._local_errors = LocalErrorMapper(image, weights)
        self._color_shifts = ColorShiftMapper(image)
        self.weights = weights
        self.scorer = Ssimulacra2Scorer(image)

    def map_errors(self, result: PackedImage) -> ErrorMaps:
        """Return the result's errors in every cell. `result` must not be modified afterwards."""
        return ErrorMaps.from_planes(
            self._local_errors.map_errors(result), self._color_shifts.map_shifts(result)
        )


def _interpolate_limit(limits: dict[int, float], quality: float) -> float:
    return float(np.interp(quality, list(limits), list(limits.values())))


def _invert_limit(limits: dict[int, float], error: float) -> float:
    """Return the quality whose limit is `error`."""
    return float(np.interp(error, list(limits.values())[::-1], list(limits)[::-1]))
