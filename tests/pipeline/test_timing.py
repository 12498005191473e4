"""Retiming keeps the first and last frames, and follows the browsers' rule for short delays."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import DATA, decode_frames, encode_with_pillow, make_noise

import quantize
from quantize.formats.read import read_image
from quantize.image.timing import drop_short_frames, select_frames
from quantize.options import TimingOptions


def make_frames(count):
    return [np.full((8, 8, 3), index, np.uint8) for index in range(count)]


def make_random_timelines():
    """Yield lists of (frame index, milliseconds), at constant and at variable rates."""
    rng = np.random.default_rng(0)
    for _ in range(400):
        choices = rng.choice([1, 4, 10, 100 / 6, 100 / 3, 40, 100, 900], rng.integers(1, 4))
        yield list(enumerate(rng.choice(choices, rng.integers(1, 30)).tolist()))


@pytest.mark.parametrize("fps", [0.5, 2, 7.5, 15, 50])
def test_fps_keeps_first_and_last_frames_and_duration(fps):
    for timeline in make_random_timelines():
        indices, durations = zip(*select_frames(timeline, TimingOptions(fps=fps)), strict=True)
        assert (indices[0], indices[-1]) == (0, len(timeline) - 1)
        assert sorted(set(indices)) == list(indices)
        assert min(durations) > 0
        assert sum(durations) == pytest.approx(sum(milliseconds for _, milliseconds in timeline))
        tick_count = np.ceil(sum(durations) * fps / 1000)
        assert len(indices[1:-1]) <= tick_count
        assert {index for index, milliseconds in timeline if milliseconds > 2000 / fps} <= set(
            indices
        )


@pytest.mark.parametrize("min_duration", [11, 20])
def test_drop_short_frames_keeps_first_and_last_frames_and_duration(min_duration):
    for timeline in make_random_timelines():
        indices, durations = zip(*drop_short_frames(timeline, min_duration), strict=True)
        assert (indices[0], indices[-1]) == (0, len(timeline) - 1)
        assert min(durations) >= min_duration
        shortest_total = min(len(timeline), 2) * min_duration
        expected_total = max(sum(milliseconds for _, milliseconds in timeline), shortest_total)
        assert sum(durations) == pytest.approx(expected_total)


def test_video_ends_on_its_last_frame(cli, data_directory):
    cli("ends-on-passed.mp4 -o all.png --fps 30 -k 256")
    cli("ends-on-passed.mp4 -o out.gif --hold 3")
    source = [pixels for pixels, _ in decode_frames((data_directory / "all.png").read_bytes())]
    last_pixels, last_duration = decode_frames((data_directory / "out.gif").read_bytes())[-1]
    errors = [np.square(last_pixels - pixels.astype(int)).mean() for pixels in source]
    assert errors[-1] < errors[-2] / 4
    assert last_duration > 3000


def test_max_size_keeps_first_and_last_frames_and_reports_dropped_frames(cli, workdir, photo):
    frames = [photo[:96, left : left + 96].copy() for left in range(0, 246, 6)]
    frames[0][:] = 0
    frames[-1][:] = 255
    (workdir / "gifs").mkdir()
    for name, count in (("a", 41), ("b", 40)):
        quantize.quantize(frames[:1] + frames[1 - count :], 256, duration=40).save(
            f"gifs/{name}.gif"
        )
    stdout = cli("gifs --in-place --max-size 50kB").out
    for name in "ab":
        assert re.search(rf"{name}.gif: written: \d+ of 4[01] frames were dropped", stdout)
        decoded = decode_frames((workdir / f"gifs/{name}.gif").read_bytes())
        assert len(decoded) < 30
        assert decoded[0][0][..., :3].max() < 8
        assert decoded[-1][0].min() > 247


@pytest.mark.parametrize("format", ["gif", "png", "webp"])
def test_output_has_no_delay_that_browsers_ignore(cli, data_directory, format):
    cli(f"fast-output.png --speed 4 -o out.{format}")
    durations = [
        milliseconds
        for _, milliseconds in decode_frames((data_directory / f"out.{format}").read_bytes())
    ]
    assert min(durations) > 10
    assert sum(durations) == pytest.approx(1000, abs=1)
    assert "frames a second" in cli(f"fast-output.png --fps 100 -o x.{format}", 1).err


@pytest.mark.parametrize("options", [{"k": 64}, {"quality": 90}], ids=str)
def test_result_saved_as_another_format_gets_its_minimum_delay(options):
    frames = [make_noise(16, 16, 3, seed=seed) // 128 * 255 for seed in range(12)]
    result = quantize.quantize(frames, duration=15, **options)
    assert [milliseconds for _, milliseconds in decode_frames(result.to_bytes("webp"))] == [15] * 12
    durations = [milliseconds for _, milliseconds in decode_frames(result.to_bytes("gif"))]
    assert min(durations) >= 20
    assert sum(durations) == 180


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_short_delays_are_read_as_browsers_play_them(format):
    first, *rest = (Image.fromarray(frame * 100) for frame in make_frames(3))
    data = encode_with_pillow(
        first, format, save_all=True, append_images=rest, duration=[10, 20, 10]
    )
    assert list(read_image(data).durations) == [100, 20, 100]
    copies = [
        frame.convert("RGB") for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data)))
    ]
    assert list(read_image(copies).durations) == [100, 20, 100]


def test_webp_with_short_delays_keeps_duration(cli, workdir):
    report = json.loads(cli([DATA / "short-delay.webp", "-o", "out.gif", "--json"]).out)
    assert report["duration"] == 10_000


@pytest.mark.parametrize("duration", [0.1, 2, [0.5, 0.5, 3]])
def test_duration_in_seconds_is_rejected(duration):
    with pytest.raises(quantize.QuantizeError, match="milliseconds"):
        quantize.quantize(make_frames(3), duration=duration)
