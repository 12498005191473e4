"""Cropping that a video's container specifies."""

import struct
from pathlib import Path

import numpy as np
import pytest
from support import DATA, write_video

import quantize
from quantize.formats.read import open_image, read_image


def insert_clean_aperture(path, width, height, offset_x=0, offset_y=0):
    """Add a clap box to a MOV file whose moov box is last. The offsets move the centre."""
    data = bytearray(Path(path).read_bytes())
    fractions = width, 1, height, 1, round(2 * offset_x), 2, round(2 * offset_y), 2
    box = struct.pack(">I4s8i", 40, b"clap", *fractions)
    moov = data.rindex(b"moov")
    parents = b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"
    size_offsets = [data.index(name, moov) - 4 for name in parents]
    sample_entry = size_offsets[-1] + 16
    for offset in (*size_offsets, sample_entry):
        (size,) = struct.unpack_from(">I", data, offset)
        struct.pack_into(">I", data, offset, size + len(box))
    first_child = sample_entry + 86
    data[first_child:first_child] = box
    Path(path).write_bytes(data)


def test_header_and_output_have_cropped_size():
    with open_image(DATA / "container-crop.mov", 10**8) as header:
        assert (header.width, header.height) == (144, 80)
    assert quantize.quantize(DATA / "container-crop.mov", 4).indices.shape[1:] == (80, 144)


def test_container_crop_precedes_rotation_pixel_aspect_and_crop_option(workdir, photo):
    pixels = photo[100:164, 100:196]
    write_video("a.mov", [pixels] * 2, "-c:v", "png")
    insert_clean_aperture("a.mov", 60, 40, offset_x=-7, offset_y=5)
    visible = pixels[17:57, 11:71]
    np.testing.assert_array_equal(read_image("a.mov").first_frame.pixels, visible)

    write_video("b.mov", [pixels] * 2, "-c:v", "png", "-vf", "setsar=2")
    insert_clean_aperture("b.mov", 60, 40, offset_x=-7, offset_y=5)
    data = bytearray(Path("b.mov").read_bytes())
    clockwise_matrix = 0, 2**16, 0, -(2**16), 0
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, *clockwise_matrix)
    expected = np.rot90(visible.repeat(2, axis=1), -1)
    np.testing.assert_allclose(read_image(bytes(data)).first_frame.pixels, expected, atol=25)
    result = quantize.quantize(bytes(data), 256, crop="20x60+10+30")
    assert np.abs(result.to_array()[0] - expected[30:90, 10:30].astype(int)).mean() < 4


def test_matroska_pixel_crop_is_applied(workdir):
    av = pytest.importorskip("av")
    with av.open(DATA / "container-crop.mov") as source, av.open("a.mkv", "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    pixels = read_image("a.mkv").first_frame.pixels
    assert pixels.shape[:2] == (80, 144)
    np.testing.assert_array_equal(
        pixels, read_image(DATA / "container-crop.mov").first_frame.pixels
    )


@pytest.mark.parametrize(
    "settings",
    [
        ("-c:v", "libx264", "-qp", "0", "-pix_fmt", "yuv420p"),
        ("-c:v", "libx264", "-qp", "0", "-pix_fmt", "yuv444p", "-flags", "+ildct"),
        ("-c:v", "rawvideo", "-pix_fmt", "uyvy422"),
    ],
)
def test_cropped_pixels_do_not_affect_output(workdir, settings):
    outputs = []
    for border_level in (0, 255):
        frames = np.full((4, 64, 96, 3), border_level, np.uint8)
        for index, frame in enumerate(frames):
            frame[9:49, 11:71] = 60 * index
        name = f"{border_level}.mov"
        write_video(name, frames, *settings)
        insert_clean_aperture(name, 60, 40, offset_x=-7, offset_y=-3)
        outputs.append(quantize.quantize(name, 256, fit="30x30").to_array())
    np.testing.assert_array_equal(*outputs)


def test_odd_crop_offset_preserves_packed_chroma_order(workdir):
    frames = [np.full((64, 96, 3), (200, 50, 20), np.uint8)] * 2
    write_video("a.mov", frames, "-c:v", "rawvideo", "-pix_fmt", "uyvy422")
    insert_clean_aperture("a.mov", 60, 40, offset_x=-7)
    np.testing.assert_allclose(read_image("a.mov").first_frame.pixels, frames[0][:40, :60], atol=3)
