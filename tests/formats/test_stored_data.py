"""Data that a file stores in addition to its visible pixels is neither lost nor misapplied."""

import io
import json
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import (
    DATA,
    encode_with_pillow,
    insert_png_chunks,
    join_png_chunks,
    make_noise,
    read_with_pillow,
    snapshot_directory,
    split_png_chunks,
    write_video,
)

import quantize
from quantize.formats.read import read_image


def split_chunks_at_idat(data):
    """Return the ancillary chunks of a PNG before its first IDAT, and those after it."""
    chunks = split_png_chunks(data)
    first_idat = [kind for kind, _ in chunks].index(b"IDAT")
    sides = chunks[:first_idat], chunks[first_idat:]
    return [sorted(chunk for chunk in side if chunk[0][:1].islower()) for side in sides]


def encode_bmp_32(pixels, alpha_mask=None):
    """Return a 32-bit BMP of RGBA pixels. With `alpha_mask`, it has a version 4 header."""
    height, width = pixels.shape[:2]
    masks = b""
    if alpha_mask is not None:
        masks = struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, alpha_mask)
    info = struct.pack("<I2i2HI20x", 40 + len(masks), width, -height, 1, 32, 3 if masks else 0)
    body = pixels[..., [2, 1, 0, 3]].tobytes()
    offset = 14 + len(info) + len(masks)
    return struct.pack("<2sI4xI", b"BM", offset + len(body), offset) + info + masks + body


@pytest.mark.parametrize("flags", ["--quality 100", "-k 16 --metadata strip --force"])
def test_in_place_skips_files_with_an_extra_band(cli, data_directory, flags):
    (data_directory / "padded.bmp").write_bytes(encode_bmp_32(make_noise(32, 32, 4)))
    (data_directory / "masked.bmp").write_bytes(encode_bmp_32(make_noise(32, 32, 4), alpha_mask=0))
    before = snapshot_directory(data_directory)
    for name in ("rgb-plus-band.tiff", "padded.bmp", "masked.bmp"):
        report = json.loads(cli(f"{name} --in-place {flags} --json").out)
        assert report["status"] == "skipped"
        assert "would be lost" in report["note"]
    assert snapshot_directory(data_directory) == before


def test_conversion_reports_an_omitted_band(cli, data_directory):
    assert "extra band was left out" in cli("rgb-plus-band.tiff -o out.png").out


