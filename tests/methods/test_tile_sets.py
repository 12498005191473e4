"""Tile palettes that are given, selected from a master palette, or shared by several images."""

import io
import itertools
import json

import numpy as np
import pytest
from PIL import Image
from support import make_catalog, make_cutout, make_noise

import quantize
from quantize.image.tiling import split_into_tiles
from quantize.methods.tiles import collection

MASTER = make_catalog(54)


def assert_one_palette_per_tile(indices, k):
    assert not np.ptp(split_into_tiles(indices // k, (8, 8)), axis=(1, 2)).any()


def make_tiled_art(palettes):
    """Return an image in which each column of tiles uses all of one of `palettes`."""
    return np.hstack([palette[make_noise(16, 8) % len(palette)] for palette in palettes])


def test_game_boy_screen_has_four_shades_and_limited_tiles(bird):
    result = quantize.quantize(bird, palette="gameboy", fill="160x144", tiles="8x8", max_tiles=192)
    assert len(np.unique(split_into_tiles(result.indices, (8, 8)), axis=0)) <= 192
    assert result.palette.tolist() == [
        list(color[:3]) for color in quantize.load_palette("gameboy")
    ]
    assert result.pixel_counts.min() > 0


def test_given_set_is_stored_as_it_is_and_each_tile_takes_its_best_palette(bird):
    given = make_catalog(12)
    result = quantize.quantize(bird, palette=given, tiles="8x8", palettes=3)
    np.testing.assert_array_equal(result.palette, given)
    assert_one_palette_per_tile(result.indices, 4)
    tiles = split_into_tiles(bird.astype(int), (8, 8)).reshape(-1, 64, 1, 1, 3)
    errors = np.square(tiles - given.reshape(3, 4, 3)).sum(axis=4).min(axis=3).sum(axis=1)
    assert np.square(result.to_array() - bird.astype(int)).sum() == errors.min(axis=1).sum()


@pytest.mark.parametrize("dither", [None, "bayer"])
def test_tile_palettes_are_selected_from_a_master_palette(bird, dither):
    options = {"palette": MASTER, "lock": MASTER[:1], "tiles": "8x8", "dither": dither}
    result = quantize.quantize(bird, 4, palettes=4, **options)
    assert_one_palette_per_tile(result.indices, 4)
    assert set(map(bytes, result.palette)) <= set(map(bytes, MASTER))
    assert (result.palette[::4] == MASTER[0]).all()
    assert len(np.unique(result.tile_palettes)) > 1


def test_art_in_master_colors_is_exact():
    art = make_tiled_art(MASTER[:8].reshape(2, 4, 3))
    result = quantize.quantize(art, 4, palette=MASTER, tiles="8x8", palettes=3)
    np.testing.assert_array_equal(result.to_array(), art)
    assert set(map(bytes, result.palette)) <= set(map(bytes, MASTER))


def test_frames_share_one_set_of_palettes():
    palettes = MASTER[:12].reshape(3, 4, 3)
    frames = [make_tiled_art(palettes[:2]), make_tiled_art(palettes[1:])]
    result = quantize.quantize(frames, 4, tiles="8x8", palettes=3)
    np.testing.assert_array_equal(result.to_array(), frames)
    assert result.tile_palettes.shape == (2, 2, 2)
    decoded = Image.open(io.BytesIO(result.to_bytes()))
    decoded.seek(1)
    np.testing.assert_array_equal(decoded.convert("RGB"), frames[1])


@pytest.mark.parametrize("palette", ["", "--palette master.hex"])
def test_screens_share_a_set_to_which_a_later_image_is_mapped(
    cli, bird, photo, monkeypatch, palette
):
    monkeypatch.setattr(collection, "MAX_PIXELS", 2**13)
    quantize.save_palette(MASTER, "master.hex")
    Image.fromarray(make_cutout(bird)).save("a.png")
    Image.fromarray(photo[:64, :64]).save("b.png")
    options = "--tiles 8x8 --palettes 3 -k 4"
    cli(f"a.png b.png -o out/ {options} {palette} --shared-palette --save-palette game.gpl")
    saved = quantize.load_palette("game.gpl")
    assert [color[3] for color in saved] == [0, 255, 255, 255] * 3
    for name in ("a.png", "b.png"):
        assert quantize.load_palette(f"out/{name}") == saved
        assert_one_palette_per_tile(np.array(Image.open(f"out/{name}")), 4)
    if not palette:
        report = json.loads(cli(f"a.png -o out/a.png {options} --palette game.gpl --json").out)
        assert report["status"] == "unchanged"


@pytest.mark.parametrize(
    ("format_name", "depth"), [*itertools.product(["png"], [1, 2, 4, 8]), ("bmp", 4), ("bmp", 8)]
)
@pytest.mark.parametrize("options", [{}, {"quality": 80}], ids=str)
def test_bit_depth_is_stored(bird, format_name, depth, options):
    for pixels in (bird, bird // 128 * 255 * [1, 0, 0]):
        result = quantize.quantize(np.uint8(pixels), bit_depth=depth, format=format_name, **options)
        data = result.to_bytes()
        assert data[{"png": 24, "bmp": 28}[format_name]] == depth
        np.testing.assert_array_equal(Image.open(io.BytesIO(data)), result.indices)


@pytest.mark.parametrize(
    ("format_name", "k", "message"),
    [("png", 5, "holds 4 colours, but the palette has 5"), ("bmp", 4, "bmp does not support")],
)
def test_unsupported_bit_depth_is_rejected(bird, format_name, k, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.quantize(bird, k, bit_depth=2).to_bytes(format_name)
