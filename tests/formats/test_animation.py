"""Animated GIF, PNG and WebP, against independent decoders."""

import io
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import (
    CORPUS,
    DATA,
    DITHERS,
    encode_with_pillow,
    make_cutout,
    make_noise,
    needs_corpus,
    normalize_rgba,
    run_tool,
    write_video,
)

import quantize
from quantize.formats.read import read_image

FORMATS = ["gif", "png", "webp"]


class DecodedAnimation(NamedTuple):
    """An animation as Pillow decodes it."""

    pixels: np.ndarray  # (frames, height, width, 4)
    durations: list[float]  # in milliseconds
    info: dict


def decode_with_pillow(data):
    image = Image.open(io.BytesIO(data))
    frames = []
    durations = []
    for frame in ImageSequence.Iterator(image):
        frames.append(normalize_rgba(frame.convert("RGBA")))
        durations.append(frame.info["duration"])
    return DecodedAnimation(np.array(frames), durations, image.info)


def decode_with_ffmpeg(path, shape):
    """Return the RGBA frames, each of the given shape, that FFmpeg decodes from a file."""
    raw = run_tool(
        "ffmpeg", "-i", path, "-vsync", "0", "-f", "rawvideo", "-pix_fmt", "rgba", "-"
    ).stdout
    return normalize_rgba(np.frombuffer(raw, np.uint8).reshape(-1, *shape))


def make_moving_square(background):
    """Return seven frames: five with a square that moves right, and then two without it."""
    channels = background.shape[2]
    frames = np.array([background] * 6)
    for index, frame in enumerate(frames[:5]):
        left = 13 * index + 1
        frame[11:31, left : left + 20] = (250, 30, 200, 255)[:channels]
    return [*frames, frames[-1]]


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("k", [2, 16, 256])
def test_frames_timing_and_loops_round_trip(bird, tmp_path, format_name, k):
    for frames in (
        make_moving_square(bird),
        [
            *make_moving_square(make_cutout(bird)),
            np.zeros_like(make_cutout(bird)),
            make_cutout(bird),
        ],
    ):
        source_durations = [40, 70, 1000, 20, 20, 30, 50, 60, 80][: len(frames)]
        result = quantize.quantize(
            frames, k, format=format_name, duration=source_durations, plays=3
        )
        data = result.to_bytes()
        pixels, durations, info = decode_with_pillow(data)
        np.testing.assert_array_equal(pixels, normalize_rgba(result.to_array()))
        assert durations == source_durations
        assert info["loop"] == (2 if format_name == "gif" else 3)
        requantized = quantize.quantize(data, k, format=format_name)
        assert requantized.durations == source_durations
        assert decode_with_pillow(requantized.to_bytes()).info["loop"] == info["loop"]
        np.testing.assert_array_equal(requantized.to_array(), result.to_array())
        path = tmp_path / f"a.{format_name}"
        result.save(path, force=True)
        if format_name != "webp":
            checker = ["gifsicle", "-I"] if format_name == "gif" else ["pngcheck"]
            assert not run_tool(*checker, path).stderr
            np.testing.assert_array_equal(decode_with_ffmpeg(path, pixels.shape[1:]), pixels)


def assert_static_pixels_are_stored_once(result):
    for format_name in FORMATS:
        single_frame_data = quantize.quantize(result.to_array()[0], 256).to_bytes(format_name)
        assert len(result.to_bytes(format_name)) < 1.7 * len(single_frame_data)


@pytest.mark.parametrize("dither", ["none", *DITHERS])
def test_static_pixel_keeps_its_index(bird, dither):
    frames = np.array(make_moving_square(bird))
    result = quantize.quantize(list(frames), 32, dither=dither)
    static = (frames[1:] == frames[:-1]).all(axis=3)
    np.testing.assert_array_equal(result.indices[1:][static], result.indices[:-1][static])
    assert_static_pixels_are_stored_once(result)


