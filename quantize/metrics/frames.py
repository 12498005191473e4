"""Measure the frames of an animation in order, each only where it differs from the last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..kernels.image.pixels import PackedImage
from ..utils.threads import map_parallel
from .color_shift import ColorShiftMapper
from .local_error import LocalErrorMapper
from .quality import ErrorMaps, Measurement
from .ssimulacra2 import FrameScorer

# A packed value that equals no pixel, because every transparent pixel is 0.
INVALID_PIXEL = np.int32(1)


class FrameMeter:
    """Gives the same measurements as a new `QualityMeter` for each frame."""

    def __init__(self) -> None:
        self._source: StillImage | None = None

    def _reset_state(self, image: StillImage, weights: Array) -> None:
        self._source = image
        self._result = image.packed
        self._scorer = FrameScorer(image)
        self._local_errors = LocalErrorMapper(image, weights)
        self._color_shifts = ColorShiftMapper(image)

    def set_source(self, image: StillImage, weights: Array) -> None:
        """Measure against `image` from now on, with its `weights` from `compute_error_weights`.

        It must have the size of any previous source.
        """
        if self._source is None or image.has_alpha != self._source.has_alpha:
            self._reset_state(image, weights)
            return
        values = self._result.values.copy()
        values[image.packed.values != self._source.packed.values] = INVALID_PIXEL
        self._result = self._result._replace(values=values)
        self._source = image
        self._scorer.replace_source(image)
        self._local_errors.replace_source(image, weights, self._result)
        self._color_shifts.replace_source(image, self._result)

    def measure_result(self, result: PackedImage, jobs: int | None) -> Measurement:
        """Return the measurement of `result`, which must not be modified afterwards."""
        self._result = result
        metrics: tuple[Callable[[PackedImage], Any], ...] = (
            self._color_shifts.map_shifts,
            self._scorer.compute_score,
            self._local_errors.map_errors,
        )
        shifts, score, local_errors = map_parallel(lambda metric: metric(result), metrics, jobs)
        return Measurement.from_maps(score, ErrorMaps.from_planes(local_errors, shifts))
