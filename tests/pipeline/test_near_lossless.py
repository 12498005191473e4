"""Where a palette misses the quality or barely reaches it, the file is near-lossless."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import (
    compute_reference_mse,
    compute_reference_shifts,
    encode_with_pillow,
    make_cutout,
    make_noise,
    measure_quality,
    read_with_pillow,
    run_tool,
    snapshot_directory,
)

import quantize
from quantize.cli import pngquant
from quantize.image.source import StillImage
from quantize.jit import loader
from quantize.methods.base import MethodSettings, Refinement
from quantize.methods.near_lossless.patches import PatchedPalette
from quantize.methods.near_lossless.residuals import ResidualQuantizer
from quantize.methods.near_lossless.signature import has_signature, sign_pixels
from quantize.metrics.quality import QualityTarget
from quantize.options import DitherOptions, PaletteOptions

INDEXED_COLOR_TYPE = 3
SETTINGS = MethodSettings(PaletteOptions(), DitherOptions(), "normal", None)


@pytest.fixture(scope="module")
def rainbow():
    """A noisy gradient through all hues, for which 256 colours are far too few."""
    y, x = np.mgrid[:1:128j, :1:160j]
    waves = np.sin(np.stack([5 * x + y, 4 * y - 2 * x, 7 * x * y], axis=-1))
    return (124 + 100 * waves + make_noise(128, 160, 3) / 64).astype(np.uint8)


@pytest.fixture(scope="module")
def gradient():
    """A dithered blend of four colours, for which 256 colours are barely enough."""
    corners = np.uint8([[(30, 60, 200), (250, 120, 40)], [(20, 200, 150), (240, 230, 250)]])
    y, x = np.mgrid[:1:300j, :1:400j][..., None]
    top, bottom = (left * (1 - x) + right * x for left, right in corners)
    return (top * (1 - y) + bottom * y + make_noise(300, 400, 3) / 256).astype(np.uint8)


@pytest.fixture(scope="module")
def swatches():
    """A page of text with 400 small squares, each of another colour."""
    page = Image.new("RGB", (640, 480), "white")
    draw = ImageDraw.Draw(page)
    for line in range(28):
        draw.text((10, 130 + 12 * line), f"{line} pack my box with five dozen jugs " * 4, "black")
    # Scaling gives every glyph its own anti-aliasing, as in a real page.
    pixels = np.array(page.resize((700, 520), Image.Resampling.BICUBIC))
    pixels[10:110, 10:110] = make_noise(20, 20, 3).repeat(5, axis=0).repeat(5, axis=1)
    return pixels


@pytest.fixture
def rainbow_path(workdir, rainbow):
    Image.fromarray(rainbow).save("rainbow.png")
    return Path("rainbow.png")


def has_palette(png):
    return png[25] == INDEXED_COLOR_TYPE


def assert_meets_quality(source, data, quality):
    measurement = measure_quality(source, read_with_pillow(data))
    assert measurement.has_reached(QualityTarget.from_quality(quality))
    assert measurement.score < 100


@pytest.mark.parametrize(
    ("format_name", "quality", "max_ratio"),
    [("png", 80, 0.45), ("png", 90, 0.75), ("webp", 80, 0.75), ("webp", 90, 0.75)],
)
def test_unreachable_quality_is_met_in_far_fewer_bytes_than_lossless(
    rainbow, quality, max_ratio, format_name
):
    result = quantize.quantize(rainbow, quality=quality, format=format_name)
    lossless = quantize.quantize(rainbow, quality=100, format=format_name)
    assert not result.reached
    data = result.to_bytes()
    assert_meets_quality(rainbow, data, quality)
    assert len(data) <= max_ratio * len(lossless.to_bytes())


def test_file_is_valid_png(rainbow, tmp_path):
    quantize.quantize(rainbow, quality=80).save(tmp_path / "out.png")
    run_tool("pngcheck", tmp_path / "out.png")


def test_quality_100_stays_lossless(rainbow):
    data = quantize.quantize(rainbow, quality=100).to_bytes()
    np.testing.assert_array_equal(read_with_pillow(data, "RGB"), rainbow)


def test_screenshot_with_too_many_solid_colors_is_patched(swatches):
    data = quantize.quantize(swatches, quality=80).to_bytes()
    assert_meets_quality(swatches, data, 80)
    assert compute_reference_shifts(swatches, read_with_pillow(data, "RGB"))[0] <= 3
    assert len(data) <= 0.8 * len(quantize.quantize(swatches, quality=100).to_bytes())


def test_palette_is_replaced_by_smaller_file_unless_requested(gradient):
    result = quantize.quantize(gradient, quality=80)
    assert result.reached
    assert not has_palette(result.to_bytes())
    for keywords in {"k": 256}, {"dither_strength": 1}:
        requested = quantize.quantize(gradient, quality=80, **keywords).to_bytes()
        assert has_palette(requested)
        assert len(result.to_bytes()) < len(requested)


def test_save_palette_requests_a_palette(cli, gradient):
    Image.fromarray(gradient).save("gradient.png")
    cli("gradient.png -o out.png --quality 80 --save-palette colors.hex")
    assert has_palette(Path("out.png").read_bytes())
    assert Path("colors.hex").exists()


def test_constrained_palette_is_never_replaced(rainbow):
    assert has_palette(quantize.quantize(rainbow, quality=80, lock=["#ff0000"]).to_bytes())


def test_max_size_excludes_larger_near_lossless_file(rainbow):
    size = len(quantize.quantize(rainbow, quality=90).to_bytes())
    assert len(quantize.quantize(rainbow, quality=90, max_size=size - 1).to_bytes()) < size


@pytest.mark.parametrize("quality", ["0-70", "0-100"])
def test_pngquant_command_always_writes_a_palette(workdir, gradient, quality):
    Image.fromarray(gradient).save("gradient.png")
    assert pngquant.main(["--quality", quality, "-o", "out.png", "gradient.png"]) == 0
    assert has_palette(Path("out.png").read_bytes())


@pytest.mark.parametrize("suffix", ["png", "webp"])
@pytest.mark.parametrize(
    "options",
    ["", "-k 16", "--metadata strip", "--requantize", "--fit 100x100", "--max-size 1MB"],
)
def test_second_run_in_place_changes_nothing(cli, workdir, rainbow, options, suffix):
    Image.fromarray(rainbow).save(f"rainbow.{suffix}", lossless=True)
    command = f"rainbow.{suffix} --in-place --quality 85 --json {options}"
    assert json.loads(cli(command).out)["encoding"] == "near-lossless"
    files = snapshot_directory(workdir)
    assert json.loads(cli(command).out)["status"] == "kept"
    assert snapshot_directory(workdir) == files


def test_near_lossless_file_gets_a_palette_on_request(cli, rainbow_path):
    cli("rainbow.png --in-place --quality 85")
    cli("rainbow.png --in-place --quality 0 -k 64")
    assert has_palette(rainbow_path.read_bytes())


def test_signature_survives_recompression_but_no_edit(rainbow):
    options = PaletteOptions()
    for pixels in rainbow, make_cutout(rainbow), np.zeros((5, 5, 3), np.uint8):
        assert not has_signature(StillImage(pixels), options)
        signed = sign_pixels(StillImage(pixels), options).pixels
        copy = np.array(read_with_pillow(encode_with_pillow(Image.fromarray(signed))))
        assert has_signature(StillImage(copy), options)
        copy[len(copy) // 2, len(copy) // 2, 0] ^= 2
        assert not has_signature(StillImage(copy), options)


def test_report_describes_the_written_file(cli, rainbow_path, rainbow):
    report = json.loads(cli("rainbow.png -o out.png --quality 80 --json").out)
    shown = read_with_pillow("out.png", "RGB")
    assert (report["encoding"], report["palette"]) == ("near-lossless", None)
    assert report["score"] == pytest.approx(measure_quality(rainbow, shown).score, abs=0.05)
    expected_psnr = 10 * np.log10(3 * 255**2 / compute_reference_mse(rainbow, shown))
    assert report["psnr"] == pytest.approx(expected_psnr)
    assert "near-lossless, without a palette" in cli("rainbow.png --quality 80 --zoom").out


@pytest.mark.parametrize(
    ("options", "encoding", "color_shift"),
    [
        ("rainbow.png -k 4", "palette", None),
        ("rainbow.png --quality 100 -o out.webp", "lossless", 0),
        ("small.jpg --quality 95", "original", 0),
    ],
)
def test_report_names_the_encoding(
    cli, data_directory, rainbow_path, options, encoding, color_shift
):
    report = json.loads(cli(f"{options} --json").out)
    assert (report["encoding"], report["color_shift"]) == (encoding, color_shift)


@pytest.mark.parametrize("should_check_bounds", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (3, 17), (37, 50)])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_residuals_keep_alpha_and_greyness_and_bound_the_error(
    monkeypatch, shape, channel_count, should_check_bounds
):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    image = StillImage(make_noise(*shape, channel_count) | 1)
    shown = ResidualQuantizer(image, SETTINGS).quantize_source(2)
    assert shown.has_color == image.has_color
    np.testing.assert_array_equal(shown.to_words() >> 24, image.to_words() >> 24)
    assert (
        compute_reference_mse(np.tile(image.pixels, 3 if channel_count == 1 else 1), shown.pixels)
        < 400
    )


def test_residuals_keep_flat_areas_and_lines_exact(photo):
    pixels = np.hstack([photo, np.full((300, 60, 3), (240, 230, 220), np.uint8)])
    pixels[100, 460:500] = 200
    shown = ResidualQuantizer(StillImage(pixels), SETTINGS).quantize_source(10).pixels
    assert (shown[:, :451] != photo).mean() > 0.5
    np.testing.assert_array_equal(shown[:, 464:496], pixels[:, 464:496])


def test_residuals_do_not_depend_on_thread_count(photo):
    image = StillImage(np.tile(photo, (2, 1, 1)))
    first, second = (
        ResidualQuantizer(image, SETTINGS._replace(jobs=jobs)).quantize_source(2) for jobs in (1, 2)
    )
    np.testing.assert_array_equal(first.pixels, second.pixels)


def test_report_gives_the_solid_shift(cli, workdir, swatches):
    Image.fromarray(swatches).save("swatches.png")
    report = json.loads(cli("swatches.png -o out.png --quality 70 --json").out)
    expected, _ = compute_reference_shifts(swatches, read_with_pillow("out.png", "RGB"))
    assert report["color_shift"] == pytest.approx(expected, rel=0.015)


def test_patch_keeps_transparent_pixels_transparent():
    pixels = np.full((64, 64, 4), (200, 30, 30, 255), np.uint8)
    pixels[5, 5] = 0
    image = StillImage(pixels)
    cell_mask = np.zeros((16, 16), bool)
    cell_mask[:3, :3] = True
    refinement = Refinement(cell_mask, rd_lambda=1, is_required=True)
    patched = PatchedPalette(image, SETTINGS).refine_result(image, refinement)
    np.testing.assert_array_equal(patched.pixels, pixels)
