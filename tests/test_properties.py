"""Invariants over shapes, strides, types and options, with bounds checks on in the kernels."""

import itertools

import numpy as np
import pytest
from support import (
    composite_over_black_and_white,
    compute_reference_indices,
    count_unique_colors,
    make_cutout,
    make_noise,
    normalize_rgba,
    read_with_pillow,
)

import quantize
from quantize.formats.read import read_image
from quantize.jit import loader

SIDE_LENGTHS = [1, 1, 2, 3, 15, 16, 17, 33, 64, 65, 130]


@pytest.fixture(autouse=True, params=[False, True], ids=["native", "bounds-checked"])
def kernel_build(request, monkeypatch):
    """Run every test twice: with the native kernels, and with bounds-checked ones."""
    monkeypatch.setattr(loader, "should_check_bounds", request.param)


def generate_random_images(count, seed):
    """Yield `count` pairs of a noise image and a palette size k."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        shape = (210, 211) if index % 10 == 9 else rng.choice(SIDE_LENGTHS, 2)
        channels = [3, 4, 1, 4][index % 4]
        dropped_bits = int(rng.choice([0, 0, 3, 6]))
        pixels = make_noise(*shape, channels, seed=index) >> dropped_bits
        if channels == 4:
            alpha_levels = [0, 255, 255, 1, 128, 254][: rng.integers(1, 7)]
            pixels[..., 3] = rng.choice(alpha_levels, shape)
        if index % 5 == 0:
            pixels[: len(pixels) // 2] = pixels[0, 0]  # Make the top half flat.
        k = int(rng.choice([1, 2, 3, 5, 16, 17, 64, 255, 256]))
        yield pixels, k


def assert_opacity_preserved(pixels, result, k):
    """Assert that transparent pixels stay transparent and opaque ones opaque, unless k is 1."""
    before = normalize_rgba(pixels)[..., 3]
    after = normalize_rgba(result.to_array())[..., 3]
    if k > 1:
        assert (after[before == 0] == 0).all()
        assert (after[before == 255] == 255).all()


def test_default_result_uses_nearest_entries_and_is_idempotent():
    for pixels, k in generate_random_images(150, seed=1):
        original = pixels.copy()
        result = quantize.quantize(pixels, k)
        np.testing.assert_array_equal(pixels, original)
        source_color_count = count_unique_colors(pixels)
        palette = result.palette
        assert len(np.unique(result.indices)) == count_unique_colors(palette) == len(palette) <= k
        assert_opacity_preserved(pixels, result, k)
        if source_color_count <= k:
            np.testing.assert_array_equal(normalize_rgba(result.to_array()), normalize_rgba(pixels))
        elif pixels.shape[2] < 4:
            assert len(palette) == k
            np.testing.assert_array_equal(
                result.indices, compute_reference_indices(normalize_rgba(pixels)[..., :3], palette)
            )
        else:
            is_translucent = (pixels[..., 3] > 0) & (pixels[..., 3] < 255)
            samples = composite_over_black_and_white(pixels[is_translucent][:500])
            distances = np.linalg.norm(
                samples[:, None] - composite_over_black_and_white(palette), axis=2
            )
            chosen_indices = result.indices[is_translucent][:500]
            chosen_distances = distances[np.arange(len(distances)), chosen_indices]
            assert (chosen_distances <= distances.min(axis=1) + 1).all()
        requantized = quantize.quantize(result.to_bytes(), k)
        np.testing.assert_array_equal(requantized.palette, palette)
        np.testing.assert_array_equal(requantized.indices, result.indices)


@pytest.mark.parametrize(
    "options",
    [{"tune": "visual"}, {"quality": 60}, {"dither": "floyd-steinberg"}, {"dither": "bayer"}],
    ids=str,
)
def test_dithered_and_visual_results_use_all_entries_and_preserve_opacity(options):
    for pixels, k in generate_random_images(40, seed=2):
        result = quantize.quantize(pixels, k, **options)
        assert len(np.unique(result.indices)) == len(result.palette) <= k
        assert_opacity_preserved(pixels, result, k)


def generate_degenerate_images():
    """Yield nearly empty images, both smaller and larger than the kernels' vector width."""
    transparent = (9, 9, 9, 0)
    faint = (200, 30, 30, 1)
    translucent = (30, 30, 200, 128)
    opaque = (0, 99, 0, 255)
    for shape in [(1, 1), (1, 17), (17, 1), (8, 8), (129, 3), (33, 65)]:
        for color in (transparent, faint, translucent, opaque):
            yield np.full((*shape, 4), color, np.uint8)
        for background, outlier in [
            (transparent, opaque),
            (opaque, transparent),
            (translucent, opaque),
            (transparent, translucent),
        ]:
            pixels = np.full((*shape, 4), background, np.uint8)
            pixels[-1, -1] = outlier
            yield pixels
        mixed = np.full((*shape, 4), translucent, np.uint8)
        mixed[0, 0] = transparent
        mixed[-1, -1] = opaque
        yield mixed
        yield make_noise(*shape, 4)


EXTREME_OPTIONS = [
    {},
    {"tune": "visual"},
    {"quality": 0},
    {"quality": 50},
    {"quality": 100},
    {"max_size": 1},
    {"max_size": 130},
    {"max_size": 10**12},
    {"dither": "floyd-steinberg"},
    {"dither": "bayer", "bits": "1111"},
]


