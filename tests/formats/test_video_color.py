"""Colour tags and bit depth of video input."""

import numpy as np
import pytest
from support import DATA, run_tool, write_video

import quantize
from quantize.formats.read import read_image

GREEN = 40, 180, 60


def test_hdr_gradient_keeps_at_least_90_greys():
    result = quantize.quantize(DATA / "hdr-bands.mp4", 256)
    assert len(np.unique(result.to_array()[..., 1])) >= 90


def test_wide_gamut_is_converted_before_rounding_to_8_bits(workdir):
    # Near the edge of sRGB, one 8-bit step of BT.2020 red is several steps of sRGB red.
    pixels = np.full((2, 16, 256, 3), (142 * 257, 200 * 257, 150 * 257), "<u2")
    pixels[..., 0] += 16 * np.arange(256, dtype="<u2")
    source = "-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", "256x16", "-i", "-"
    settings = "-c:v", "ffv1", "-color_primaries", "bt2020"
    run_tool("ffmpeg", *source, *settings, "a.mkv", input=pixels.tobytes())
    assert len(np.unique(read_image("a.mkv").first_frame.pixels[..., 0])) > 30


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "yuva444p10le"])
def test_wide_gamut_preserves_greys_and_alpha(workdir, pixel_format):
    greys = np.repeat(np.uint8([0, 64, 128, 255]), 16 * 16 * 3).reshape(64, 16, 3)
    settings = "-c:v", "ffv1", "-pix_fmt", pixel_format, "-color_primaries", "bt2020"
    write_video("a.mkv", [greys] * 2, *settings)
    pixels = read_image("a.mkv").first_frame.pixels
    np.testing.assert_allclose(pixels[..., :3], greys, atol=1)
    assert (pixels[-1] == 255).all()
    assert (pixels[..., 3:] == 255).all()


def test_container_matrix_overrides_vp8_default():
    pixels = read_image(DATA / "container-matrix.webm").first_frame.pixels
    np.testing.assert_allclose(pixels[32, 112], GREEN, atol=3)


@pytest.mark.parametrize("color_range", ["tv", "pc"])
@pytest.mark.parametrize(
    ("codec", "pixel_format"),
    [
        ("libvpx", "yuv420p"),
        ("libvpx", "yuva420p"),
        ("libvpx-vp9", "yuv420p"),
        ("libvpx-vp9", "yuva420p"),
        ("libx264", "yuv420p"),
    ],
)
def test_container_only_color_tags_are_applied(workdir, codec, pixel_format, color_range):
    scale = f"scale=out_color_matrix=bt709:out_range={color_range},format={pixel_format}"
    filters = f"{scale},setparams=range=unknown:colorspace=unknown"
    frames = [np.full((32, 32, 3), GREEN, np.uint8)] * 2
    write_video("untagged.mkv", frames, "-vf", filters, "-c:v", codec, "-auto-alt-ref", "0")
    remux = "-i", "untagged.mkv", "-c", "copy", "-colorspace", "bt709", "-color_range", color_range
    run_tool("ffmpeg", *remux, "sdr.mkv")
    np.testing.assert_allclose(read_image("sdr.mkv").first_frame.pixels[9, 9, :3], GREEN, atol=3)
    run_tool("ffmpeg", *remux, "-color_primaries", "smpte432", "p3.mkv")
    np.testing.assert_allclose(
        read_image("p3.mkv").first_frame.pixels[9, 9, :3], (0, 183, 33), atol=6
    )
    run_tool("ffmpeg", *remux, "-color_trc", "smpte2084", "pq.mkv")
    assert read_image("pq.mkv").first_frame.pixels[9, 9, 1] > 240


def test_unconvertible_matrix_is_reported_as_unsupported(workdir):
    frames = [np.full((32, 32, 3), GREEN, np.uint8)] * 2
    write_video("a.mp4", frames, "-pix_fmt", "yuv420p", "-colorspace", "ycgco")
    with pytest.raises(quantize.QuantizeError, match=r"matrix 8.*not supported") as raised:
        quantize.quantize("a.mp4")
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("color_range", ["tv", "pc"])
def test_converting_changed_rows_equals_converting_all(
    workdir, photo, monkeypatch, pixel_format, color_range
):
    rng = np.random.default_rng(0)
    frames = [photo[:250, :202].copy()]
    for top in [0, 249, *rng.integers(250, size=12), 250]:
        frames.append(frames[-1].copy())
        frames[-1][top : top + 3, 50:90] = rng.integers(256, size=3)
    flags = "-c:v", "ffv1", "-pix_fmt", pixel_format, "-color_range", color_range
    write_video("a.mkv", frames, *flags, rate=10)
    actual = [image.pixels for image in read_image("a.mkv").iter_images()]
    monkeypatch.setattr("quantize.formats.codecs.video.changes.PLANAR_FORMATS", ())
    expected = [image.pixels for image in read_image("a.mkv").iter_images()]
    np.testing.assert_array_equal(actual, expected)
