"""Measurements that are updated from frame to frame, compared with new ones."""

import numpy as np
import pytest
from support import measure_image

from quantize.image.source import StillImage, pack_pixels
from quantize.metrics.frames import FrameMeter
from quantize.metrics.masking import compute_error_weights


def paint_rectangle(pixels, rng, low, high):
    """Return a copy of `pixels` with noise from `low` to `high` added to a random rectangle."""
    top, left = (rng.integers(length) for length in pixels.shape[:2])
    painted = pixels.astype(int)
    area = painted[top : top + rng.integers(1, 40), left : left + rng.integers(1, 40), :3]
    area += rng.integers(low, high, area.shape)
    return painted.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(12))
def test_updated_measurement_equals_new_measurement(photo, seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(3, 200, 2) + (seed % 2) * 60
    source = np.dstack([photo[:height, :width], np.full((height, width), 255, np.uint8)])
    source[: height // 2, width // 3 :, :3] = 240  # A flat area, which the kernels skip.
    result = source & 0xFC | 3
    meter = FrameMeter()
    for step in range(10):
        if rng.random() < 0.8:
            source = paint_rectangle(source, rng, -60, 60)
        if rng.random() < 0.8:
            result = paint_rectangle(result, rng, -9, 9)
        if step == 6 and seed % 3 == 0:
            source = source.copy()
            source[0, 0] = 0
        image = StillImage(source)
        weights = compute_error_weights(image)
        meter.set_source(image, weights)
        actual = meter.measure_result(pack_pixels(result), None)
        expected = measure_image(image, pack_pixels(result))
        assert actual.score == expected.score
        np.testing.assert_array_equal(actual.maps, expected.maps)
