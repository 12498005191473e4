"""Reading videos and sequences of frames, checked with FFmpeg, gifsicle and Pillow."""

import itertools
import json
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import (
    COMMAND,
    compute_reference_mse,
    decode_frames,
    encode_with_pillow,
    make_noise,
    run_tool,
    write_video,
)

import quantize


def test_video_defaults_to_gif_at_quality_70(cli, workdir, scenes):
    write_video("a.mp4", np.repeat(scenes, 4, axis=0), "-pix_fmt", "yuv420p")
    report = json.loads(cli("a.mp4 --fit 64x64 --plays 2 --json").out)
    assert report["output"] == "a-q70.gif"
    assert report["width"] == 64
    assert report["score"] >= 70
    durations = [duration for _, duration in decode_frames((workdir / "a-q70.gif").read_bytes())]
    assert sum(durations) == 1200
    assert min(durations) >= 60
    assert Image.open("a-q70.gif").info["loop"] == 1
    run_tool("gifsicle", "a-q70.gif", "-o", "again.gif")
    (workdir / "clips").mkdir()
    (workdir / "a.mp4").rename("clips/a.mp4")
    assert "1 not an image" in cli("clips bird.png -o out/").out


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mkv", "a.y4m"])
def test_start_end_and_fps_select_expected_frames(workdir, name):
    frames = [np.full((32, 32, 3), 4 * index, np.uint8) for index in range(60)]
    write_video(name, frames, "-pix_fmt", "yuv420p")
    result = quantize.quantize(name, 256, fps=5, start="0:00.5", end=1.5)
    assert result.durations == pytest.approx([200] * 5)
    np.testing.assert_allclose(result.to_array()[:, 9, 9, 1], [60, 84, 108, 132, 176], atol=2)


def test_variable_frame_rate_preserves_durations(workdir):
    frames = [np.full((32, 32, 3), 60 * index, np.uint8) for index in range(4)]
    write_video("a.mkv", frames, "-vf", "setpts=N*N/TB/5", "-vsync", "vfr", rate=5)
    assert quantize.quantize("a.mkv", 16).durations[:3] == pytest.approx([200, 600, 1000])


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
@pytest.mark.parametrize("color_range", ["tv", "pc"])
def test_color_matrix_and_range_are_applied(workdir, matrix, color_range):
    scale = f"scale=out_color_matrix={matrix}:out_range={color_range},format=yuv444p"
    tags = "-colorspace", matrix, "-color_range", color_range, "-c:v", "ffv1"
    write_video("a.mkv", [np.full((32, 32, 3), (30, 200, 60), np.uint8)] * 2, "-vf", scale, *tags)
    np.testing.assert_allclose(quantize.quantize("a.mkv", 4).palette[0], (30, 200, 60), atol=2)


