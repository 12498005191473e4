"""Selection from a catalogue, matching by CIEDE2000 and by lightness, and the removal of specks."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.color import deltaE_ciede2000, rgb2lab
from sklearn.cluster import KMeans
from support import make_catalog, make_cutout, make_noise

import quantize
from quantize.cluster.medoids import improve_medoids
from quantize.image.palette import Palette
from quantize.jit import loader
from quantize.palette.distance import compute_distance_table

CATALOG = make_catalog()
FOUR_GREYS = np.uint8([0, 85, 170, 255]).repeat(8)[None].repeat(8, axis=0)


def tabulate_ciede2000(first_lab, second_lab):
    return deltaE_ciede2000(*np.broadcast_arrays(first_lab[:, None], second_lab[None]))


def find_catalog_indices(palette):
    return [CATALOG.tolist().index(color) for color in palette[:, :3].tolist()]


def list_region_sizes(indices, values):
    labelled = (ndimage.label(indices == value)[0] for value in values)
    return np.concatenate([np.bincount(labels.ravel())[1:] for labels in labelled])


@pytest.mark.parametrize("should_check_bounds", [False, True])
def test_ciede2000_matches_scikit_image(monkeypatch, should_check_bounds):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    first = np.vstack([make_catalog(50, seed=1), np.uint8([[0] * 3, [128] * 3, [255] * 3])])
    second = make_catalog(70, seed=2)
    words = (Palette.from_colors(colors).words for colors in (first, second))
    actual = compute_distance_table(*words, "ciede2000")
    first_lab, second_lab = rgb2lab(first), rgb2lab(second)
    first_hues, second_hues = (np.arctan2(lab[:, 2], lab[:, 1]) for lab in (first_lab, second_lab))
    # The formula is discontinuous where hues are opposite, so rounding may choose either side.
    is_continuous = np.cos(first_hues[:, None] - second_hues) > np.cos(np.radians(179.9))
    expected = tabulate_ciede2000(first_lab, second_lab)
    np.testing.assert_allclose(actual[is_continuous], expected[is_continuous], atol=0.1)


@pytest.mark.parametrize("should_check_bounds", [False, True])
@pytest.mark.parametrize(("k", "fixed_count"), [(1, 0), (2, 0), (5, 2), (3, 3)])
def test_no_swap_improves_the_medoids(monkeypatch, should_check_bounds, k, fixed_count):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    costs = np.random.default_rng(k).random((30, 50), np.float32)
    medoids = improve_medoids(costs, np.arange(k), fixed_count)
    assert medoids[:fixed_count].tolist() == list(range(fixed_count))
    total = costs[medoids].min(axis=0).sum()
    for slot, candidate in itertools.product(range(fixed_count, k), range(len(costs))):
        swapped = np.where(np.arange(k) == slot, candidate, medoids)
        assert costs[swapped].min(axis=0).sum() >= total * (1 - 1e-5)


def test_selection_has_less_error_than_snapped_kmeans(photo):
    pixels = photo[::4, ::4]
    lab, catalog_lab = rgb2lab(pixels).reshape(-1, 3), rgb2lab(CATALOG)
    centroids = KMeans(12, random_state=0).fit(lab).cluster_centers_
    snapped = catalog_lab[tabulate_ciede2000(centroids, catalog_lab).argmin(axis=1)]
    result = quantize.quantize(pixels, 12, palette=CATALOG)
    distances = tabulate_ciede2000(lab, rgb2lab(result.palette))
    errors = distances[np.arange(len(lab)), result.indices.ravel()]
    np.testing.assert_allclose(errors, distances.min(axis=1), atol=0.1)
    assert errors.mean() < 0.99 * tabulate_ciede2000(lab, snapped).min(axis=1).mean()
    indices = find_catalog_indices(result.palette)
    assert indices == sorted(set(indices))
    assert len(indices) == 12


def test_dark_foliage_stays_green_under_ciede2000_only():
    foliage = np.full((4, 4, 3), (45, 60, 35), np.uint8)
    beads = [(60, 45, 40), (20, 95, 50)]
    assert quantize.quantize(foliage, palette=beads).indices.max() == 0
    assert quantize.quantize(foliage, palette=beads, color_distance="ciede2000").indices.min() == 1
    assert quantize.quantize(foliage, 1, palette=beads).palette.tolist() == [[20, 95, 50]]


def test_image_in_few_catalog_colors_is_exact_and_selects_no_others():
    pixels = CATALOG[[250, 3, 77]][make_noise(20, 20) % 3]
    result = quantize.quantize(pixels, palette=CATALOG)
    np.testing.assert_array_equal(result.to_array(), pixels)
    assert find_catalog_indices(result.palette) == [3, 77, 250]


@pytest.mark.parametrize("options", [{}, {"dither": "bayer"}, {"tune": "visual"}], ids=str)
def test_selection_includes_locked_colors_and_keeps_transparency(bird, options):
    pixels = make_cutout(bird)
    result = quantize.quantize(pixels, 6, palette=CATALOG, lock=CATALOG[[299, 1]], **options)
    assert {1, 299} < set(find_catalog_indices(result.palette[:6]))
    np.testing.assert_array_equal(result.indices == 6, pixels[..., 3] < 128)


def test_thin_padding_stays_one_color(bird):
    result = quantize.quantize(bird, 3, palette=CATALOG, pad="128x129", dither="bayer")
    assert result.to_array()[-1].min() > 200
    assert len(np.unique(result.indices[-1])) == 1


def test_transparent_index_counts_towards_k(bird):
    result = quantize.quantize(make_cutout(bird), 4, palette=CATALOG, transparent_index=1)
    assert result.palette[:, 3].tolist() == [255, 0, 255, 255]


@pytest.mark.parametrize("alpha", [0, 255])
def test_largest_catalog_leaves_room_for_transparency(alpha):
    pixels = np.dstack([make_noise(40, 40, 3), np.full((40, 40), alpha, np.uint8)])
    pixels[0, 0] = 0
    result = quantize.quantize(pixels, palette=make_catalog(10_000))
    assert len(result.palette) == (256 if alpha else 2)
    assert result.to_array()[0, 0, 3] == 0


def test_animation_selects_for_all_its_frames():
    frames = [np.full((8, 8, 3), color) for color in CATALOG[[5, 9]]]
    result = quantize.quantize(frames, 2, palette=CATALOG)
    np.testing.assert_array_equal(result.to_array(), frames)
    assert result.pixel_counts.tolist() == [64, 64]


def test_shared_selection_has_names_and_total_counts(cli, workdir, bird, photo):
    quantize.save_palette(CATALOG, "threads.gpl", names=[f"No. {i}" for i in range(len(CATALOG))])
    Image.fromarray(bird).save("a.png")
    Image.fromarray(photo).save("b.png")
    command = "a.png b.png -o out/ --palette threads.gpl -k 7 --save-palette used.csv"
    assert "needs --shared-palette" in cli(command, 2).err
    first, second = map(json.loads, cli(f"{command} --shared-palette --json").out.splitlines())
    saved = quantize.load_palette("used.csv")
    assert first["palette"] == second["palette"]
    names = [f"No. {index}" for index in find_catalog_indices(np.array(saved))]
    assert first["color_names"] == list(saved.names) == names
    counts = np.add(first["pixel_counts"], second["pixel_counts"])
    assert counts.sum() == (bird.size + photo.size) // 3
    assert (
        np.loadtxt("used.csv", delimiter=",", skiprows=1, usecols=2, comments=None).tolist()
        == counts.tolist()
    )
    assert names[0] in cli("a.png -o c.png --palette used.csv").out


def test_selection_does_not_overwrite_its_catalog(cli, bird):
    quantize.save_palette(CATALOG, "threads.gpl")
    Image.fromarray(bird).save("a.png")
    cli("a.png -o b.png --palette threads.gpl -k 7 --save-palette threads.gpl --force", 2)
    assert len(quantize.load_palette("threads.gpl")) == len(CATALOG)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"palette": make_catalog(10_001)}, "1 to 10,000 colours, not 10,001"),
        ({"palette": CATALOG, "lock": "010203"}, "#010203, which is not"),
        ({"palette": "000,fff,f0000080", "k": 2}, "needs opaque colours"),
        ({"palette": "gray4", "k": 2, "output_palette": "gameboy"}, "selecting k=2 of 4"),
        ({"color_distance": "rgb"}, "requires a given palette"),
        ({"min_region": 3, "quality": 80}, "min_region cannot be combined with quality"),
    ],
)
def test_invalid_options_are_rejected(bird, options, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.quantize(bird, **options)


@pytest.mark.parametrize("options", [{}, {"tiles": "8x8"}], ids=str)
def test_four_greys_take_the_four_game_boy_shades(options):
    result = quantize.quantize(FOUR_GREYS, palette="gameboy", **options)
    np.testing.assert_array_equal(result.indices, 3 - FOUR_GREYS // 85)
    assert result.palette.sum(axis=1).argmax() == 0


def test_grey_ramp_is_matched_by_luminance():
    blue_and_green = np.uint8([[(0, 0, 255), (0, 255, 0)]])
    assert quantize.quantize(blue_and_green, palette="gray4").indices.tolist() == [[1, 3]]


@pytest.mark.parametrize("k", [3, 4])
def test_ramp_that_was_made_for_the_image_is_not_stretched(bird, k):
    for pixels in (bird, bird[..., 1] // 2 + 60):
        expected = quantize.quantize(pixels, k)
        actual = quantize.quantize(pixels, palette=expected.palette)
        np.testing.assert_array_equal(actual.indices, expected.indices)


@pytest.mark.parametrize("should_check_bounds", [False, True])
@pytest.mark.parametrize("min_region", [2, 3, 11])
@pytest.mark.parametrize(
    "options",
    [{"k": 40}, {"k": 9, "palette": CATALOG}, {"palette": "gameboy"}, {"dither": "bayer"}],
    ids=["designed", "selected", "ramp", "dithered"],
)
def test_no_region_is_below_min_region(monkeypatch, should_check_bounds, min_region, options):
    monkeypatch.setattr(loader, "should_check_bounds", should_check_bounds)
    result = quantize.quantize(make_noise(37, 50, 3), min_region=min_region, **options)
    assert list_region_sizes(result.indices, range(len(result.palette))).min() >= min_region
    np.testing.assert_array_equal(
        result.pixel_counts, np.bincount(result.indices.ravel(), minlength=len(result.palette))
    )


def test_speck_joins_the_neighbour_with_least_error_and_islands_stay():
    pixels = np.zeros((5, 12, 4), np.uint8)
    pixels[:, :4] = 255, 255, 255, 255
    pixels[:, 4:8] = 0, 0, 90, 255
    pixels[2, 3] = pixels[2, 10] = 0, 60, 0, 255  # The first has three white neighbours.
    pixels[0, 0] = 0
    expected = pixels.copy()
    expected[2, 3] = pixels[2, 4]
    np.testing.assert_array_equal(quantize.quantize(pixels, min_region=3).to_array(), expected)


def test_min_region_applies_to_every_frame_and_may_exceed_the_image():
    frames = [make_noise(9, 9, 3), make_noise(9, 9, 3)[::-1]]
    indices = quantize.quantize(frames, min_region=10**12).indices
    assert [len(np.unique(frame)) for frame in indices] == [1, 1]
