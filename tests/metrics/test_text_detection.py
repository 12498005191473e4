"""Text detection separates text from photographs and gradients, and measures its contrast."""

import numpy as np
import pytest
from support import make_noise

from quantize.image.source import StillImage
from quantize.kernels.metrics.text_detection import measure_strokes
from quantize.metrics.masking import allocate_cell_plane
from quantize.metrics.text_detection import detect_text

LUMA = np.array([0.3, 0.6, 0.1])


def get_neighbors(pixels, offset, axis):
    """Return each pixel's neighbour at an offset, or the nearest pixel if that lies outside."""
    return pixels.take(np.arange(pixels.shape[axis]) + offset, axis, mode="clip")


def reduce_cells(values, padding, combine):
    """Return one value for each cell of 4 × 4 pixels."""
    padded = np.pad(values, [(0, -side % 4) for side in values.shape], constant_values=padding)
    return combine(padded.reshape(len(padded) // 4, 4, -1, 4), axis=(1, 3))


def compute_expected_strokes(pixels):
    """Return what `measure_strokes` writes, for an opaque image."""
    pixels = pixels.astype(float)
    in_run = np.zeros(pixels.shape[:2], bool)
    contrast = np.zeros(pixels.shape[:2])
    ridge = np.zeros(pixels.shape[:2])
    for axis in (0, 1):
        run = np.array([get_neighbors(pixels, offset, axis) for offset in range(-3, 4)])
        in_run |= (run == pixels).all(axis=(0, 3))
        steps = np.array([pixels - get_neighbors(pixels, offset, axis) for offset in (-2, 2)])
        contrast = np.maximum(contrast, abs(steps.mean(axis=0)) @ LUMA)
        luma_steps = steps @ LUMA
        ridge = np.maximum(ridge, abs(luma_steps).min(axis=0) * (luma_steps.prod(axis=0) > 0))
    lines = reduce_cells(np.where(in_run & (ridge >= 5), ridge, np.inf), np.inf, np.min)
    run_fractions = reduce_cells(in_run * 1.0, 0, np.mean)
    return run_fractions, reduce_cells(contrast, 0, np.max), np.nan_to_num(lines, posinf=0)


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (21, 5), (37, 51)])
def test_stroke_kernel_matches_numpy(shape):
    height, width = shape
    pixels = make_noise(height, width, 3)
    pixels[::5] = make_noise(height, 1, 3, seed=1)[::5]
    pixels[:, ::19] = make_noise(1, width, 3, seed=2)[:, ::19]
    packed = StillImage(pixels).packed
    planes = [allocate_cell_plane(packed) for _ in range(3)]
    measure_strokes(packed, *planes)
    for plane, expected in zip(planes, compute_expected_strokes(pixels), strict=True):
        np.testing.assert_allclose(plane[:, : expected.shape[1]], expected, atol=1e-2)


def test_faint_line_is_detected_beside_strong_line():
    pixels = np.full((16, 32, 3), 200, np.uint8)
    pixels[4] = 0
    pixels[7] = 192
    text_map = detect_text(StillImage(pixels))
    np.testing.assert_allclose(text_map.strokes[1], 200, atol=1e-2)
    np.testing.assert_allclose(text_map.lines[1], 8, atol=1e-2)


def test_line_next_to_image_edge_is_detected():
    pixels = np.full((16, 32, 3), 200, np.uint8)
    pixels[1] = 190
    for image in (pixels, pixels.swapaxes(0, 1).copy()):
        assert detect_text(StillImage(image)).lines[0, 0] == pytest.approx(10, abs=1e-2)


def test_noise_and_gradients_are_not_text():
    gradient = np.broadcast_to(np.arange(0, 256, 2, np.uint8)[None, :, None], (32, 128, 3))
    for pixels in (make_noise(32, 128, 3), gradient.copy()):
        assert not detect_text(StillImage(pixels)).strokes.any()


@pytest.mark.parametrize(
    ("color", "is_pale"),
    [
        ((150, 150, 150), False),
        ((150, 150, 190), True),
        ((190, 150, 150), True),
        ((255, 0, 0), False),
    ],
)
def test_only_pale_colors_are_tints(color, is_pale):
    pixels = np.full((18, 37, 3), 255, np.uint8)
    pixels[::3] = color
    assert detect_text(StillImage(pixels)).tints[2, 4] == is_pale


def test_text_with_ringing_is_detected_in_screen_content():
    pixels = np.full((64, 96, 3), 40, np.uint8)
    pixels[16:48, 16:48] += make_noise(32, 32, 3) // 64
    pixels[30, 28:36] = 200 + make_noise(8, 3) // 64
    assert detect_text(StillImage(pixels)).strokes[7, 7:9].all()
    assert not detect_text(StillImage(pixels[16:48, 16:48].copy())).strokes.any()


def test_texture_with_transparent_surroundings_is_not_text():
    pixels = np.zeros((64, 96, 4), np.uint8)
    pixels[16:48, 16:48, :3] = make_noise(32, 32, 3)
    pixels[16:48, 16:48, 3] = 255
    interior = np.s_[6:10, 6:10]
    assert not detect_text(StillImage(pixels)).strokes[interior].any()
    # Opaque surroundings with the same runs are classified as a screen.
    assert detect_text(StillImage(pixels[..., :3].copy())).strokes[interior].all()


def test_yellow_on_dark_blue_is_tint_despite_near_grey_mean():
    pixels = np.full((20, 37, 3), (30, 30, 46), np.uint8)
    pixels[::4] = 249, 229, 192
    assert detect_text(StillImage(pixels)).tints[2, 4]


def test_line_beside_transparency_is_detected():
    # The line is lighter than both of its sides only over a dark background.
    pixels = np.full((32, 64, 4), (50, 50, 50, 255), np.uint8)
    pixels[:8] = 0
    pixels[8, :, :3] = 70
    assert detect_text(StillImage(pixels)).lines[2] == pytest.approx(20)
