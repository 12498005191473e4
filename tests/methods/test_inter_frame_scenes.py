"""Inter-frame encoding of video-like scenes, checked with FFmpeg and Pillow."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import decode_frames, make_cutout, normalize_rgba, run_tool, write_video

import quantize
from quantize.image.source import StillImage, pack_pixels
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer


def test_shared_palette_meets_quality_target(cli, workdir, scenes):
    write_video("a.mp4", scenes, rate=10)
    per_frame = json.loads(cli("a.mp4 -o a.gif --force --json").out)
    shared = json.loads(cli("a.mp4 -o a.gif --force --json --shared-palette").out)
    assert shared["colors"] <= 256 < per_frame["colors"]
    assert shared["score"] >= 70


def apply_moving_mask(frames):
    """Return the frames, transparent outside a disc that moves until the seventh frame."""
    disc = np.where(make_cutout(frames[0])[..., 3:] > 127, 255, 0).astype(np.uint8)
    masked = []
    for index, frame in enumerate(frames):
        alpha = np.roll(disc, 9 * min(index, 6), axis=1)
        masked.append(normalize_rgba(np.dstack([frame, alpha])))
    return masked


@pytest.mark.parametrize("format_name", ["gif", "png", "webp"])
@pytest.mark.parametrize("is_transparent", [False, True])
def test_every_decoded_frame_meets_the_quality_target(scenes, format_name, is_transparent):
    if is_transparent:
        scenes = apply_moving_mask(scenes)
    result = quantize.quantize(scenes, quality=60, format=format_name)
    frames = decode_frames(result.to_bytes())
    assert result.reached
    assert [duration for _, duration in frames] == [100] * 6 + [300]
    for source, expected, (decoded, _) in zip(scenes, result.to_array(), frames, strict=False):
        np.testing.assert_array_equal(
            pack_pixels(expected.copy()).values, pack_pixels(decoded).values
        )
        assert (
            Ssimulacra2Scorer(StillImage(np.ascontiguousarray(source))).compute_score(
                pack_pixels(decoded)
            )
            >= 60
        )


def test_ffmpeg_decodes_the_same_frames_on_any_number_of_threads(workdir, photo):
    frames = [photo[:, left : left + 400] for left in (0, 7, 14)]  # Enough to fill LZW's table.
    result = quantize.quantize(frames, quality=75, format="gif")
    single_threaded = quantize.quantize(frames, quality=75, format="gif", jobs=1)
    assert result.to_bytes() == single_threaded.to_bytes()
    result.save("a.gif")
    run_tool("ffmpeg", "-v", "error", "-i", "a.gif", "-f", "rawvideo", "-pix_fmt", "rgb24", "a.rgb")
    assert (workdir / "a.rgb").read_bytes() == result.to_array().tobytes()
    with pytest.raises(quantize.QuantizeError, match="format='png'"):
        result.to_bytes("png")


def test_cursor_leaves_no_ghosting_and_noise_is_skipped():
    rng = np.random.default_rng(0)
    frames = []
    for index in range(20):
        page = Image.new("RGB", (200, 100), "#f0f0f0")
        ImageDraw.Draw(page).text((9, 9), "a line that stays", "black", font_size=16)
        ImageDraw.Draw(page).rectangle((8 * index, 60, 8 * index + 5, 70), "#dcdcdc")
        speckle = np.where(rng.random((100, 200, 1)) < 0.2, 1, 0)
        frames.append((np.asarray(page) + speckle).astype(np.uint8))
    result = quantize.quantize(frames, quality=70, format="gif")
    assert np.abs(result.to_array()[-1, 55:75, :150] - 240.0).max() <= 3
    single = quantize.quantize(frames[0], quality=70, format="gif")
    assert len(result.to_bytes()) < len(single.to_bytes()) + 20 * 150


def test_small_max_size_preserves_mean_color(scenes):
    result = quantize.quantize(scenes, max_size=12000, format="gif", fps=10)
    assert 9000 < len(result.to_bytes()) <= 12000
    result_means = result.to_array().mean(axis=(1, 2))
    source_means = np.array(scenes).mean(axis=(1, 2))
    np.testing.assert_allclose(result_means, source_means, atol=4)
