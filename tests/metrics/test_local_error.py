"""The response of the metrics to local distortion, and the estimate of butteraugli's maximum."""

import numpy as np
import pytest
from support import DATA, IMAGES, make_cutout, make_noise, measure_quality, read_with_pillow

from quantize.formats.read import read_image
from quantize.metrics.masking import compute_error_weights
from quantize.metrics.quality import QualityMeter
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer


def add_spot(pixels, change):
    """Return the pixels with `change` added to a square of 16 × 16."""
    changed = pixels.astype(int)
    changed[60:76, 60:76] += change
    return changed.clip(0, 255).astype(np.uint8)


def add_noise(pixels):
    """Return the pixels with each channel changed at random by -4 to 3 levels."""
    change = make_noise(*pixels.shape).astype(int) // 32 - 4
    return (pixels + change).clip(0, 255).astype(np.uint8)


SOURCES = {
    "photo": lambda: read_with_pillow(IMAGES / "chelsea.png", "RGB"),
    "text": lambda: read_with_pillow(DATA / "coloured-text.png", "RGB"),
    "flat": lambda: np.full((128, 128, 3), 200, np.uint8),
}


DISTORTIONS = {
    "steps": lambda pixels: pixels // 16 * 16 + 7,
    "noise": add_noise,
    "dark spot": lambda pixels: add_spot(pixels, -12),
    "tinted spot": lambda pixels: add_spot(pixels, (-12, 0, 0)),
}


# The maxima that butteraugli_main of libjxl 0.11 gives, in the order of DISTORTIONS.
BUTTERAUGLI_MAXIMA = {
    "photo": (6.01, 1.82, 7.88, 2.94),
    "text": (11.1, 2.09, 6.36, 1.83),
    "flat": (1.72, 2.27, 15.38, 6.33),
}


def test_local_error_approximates_butteraugli():
    ratios = []
    for name, make_source in SOURCES.items():
        source = make_source()
        assert measure_quality(source, source).max_local_error == 0
        for distort, reference in zip(DISTORTIONS.values(), BUTTERAUGLI_MAXIMA[name], strict=True):
            ratios.append(measure_quality(source, distort(source)).max_local_error / reference)
    # The estimate was fitted to quantized images. For other distortions it is mostly too high.
    assert min(ratios) > 0.84
    assert max(ratios) < 1.7
    assert np.median(ratios) == pytest.approx(1.13, abs=0.08)


def test_alpha_error_is_measured_over_worst_background():
    for level in (0, 255):
        source = np.full((128, 128, 4), (level, level, level, 255), np.uint8)
        source[0, 0] = 0
        translucent = add_spot(source, (0, 0, 0, -40))
        assert measure_quality(source, translucent).max_local_error > 10
        assert measure_quality(source, translucent).score < 80


def test_score_is_independent_of_distortion_position():
    page = np.full((1792, 2048, 3), 120, np.uint8)
    scorer = Ssimulacra2Scorer(read_image(page))
    scores = []
    for top, left in [(64, 64), (64, 1856), (832, 320), (1088, 1408), (1600, 64), (1600, 1856)]:
        distorted = page.copy()
        distorted[top : top + 64, left : left + 64] = make_noise(64, 64, 3)
        scores.append(scorer.compute_score(read_image(distorted).packed))
    assert max(scores) < 70
    assert np.ptp(scores) < 2


def test_shadow_banding_beside_window_edge_is_not_masked():
    source = np.zeros((128, 128, 4), np.uint8)
    source[..., 3] = np.linspace(230, 30, 128)[:, None]
    source[:65] = 40, 40, 40, 255
    source[63] = 85, 85, 85, 255
    source[64] = 0, 0, 0, 255
    banded = source.copy()
    banded[65:68, :, 3] -= 10
    butteraugli_max = 4.16  # From libjxl's program, over the light background.
    estimate = measure_quality(source, banded).max_local_error
    assert estimate == pytest.approx(butteraugli_max, rel=0.1)


@pytest.mark.parametrize("has_alpha", [False, True])
def test_updated_error_maps_equal_those_measured_from_scratch(photo, has_alpha):
    source = make_cutout(photo) if has_alpha else photo
    image = read_image(source)
    meter = QualityMeter(image, compute_error_weights(image))
    rng = np.random.default_rng(0)
    shown = add_noise(source)
    for step in range(12):
        top, left = rng.integers(source.shape[:2])
        region = np.s_[top : top + 1 + 7 * step, left : left + 1 + 9 * step]
        shown = shown.copy()
        shown[region] = source[region] if step % 2 else source[region] // 2
        expected = measure_quality(source, shown).maps
        np.testing.assert_array_equal(meter.map_errors(read_image(shown).packed), expected)
    assert not np.any(meter.map_errors(image.packed))
