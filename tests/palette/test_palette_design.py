"""Palette design: its error, and the faults that users report of other quantizers."""

import json

import numpy as np
import pytest
from sklearn.cluster import KMeans
from support import (
    CORPUS,
    compute_reference_indices,
    compute_reference_mse,
    count_unique_colors,
    encode_with_pillow,
    make_cutout,
    make_noise,
    needs_corpus,
    read_with_pillow,
)

import quantize


def measure_mse(pixels, *args, **options):
    """Quantize the pixels, and return the mean squared error of the result."""
    return compute_reference_mse(pixels, quantize.quantize(pixels, *args, **options).to_array())


def test_bit_counts_match_course_exercise(bird):
    bits = quantize.quantize(bird).bits
    assert bits.original == 393_216
    assert bits.compressed == 65_920
    assert round(bits.ratio, 2) == 5.97
    assert quantize.quantize(bird[..., 0]).bits.compressed == 16 * 8 + 128 * 128 * 4
    assert quantize.quantize(make_cutout(bird)).bits.original == 128 * 128 * 32
    np.testing.assert_array_equal(quantize.load_pixels(bird), bird.reshape(-1, 3) / 255)


@needs_corpus
@pytest.mark.parametrize(("effort", "limit"), [("normal", 474.9), ("best", 468)])
def test_course_image_error_is_within_limit(effort, limit):
    assert (
        measure_mse(read_with_pillow(CORPUS / "exercise/bird_small.png", "RGB"), effort=effort)
        <= limit
    )


def test_error_is_close_to_scikit_learn(photo):
    points = photo.reshape(-1, 3).astype(float)
    reference_mse = KMeans(16, random_state=0).fit(points).inertia_ / len(points)
    assert measure_mse(photo, effort="best") < measure_mse(photo) < 1.02 * reference_mse
    assert measure_mse(photo, effort="fast") < 1.06 * reference_mse
    for init in ("k-means++", "random", "uniform", "first"):
        assert measure_mse(photo, init=init, restarts=2, lock="#000") < 1.25 * reference_mse


