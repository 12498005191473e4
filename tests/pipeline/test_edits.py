"""Cropping, and the timing of animations, for videos and for other sources alike."""

import json

import numpy as np
import pytest
from PIL import Image
from support import decode_frames, encode_with_pillow, make_noise, write_video

import quantize
from quantize.formats.spool import spool_frames
from quantize.image.source import StillImage


@pytest.fixture(params=["a.mkv", "a.png"])
def ramp_animation(request, workdir):
    """Write ten 100 ms frames, each with the level 20 × its index, and return the file name."""
    frames = [np.full((32, 48, 3), 20 * index, np.uint8) for index in range(10)]
    write_video("a.mkv", frames, "-c:v", "ffv1", rate=10)
    first, *rest = map(Image.fromarray, frames)
    first.save("a.png", save_all=True, append_images=rest, duration=100)
    return request.param


@pytest.mark.parametrize(
    ("options", "expected_indices", "durations"),
    [
        ({"speed": 0.5, "start": 0.2, "end": 0.5}, [2, 3, 4], [200] * 3),
        ({"speed": 4, "fps": 10}, [0, 4, 9], [100, 100, 50]),
        ({"fps": 2, "end": 0.7}, [0, 6], [500, 200]),
        ({"hold": 1.5, "end": 0.3}, [0, 1, 2], [100, 100, 1600]),
        ({"bounce": True, "end": 0.4}, [0, 1, 2, 3, 2, 1], [100] * 6),
        ({"bounce": True, "hold": 1, "start": 0.7}, [7, 8, 9, 8], [100, 100, 1100, 100]),
    ],
)
def test_speed_hold_and_bounce_set_frames_and_durations(
    ramp_animation, options, expected_indices, durations
):
    result = quantize.quantize(ramp_animation, 256, **options)
    assert np.rint(result.to_array()[:, 0, 0, 0] / 20).tolist() == expected_indices
    assert result.durations == pytest.approx(durations)


def test_report_has_frame_count_and_duration(cli, ramp_animation):
    command = f"{ramp_animation} -o b.gif --quality 70 --bounce --hold 1"
    report = json.loads(cli(f"{command} --json").out)
    assert report["frames"] == Image.open("b.gif").n_frames == 18
    assert report["duration"] == 2800
    text_report = cli(command).out
    assert "48 × 32 pixels, 10 frames a second" in text_report
    assert "18 stored, 2.8 seconds" in text_report


def test_crop_uses_upright_source_coordinates():
    pixels = make_noise(40, 60, 1).repeat(3, axis=2)
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = encode_with_pillow(np.rot90(pixels).copy(), exif=exif)
    result = quantize.quantize(rotated, 256, crop="30x20+25+5")
    np.testing.assert_array_equal(result.to_array(), pixels[5:25, 25:55])


def test_jpeg_is_cropped_before_scaling():
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[128:, 128:] = 255
    result = quantize.quantize(
        encode_with_pillow(pixels, "JPEG"), crop=(128, 64, 128, 192), fit="16x16"
    )
    assert result.indices.shape == (8, 16)
    assert result.palette.min() > 250


@pytest.mark.parametrize(("crop", "message"), [("48x32+1+0", "48 x 32"), ("48x32", "WxH")])
def test_invalid_crop_is_rejected(ramp_animation, crop, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.quantize(ramp_animation, crop=crop)


@pytest.mark.parametrize("options", [{"k": 256}, {"quality": 70}])
@pytest.mark.parametrize("seed", range(6))
def test_gif_frame_durations_meet_browser_minimum(seed, options):
    durations = np.random.default_rng(seed).choice([5, 15, 17, 25, 90], 12).tolist()
    frames = [np.full((16, 16, 3), 20 * index, np.uint8) for index in range(12)]
    data = quantize.quantize(frames, duration=durations, format="gif", **options).to_bytes()
    decoded = decode_frames(data)
    assert min(duration for _, duration in decoded) >= 20
    assert sum(duration for _, duration in decoded) == pytest.approx(sum(durations), abs=5)
    assert decoded[-1][0][0, 0, 0] == pytest.approx(220, abs=3)


def test_short_gif_delay_is_read_as_browsers_play_it():
    first, *rest = (Image.new("L", (16, 16), level) for level in (0, 100, 200))
    data = encode_with_pillow(first, "GIF", save_all=True, append_images=rest, duration=[10, 0, 20])
    assert quantize.quantize(data).durations == [100, 100, 20]


def test_spool_replays_frames_forwards_and_backwards():
    pixels = [make_noise(8, 8, 3) for _ in range(5)]
    pixels[2] = pixels[2].copy()
    pixels[2][3] = 0
    pixels[3] = make_noise(5, 8, 4)
    animation = spool_frames(((StillImage(frame), 10) for frame in pixels), 10**6, bounce=True)
    for image, index in zip(list(animation.iter_images()), [0, 1, 2, 3, 4, 3, 2, 1], strict=True):
        np.testing.assert_array_equal(image.pixels, pixels[index])