@pytest.mark.parametrize("flags", ["--default-quality 100", "-k 16", "-k 16 --fit 60x60"])
def test_png_chunks_keep_their_position_relative_to_idat(cli, data_directory, flags):
    late_chunks = [(b"pHYs", struct.pack(">2IB", 9, 9, 1)), (b"gAMA", (100_000).to_bytes(4))]
    late_chunks.append((b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"))
    chunks = split_png_chunks((data_directory / "late-exif.png").read_bytes())
    data = join_png_chunks([chunk for chunk in chunks if chunk[0] != b"bKGD"] + late_chunks)
    (data_directory / "a.png").write_bytes(data)
    assert json.loads(cli(f"a.png --in-place {flags} --json").out)["status"] == "written"
    assert split_chunks_at_idat((data_directory / "a.png").read_bytes()) == split_chunks_at_idat(
        data
    )
    width, height = Image.open("a.png").size
    assert width < height


def test_png_orientation_after_idat_is_not_applied():
    assert read_image(DATA / "late-exif.png").pixels.shape == (180, 120, 3)


@pytest.mark.parametrize("flags", ["", "--fit 64x64", "--metadata strip"])
def test_gif_pixel_aspect_is_preserved_in_place(cli, workdir, bird, flags):
    data = bytearray(encode_with_pillow(bird, "GIF"))
    data[12] = 113  # A pixel is twice as wide as it is high.
    (workdir / "a.gif").write_bytes(data)
    cli("a.gif -o rotated.gif --rotate 90")
    assert (workdir / "rotated.gif").read_bytes()[12] == 17
    cli(f"a.gif --in-place -k 8 {flags}")
    result = (workdir / "a.gif").read_bytes()
    assert len(result) < len(data)
    assert result[12] == 113


def test_png_pixel_aspect_is_preserved_by_scaling(cli, workdir, bird):
    aspect = b"pHYs", struct.pack(">2IB", 1, 2, 0)
    (workdir / "a.png").write_bytes(insert_png_chunks(encode_with_pillow(bird), aspect))
    cli("a.png --in-place -k 8 --fit 64x64")
    assert aspect in split_png_chunks((workdir / "a.png").read_bytes())


@pytest.mark.parametrize("flags", ["", "--metadata strip", "--fit 64x64"])
def test_webp_keeps_its_pixel_order_and_orientation_in_place(cli, workdir, bird, flags):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "SECRET"
    (workdir / "a.webp").write_bytes(
        encode_with_pillow(bird[:64], "WEBP", lossless=True, exif=exif)
    )
    assert json.loads(cli(f"a.webp --in-place -k 8 {flags} --json").out)["status"] == "written"
    image = Image.open("a.webp")
    assert image.width == 2 * image.height
    assert image.getexif()[ExifTags.Base.Orientation] == 6
    assert (b"SECRET" in (workdir / "a.webp").read_bytes()) == ("strip" not in flags)


def test_unused_alpha_channel_is_opaque(bird):
    pixels = np.dstack([bird, np.zeros_like(bird[..., 0])])
    tga = bytearray(encode_with_pillow(pixels, "TGA"))
    tga[17] &= 0xF0  # The header states no alpha bits.
    for data in (bytes(tga), encode_bmp_32(pixels, alpha_mask=0xFF000000)):
        np.testing.assert_array_equal(
            read_image(data).pixels, read_with_pillow(encode_with_pillow(bird))
        )


def test_tga_alpha_is_kept_when_header_states_no_alpha_bits():
    pixels = make_noise(8, 8, 4)
    tga = bytearray(encode_with_pillow(pixels, "TGA"))
    tga[17] &= 0xF0
    np.testing.assert_array_equal(read_image(bytes(tga)).pixels, pixels)


@pytest.mark.parametrize(("is_from_path", "is_loaded"), [(1, 0), (1, 1), (0, 0), (0, 1)])
def test_pillow_image_keeps_its_cicp_color_space(workdir, bird, is_from_path, is_loaded):
    data = insert_png_chunks(encode_with_pillow(bird), (b"cICP", bytes([12, 13, 0, 1])))
    (workdir / "a.png").write_bytes(data)
    image = Image.open("a.png" if is_from_path else io.BytesIO(data))
    if is_loaded:
        image.load()
    assert quantize.quantize(image).to_bytes() == quantize.quantize("a.png").to_bytes()


def test_pillow_image_is_read_after_its_file_is_removed(workdir, bird):
    image = Image.open("bird.png")
    image.load()
    (workdir / "bird.png").unlink()
    np.testing.assert_array_equal(read_image(image).pixels, bird)


def test_pillow_image_keeps_the_loop_and_crop_of_an_avif(workdir, bird):
    later_frames = [Image.fromarray(bird[::-1])]
    data = encode_with_pillow(bird, "AVIF", save_all=True, append_images=later_frames, duration=50)
    assert read_image(data).plays == read_image(Image.open(io.BytesIO(data))).plays == 0
    assert read_image(Image.open(DATA / "cropped-clap.avif")).pixels.shape == (64, 128, 3)


def test_decoder_failure_is_not_reported_as_damage(bird):
    data = encode_with_pillow(bird, "AVIF").replace(
        b"av01", b"av02"
    )  # A codec that the library lacks.
    with pytest.raises(quantize.QuantizeError, match="cannot decode this AVIF") as exception_info:
        read_image(data)
    assert "damaged" not in str(exception_info.value)


def test_cmyk_tiff_is_never_replaced_in_place(cli, workdir, bird):
    data = encode_with_pillow(Image.fromarray(bird).convert("CMYK"), "TIFF")
    (workdir / "a.tiff").write_bytes(data)
    assert "CMYK separation would be lost" in cli("a.tiff --in-place -k 8 --metadata strip").out
    assert (workdir / "a.tiff").read_bytes() == data


@pytest.mark.parametrize("format_name", ["PPM", "JPEG"])
def test_concatenated_stills_are_rejected(bird, format_name):
    data = b"".join(encode_with_pillow(bird[top : top + 16], format_name) for top in range(3))
    with pytest.raises(quantize.QuantizeError, match="several images in a row"):
        read_image(data)


@pytest.mark.parametrize("settings", [("-mpegts_start_pid", "300"), ("-c:v", "libx264")])
def test_joined_mpeg_ts_with_another_stream_is_rejected(workdir, settings):
    frames = list(make_noise(30, 32, 32, 3))
    write_video("a.ts", frames, "-pix_fmt", "yuv420p")
    write_video("b.ts", frames, "-pix_fmt", "yuv420p", *settings)
    data = (workdir / "a.ts").read_bytes() + (workdir / "b.ts").read_bytes()
    with pytest.raises(quantize.QuantizeError, match="different IDs or codecs"):
        quantize.quantize(data, 4)


def test_apng_histogram_has_one_count_for_each_palette_entry(scenes):
    palette_image = Image.fromarray(scenes[0]).quantize(64)
    frames = [Image.fromarray(scene).quantize(palette=palette_image) for scene in scenes[:3]]
    chunks = split_png_chunks(
        encode_with_pillow(frames[0], save_all=True, append_images=frames[1:])
    )
    palette_index = [kind for kind, _ in chunks].index(b"PLTE")
    chunks.insert(palette_index + 1, (b"hIST", bytes(len(chunks[palette_index][1]) // 3 * 2)))
    result = quantize.quantize(join_png_chunks(chunks), 16, tune="visual", metadata="keep")
    output = dict(split_png_chunks(result.to_bytes()))
    assert len(output[b"hIST"]) // 2 == len(output[b"PLTE"]) // 3
