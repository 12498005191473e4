"""Error diffusion and ordered dithering: correct tones, without artefacts."""

import numpy as np
import pytest
from support import DITHERS, make_noise, record_band_boundaries

import quantize
from quantize.mapping import dither

# The fraction of a pixel's error that goes to each neighbour, by (rows down, columns to the right).
DIFFUSION_WEIGHTS = {
    "floyd-steinberg": {(0, 1): 7 / 16, (1, -1): 3 / 16, (1, 0): 5 / 16, (1, 1): 1 / 16},
    "atkinson": dict.fromkeys([(0, 1), (0, 2), (1, -1), (1, 0), (1, 1), (2, 0)], 1 / 8),
}


@pytest.mark.parametrize("name", DIFFUSION_WEIGHTS)
def test_error_diffusion_matches_reference_implementation(name):
    levels = make_noise(37, 23)
    grey = levels // 2 * 2 + 1
    grey[levels > 252] -= 2  # All levels are now odd, and none is pure black or white.
    padded = np.pad(grey.astype(float), 2)
    expected = np.zeros(grey.shape)
    for y, x in np.ndindex(grey.shape):
        level = padded[y + 2, x + 2]
        expected[y, x] = 1 if level >= 127.5 else 0
        error = level - 255 * expected[y, x]
        for (down, right), weight in DIFFUSION_WEIGHTS[name].items():
            padded[y + 2 + down, x + 2 + right] += weight * error
    result = quantize.quantize(grey, palette="bw", dither=name, dither_space="srgb")
    np.testing.assert_array_equal(result.indices, expected)


@pytest.mark.parametrize("name", DITHERS)
def test_black_and_white_dither_preserves_luminance(name):
    def measure_white_fraction(color, **options):
        pixels = np.full((128, 128, 3), color, np.uint8)
        return quantize.quantize(pixels, palette="bw", dither=name, **options).indices.mean()

    for color, luminance in [(64, 0.051), (128, 0.216), (200, 0.578), ((255, 0, 0), 0.213)]:
        assert measure_white_fraction(color) == pytest.approx(luminance, abs=0.015)
    assert measure_white_fraction(128, dither_space="srgb") == pytest.approx(0.5, abs=0.015)
    assert measure_white_fraction(100, dither_strength=0) == 0


@pytest.mark.parametrize("name", DITHERS)
@pytest.mark.parametrize("k", [8, 64])
def test_dither_reduces_gradient_banding(name, k):
    row = np.linspace((40, 90, 200), (230, 200, 160), 1200).astype(np.uint8)
    ramp = np.tile(row, (32, 1, 1))

    def measure_column_error(**options):
        """Return the mean squared error of the column averages, away from both ends."""
        errors = quantize.quantize(ramp, k, **options).to_array() - ramp.astype(float)
        return np.square(errors.mean(axis=0)[100:-100]).mean()

    assert measure_column_error(dither=name) < 0.5 * measure_column_error()


@pytest.mark.parametrize("name", DITHERS)
def test_out_of_gamut_error_does_not_spread(name):
    pixels = np.full((120, 120, 3), 128, np.uint8)
    pixels[:60, :60] = (0, 255, 255)
    indices = quantize.quantize(pixels, palette="282828,c8c8c8,a02020", dither=name).indices
    expected_density = (indices[90:] == 1).mean()
    for adjacent in (indices[60:64, :60], indices[:60, 60:64]):
        assert (adjacent == 1).mean() == pytest.approx(expected_density, abs=0.08)


@pytest.mark.parametrize("name", DIFFUSION_WEIGHTS)
@pytest.mark.parametrize("level", [40, 60])
def test_diffusion_leaves_no_stripes_at_band_seam(monkeypatch, name, level):
    seams = record_band_boundaries(monkeypatch, dither)
    grey = level + make_noise(600, 800) // 32
    dots = quantize.quantize(grey, palette="bw", dither=name).indices
    (seam,) = seams
    row_density = dots.mean(axis=1) / dots.mean()
    assert row_density[seam - 2 : seam + 12].min() > 0.4
    assert row_density[seam - 2 : seam + 12].max() < 1.7
