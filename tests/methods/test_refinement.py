"""A quality search refines a screenshot's few high-error cells instead of running a new trial."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import make_noise, measure_quality

import quantize
from quantize.image.indexed import IndexedImage
from quantize.image.palette import Palette
from quantize.image.source import StillImage
from quantize.jit import loader
from quantize.methods.rate_distortion.method import RateDistortion
from quantize.methods.rate_distortion.refinement import refine_cells
from quantize.metrics.masking import allocate_cell_plane
from quantize.options import PaletteOptions
from quantize.options.tuning import DEFAULT_TUNING

WHITE = 255, 255, 255
PINK = 255, 200, 200


@pytest.fixture
def dialog(photo):
    """A page of text, with three small icons."""
    page = Image.new("RGB", (640, 400), "#f0f0f0")
    draw = ImageDraw.Draw(page)
    for line in range(22):
        draw.text((40, 18 * line), f"{line} pack my box with five dozen jugs " * 3, "#222")
    for index in range(3):
        page.paste(Image.fromarray(photo[100 * index :][:20, 200:220]), (8, 100 * index))
    return np.array(page)


@pytest.fixture
def trial_lambdas(monkeypatch):
    """The λ of every trial that is made."""
    lambdas = []
    run = RateDistortion.quantize_source

    def record_lambda(method, rd_lambda, weights):
        lambdas.append(rd_lambda)
        return run(method, rd_lambda, weights)

    monkeypatch.setattr(RateDistortion, "quantize_source", record_lambda)
    return lambdas


def refine_white_image(pixels, cells, k=256):
    """Return an all-white result for `pixels`, after refining the cells at index `cells`."""
    image = StillImage(pixels)
    weights = np.zeros_like(allocate_cell_plane(image.packed))
    weights[cells] = 1
    white = IndexedImage(Palette.from_colors([WHITE]), np.zeros(pixels.shape[:2], np.uint8))
    return refine_cells(image, white, weights, 0.02, PaletteOptions(k=k), DEFAULT_TUNING)


def test_screenshot_needs_one_trial(dialog, trial_lambdas):
    result = quantize.quantize(dialog, quality=80)
    assert len(trial_lambdas) == 1
    assert measure_quality(dialog, result.to_array()).max_local_error <= 0.84 * 3.5


def test_lower_quality_does_not_increase_screenshot_size(dialog):
    sizes = [len(quantize.quantize(dialog, quality=quality).to_bytes()) for quality in (50, 70)]
    assert sizes[0] <= 1.01 * sizes[1]


@pytest.mark.parametrize("should_check_bounds", [False, True])
@pytest.mark.parametrize("shape", [(9, 10), (21, 50), (16, 64)])
def test_refinement_changes_only_selected_cells(monkeypatch, shape, should_check_bounds):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    pixels = make_noise(*shape, 3) // 2
    last_row, last_column = ((length - 1) // 4 for length in shape)
    shown = refine_white_image(pixels, (last_row, last_column)).to_pixels()
    corner = np.s_[4 * last_row :, 4 * last_column :]
    assert np.abs(shown[corner] - pixels[corner].astype(int)).max() <= 8
    shown[corner] = WHITE
    assert (shown == WHITE).all()


def test_line_extending_beyond_refined_cells_stays_one_color():
    pixels = np.full((40, 90, 3), WHITE, np.uint8)
    pixels[18] = PINK
    np.testing.assert_array_equal(refine_white_image(pixels, np.s_[3:6, 3:6]).to_pixels(), pixels)


def test_refined_palette_has_at_most_k_entries():
    assert len(refine_white_image(make_noise(16, 16, 3), np.s_[:4, :4], k=5).palette) == 5


def test_cells_near_local_error_limit_are_refined(dialog):
    # The local error is only an estimate, so a result needs a margin below the limit.
    results = (quantize.quantize(dialog, quality=quality) for quality in (70, 80))
    errors = [measure_quality(dialog, result.to_array()).max_local_error for result in results]
    assert np.divide(errors, [0.84 * 5, 0.84 * 3.5]).max() < 0.85


def test_full_palette_merges_its_cheapest_entry_to_make_room():
    colors = [WHITE, (0, 0, 0), (100, 100, 100), (102, 100, 100)]
    indices = np.zeros((16, 64), np.uint8)
    indices[10:] = 1 + np.arange(64) % 3
    indices[10:, 8:16] = 2
    indexed = IndexedImage(Palette.from_colors(colors), indices)
    pixels = indexed.to_pixels()
    pixels[:4, :4] = 255, 0, 0
    image = StillImage(pixels)
    weights = np.zeros_like(allocate_cell_plane(image.packed))
    weights[0, 0] = 1
    refined = refine_cells(image, indexed, weights, 1, PaletteOptions(k=4), DEFAULT_TUNING)
    pixels[indices == 3] = colors[2]
    np.testing.assert_array_equal(refined.to_pixels(), pixels)


def test_merge_keeps_last_opaque_entry():
    pixels = np.full((8, 8, 4), (30, 30, 200, 128), np.uint8)
    pixels[0, 0] = 0
    pixels[-1, -1] = 0, 99, 0, 255
    palette = Palette.from_colors([(0, 0, 0, 0), (0, 99, 0, 255)])
    indexed = IndexedImage(palette, (pixels[..., 3] > 0).astype(np.uint8))
    image = StillImage(pixels)
    weights = np.zeros_like(allocate_cell_plane(image.packed))
    weights[:2, :2] = 1
    refined = refine_cells(image, indexed, weights, 1, PaletteOptions(k=2), DEFAULT_TUNING)
    assert refined.to_pixels()[-1, -1, 3] == 255
