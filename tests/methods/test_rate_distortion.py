"""Rate–distortion optimisation of stills: smaller files, without visible artefacts."""

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw
from profiles import DISPLAY_P3
from support import (
    DATA,
    compute_result_score,
    encode_with_pillow,
    read_with_pillow,
    record_band_boundaries,
)

import quantize
from quantize.image.source import StillImage
from quantize.methods.base import MethodSettings
from quantize.methods.inter_frame import regions
from quantize.methods.rate_distortion import lz77
from quantize.methods.rate_distortion.method import RateDistortion
from quantize.options import DitherOptions, PaletteOptions


@pytest.mark.parametrize(("k", "plain_k"), [(16, 12), (128, 64)])
def test_visual_tune_scores_higher_in_fewer_bytes(photo, k, plain_k):
    visual = quantize.quantize(photo, k, tune="visual")
    plain = quantize.quantize(photo, plain_k, dither="floyd-steinberg")
    assert compute_result_score(photo, visual) > compute_result_score(photo, plain)
    assert len(visual.to_bytes()) < 0.95 * len(plain.to_bytes())


@pytest.mark.parametrize(
    ("module", "format_name", "rows_per_unit"), [(lz77, "png", 1), (regions, "gif", 4)]
)
def test_bands_leave_no_seam(monkeypatch, module, format_name, rows_per_unit):
    gradient = np.linspace((40, 90, 200), (230, 200, 160), 800)
    pixels = (gradient + np.linspace(0, 20, 600)[:, None, None]).astype(np.uint8)
    seams = record_band_boundaries(monkeypatch, module)
    quantized = quantize.quantize(pixels, 24, tune="visual", format=format_name).to_array()
    row_errors = np.square(quantized - pixels.astype(float)).mean(axis=(1, 2))
    assert seams
    for seam in rows_per_unit * np.unique(seams):
        typical = np.median(row_errors[seam - 30 : seam + 30])
        assert typical / 1.3 < row_errors[seam - 2 : seam + 3].min()
        assert row_errors[seam - 2 : seam + 3].max() < 1.3 * typical


def test_small_icon_keeps_flat_colors():
    source = read_with_pillow(DATA / "icon-24.png")
    quantized = read_with_pillow(quantize.quantize(source, quality=80).to_bytes())
    colors, counts = np.unique(source[source[..., 3] == 255], axis=0, return_counts=True)
    assert (counts >= 6).sum() >= 3
    for color in colors[counts >= 6]:
        in_disc = (source == color).all(axis=2)
        assert np.abs(quantized[in_disc].astype(int) - color).max() <= 10


@pytest.mark.parametrize("background", [0, 255])
def test_shadow_has_no_contour_rings(background):
    def compute_green_contrast(pixels):
        """Return how far the green of the composited pixels is from the background."""
        return (pixels[..., 1] - float(background)) * pixels[..., 3] / 255

    source = read_with_pillow(DATA / "soft-shadow.png")
    quantized = read_with_pillow(quantize.quantize(source, quality=80).to_bytes())
    in_shadow = source[..., 3] < 255
    errors = (compute_green_contrast(quantized) - compute_green_contrast(source))[in_shadow]
    assert np.abs(errors).max() <= 8
    assert errors.std() < 1


def test_colored_words_in_large_page_keep_their_hue():
    page = Image.new("RGB", (900, 700), "white")
    draw = ImageDraw.Draw(page)
    text_colors = ["#b03030", "#b06020", "#307030", "#303090"]
    for line in range(40):
        draw.text(
            (9, 16 * line), "the quick brown fox jumps over the lazy dog " * 3, "#222", font_size=14
        )
    for index, text_color in enumerate(text_colors):
        draw.text((9 + 90 * index, 660), "word", text_color, font_size=24)
    source = np.asarray(page)
    result = quantize.quantize(source, quality=80)
    for text_color in map(ImageColor.getrgb, text_colors):
        in_word = (source == text_color).all(axis=2)
        mean_color = result.to_array()[in_word].mean(axis=0)
        assert np.abs(mean_color - text_color).max() < 8
    assert len(result.to_bytes()) < 0.6 * len(encode_with_pillow(source, optimize=True))


def test_icc_profile_is_dropped_if_palette_fits_in_srgb(photo):
    desaturated = photo // 2 + 60
    saturated = photo * np.uint8([1, 0, 0])
    for pixels, options, has_profile in [
        (desaturated, {}, False),
        (saturated, {}, True),
        (desaturated, {"metadata": "keep"}, True),
    ]:
        source = encode_with_pillow(pixels, icc_profile=DISPLAY_P3)
        data = quantize.quantize(source, quality=80, **options).to_bytes()
        assert (b"iCCP" in data) == has_profile
        source_mean = quantize.dominant_colors(source, 1).palette.astype(int)
        result_mean = quantize.dominant_colors(data, 1).palette.astype(int)
        assert np.abs(source_mean - result_mean).max() <= 1


def test_background_is_first_png_palette_entry(photo):
    framed = np.pad(photo[:64, :64], ((0, 0), (20, 20), (0, 0)), constant_values=255)
    result = quantize.quantize(framed, tune="visual")
    assert not result.indices[:, [0, -1]].any()
    assert (result.to_array()[:, [0, -1]] == 255).all()


def test_normal_effort_is_not_lowered_for_a_large_still(photo):
    large = np.tile(photo, (2, 2, 1))
    fast, normal = (
        len(quantize.quantize(large, tune="visual", effort=effort).to_bytes())
        for effort in ("fast", "normal")
    )
    assert normal < 0.95 * fast


def test_match_hints_repeat_earlier_indices(photo):
    settings = MethodSettings(PaletteOptions(k=64), DitherOptions(), "normal", None)
    large = StillImage(np.tile(photo, (2, 2, 1)))
    result = RateDistortion(large, settings, has_lz77=True).quantize_source(4)
    indices = result.first_frame.indices.ravel()
    starts, ends, _ = result.match_hints.T
    assert (ends[:-1] <= starts[1:]).all()
    assert (ends - starts).sum() > indices.size / 4
    for start, end, distance in result.match_hints.tolist():
        assert indices[start:end].tolist() == indices[start - distance : end - distance].tolist()
