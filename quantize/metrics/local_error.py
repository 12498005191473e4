"""Map the local error of a result, to find visible artefacts that an average would hide.

This estimates the map of butteraugli (Alakuijala, 2016) from XYB errors at several scales. For
nine images in ten, the maximum local error is within a fifth of butteraugli's.
"""

import numpy as np

from ..image.source import StillImage
from ..image.spaces import build_perceptual_axes
from ..jit.signature import Array
from ..kernels.image.pixels import PackedImage
from ..kernels.metrics import local_error as kernels
from .masking import apply_box_blur
from .ssimulacra2 import get_backgrounds

AXES = build_perceptual_axes(red_green=10, blue_yellow=1, darkness=0.01)
# The upper limit on masking weights. A smooth cell's weight is about 1.
MAX_MASKING_WEIGHT = 1.15


class LocalErrorMapper:
    """Maps the local errors of a series of results. Each costs only what differs from the last."""

    def __init__(self, image: StillImage, weights: Array) -> None:
        """Prepare to measure against `image`, whose masking weights are `weights`."""
        self._image = self._previous = image.packed
        backgrounds = np.array(get_backgrounds(image), np.float32)
        planes_shape = len(backgrounds), kernels.ERROR_PLANE_COUNT, *weights.shape
        self._state = kernels.LocalErrorState(
            axes=AXES,
            backgrounds=backgrounds,
            visibility=_compute_visibility(weights),
            planes=np.zeros(planes_shape, np.float32),
            blurred=np.empty((kernels.NEIGHBORHOOD_PLANE + 1, *weights.shape), np.float32),
            lines=np.empty((2, weights.shape[1] + 2), np.float32),
        )

    def replace_source(self, image: StillImage, weights: Array, previous: PackedImage) -> None:
        """Measure against `image` from now on, whose size and `has_alpha` must be unchanged.

        `previous` replaces the last result, and must equal no pixel where the source has changed.
        """
        self._image = image.packed
        self._previous = previous
        self._state = self._state._replace(visibility=_compute_visibility(weights))

    def map_errors(self, shown: PackedImage) -> Array:
        """Return the local error in each cell. The caller must not modify `shown` afterwards."""
        errors = np.zeros_like(self._state.visibility)
        kernels.map_local_errors(self._image, shown, self._previous, self._state, errors)
        self._previous = shown
        return errors


def _compute_visibility(weights: Array) -> Array:
    return np.square(apply_box_blur(np.minimum(weights, MAX_MASKING_WEIGHT)))
