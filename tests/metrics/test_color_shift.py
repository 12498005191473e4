"""The solid shift and the tint shift agree with scikit-image's CIEDE2000."""

import numpy as np
import pytest
from support import compute_reference_shifts, make_noise, measure_quality

from quantize.image.source import StillImage, composite_over
from quantize.jit import loader
from quantize.metrics.color_shift import ColorShiftMapper
from quantize.metrics.quality import Measurement, QualityTarget


def compute_shifts(source, result):
    maps = ColorShiftMapper(StillImage(source)).map_shifts(StillImage(result).packed)
    return maps.max(axis=(1, 2))


def perturb_pixels(pixels, seed):
    """Return the pixels with noise, and a random change of the mean colour."""
    rng = np.random.default_rng(seed)
    change = rng.integers(-14, 15, pixels.shape[2]) + rng.integers(-6, 7, pixels.shape)
    return (pixels + change).clip(0, 255).astype(np.uint8)


def test_shift_of_flat_color_is_its_ciede2000_difference():
    for seed, rgb in enumerate(
        [*make_noise(300, 3), *np.arange(0, 256, 15, np.uint8).repeat(3).reshape(-1, 3)]
    ):
        source = np.tile(rgb, (8, 8, 1))
        result = np.tile(perturb_pixels(source, seed)[0, 0], (8, 8, 1))
        expected, _ = compute_reference_shifts(source, result)
        assert compute_shifts(source, result)[0] == pytest.approx(expected, rel=0.01, abs=0.02)


@pytest.mark.parametrize("should_check_bounds", [False, True])
@pytest.mark.parametrize("shape", [(9, 11), (33, 49), (70, 130)])
@pytest.mark.parametrize("block_shape", [(1, 1), (2, 8), (8, 2), (5, 5), (4, 7)])
def test_shifts_match_reference(monkeypatch, shape, block_shape, should_check_bounds):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    blocks = make_noise(*shape, 3).repeat(block_shape[0], axis=0).repeat(block_shape[1], axis=1)
    source = np.ascontiguousarray(blocks[: shape[0], : shape[1]])
    result = perturb_pixels(source, 1)
    expected = compute_reference_shifts(source, result)
    assert compute_shifts(source, result) == pytest.approx(expected, rel=0.015, abs=0.02)


def test_shift_is_found_at_every_tile_offset():
    for offset in range(64):
        source = make_noise(80, 80, 3, seed=offset)
        bar = np.s_[offset + 4 : offset + 6, offset + 4 : offset + 12]
        source[bar] = 0, 176, 255
        result = source.copy()
        result[bar] = 87, 173, 250
        expected, _ = compute_reference_shifts(source[bar], result[bar])
        assert compute_shifts(source, result)[0] == pytest.approx(expected, rel=0.01)


def test_shift_with_alpha_is_that_of_the_worse_background():
    source = make_noise(5, 5, 4).repeat(6, axis=0).repeat(6, axis=1)
    result = perturb_pixels(source, 2)
    expected = [
        compute_reference_shifts(composite_over(source, level), composite_over(result, level))
        for level in (26, 230)
    ]
    assert compute_shifts(source, result) == pytest.approx(np.max(expected, axis=0), rel=0.015)


def test_unchanged_image_has_no_shift(photo):
    assert measure_quality(photo, photo).max_color_error == 0


@pytest.mark.parametrize(
    ("measurement", "condition"),
    [
        (Measurement(79, 1, 1, 1), "score"),
        (Measurement(90, 3, 1, 1), "local error"),
        (Measurement(90, 1, 3, 3), "colour shift"),
    ],
)
def test_each_condition_can_limit_the_quality(measurement, condition):
    assert measurement.limiting_condition == condition
    assert not measurement.has_reached(QualityTarget.from_quality(80))
    assert measurement.has_reached(QualityTarget.from_quality(measurement.quality - 0.01))
    assert measurement.quality > 78
