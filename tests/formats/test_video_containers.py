"""Detection of video containers, and rejection of other files that FFmpeg can open."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import DATA, encode_with_pillow, make_noise, run_tool, write_video

import quantize
from quantize.formats.catalog import is_video
from quantize.formats.header import NotAnImageError
from quantize.formats.read import open_image

FRAMES = [np.full((48, 64, 3), 4 * index, np.uint8) for index in range(50)]


def test_ogg_sample_lasts_3_seconds():
    result = quantize.quantize(DATA / "other-container.ogv", 4)
    assert sum(result.durations) == pytest.approx(3000)


@pytest.mark.parametrize(
    "suffix", ["ogv", "wmv", "flv", "mxf", "nut", "ivf", "rm", "swf", "h264", "hevc", "m2v"]
)
def test_container_is_detected_from_content(workdir, suffix):
    name = f"a.{suffix}"
    quality = "10" if suffix == "ogv" else "2"  # Theora's scale is reversed.
    write_video(name, FRAMES, "-pix_fmt", "yuv420p", "-g", "12", "-qscale:v", quality, rate=25)
    assert is_video(name)
    data = Path(name).read_bytes()
    assert sum(quantize.quantize(data, 256).durations) == pytest.approx(2000, abs=41)
    result = quantize.quantize(data, 256, fps=5, start=1, end=1.6)
    np.testing.assert_allclose(result.to_array()[:, 9, 9, 1], [100, 120, 156], atol=3)


@pytest.mark.parametrize("name", ["a.m3u8", "a.mpd", "a.ffconcat"])
def test_playlist_is_not_supported(workdir, name):
    write_video("a.mp4", FRAMES, "-pix_fmt", "yuv420p")
    if name == "a.ffconcat":
        Path(name).write_text("ffconcat version 1.0\nfile a.mp4\n")
    else:
        run_tool("ffmpeg", "-i", "a.mp4", name)
    with pytest.raises(NotAnImageError, match="not a supported image"):
        quantize.quantize(name)


@pytest.mark.parametrize("suffix", ["txt", "nfo", "ans", "bin", "idf", "cdg", "h264", "mp4"])
def test_text_and_random_bytes_are_not_supported(workdir, suffix):
    for data in (b"\x1b[31mSome text\r\n" * 2000, make_noise(32000).tobytes(), bytes(32000)):
        Path(f"a.{suffix}").write_bytes(data)
        with pytest.raises(NotAnImageError, match="not a supported image"):
            quantize.quantize(f"a.{suffix}")


@pytest.mark.parametrize("format_name", ["ICO", "PCX", "SGI", "DDS", "JPEG2000", "QOI", "PDF"])
def test_other_image_format_is_not_read_as_video(bird, format_name):
    with pytest.raises(quantize.QuantizeError, match="not a supported image"):
        quantize.quantize(encode_with_pillow(bird, format_name))


@pytest.mark.parametrize("name", ["a.mp3", "a.flac"])
def test_cover_art_is_not_read_as_video(workdir, name):
    inputs = "-f", "lavfi", "-i", "sine=d=1", "-i", "bird.png", "-map", "0", "-map", "1"
    run_tool("ffmpeg", *inputs, "-c:v", "copy", "-disposition:v", "attached_pic", name)
    with pytest.raises(NotAnImageError, match="not a supported image"):
        quantize.quantize(name)


@pytest.mark.parametrize("format_name", ["PNG", "PPM", "TGA"])
def test_image_input_does_not_import_pyav(bird, format_name):
    script = "import sys, quantize; quantize.quantize(sys.stdin.buffer); print('av' in sys.modules)"
    data = encode_with_pillow(bird, format_name)
    output = subprocess.check_output([sys.executable, "-c", script], input=data)
    assert output.strip() == b"False"


@pytest.mark.parametrize("name", ["other-container.ogv", "container-crop.mov"])
def test_error_without_pyav_has_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(quantize.QuantizeError, match="pip install av"):
        quantize.quantize(DATA / name)


def test_ffmpeg_error_does_not_claim_damage():
    data = (DATA / "container-crop.mov").read_bytes()
    for source in (data.replace(b"avc1", b"xxxx"), data.replace(b"moov", b"xxxx")):
        with pytest.raises(quantize.QuantizeError) as raised:
            quantize.quantize(source)
        assert "damaged" not in str(raised.value)


def test_signature_selects_demuxer_for_file_too_short_to_probe(workdir):
    write_video("a.ts", [make_noise(16, 16, 3)], "-qscale:v", "8", rate=25)
    with open_image("a.ts", 10**8) as header:
        assert header.video.get_end_time(None) == pytest.approx(0.04)
