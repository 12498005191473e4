"""Pixels that were erased or cropped away, and stripped metadata, are never published."""

import base64
import io
import json
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageSequence
from support import (
    DATA,
    encode_with_pillow,
    insert_png_chunks,
    make_cutout,
    make_noise,
    normalize_rgba,
    read_with_pillow,
    snapshot_directory,
    split_png_chunks,
)

import quantize
from quantize.formats.read import read_image

ERASED = read_with_pillow(DATA / "erased-half.png")
JPEG_SIGNATURE = b"\xff\xd8\xff"


def count_hidden_colors(data):
    """Return the largest number of colours under transparency in any frame of a file."""
    frames = (
        np.asarray(frame.convert("RGBA"))
        for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data)))
    )
    return max(len(np.unique(frame[frame[..., 3] == 0], axis=0)) for frame in frames)


def encode_indexed_erased():
    """Return an indexed PNG whose transparent entries still hold the erased half."""
    colors, indices = np.unique(
        (ERASED & [192, 192, 192, 255]).reshape(-1, 4), axis=0, return_inverse=True
    )
    image = Image.fromarray(indices.reshape(ERASED.shape[:2]).astype(np.uint8))
    image.putpalette(colors.astype(np.uint8).tobytes(), "RGBA")
    return encode_with_pillow(image, optimize=True)


ERASED_FILES = {
    "direct.png": lambda: encode_with_pillow(ERASED),
    "indexed.png": encode_indexed_erased,
    "lossy.webp": lambda: encode_with_pillow(ERASED, "WEBP", quality=40, exact=True),
    "lossy.avif": lambda: encode_with_pillow(ERASED, "AVIF", quality=40),
    "animated.png": lambda: encode_with_pillow(
        ERASED, save_all=True, append_images=[Image.fromarray(ERASED[::-1])]
    ),
}


@pytest.mark.parametrize(
    "flags", ["--quality 95", "--quality 99 --metadata keep", "--max-size 1MB"]
)
@pytest.mark.parametrize("name", ERASED_FILES)
def test_erased_pixels_are_cleared_below_quality_100(cli, workdir, name, flags):
    data = ERASED_FILES[name]()
    (workdir / name).write_bytes(data)
    cli(f"{name} -o out/ {flags}")
    (output,) = snapshot_directory("out").values()
    assert count_hidden_colors(data) > 5
    assert count_hidden_colors(output) == 1


def test_erased_pixels_are_cleared_in_place_and_kept_at_quality_100(cli, data_directory):
    cli("erased-half.png -o exact.png --quality 100")
    np.testing.assert_array_equal(read_with_pillow("exact.png"), ERASED)
    cli("erased-half.png --in-place --quality 95")
    assert count_hidden_colors((data_directory / "erased-half.png").read_bytes()) == 1


def test_lossy_original_with_only_filler_under_transparency_is_copied(cli, workdir, photo):
    (workdir / "a.webp").write_bytes(
        encode_with_pillow(normalize_rgba(make_cutout(photo)), "WEBP", quality=30)
    )
    assert json.loads(cli("a.webp -o out/ --quality 90 --json").out)["status"] == "kept"


@pytest.mark.parametrize("flags", ["-k 200", "--quality 100", "--quality 100 --rotate 180"])
@pytest.mark.parametrize("is_animated", [False, True])
def test_review_page_omits_erased_pixels(cli, workdir, is_animated, flags):
    later_frames = [Image.fromarray(ERASED[::-1])] * is_animated
    (workdir / "a.png").write_bytes(
        encode_with_pillow(ERASED, save_all=True, append_images=later_frames, compress_level=0)
    )
    cli(f"a.png -o out.webp {flags} --compare review.html")
    payloads = re.findall(
        r"data:image/\w+;base64,([\w+/=]+)", (workdir / "review.html").read_text()
    )
    assert len(payloads) == 2
    for payload in payloads:
        # A lossy preview has codec noise next to the visible pixels.
        preview_pixels = read_with_pillow(base64.b64decode(payload))
        hidden = preview_pixels[preview_pixels[..., 3] == 0][:, :3]
        assert np.median(np.abs(hidden - np.median(hidden, axis=0))) <= 1


