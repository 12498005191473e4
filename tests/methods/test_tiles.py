"""Tile palettes, the `max_tiles` limit, and the resampling of pixel art."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn.cluster import KMeans
from support import compute_reference_mse, make_cutout, make_noise, normalize_rgba, read_with_pillow

import quantize
from quantize.image.tiling import join_tiles, split_into_tiles
from quantize.kernels.methods.tile_errors import measure_tile_errors

TILE_SIZE = 8, 8


def make_tile_art(seed, palette_count, k, color_count):
    """Return 400 tiles, each with some colours of one of several palettes that overlap."""
    rng = np.random.default_rng(seed)
    table = rng.choice(2**24, color_count, replace=False)[:, None] >> np.array([0, 8, 16]) & 255
    sets = [rng.choice(color_count, k, replace=False) for _ in range(palette_count)]
    tiles = []
    for _ in range(400):
        used = rng.choice(
            sets[rng.integers(palette_count)], rng.integers(2, k // 2 + 2), replace=False
        )
        tiles.append(table[rng.choice(used, TILE_SIZE)])
    return join_tiles(np.array(tiles, np.uint8), 160)


def count_stored_tiles(result, k, flips=False):
    """Return the number of distinct tiles, computed independently of the package's count."""
    seen = set()
    count = 0
    for tile in split_into_tiles(result.indices % k, TILE_SIZE):
        count += tile.tobytes() not in seen
        mirrors = [tile[::-1], tile[:, ::-1], tile[::-1, ::-1]] if flips else []
        seen |= {variant.tobytes() for variant in [tile, *mirrors]}
    return count


