"""What a quality target requires: a score, a local error and colour shifts, in every frame."""

import numpy as np
import pytest
from support import (
    DATA,
    IMAGES,
    compute_reference_shifts,
    make_cutout,
    make_noise,
    measure_quality,
    read_with_pillow,
)

import quantize
from quantize.search import quality as quality_search
from quantize.search import target as targets


@pytest.mark.parametrize(("quality", "limit"), [(70, 5), (80, 3.5), (90, 2.2)])
@pytest.mark.parametrize("format_name", ["png", "gif"])
def test_quality_bounds_local_error(quality, limit, format_name):
    page = np.full((400, 600, 3), 255, np.uint8)
    page[:200, :400] = read_with_pillow(DATA / "coloured-text.png", "RGB")
    page[300:348, 500:548] = read_with_pillow(IMAGES / "chelsea.png", "RGB")[100:148, 150:198]
    result = quantize.quantize(page, quality=quality, format=format_name)
    assert result.reached
    assert measure_quality(page, result.to_array()).max_local_error <= 0.84 * limit


@pytest.mark.parametrize("target", [{"quality": 60}, {"max_size": 15_000}], ids=str)
@pytest.mark.parametrize("has_alpha", [False, True])
def test_animation_reports_lowest_frame_score(bird, target, has_alpha):
    frames = [np.full_like(bird, 90), bird, np.full_like(bird, 160)]
    if has_alpha:
        frames = [make_cutout(frame) for frame in frames]
    result = quantize.quantize(frames, **target)
    scores = [measure_quality(*pair).score for pair in zip(frames, result.to_array(), strict=True)]
    assert scores[1] < min(scores[0], scores[2]) - 3
    assert result.score == pytest.approx(scores[1], abs=0.01)


def test_unreachable_quality_in_one_frame_is_flagged(bird):
    frames = [np.full_like(bird, 90), bird, np.full_like(bird, 160)]
    assert not quantize.quantize(frames, 8, quality=80, format="gif").reached


def test_large_local_error_in_one_frame_is_flagged(bird):
    page = np.full((256, 256, 3), 255, np.uint8)
    marked = page.copy()
    marked[100:104, 100:104] = (255, 0, 0)
    marked[100:104, 150:154] = (0, 0, 255)
    result = quantize.quantize([page, marked, page], 2, quality=30)
    assert result.score > 30
    assert not result.reached


def test_lossy_result_is_never_larger_than_exact_result():
    for seed in range(12):
        palette = make_noise(40, 3, seed=seed)
        indices = make_noise(12, 12, seed=seed) % 40
        pixels = palette[indices].repeat(3, axis=0).repeat(3, axis=1)
        exact = quantize.quantize(pixels, quality=100)
        result = quantize.quantize(pixels, quality=97)
        assert len(result.to_bytes()) < len(exact.to_bytes()) or result.score == 100


def test_quality_range_falls_back_to_its_minimum(monkeypatch, bird):
    searched_qualities = []
    search_quality = targets.search_quality

    def record_quality(method, target, allow_early_stop):
        searched_qualities.append(target.score)
        return search_quality(method, target, allow_early_stop)

    monkeypatch.setattr(targets, "search_quality", record_quality)
    assert not quantize.quantize(bird, 4, quality=(80, 99)).reached
    assert searched_qualities == [99, 80]


def draw_thin_bars():
    """Return a page of text with thin bars, whose colours are near those of larger shapes."""
    page = np.full((300, 400, 3), 255, np.uint8)
    page[:200] = read_with_pillow(DATA / "coloured-text.png", "RGB")
    for index, rgb in enumerate([(0, 176, 255), (255, 40, 0), (120, 220, 0), (60, 60, 70)]):
        left = 100 * index
        page[220:230, left + 10 : left + 12] = rgb
        page[240:290, left : left + 90] = np.abs(np.subtract(rgb, (70, 6, 20)))
    return page


@pytest.mark.parametrize(("quality", "limit"), [(70, 4), (80, 3), (90, 2)])
@pytest.mark.parametrize("format_name", ["png", "gif"])
def test_quality_bounds_color_shifts(quality, limit, format_name, bird):
    page = draw_thin_bars()
    page[:48, :48] = bird[40:88, 40:88]
    result = quantize.quantize(page, quality=quality, format=format_name)
    assert result.reached
    solid_shift, tint_shift = compute_reference_shifts(page, result.to_array())
    assert solid_shift <= limit
    assert tint_shift <= 2 * limit


@pytest.mark.parametrize("quality", [60, 80])
def test_gradient_in_alpha_has_no_bands(quality):
    alpha = quantize.quantize(DATA / "alpha-fade.png", quality=quality).to_array()[..., 3]
    assert np.abs(np.diff(alpha.astype(int))).max() <= 4


def test_infeasible_search_ends_early_unless_a_palette_was_requested(monkeypatch):
    y, x = np.mgrid[:1:96j, :1:96j]
    rainbow = (128 + 120 * np.sin(np.stack([5 * x + y, 4 * y - 2 * x, 7 * x * y], -1))).astype(
        np.uint8
    )
    lambdas = []
    run_trial = quality_search._run_trial

    def record_lambda(method, meter, target, rd_lambda, weights):
        lambdas.append(rd_lambda)
        return run_trial(method, meter, target, rd_lambda, weights)

    monkeypatch.setattr(quality_search, "_run_trial", record_lambda)
    assert not quantize.quantize(rainbow, quality=76).reached
    optional_lambda = min(lambdas)
    assert not quantize.quantize(rainbow, 256, quality=76).reached
    assert min(lambdas) < optional_lambda
