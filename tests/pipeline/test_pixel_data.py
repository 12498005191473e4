"""Pixel data, and any image at quality 100, is stored losslessly."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import (
    CORPUS,
    DATA,
    ROOT,
    encode_with_pillow,
    make_cutout,
    make_noise,
    needs_corpus,
    read_with_pillow,
    snapshot_directory,
)

import quantize
from quantize.formats.read import read_image
from quantize.image.source import StillImage
from quantize.pipeline.pixel_data import is_normal_map

KINDS = {
    "wall-normal.png": "a normal map",
    "cart.p8.png": "a PICO-8 cartridge",
    "button.9.png": "a nine-patch",
}


def make_normal_map(strength, blur=2):
    """Return the tangent-space normal map of a random height field, scaled by `strength`."""
    heights = ndimage.gaussian_filter(make_noise(150, 200).astype(float), blur) * strength
    vectors = np.dstack([*np.gradient(heights), np.ones_like(heights)])
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    return np.rint((vectors + 1) * 127.5).astype(np.uint8)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    "options",
    ["--in-place --quality 80", "--in-place -k 4", "--in-place --max-size 300", "-o out/", ""],
)
def test_pixel_data_is_lossless_and_note_names_its_kind(cli, data_directory, name, options):
    report = json.loads(cli(f"{name} {options} --json").out)
    assert KINDS[name] in report["note"]
    suffixes = name[name.index(".") :]  # Such as ".p8.png".
    assert report["output"].endswith(suffixes)
    np.testing.assert_array_equal(read_with_pillow(report["output"]), read_with_pillow(DATA / name))


@pytest.mark.parametrize("format", ["WEBP", "TIFF", "BMP"])
def test_normal_map_is_lossless_in_place_in_other_formats(cli, workdir, format):
    normals = make_normal_map(0.2)
    (workdir / "a.img").write_bytes(encode_with_pillow(normals, format, lossless=True))
    cli("a.img --in-place -k 16")
    np.testing.assert_array_equal(read_with_pillow("a.img", "RGB"), normals)


def test_pixel_data_is_quantized_only_on_explicit_request(cli, data_directory):
    assert "only be stored losslessly" in cli("wall-normal.png -o a.png --palette bw", 1).err
    assert json.loads(cli("wall-normal.png -o a.bmp --json").out)["colors"] == 16
    assert len(quantize.quantize(read_with_pillow("wall-normal.png"), 16).palette) == 16


def test_normal_map_variants_are_detected():
    atlas = np.zeros((900, 1200, 3), np.uint8)
    atlas[501:651, 703:903] = make_normal_map(0.2)
    halved = np.asarray(Image.fromarray(make_normal_map(0.2, blur=4)).reduce(2))
    with_height = np.dstack([make_normal_map(0.2), make_noise(150, 200)])
    object_space = make_normal_map(0.5)[..., ::-1]
    for pixels in (
        make_normal_map(0.02),
        make_normal_map(3),
        atlas,
        halved,
        with_height,
        object_space,
    ):
        assert is_normal_map(read_image(pixels))


def test_accidental_unit_length_colors_are_not_normal_maps(photo):
    paper = 200 + make_noise(90, 90, 1).repeat(3, axis=2) // 86
    sky = np.uint8([126, 160, 249]) + make_noise(90, 90, 3) // 64
    dark_page = np.full((300, 900, 3), 54, np.uint8)
    dark_page[:20, :40] = photo[:20, :40]
    flat = np.full((90, 90, 3), (128, 128, 255), np.uint8)
    for pixels in (paper, sky, dark_page, flat, photo, photo[:1, :1]):
        assert not is_normal_map(read_image(pixels))


@needs_corpus
def test_corpus_images_are_not_detected_as_normal_maps():
    for directory in ("graphics", "manuals", "mixed", "gb82", "vivid"):
        for path in (CORPUS / directory).glob("*.png"):
            image = read_image(path)
            assert not (isinstance(image, StillImage) and is_normal_map(image)), path


def test_pre_commit_hook_defaults_are_lossless(cli, workdir, photo, bird):
    hook = (ROOT / ".pre-commit-hooks.yaml").read_text("utf-8")
    entry = re.search("entry: quantize (.*)", hook)[1].split()
    sprite = make_cutout(bird // 64 * 85)
    sprite[..., 3] = np.where(sprite[..., 3] == 255, 255, 0)
    on_white = np.where(sprite[..., 3:] > 0, sprite, np.uint8([255, 255, 255, 0]))
    faint = np.dstack([bird, np.ones_like(bird[..., 0])])
    images = [photo, photo[..., 1], make_cutout(bird), sprite, on_white, faint]
    for index, pixels in enumerate(images):
        (workdir / f"{index}.png").write_bytes(encode_with_pillow(pixels, compress_level=0))
    later_frames = [Image.fromarray(bird[::-1])]
    (workdir / "moving.png").write_bytes(
        encode_with_pillow(bird, save_all=True, append_images=later_frames)
    )
    before = snapshot_directory(workdir)
    cli([*entry, *before])
    for name, data in before.items():
        np.testing.assert_array_equal(read_with_pillow(name), read_with_pillow(data), name)
    for index in range(6):
        assert os.path.getsize(f"{index}.png") < len(before[f"{index}.png"])
    assert Image.open("4.png").mode == "P"


@pytest.mark.parametrize("palettes", [1, 2])
def test_pixel_data_rejects_tiles(palettes):
    with pytest.raises(quantize.QuantizeError, match="only be stored losslessly"):
        quantize.quantize(DATA / "wall-normal.png", 4, tiles="8x8", palettes=palettes)


def test_quality_100_keeps_16_bits(cli, data_directory):
    report = json.loads(cli("labels-16bit.png --quality 100 -o out.png --json").out)
    labels = np.asarray(Image.open("labels-16bit.png"))
    np.testing.assert_array_equal(Image.open("out.png"), labels)
    assert "more than 8 bits" in report["note"]