def is_faint(pixels):
    """Return whether thresholding alpha to 1 bit would keep under a tenth of its sum."""
    alpha = normalize_rgba(pixels)[..., 3].astype(int)
    return alpha[alpha >= 128].sum() < 0.1 * alpha.sum()


@pytest.mark.parametrize("options", EXTREME_OPTIONS, ids=str)
def test_degenerate_input_gives_valid_result_or_error(options):
    for pixels, k, format_name in itertools.product(
        generate_degenerate_images(), (1, 2, 256), ("png", "gif")
    ):
        frames = [pixels, pixels[::-1]]
        if format_name == "gif" and is_faint(pixels):
            with pytest.raises(quantize.QuantizeError, match="invisible"):
                quantize.quantize(frames, k, format=format_name, **options)
            continue
        for source, frame_count in [(pixels, 1), (frames, 2)]:
            try:
                result = quantize.quantize(source, k, format=format_name, **options)
            except quantize.QuantizeError as error:
                assert "max_size" in options
                assert "nothing fits" in str(error)
                continue
            assert 1 <= len(result.palette) <= k * frame_count
            assert_opacity_preserved(source, result, k)
            if not pixels[..., 3].any():
                assert normalize_rgba(result.palette).tolist() == [[0, 0, 0, 0]]
            assert len(result.to_bytes()) <= options.get("max_size", np.inf)


def test_max_size_never_makes_image_invisible(bird):
    disc = make_cutout(bird[:48, :48])
    translucent_disc = np.minimum(disc, np.uint8([255, 255, 255, 200]))
    for pixels, max_size in itertools.product(
        (disc, translucent_disc), (300, 400, 500, 600, 800, 1500)
    ):
        frames = np.array([np.roll(pixels, 3 * index, axis=1) for index in range(3)])
        try:
            result = quantize.quantize(list(frames), max_size=max_size)
        except quantize.QuantizeError as error:
            assert "nothing fits" in str(error)
            assert max_size < 800
            continue
        assert_opacity_preserved(frames, result, 256)
        alpha = result.to_array()[..., 3]
        assert alpha[frames[..., 3] >= 200].min() > 0


def test_inter_frame_gifs_decode_to_the_frames_of_the_result():
    rng = np.random.default_rng(4)
    for index, (pixels, k) in enumerate(generate_random_images(40, seed=4)):
        first = normalize_rgba(pixels)
        if index % 3 > 0:
            first[..., 3] = 255
        frames = [first]
        for _ in range(4):
            frame = frames[-1].copy()
            top, left = rng.integers(0, pixels.shape[:2])
            color = rng.integers(0, 256, 3)
            alpha = rng.choice([0, 255])
            frame[top : top + 9, left:] = (*color, alpha)
            frames.append(frame)
        target = {"quality": 50} if index % 2 else {"tune": "visual"}
        result = quantize.quantize(frames, max(k, 2), format="gif", **target)
        # The file merges equal frames, so repeat each one for every 100 ms that it lasts.
        decoded = []
        for image, duration in read_image(result.to_bytes()).iter_frames():
            decoded += [image.pixels] * round(duration / 100)
        decoded = normalize_rgba(np.array(decoded))
        np.testing.assert_array_equal(decoded, normalize_rgba(result.to_array()))
        np.testing.assert_array_equal(decoded[..., 3] > 0, np.array(frames)[..., 3] > 127)


def test_large_image_round_trips_through_builtin_deflate():
    pixels = make_noise(100, 90, 3).repeat(4, 0).repeat(5, 1)
    result = quantize.quantize(pixels, quality=(0, 30))
    np.testing.assert_array_equal(read_with_pillow(result.to_bytes(), "RGB"), result.to_array())


def test_every_format_round_trips():
    for pixels, k in generate_random_images(40, seed=3):
        for format_name in ("png", "gif", "webp", "bmp", "tiff", "qnt"):
            if format_name == "gif" and is_faint(pixels):
                continue
            result = quantize.quantize(pixels, k, format=format_name)
            data = result.to_bytes()
            expected = normalize_rgba(result.to_array())
            np.testing.assert_array_equal(normalize_rgba(read_image(data).pixels), expected)
            if format_name != "qnt":
                np.testing.assert_array_equal(normalize_rgba(read_with_pillow(data)), expected)


def test_result_is_independent_of_strides_and_dtype():
    pixels = make_noise(37, 53, 3)
    expected = quantize.quantize(pixels, 7).to_array()
    for view in (
        np.asfortranarray(pixels),
        pixels[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        pixels.repeat(2, axis=1)[:, ::2],
        pixels / 255,
        (pixels / 255).astype(np.float32),
        (pixels * np.uint16(257)).astype(">u2"),
        normalize_rgba(pixels),
    ):
        np.testing.assert_array_equal(quantize.quantize(view, 7).to_array(), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kmeans_labels_are_nearest(dtype):
    rng = np.random.default_rng(4)
    for count, dimension_count, k in [(1, 1, 1), (63, 2, 3), (65, 7, 65), (1000, 40, 17)]:
        points = rng.normal(size=(count, dimension_count)).astype(dtype)
        fit = quantize.kmeans(points, k, init="split", relocate=count > 100)
        distances = np.square(points[:, None] - fit.centroids).sum(axis=2)
        np.testing.assert_array_equal(fit.labels, distances.argmin(axis=1))
        assert fit.centroids.dtype == dtype