def test_tile_error_kernel_matches_numpy():
    tiles = make_noise(5, 4, 32).astype(np.float32)
    colors = make_noise(7, 3, seed=1).astype(np.float32)
    errors = np.empty(5, np.float32)
    measure_tile_errors(tiles, colors, errors)
    distances = np.square(tiles[:, None, :3] - colors[:, :, None]).sum(axis=2).min(axis=1)
    np.testing.assert_allclose(errors, (distances * tiles[:, 3]).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("dither", [None, "floyd-steinberg", "bayer"])
@pytest.mark.parametrize("suffix", ["png", "bmp"])
def test_each_tile_uses_one_hardware_palette(workdir, photo, dither, suffix):
    options = {"bits": 5, "transparent_index": 0, "lock": "fff", "dither": dither, "fill": "128x96"}
    result = quantize.quantize(photo, 8, tiles="8x8", palettes=6, **options)
    result.save(f"a.{suffix}")
    indices = np.asarray(Image.open(f"a.{suffix}"))
    np.testing.assert_array_equal(indices // 8, result.tile_palettes.repeat(8, 0).repeat(8, 1))
    assert len(np.unique(result.tile_palettes)) == 6
    assert (indices % 8).all()
    palettes = result.palette.reshape(6, 8, 4)
    assert not palettes[:, 0, 3].any()
    assert (palettes[:, 1] == 255).all()
    assert np.isin(palettes, np.rint(np.arange(32) * 255 / 31)).all()


@pytest.mark.parametrize("tiles", ["8x8", "128x1", "4x2"])
def test_more_palettes_reduce_error(bird, tiles):
    single_palette = quantize.quantize(bird, 4)
    multi_palette = quantize.quantize(bird, 4, tiles=tiles, palettes=16)
    assert compute_reference_mse(multi_palette.to_array(), bird) < 0.6 * compute_reference_mse(
        single_palette.to_array(), bird
    )
    assert single_palette.tile_palettes is None


def test_existing_palette_is_reused_only_if_it_satisfies_bits(bird):
    options = {"tiles": "8x8", "palettes": 2}
    source = quantize.quantize(bird, 4, **options)
    two_bit_levels = [0, 85, 170, 255]
    assert not np.isin(source.palette, two_bit_levels).all()
    reused = quantize.quantize(source.to_bytes(), 4, **options)
    np.testing.assert_array_equal(reused.indices, source.indices)
    rounded = quantize.quantize(source.to_bytes(), 4, bits=2, **options)
    assert np.isin(rounded.palette, two_bit_levels).all()


def test_transparent_pixels_take_entry_0_of_their_own_palette(bird):
    disc = make_cutout(bird)
    result = quantize.quantize(disc, 4, tiles="8x8", palettes=4)
    np.testing.assert_array_equal(result.indices % 4 == 0, disc[..., 3] < 128)
    assert (np.ptp(split_into_tiles(result.indices // 4, TILE_SIZE), axis=(1, 2)) == 0).all()
    assert not quantize.quantize(disc * 0, 4, tiles="8x8", palettes=4).to_array().any()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("layout", [(8, 4, 12), (8, 4, 24), (4, 15, 30), (8, 15, 40), (8, 15, 90)])
def test_packable_tiles_are_lossless(seed, layout):
    palette_count, k, color_count = layout
    art = make_tile_art(seed, palette_count, k, color_count)
    result = quantize.quantize(art, k, tiles="8x8", palettes=palette_count)
    np.testing.assert_array_equal(result.to_array(), art)


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize("options", [{}, {"palettes": 4, "dither": "floyd-steinberg"}])
def test_max_tiles_limits_distinct_tile_count(bird, flips, options):
    result = quantize.quantize(
        make_cutout(bird), 16, tiles="8x8", max_tiles=60, flips=flips, **options
    )
    assert 50 < count_stored_tiles(result, 16, flips) <= 60


def test_merging_error_is_at_most_sklearn_and_lower_with_flips(photo):
    pixels = photo[:224, :256]
    vectors = split_into_tiles(pixels, TILE_SIZE).reshape(-1, 192).astype(float)
    sklearn_error = KMeans(192, n_init=1, random_state=0).fit(vectors).inertia_ / (224 * 256)
    errors = [
        np.square(result.to_array() - pixels.astype(float)).sum(axis=2).mean()
        for flips in (False, True)
        for result in [quantize.quantize(pixels, 256, tiles="8x8", max_tiles=192, flips=flips)]
    ]
    assert errors[1] < errors[0] <= sklearn_error


def test_duplicate_and_flipped_tiles_merge_losslessly(cli):
    tiles = split_into_tiles(make_tile_art(0, 1, 8, 8), TILE_SIZE)[:10]
    art = join_tiles(np.concatenate([tiles, tiles[:, ::-1], tiles, tiles[:, :, ::-1]]), 80)
    Image.fromarray(art).save("art.png")
    report = json.loads(cli("art.png -o a.png --tiles 8x8 --max-tiles 10 --flips --json").out)
    assert report["tiles"] == 10
    np.testing.assert_array_equal(read_with_pillow("a.png"), normalize_rgba(art))
    assert "30 distinct" in cli("art.png -o b.png --tiles 8x8").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiles": "7x8"}, "--fill 133x128 or --pad"),
        ({"palettes": 2}, "need tiles"),
        ({"tiles": "8x8", "palettes": 2, "format": "gif"}, "write png or bmp"),
        ({"tiles": "8x8", "palettes": 17}, "more than 256"),
        ({"tiles": "8x8", "quality": 70}, "cannot be combined with"),
    ],
)
def test_invalid_tile_options_are_rejected(bird, options, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.quantize(bird, **options)


def test_pixel_art_is_upscaled_by_nearest_neighbor():
    art = make_tile_art(0, 1, 5, 5)[:14, :12]
    blocks = art.repeat(10, axis=0).repeat(10, axis=1)
    np.testing.assert_array_equal(quantize.quantize(art, fill="120x140").to_array(), blocks)
    assert len(quantize.quantize(art, fill="120x140", resample="lanczos").palette) == 16
    assert len(quantize.quantize(art, fill="30x35").palette) == 16
    assert len(quantize.quantize(art, fill="30x35", resample="nearest").palette) <= 5


def test_compatible_indexed_image_keeps_its_indices(workdir):
    tile = make_noise(8, 8) % 4
    indices = np.hstack([tile, tile + 4])
    image = Image.fromarray(indices)
    image.putpalette(bytes.fromhex("000000c80000ffc896ffffff" + "00000000ff00784614ffffff"))
    image.save("swap.png")
    result = quantize.quantize("swap.png", 4, tiles="8x8", palettes=2, max_tiles=1)
    np.testing.assert_array_equal(result.indices, indices)


@pytest.mark.parametrize("format_name", ["png", "bmp"])
def test_keyed_tiles_take_entry_0_and_no_palette_of_their_own(bird, format_name):
    half = np.hstack([np.full_like(bird, (255, 0, 255)), bird])
    result = quantize.quantize(half, 4, tiles="8x8", palettes=4, key="magenta", format=format_name)
    assert not (result.indices[:, :128] % 4).any()
    assert len(np.unique(result.tile_palettes[:, 16:])) == 4
