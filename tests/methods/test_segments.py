"""Segments of an animation, which are prepared by region and encoded in parallel."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import decode_frames, measure_quality

import quantize
from quantize.image.source import Animation, StillImage
from quantize.methods.inter_frame import encoder, method, regions, segments
from quantize.methods.inter_frame.lookahead import iter_prepared_frames
from quantize.metrics.masking import compute_error_weights
from quantize.metrics.text_detection import detect_text


@pytest.fixture
def cut_scenes(photo):
    """Three scenes of ten frames, in each of which a small square moves over a static image."""
    frames = []
    for scene in (photo[:96, :128], photo[100:196, 200:328], photo[200:296, 50:178]):
        for index in range(10):
            frame = scene.copy()
            frame[:12, 10 * index :][:, :12] = 255
            frames.append(frame)
    return frames


def record_segment_starts(monkeypatch):
    """Return a list that receives the first pixels of each segment."""
    starts = []

    def create_encoder(image, *arguments):
        starts.append(image.pixels)
        return encoder.FrameEncoder(image, *arguments)

    monkeypatch.setattr(method, "FrameEncoder", create_encoder)
    return starts


def prepare_frames(frames):
    timed_frames = [(StillImage(frame), 100.0) for frame in frames]
    animation = Animation(timed_frames.__iter__, len(frames))
    return iter_prepared_frames(animation, 5, lambda text_map: text_map)


def test_segments_start_at_scene_changes_and_never_flicker(cut_scenes, monkeypatch):
    starts = record_segment_starts(monkeypatch)
    quantized = quantize.quantize(cut_scenes, tune="visual", format="gif").to_array()
    np.testing.assert_array_equal(starts, cut_scenes[::10])
    for scene in quantized.reshape(3, 10, *quantized.shape[1:]):
        assert (scene[:, 16:] == scene[0, 16:]).all()


def test_static_logo_does_not_flicker_at_scene_changes(cut_scenes, bird):
    for frame in cut_scenes:
        frame[80:92, 112:124] = bird[40:52, 40:52]
    logos = quantize.quantize(cut_scenes, tune="visual", format="gif").to_array()[:, 80:92, 112:124]
    assert (logos == logos[0]).all()


def test_bytes_do_not_depend_on_thread_count(cut_scenes):
    files = {
        quantize.quantize(cut_scenes, quality=70, format="gif", jobs=jobs).to_bytes()
        for jobs in (1, 2, 8)
    }
    assert len(files) == 1


def test_pending_frames_are_bounded(cut_scenes, monkeypatch):
    monkeypatch.setattr(segments, "MAX_PENDING_PIXELS", 3 * 96 * 128)
    read_frames = []
    frames = (read_frames.append(frame) or frame for frame in prepare_frames(cut_scenes))

    def encode_frame(frame):
        return quantize.quantize(frame.image.pixels, quality=70)

    results = segments.encode_segments(frames, lambda _: encode_frame, 5, jobs=8)
    assert max(len(read_frames) - index for index, _ in enumerate(results)) <= 5


def test_error_in_a_segment_is_raised(cut_scenes):
    def encode_frame(frame):
        raise MemoryError

    with pytest.raises(MemoryError):
        list(segments.encode_segments(prepare_frames(cut_scenes), lambda _: encode_frame, 5, 2))


@pytest.mark.parametrize("seed", range(4))
def test_updated_features_equal_new_features(photo, seed):
    rng = np.random.default_rng(seed)
    page = Image.fromarray(photo[: rng.integers(150, 200), :150])
    page.paste("white", (0, 0, 100, 200))
    frames = []
    for _ in range(12):
        ImageDraw.Draw(page).text(tuple(rng.integers(-5, 190, 2)), "word", "#8080c0")
        frames.append(np.array(page))
    for frame in prepare_frames(frames):
        np.testing.assert_array_equal(frame.base_weights, compute_error_weights(frame.image))
        np.testing.assert_array_equal(frame.text_map, detect_text(frame.image))


def test_repair_encodes_only_failing_bands(photo, monkeypatch):
    frames = [photo[:280, left : left + 400] for left in range(0, 40, 5)]
    row_counts = []
    choose_codes = regions.choose_codes

    def record_rows(region, drawn, design, rd_lambda, should_redraw, bands, settings):
        row_counts.append(sum(stop - start for start, stop in bands))
        return choose_codes(region, drawn, design, rd_lambda, should_redraw, bands, settings)

    monkeypatch.setattr(regions, "choose_codes", record_rows)
    result = quantize.quantize(frames, quality=70, format="gif")
    assert min(row_counts) < 280 / 2
    for source, (decoded, _) in zip(frames, decode_frames(result.to_bytes()), strict=True):
        assert measure_quality(np.ascontiguousarray(source), decoded).quality >= 70


def make_moving_chart():
    """Return frames of bars of flat colours, all of which move."""
    rng = np.random.default_rng(0)
    colors = rng.integers(0, 256, (6, 3), np.uint8)
    rows = [rng.integers(6, size=200).repeat(rng.integers(3, 24, 200))[:600] for _ in range(4)]
    chart = colors[np.repeat(rows, 40, axis=0)]
    return [chart[:, left : left + 320] for left in range(0, 200, 25)]


def test_moving_chart_is_redrawn_in_fewer_bytes(monkeypatch):
    frames = make_moving_chart()
    redrawn = quantize.quantize(frames, tune="visual", k=5, format="gif").to_bytes()
    monkeypatch.setattr(regions, "MIN_REDRAW_DIRTY_FRACTION", 1)
    kept = quantize.quantize(frames, tune="visual", k=5, format="gif").to_bytes()
    assert len(redrawn) < 0.98 * len(kept)


def test_scrolling_text_is_smaller_at_low_quality():
    rng = np.random.default_rng(0)
    page = Image.new("RGB", (320, 400), "white")
    for top in range(0, 400, 14):
        line = "".join(rng.choice(list("abcdefghiklmnoprstu    "), 60))
        ImageDraw.Draw(page).text((8, top), line, tuple(rng.integers(0, 200, 3)))
    frames = [np.asarray(page)[9 * index :][:160] for index in range(8)]
    protected, relaxed = (
        len(quantize.quantize(frames, quality=quality, format="gif").to_bytes())
        for quality in (50, 20)
    )
    assert relaxed < 0.85 * protected