def test_rotation_pixel_aspect_and_hdr_are_applied(workdir, photo):
    av = pytest.importorskip("av")
    write_video("wide.mp4", [photo[:64, :96]] * 2, "-vf", "setsar=2", "-pix_fmt", "yuv420p")
    assert quantize.quantize("wide.mp4").indices.shape[1:] == (64, 192)
    with av.open("rotated.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 10, width=96, height=64, bit_rate=10**7)
        stream.set_display_rotation(90)
        frame = av.VideoFrame.from_ndarray(photo[:64, :96].copy())
        file.mux(stream.encode(frame) + stream.encode())  # The second call flushes the encoder.
    run_tool("ffmpeg", "-v", "error", "-i", "rotated.mp4", "-frames:v", "1", "rotated.png")
    expected = np.asarray(Image.open("rotated.png"))
    assert expected.shape[:2] == (96, 64)
    assert compute_reference_mse(quantize.quantize("rotated.mp4", 256).to_array()[0], expected) < 60
    tags = "-color_trc", "smpte2084", "-color_primaries", "bt2020", "-c:v", "ffv1"
    write_video("hdr.mkv", [np.full((32, 32, 3), 148, np.uint8)] * 2, *tags)  # Paper white in PQ.
    assert quantize.quantize("hdr.mkv", 4).palette.min() > 215


def test_pixel_limit_applies_after_scaling(workdir, scenes):
    write_video("a.mp4", scenes, rate=10)
    assert len(quantize.quantize("a.mp4", fit=(32, 32), max_pixels=20000).durations) == 9
    with pytest.raises(quantize.QuantizeError, match=r"9 frames is over.*--fit"):
        quantize.quantize("a.mp4", max_pixels=20000)


def test_playlist_is_not_followed(workdir, scenes):
    write_video("a.mp4", scenes)
    (workdir / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(quantize.QuantizeError):
        quantize.quantize("list.mp4")


def test_files_pipes_and_iterators_give_identical_output(cli, workdir, scenes):
    (workdir / "frames").mkdir()
    for index, frame in enumerate(scenes, 7):
        (workdir / f"frames/{index}.png").write_bytes(encode_with_pillow(frame))
    expected = quantize.quantize(iter(scenes), 32, format="gif", fps=20).to_bytes()
    assert sum(duration for _, duration in decode_frames(expected)) == 450
    cli("frames --animate --fps 20 -k 32 -o a.gif")
    assert (workdir / "a.gif").read_bytes() == expected
    command = [*COMMAND, "-", "-q", "-k", "32", "--fps", "20", "--format", "gif"]
    assert (
        subprocess.check_output(command, input=b"".join(map(encode_with_pillow, scenes)))
        == expected
    )
    write_video("a.y4m", scenes, "-pix_fmt", "yuv444p")
    piped = subprocess.check_output([*COMMAND, "-", "-q"], input=(workdir / "a.y4m").read_bytes())
    assert piped == quantize.quantize("a.y4m").to_bytes()


def make_grey_frames(frame_count):
    """Return grey frames whose level is four times their index."""
    return [np.full((32, 32, 3), 4 * index, np.uint8) for index in range(frame_count)]


def get_frame_indices(result):
    return np.rint(result.to_array()[:, 9, 9, 1] / 4).astype(int).tolist()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ts", "libx264"), ("a.m2ts", "libx264"), ("a.mpg", "mpeg2video"), ("a.avi", "libx264")],
)
def test_other_containers_support_decoding_and_seeking(workdir, name, codec):
    write_video(
        name, make_grey_frames(60), "-c:v", codec, "-pix_fmt", "yuv420p", "-g", "12", rate=25
    )
    # MPEG-PS timestamps only some frames this small, and FFmpeg's estimate can be off by a frame.
    assert sum(quantize.quantize(name, 256).durations) == pytest.approx(2400, abs=41)
    result = quantize.quantize(name, 256, fps=5, start=1, end=2)
    assert get_frame_indices(result) == [25, 30, 35, 40, 49]


def test_reordered_avi_frames_have_equal_durations(data_directory):
    assert quantize.quantize("b-frames.avi", 16).durations == pytest.approx([100] * 50)


def test_non_utf8_title_does_not_prevent_decoding(data_directory):
    assert len(quantize.quantize("latin-title.mkv", 16).durations) == 20


def test_alpha_is_read_from_webm_and_palette_video(data_directory):
    alpha = quantize.quantize("webm-alpha.webm").to_array()[..., 3]
    assert 0.02 < (alpha == 255).mean() < 0.2
    indexed = Image.fromarray(make_noise(32, 32, 3)).quantize(4)
    indexed.save("a.png", transparency=0)
    run_tool(
        "ffmpeg", "-v", "error", "-loop", "1", "-i", "a.png", "-t", "0.2", "-c:v", "png", "a.mov"
    )
    decoded = quantize.quantize("a.mov", 16).to_array()[0]
    np.testing.assert_array_equal(decoded[..., 3] == 0, np.asarray(indexed) == 0)


@pytest.mark.parametrize(
    ("degrees", "is_mirrored"), list(itertools.product([0, 90, 180, 270], [False, True]))
)
def test_display_matrix_output_matches_ffmpeg(workdir, photo, degrees, is_mirrored):
    av = pytest.importorskip("av")
    with av.open("a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 10, width=96, height=64, bit_rate=10**7)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        frame = av.VideoFrame.from_ndarray(photo[100:164, 100:196].copy())
        file.mux(stream.encode(frame) + stream.encode())
    run_tool("ffmpeg", "-v", "error", "-i", "a.mp4", "a.png")
    expected = np.asarray(Image.open("a.png"))
    assert compute_reference_mse(quantize.quantize("a.mp4", 256).to_array()[0], expected) < 60
    cropped = quantize.quantize("a.mp4", 256, crop="30x40+10+20").to_array()[0]
    assert compute_reference_mse(cropped, expected[20:60, 10:40]) < 60


@pytest.mark.parametrize(
    ("width", "height", "matrix"), [(1280, 16, "bt709"), (16, 578, "bt709"), (720, 576, "bt601")]
)
def test_untagged_video_uses_default_matrix_for_its_size(workdir, width, height, matrix):
    frames = [np.full((height, width, 3), (200, 50, 20), np.uint8)] * 2
    write_video("a.y4m", frames, "-vf", f"scale=out_color_matrix={matrix},format=yuv444p")
    np.testing.assert_allclose(quantize.quantize("a.y4m", 4).palette[0], (200, 50, 20), atol=2)


def test_interlaced_video_has_no_combing(workdir):
    frames = np.zeros((12, 64, 96, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[:, 6 * index : 6 * index + 20] = 255
    write_video("a.mkv", frames, "-vf", "interlace=lowpass=0", "-flags", "+ildct", rate=20)
    result = quantize.quantize("a.mkv", 256)
    assert result.durations == pytest.approx([100] * 6)
    assert np.abs(np.diff(result.to_array()[1:-1, 4:-4].astype(int), axis=1)).mean() < 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_truncated_video_is_rejected_unless_end_precedes_truncation(workdir, name):
    frames = [make_noise(32, 32, 3, seed=index) for index in range(50)]
    write_video(name, frames, "-movflags", "+faststart", "-qscale:v", "2", rate=10)
    data = (workdir / name).read_bytes()
    (workdir / name).write_bytes(data[: len(data) * 2 // 3])
    for options in ({}, {"start": 1}, {"end": 4.8}):
        with pytest.raises(quantize.QuantizeError, match="truncated"):
            quantize.quantize(name, 4, **options)
    assert len(quantize.quantize(name, 4, end=2).durations) == 20


def test_longer_audio_is_not_truncation(workdir):
    write_video("a.mp4", make_grey_frames(10), rate=10)
    run_tool("ffmpeg", "-v", "error", "-i", "a.mp4", "-f", "lavfi", "-i", "sine=d=9", "b.mp4")
    assert sum(quantize.quantize("b.mp4").durations) == pytest.approx(1000)


def test_frames_of_different_size_are_letterboxed(data_directory, bird):
    assert quantize.quantize("size-change.webm", 16).indices.shape == (10, 64, 96)
    frames = [bird, np.full((32, 64, 3), 200, np.uint8)]
    letterboxed = quantize.quantize(frames, 256, lock="000000,c8c8c8").to_array()[1]
    assert (letterboxed[32:96] == 200).all()
    assert not letterboxed[:32].any()
    padded = quantize.quantize(frames, 256, pad="64x64", lock="c8c8c8").to_array()[1]
    assert (padded[16:48] == 200).all()
    assert (padded[:16] == 255).all()


def test_large_video_is_downscaled_by_default(workdir):
    write_video("a.mp4", [np.zeros((2000, 100, 3), np.uint8)] * 2)
    assert quantize.quantize("a.mp4").indices.shape[1:] == (1280, 64)
    assert quantize.quantize("a.mp4", fit="4000x4000").indices.shape[1:] == (2000, 100)
