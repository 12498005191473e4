"""Dominant colours of whole directories, and of products without their backgrounds."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import encode_with_pillow

import quantize

RED, BLUE = (200, 30, 40), (20, 60, 190)


def draw_product(background="white"):
    """Return a red and blue box that touches the bottom edge, and has a white label."""
    image = Image.new("RGB", (300, 240), background)
    draw = ImageDraw.Draw(image)
    draw.rectangle((83, 61, 222, 239), fill=RED)
    draw.rectangle((83, 61, 222, 120), fill=BLUE)
    draw.rectangle((123, 150, 182, 199), fill="white")
    return image


@pytest.mark.parametrize("background", ["white", "black", "#e8e0d0"])
@pytest.mark.parametrize("jpeg_quality", [None, 60])
def test_ignore_background_counts_only_foreground(background, jpeg_quality):
    image = draw_product(background)
    source = encode_with_pillow(image, "JPEG", quality=jpeg_quality) if jpeg_quality else image
    dominant = quantize.dominant_colors(source, 3, ignore_background=True)
    np.testing.assert_allclose(dominant.palette, [RED, BLUE, (255, 255, 255)], atol=20)
    areas = np.array([140 * 119 - 60 * 50, 140 * 60, 60 * 50])
    np.testing.assert_allclose(dominant.shares, areas / areas.sum(), atol=0.025)


def test_ignore_background_tolerates_noise():
    noise = np.random.default_rng(0).normal(0, 3, (240, 300, 3))
    pixels = (np.asarray(draw_product("#c0c0c0")) + noise).clip(0, 255).astype(np.uint8)
    dominant = quantize.dominant_colors(pixels, 3, ignore_background=True)
    np.testing.assert_allclose(dominant.palette, [RED, BLUE, (255, 255, 255)], atol=4)


def test_ignore_background_keeps_image_without_distinct_foreground(photo):
    for pixels in (photo, np.full((20, 20, 3), 200, np.uint8)):
        foreground = quantize.dominant_colors(pixels, ignore_background=True)
        whole = quantize.dominant_colors(pixels)
        assert foreground.hex == whole.hex
        np.testing.assert_array_equal(foreground.shares, whole.shares)


def test_directory_input_prints_one_palette_per_image(cli, workdir):
    (workdir / "shop/old").mkdir(parents=True)
    draw_product().save("shop/a.png")
    draw_product("black").save("shop/old/b.png")
    (workdir / "shop/prices.txt").write_text("12")
    lines = cli("palette shop -k 3 --ignore-background --json").out.splitlines()
    records = [json.loads(line) for line in lines]
    assert [record["input"][-5:] for record in records] == ["a.png", "b.png"]
    assert all(record["palette"] == ["#c81e28", "#143cbe", "#ffffff"] for record in records)
    assert "b.png" in cli("palette shop/old").out
    assert json.loads(cli("palette shop --shared-palette --json").out)["input"] == "shop"


def test_directory_without_images_reports_error(cli, workdir):
    (workdir / "empty").mkdir()
    assert "no images in empty" in cli("palette empty", 1).err