@pytest.mark.parametrize("options", [{"tune": "visual", "k": 32}, {"quality": 60}], ids=str)
def test_visual_tune_keeps_indices_of_static_cells(bird, options):
    frames = np.array(make_moving_square(bird))
    result = quantize.quantize(list(frames), **options)
    static = (frames[1:] == frames[:-1]).all(axis=3)
    # A pixel counts only if the whole 4 × 4 cell around it is unchanged.
    static_cells = static.reshape(-1, 32, 4, 32, 4).all(axis=(2, 4))
    static = static_cells.repeat(4, axis=1).repeat(4, axis=2)
    np.testing.assert_array_equal(result.indices[1:][static], result.indices[:-1][static])
    assert result.reached
    assert_static_pixels_are_stored_once(result)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("options", [{}, {"tune": "visual"}, {"quality": 70}], ids=str)
def test_changing_transparency_decodes_correctly_in_every_decoder(
    bird, tmp_path, format_name, options
):
    rng = np.random.default_rng(0)
    animations = [
        [normalize_rgba(frame.pixels) for frame in read_image(DATA / "wipe.png").iter_images()]
    ]
    for _ in range(5):
        frames = [normalize_rgba(bird[:32, :40]) for _ in range(5)]
        for index, frame in enumerate(frames):
            frame[:4, 4 * index : 4 * index + 4, :3] = (255, 0, 255)  # Keeps frames distinct.
            top, left = rng.integers(4, 24, 2)
            if rng.random() < 0.5:
                frame[top:, left : left + rng.integers(1, 30)] = 0
        animations.append(frames)
    for frames in animations:
        result = quantize.quantize(frames, format=format_name, **options)
        expected = normalize_rgba(result.to_array())
        np.testing.assert_array_equal(expected[..., 3], np.array(frames)[..., 3])
        np.testing.assert_array_equal(decode_with_pillow(result.to_bytes()).pixels, expected)
        if format_name != "webp":
            path = tmp_path / f"a.{format_name}"
            result.save(path, force=True)
            np.testing.assert_array_equal(decode_with_ffmpeg(path, expected.shape[1:]), expected)


def test_gif_rounds_cumulative_durations(bird):
    frames = [bird[top : top + 9] for top in range(30)]
    data = quantize.quantize(frames, duration=100 / 3).to_bytes("gif")
    assert sum(decode_with_pillow(data).durations) == 1000


def test_apng_skips_default_image_and_blends_frames():
    default_image = Image.new("RGBA", (8, 8), "green")
    red = Image.new("RGBA", (8, 8), "red")
    translucent_blue = Image.new("RGBA", (8, 8), "#0000ff80")
    data = encode_with_pillow(
        default_image,
        save_all=True,
        append_images=[red, translucent_blue],
        default_image=True,
        blend=1,
        duration=50,
    )
    assert quantize.quantize(data).to_array()[:, 0, 0].tolist() == [[255, 0, 0], [127, 0, 128]]


def test_still_formats_reject_animations(bird):
    with pytest.raises(quantize.QuantizeError, match="cannot hold an animation"):
        quantize.quantize([bird, bird]).to_bytes("bmp")


@needs_corpus
@pytest.mark.parametrize("path", sorted(CORPUS.glob("animated/*")), ids=lambda path: path.name)
def test_corpus_animations_match_reference_decoders(path):
    actual = np.array([normalize_rgba(frame.pixels) for frame, _ in read_image(path).iter_frames()])
    if path.suffix == ".gif":
        raw = run_tool("convert", path, "-coalesce", "-depth", "8", "rgba:-").stdout
        expected = normalize_rgba(np.frombuffer(raw, np.uint8).reshape(actual.shape))
    elif path.suffix == ".png":
        expected = decode_with_ffmpeg(path, actual.shape[1:])
    else:
        expected = decode_with_pillow(path.read_bytes()).pixels
    np.testing.assert_array_equal(actual, expected)
    if len(actual) <= 1:
        return
    for format_name in FORMATS:
        result = quantize.quantize(path, 256, format=format_name)
        np.testing.assert_array_equal(
            decode_with_pillow(result.to_bytes()).pixels, normalize_rgba(result.to_array())
        )


def test_apng_without_alpha_has_no_transparent_pixels(workdir):
    frames = np.zeros((4, 32, 32, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[8 * index :, 8 * index :][:8, :8] = make_noise(8, 8, 3, seed=index)
    write_video("a.apng", frames, "-pix_fmt", "rgb24")
    np.testing.assert_array_equal(
        [frame.pixels for frame in read_image("a.apng").iter_images()], frames
    )
