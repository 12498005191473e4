"""Timestamp discontinuities, and detection of truncated video."""

from pathlib import Path

import numpy as np
import pytest
from support import DATA, make_noise, run_tool, write_video

import quantize
from quantize.formats.read import open_image

FRAMES = [np.full((32, 32, 3), 4 * index, np.uint8) for index in range(60)]


def get_duration(path, end=None):
    with open_image(path, 10**8) as header:
        return header.video.get_end_time(end)


def get_frame_indices(result):
    return np.rint(result.to_array()[:, 9, 9, 1] / 4).astype(int).tolist()


def test_joined_stream_lasts_4_seconds():
    assert sum(quantize.quantize(DATA / "joined-stream.ts", 4).durations) == pytest.approx(4000)


@pytest.mark.parametrize("offsets", [(0, 0), (0, 600), (600, 0)])
@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("vob", "mpeg2video")])
def test_discontinuity_is_removed_from_timeline(workdir, suffix, codec, offsets):
    path = workdir / f"joined.{suffix}"
    with path.open("wb") as joined:
        for frames, offset in zip((FRAMES[:30], FRAMES[30:]), offsets, strict=True):
            settings = "-c:v", codec, "-pix_fmt", "yuv420p", "-g", "12", "-qmax", "2", "-y"
            write_video(f"part.{suffix}", frames, *settings, "-output_ts_offset", offset, rate=25)
            joined.write(Path(f"part.{suffix}").read_bytes())
    assert get_duration(path) == pytest.approx(2.4, abs=0.09)
    assert get_duration(path, end=2) == 2
    assert get_frame_indices(quantize.quantize(path, 256, fps=25)) == list(range(60))
    result = quantize.quantize(path, 256, fps=5, start=1, end=2)
    assert get_frame_indices(result) == pytest.approx([25, 30, 35, 40, 49], abs=1)
    result = quantize.quantize(path, 256, fps=5, start=1.8, end=2.2)
    assert get_frame_indices(result) == pytest.approx([45, 54], abs=1)


def test_size_estimation_samples_both_sides_of_discontinuity(monkeypatch):
    monkeypatch.setattr("quantize.pipeline.fitting.sampling.MAX_DECODED_PIXELS", 1)
    monkeypatch.setattr("quantize.pipeline.fitting.sampling.MIN_SEGMENT_SECONDS", 0.15)
    result = quantize.quantize(DATA / "joined-stream.ts", max_size=60_000)
    assert sum(result.durations) == pytest.approx(4000)


@pytest.mark.parametrize(("name", "seconds"), [("a.ts", 6), ("a.mp4", 306), ("a.mkv", 306)])
def test_forward_jump_is_pause_only_in_continuous_containers(workdir, name, seconds):
    write_video(
        name, FRAMES, "-vf", "setpts=PTS+gte(N\\,30)*300/TB", "-vsync", "vfr", "-c:v", "libx264",
        rate=10,
    )  # fmt: skip
    assert get_duration(name) == pytest.approx(seconds, abs=0.11)
    assert sum(quantize.quantize(name, 256).durations) == pytest.approx(1000 * seconds, abs=110)


def test_long_subtitle_is_not_truncation():
    assert get_duration(DATA / "long-subtitle.mkv") == pytest.approx(3)
    assert sum(quantize.quantize(DATA / "long-subtitle.mkv", 4).durations) == pytest.approx(3000)


def test_long_subtitle_is_not_truncation_without_duration_tags(workdir):
    data = (DATA / "long-subtitle.mkv").read_bytes().replace(b"DURATION", b"XXXXXXXX")
    assert get_duration(data) == pytest.approx(3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv", "wmv", "ts"])
def test_duration_excludes_longer_audio(workdir, suffix):
    write_video("a.mp4", FRAMES[:25], rate=25)
    run_tool("ffmpeg", "-i", "a.mp4", "-f", "lavfi", "-i", "sine=d=9", f"b.{suffix}")
    assert get_duration(f"b.{suffix}") == pytest.approx(1, abs=0.09)


@pytest.mark.parametrize(("name", "codec"), [("b.mkv", "srt"), ("b.mp4", "mov_text")])
def test_truncation_is_detected_despite_long_subtitle(workdir, name, codec):
    write_video("a.mp4", [make_noise(32, 32, 3, seed=seed) for seed in range(50)], rate=10)
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:09,000\nText\n")
    settings = "-c:v", "copy", "-c:s", codec, "-movflags", "+faststart"
    run_tool("ffmpeg", "-i", "a.mp4", "-i", "a.srt", *settings, name)
    data = Path(name).read_bytes()
    assert get_duration(data) == pytest.approx(5)
    with pytest.raises(quantize.QuantizeError, match="truncated"):
        get_duration(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("name", ["a.flv", "a.mxf"])
def test_truncation_is_detected_in_other_containers(workdir, name):
    write_video(name, [make_noise(64, 64, 3, seed=seed) for seed in range(100)], rate=25)
    data = Path(name).read_bytes()
    with pytest.raises(quantize.QuantizeError, match="truncated"):
        get_duration(data[: len(data) * 2 // 3])


def test_wmv_with_delayed_video_is_not_truncated(workdir):
    write_video("a.mp4", FRAMES[:25], rate=25)
    inputs = "-f", "lavfi", "-i", "sine=d=9", "-itsoffset", "3", "-i", "a.mp4"
    run_tool("ffmpeg", *inputs, "-vsync", "vfr", "b.wmv")
    assert get_duration("b.wmv") == pytest.approx(1)


@pytest.mark.parametrize("name", ["a.flv", "a.m2ts"])
def test_single_frame_has_duration_of_one_frame(workdir, name):
    write_video(name, FRAMES[:1], rate=25)
    assert get_duration(name) == pytest.approx(0.04)


def test_trailing_repeated_theora_frames_extend_last_frame(workdir):
    write_video("a.ogv", [FRAMES[0]] * 150, "-g", "600", rate=10)
    assert get_duration("a.ogv") > 14
    assert sum(quantize.quantize("a.ogv", 4).durations) > 14_000


def test_pause_in_reordered_mp4_is_not_repeated_at_end():
    path = DATA / "reordered-pause.mp4"
    assert get_duration(path) == pytest.approx(4)
    assert sum(quantize.quantize(path, 4).durations) == pytest.approx(4000)