@pytest.mark.parametrize("k", [16, 256])
def test_pixels_map_to_nearest_entry(photo, k):
    for pixels in (photo, photo // 16 + 100, make_noise(300, 300, 3)):
        result = quantize.quantize(pixels, k)
        np.testing.assert_array_equal(
            result.indices, compute_reference_indices(pixels, result.palette)
        )


def test_flat_runs_map_to_nearest_entry(photo):
    rng = np.random.default_rng(0)
    few_colors = photo.reshape(-1, 3)[::5000]
    run_colors = few_colors[rng.integers(0, len(few_colors), 400)]
    pixels = np.repeat(run_colors, rng.integers(1, 400, 400), axis=0)[:60_000].reshape(200, 300, 3)
    result = quantize.quantize(pixels, 6)
    np.testing.assert_array_equal(result.indices, compute_reference_indices(pixels, result.palette))


def test_psnr_matches_numpy(cli, workdir, photo):
    for pixels in (photo[:299], make_cutout(photo)):
        (workdir / "a.png").write_bytes(encode_with_pillow(pixels))
        reported = json.loads(cli("a.png -o b.png --force --json").out)["psnr"]
        expected = 10 * np.log10(
            3 * 255**2 / compute_reference_mse(pixels, read_with_pillow("b.png"))
        )
        assert reported == pytest.approx(expected, abs=1e-3)


def test_dominant_colors_rejects_unused_options(bird):
    with pytest.raises(TypeError, match="dither"):
        quantize.dominant_colors(bird, dither="bayer")


@pytest.mark.parametrize("k", [2, 3, 16, 256])
def test_transparent_and_opaque_pixels_keep_alpha(bird, k):
    pixels = make_cutout(bird)
    alpha = quantize.quantize(pixels, k).to_array()[..., 3]
    assert (alpha[pixels[..., 3] == 0] == 0).all()
    assert (alpha[pixels[..., 3] == 255] == 255).all()


def test_rgb_of_transparent_pixels_is_ignored(bird):
    pixels = make_cutout(bird)
    blank = pixels.copy()
    blank[pixels[..., 3] == 0] = 0
    assert quantize.quantize(pixels).to_bytes() == quantize.quantize(blank).to_bytes()


def test_translucent_edges_have_no_dark_fringe():
    pixels = make_cutout(np.full((128, 128, 3), 255, np.uint8))
    palette = quantize.quantize(pixels, 8).palette
    assert palette[palette[:, 3] > 0, :3].min() >= 247


def test_257_colors_reduce_to_256_entries():
    colors = np.array([[index % 256, index // 256, 0] for index in range(257)], np.uint8)
    assert len(quantize.quantize(colors[None].repeat(9, axis=0), 256).palette) == 256


def test_rare_colors_fill_unused_entries():
    pixels = np.zeros((1000, 1000, 3), np.uint8)
    diagonal = np.arange(300) * 3
    pixels[diagonal, diagonal] = make_noise(300, 3)
    assert count_unique_colors(quantize.quantize(pixels, 256).to_array()) == 256


def test_500_alpha_variants_reduce_to_256_entries():
    colors = np.array(
        [[200, 40 + index // 250, 40, index % 250 + 5] for index in range(500)], np.uint8
    )
    assert (
        count_unique_colors(quantize.quantize(colors[None].repeat(4, axis=0), 256).to_array())
        == 256
    )


def test_small_distinct_region_keeps_its_color():
    pixels = make_noise(400, 400, 3) // 3 + np.array([20, 60, 170], np.uint8)
    pixels[100:125, 100:125] = (220, 20, 30)
    assert np.abs(quantize.quantize(pixels, 8).to_array()[110, 110] - [220, 20, 30]).max() <= 2


@pytest.mark.parametrize("options", [{}, {"effort": "fast"}, {"tune": "visual"}], ids=str)
def test_small_markers_keep_their_color_in_large_chart(options):
    ramp = np.linspace(0, 255, 1500).astype(np.uint8)
    pixels = np.tile(ramp[:, None], (1200, 1, 3))
    pixels[600:604, 700:705] = (230, 20, 20)
    pixels[100:104, 90:95] = (10, 40, 240)
    result = quantize.quantize(pixels, 16, **options).to_array()
    assert np.abs(result[601, 702].astype(int) - (230, 20, 20)).max() < 8
    assert np.abs(result[101, 92].astype(int) - (10, 40, 240)).max() < 8


@pytest.mark.parametrize(
    "options", [{}, {"dither": "floyd-steinberg"}, {"dither": "bayer"}, {"tune": "visual"}], ids=str
)
def test_flat_areas_keep_exact_color(photo, options):
    pixels = photo.copy()
    pixels[:40] = 255
    pixels[-30:] = (250, 250, 250)
    pixels[100:160, :60] = (200, 140, 100)
    result = quantize.quantize(pixels, 12, **options).to_array()
    for area in (np.s_[:40], np.s_[-30:], np.s_[100:160, :60]):
        np.testing.assert_array_equal(result[area], pixels[area])


def test_gradient_bands_are_not_detected_as_flat_areas():
    row = (np.arange(1600) // 25 + 100).astype(np.uint8)
    ramp = np.tile(row[:, None], (200, 1, 1))
    assert measure_mse(ramp, 16) < 3 * 1.7  # Sixteen even steps of four levels give 3 × 1.5.


@pytest.mark.parametrize("shape", [(1, 1, 3), (50, 50, 3), (1, 5000)])
def test_uniform_image_gives_one_entry(shape):
    result = quantize.quantize(np.full(shape, 255, np.uint8))
    assert result.palette.tolist() == [[255, 255, 255]]


@pytest.mark.parametrize("options", [{}, {"tune": "visual"}, {"effort": "best"}], ids=str)
def test_grey_image_gives_neutral_palette(photo, options):
    grey = photo[..., [1, 1, 1]]
    for pixels in (grey, grey[..., 0], make_cutout(grey)):
        colors = quantize.quantize(pixels, 40, **options).palette[:, :3]
        assert not np.ptp(colors, axis=1).any()


@pytest.mark.parametrize(
    "call",
    [
        lambda image: quantize.quantize(image, 0),
        lambda image: quantize.quantize(image, 257),
        lambda image: quantize.quantize(image, 2.5),
        lambda image: quantize.quantize(image, effort="most"),
        lambda image: quantize.quantize(image.astype(float)),
        lambda image: quantize.quantize(image * np.nan),
        lambda image: quantize.quantize(image.astype(int)),
        lambda image: quantize.quantize(image[:0]),
        lambda image: quantize.quantize(image[..., :2]),
        lambda image: quantize.quantize(image.tolist()),
        lambda image: quantize.quantize(None),
        lambda image: quantize.quantize(image).save(3),
        lambda image: quantize.quantize(b"text"),
    ],
)
def test_invalid_input_raises_quantize_value_error(bird, call):
    with pytest.raises(quantize.QuantizeError) as caught:
        call(bird)
    assert isinstance(caught.value, ValueError)
