"""Inter-frame encoding, in which each delta frame stores only what has changed."""

import json

import numpy as np
import pytest
from support import compute_reference_mse, make_cutout, normalize_rgba

import quantize
from quantize.formats.read import read_image
from quantize.methods.inter_frame import encoder, regions
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer


def decode_rgba_frames(data):
    """Return the RGBA frames of an animation, decoded by the package's reader."""
    return np.array([normalize_rgba(image.pixels) for image in read_image(data).iter_images()])


def test_partial_alpha_is_preserved(bird):
    frames = [make_cutout(bird), make_cutout(bird[::-1])]
    alpha = quantize.quantize(frames, quality=80).to_array()[..., 3]
    assert np.abs(alpha - np.array(frames)[..., 3].astype(int)).mean() < 1.5


def test_palette_constraints_apply_to_gif(bird):
    frames = [bird, bird[::-1]]
    options = {"quality": 40, "format": "gif"}
    assert quantize.quantize(frames, lock="f0f", **options).palette[0].tolist() == [255, 0, 255]
    assert not (quantize.quantize(frames, bits=4, **options).palette % 17).any()
    keyed = quantize.quantize(frames, transparent_index=3, **options)
    assert keyed.palette[3].tolist() == [0, 0, 0, 0]


def test_named_dither_applies_to_gif(bird):
    options = {"k": 8, "tune": "visual", "dither": "bayer"}
    frames = [bird, bird[::-1]]
    gif, png = (quantize.quantize(frames, format=name, **options) for name in ("gif", "png"))
    np.testing.assert_array_equal(gif.to_array(), png.to_array())


def test_repeated_frames_keep_their_durations(bird):
    frames = [bird, bird, bird, bird[::-1]]
    durations = [20, 500, 70, 40]
    result = quantize.quantize(frames, quality=60, format="gif", duration=durations)
    assert result.durations == durations
    assert [duration for _, duration in read_image(result.to_bytes()).iter_frames()] == [590, 40]


def test_slow_fade_between_moving_areas_is_not_skipped(bird):
    frames = []
    for step in range(30):
        frame = np.full((64, 128, 3), 100 + step, np.uint8)
        frame[:8, :8] = frame[-8:, -8:] = bird[step * 3 : step * 3 + 8, 50:58]
        frame[24:40, :64] = bird[60:76, :64]
        frames.append(frame)
    quantized = quantize.quantize(frames, tune="visual", format="gif").to_array()
    for source, result in zip(frames, quantized, strict=True):
        assert np.abs(result[12:20, 16:112] - source[12:20, 16:112].astype(int)).max() <= 3


def test_new_transparent_area_clears_earlier_frames(bird):
    initial_frame = np.zeros((64, 64, 4), np.uint8)
    initial_frame[4:20, 4:20] = initial_frame[40:56, 40:56] = normalize_rgba(bird[40:56, 40:56])
    changed_frame = initial_frame.copy()
    changed_frame[40:56, 40:56] = normalize_rgba(bird[60:76, 60:76])
    cleared_frame = changed_frame.copy()
    cleared_frame[4:20, 4:20] = 0
    frames = np.array([initial_frame, changed_frame, cleared_frame])
    data = quantize.quantize(list(frames), quality=70, format="gif").to_bytes()
    np.testing.assert_array_equal(decode_rgba_frames(data)[..., 3], frames[..., 3])


def test_reported_psnr_matches_decoded_frames(cli, workdir, bird):
    frames = np.array([bird, bird[::-1], bird[:, ::-1]])
    quantize.quantize(list(frames), 256).save("a.png")
    report = json.loads(cli("a.png -o a.gif --quality 60 --json").out)
    error = compute_reference_mse(decode_rgba_frames("a.png"), decode_rgba_frames("a.gif"))
    assert report["psnr"] == pytest.approx(10 * np.log10(3 * 255**2 / error), abs=0.01)


def test_rate_control_converges_on_the_quality_target(photo):
    # This low-contrast scene scores far above the target at the λ for a typical image.
    frames = [photo[:160, left : left + 200] // 2 + 100 for left in range(0, 200, 25)]
    quantized = quantize.quantize(frames, quality=70, format="gif").to_array()
    scores = [
        Ssimulacra2Scorer(read_image(source)).compute_score(read_image(frame).packed)
        for source, frame in zip(frames, quantized, strict=True)
    ]
    assert min(scores) >= 70
    assert np.mean(scores[-4:]) < 75


def test_transparency_clears_repeated_frame_too_long_to_merge(bird):
    still = np.zeros((48, 48, 4), np.uint8)
    still[4:24, 4:24] = normalize_rgba(bird[40:60, 40:60])
    frames = np.array([still, still, np.roll(still, 22, axis=1)])
    durations = [400_000, 400_000, 100]
    result = quantize.quantize(list(frames), tune="visual", k=32, format="gif", duration=durations)
    np.testing.assert_array_equal(decode_rgba_frames(result.to_bytes())[..., 3], frames[..., 3])


def test_carried_weights_reduce_retry_count(photo, monkeypatch):
    frames = [photo[:200, left : left + 300] for left in range(0, 48, 2)]
    calls = []
    choose_codes = regions.choose_codes

    def record_call(*arguments):
        calls.append(arguments)
        return choose_codes(*arguments)

    monkeypatch.setattr(regions, "choose_codes", record_call)
    quantize.quantize(frames, quality=70, format="gif")
    carried_call_count = len(calls)
    calls.clear()
    monkeypatch.setattr(encoder, "MAX_CARRIED_FACTOR", 1)
    quantize.quantize(frames, quality=70, format="gif")
    assert carried_call_count < len(calls)
