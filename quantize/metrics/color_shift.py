"""Map the colour shifts of a result, which the score and the local error hardly detect.

A *solid shift* is the CIEDE2000 change in the mean of a small window that had one colour, such as
part of a bar or a frame. A *tint shift* is that of any 7 × 7 square without its lightness, and
detects white text that turns green.
"""

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import PackedImage
from ..kernels.metrics import color_shift as kernels
from .masking import allocate_cell_plane
from .ssimulacra2 import get_backgrounds


class ColorShiftMapper:
    """Maps the colour shifts of a series of results. Each costs only what differs from the last."""

    def __init__(self, image: StillImage) -> None:
        self._image = self._previous = image.packed
        # A screen shows whole levels, on which it depends whether a window has one colour.
        self._backgrounds = np.ceil(get_backgrounds(image), dtype=np.float32)
        self._shifts = np.zeros((2, *allocate_cell_plane(image.packed).shape), np.float32)
        height, width = kernels.BUFFER_HEIGHT, kernels.BUFFER_WIDTH
        self._tile = kernels.TileBuffers(
            words=np.zeros((2, height + 1, width + WIDTH), np.int32),
            linear=np.empty((6, height, width), np.float32),
            column_means=np.empty((6, 1, width), np.float32),
        )

    def replace_source(self, image: StillImage, previous: PackedImage) -> None:
        """Measure against `image` from now on, as in `LocalErrorMapper.replace_source`."""
        self._image = image.packed
        self._previous = previous

    def map_shifts(self, shown: PackedImage) -> Array:
        """Return two planes of cells: the largest solid shift, and the largest tint shift.

        The caller must not modify `shown` afterwards.
        """
        kernels.measure_color_shifts(
            self._image, shown, self._previous, self._tile, self._backgrounds, self._shifts
        )
        self._previous = shown
        return self._shifts.copy()