@pytest.mark.parametrize("flags", ["", "--quality 80"])
def test_avif_clean_aperture_is_applied(cli, data_directory, flags):
    cli(f"cropped-clap.avif -o out/ {flags}")
    assert list(snapshot_directory("out")) == ["cropped-clap.png"]
    expected = read_with_pillow("cropped-clap.avif", "RGB")[:64]
    assert np.abs(read_with_pillow("out/cropped-clap.png", "RGB") - expected.astype(int)).max() <= 2


def test_avif_clean_aperture_offsets_are_relative_to_center():
    data = (DATA / "cropped-clap.avif").read_bytes()
    start = data.index(b"clap") + 4
    aperture = struct.pack(">4IiIiI", 40, 1, 50, 1, 20, 2, 9, 1)
    image = read_image(data[:start] + aperture + data[start + len(aperture) :])
    np.testing.assert_array_equal(image.pixels, read_with_pillow(data, "RGB")[48:98, 54:94])


@pytest.mark.parametrize(
    "flags",
    ["--in-place --fill 90x133 --quality 80", "--in-place --fit 50x50 -k 9",
     "-o exif-thumb.png.webp --crop 50x50+0+0 --metadata keep"],
)  # fmt: skip
def test_edit_drops_the_exif_thumbnail(cli, data_directory, flags):
    output = json.loads(cli(f"exif-thumb.png {flags} --json").out)["output"]
    assert Image.open(output).width < 200
    assert JPEG_SIGNATURE not in Image.open(output).info["exif"]


def test_thumbnail_is_kept_without_edit(cli, data_directory):
    before = dict(split_png_chunks((data_directory / "exif-thumb.png").read_bytes()))[b"eXIf"]
    cli("exif-thumb.png --in-place -k 16")
    assert (
        dict(split_png_chunks((data_directory / "exif-thumb.png").read_bytes()))[b"eXIf"] == before
    )


def encode_exif_with_preview():
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "AUTHOR"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = JPEG_SIGNATURE + b"SECRET"
    return exif.tobytes()


XMP = b"<x:xmpmeta>AUTHOR<xmp:Thumbnails>\n<a>SECRET</a></xmp:Thumbnails></x:xmpmeta>"


def encode_raw_profile(kind, data):
    """Return the text chunk in which ImageMagick stores metadata."""
    text = f"\n{kind}\n{len(data):8}\n{data.hex()}\n"
    return b"zTXt", f"Raw profile type {kind}\0\0".encode() + zlib.compress(text.encode())


@pytest.mark.parametrize(
    "chunk",
    [
        (b"eXIf", encode_exif_with_preview()[6:]),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP)),
        encode_raw_profile("exif", encode_exif_with_preview()),
        encode_raw_profile("xmp", XMP),
    ],
    ids=["maker note", "xmp", "compressed xmp", "raw exif", "raw xmp"],
)
def test_edit_drops_other_previews_and_keeps_the_rest(bird, chunk):
    data = insert_png_chunks(encode_with_pillow(bird), chunk, (b"tEXt", b"Title\0TITLE"))
    output = quantize.quantize(data, crop="9x9+0+0", metadata="keep").to_bytes()
    assert b"AUTHOR" in output
    assert b"TITLE" in output
    assert b"SECRET" not in output


@pytest.mark.parametrize(
    "flags",
    ["-k 4 --max-size 50kB", "-k 4", "--quality 100", "--max-size 50kB", "--quality 99 -k 4",
     "-k 4 --shared-palette", "--palette bw", "--quality 70 --fit 500x500"],
)  # fmt: skip
def test_metadata_strip_applies_on_every_in_place_path(cli, data_directory, flags):
    indexed = quantize.quantize(make_noise(40, 40, 3), 4, effort="best").to_bytes()
    (data_directory / "indexed.png").write_bytes(
        insert_png_chunks(indexed, (b"tEXt", b"Author\0SECRET"))
    )
    cli(f"with-author.png indexed.png --in-place --metadata strip {flags}")
    assert b"SECRET" not in (data_directory / "with-author.png").read_bytes()
    assert b"SECRET" not in (data_directory / "indexed.png").read_bytes()


def test_apng_poster_image_is_not_copied(cli, workdir):
    poster, *frames = (Image.fromarray(make_noise(32, 32, 3, seed=seed)) for seed in range(3))
    data = encode_with_pillow(
        poster, save_all=True, append_images=frames, default_image=True, duration=50
    )
    (workdir / "a.png").write_bytes(data)
    cli("a.png -o out/ --quality 99")
    assert Image.open("out/a.png").n_frames == 2
