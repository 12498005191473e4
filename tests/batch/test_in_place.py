"""In-place rewriting changes only the colours, and a stripped copy has no private metadata."""

import io
import json
import os
import struct

import numpy as np
import png
import pytest
import tifffile
from PIL import ExifTags, Image
from profiles import DISPLAY_P3
from support import (
    encode_with_pillow,
    insert_png_chunks,
    join_png_chunks,
    make_noise,
    read_with_pillow,
    snapshot_directory,
    split_png_chunks,
)

import quantize
from quantize.batch import reporting
from quantize.formats.read import read_image
from quantize.metrics.quality import Measurement
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer
from quantize.pipeline.selection import _get_rejection_reason

# Ancillary PNG chunks. A file that is rewritten must keep every one that it had.
CHUNKS = [
    (b"tEXt", b"Copyright\0someone"),
    (b"zTXt", b"mxfile\0\0x\x9cK\x04\0\0b\0b"),
    (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"),
    (b"eXIf", b"MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"),
    (b"tIME", b"\7\xe0\1\1\0\0\0"),
    (b"grAb", struct.pack(">2i", 8, -15)),
    (b"oFFs", struct.pack(">2iB", 3, 4, 0)),
    (b"pHYs", struct.pack(">2IB", 2835, 5670, 1)),
    (b"gAMA", (45455).to_bytes(4)),
    (b"prVt", b"safe to copy"),
    (b"prVT", b"not safe to copy"),
]
# The (channels, bit depth) of every kind of PNG without a palette.
MODES = [(1, 1), (1, 2), (1, 4), (1, 8), (1, 16), (2, 8), (2, 16), (3, 8), (3, 16), (4, 8), (4, 16)]


def make_random_png(rng, photo):
    """Return a PNG file of a random size, colour type and depth, with random ancillary chunks."""
    height, width = rng.integers(20, 70, 2)
    crop = np.dstack([photo, photo[::-1]])[:height, :width].astype(int)
    if rng.random() < 0.3:
        depth = int(rng.choice([2, 4, 8]))
        palette = [tuple(color) for color in make_noise(2**depth, 3, seed=height).tolist()]
        rows = crop[..., 0] % min(2**depth, 13)
        settings = {"palette": [*palette[1:], palette[1]]}  # One colour has two entries.
    else:
        planes, depth = MODES[rng.integers(len(MODES))]
        rows = crop[..., :planes] * (2**depth - 1) // 255
        has_fine_detail = rng.integers(2) == 1
        if depth == 16 and has_fine_detail:
            rows = rows ^ make_noise(*rows.shape)  # Now 8 bits cannot hold the samples.
        settings = {"greyscale": planes < 3, "alpha": planes % 2 == 0}
    file = io.BytesIO()
    writer = png.Writer(width, height, bitdepth=depth, compression=0, **settings)
    writer.write(file, rows.reshape(height, -1).tolist())
    chunks = [chunk for chunk in CHUNKS if rng.random() < 0.3]
    return insert_png_chunks(file.getvalue(), *chunks)


def make_random_non_png(rng, photo):
    """Return the suffix and bytes of a GIF, BMP, TIFF or WebP file with random metadata."""
    format = rng.choice(["GIF", "BMP", "TIFF", "WEBP"])
    image = Image.fromarray(photo[:60, :70]).convert(rng.choice(["RGB", "RGBA", "L", "P"]))
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "someone"
    choices = {"comment": b"someone", "exif": exif, "icc_profile": DISPLAY_P3, "xmp": b"<x/>"}
    settings = {name: value for name, value in choices.items() if rng.random() < 0.4}
    return format.lower(), encode_with_pillow(image, format, lossless=True, **settings)


def read_size_and_metadata(data):
    """Return the size and metadata of an image file, in a form that can be compared."""
    image = Image.open(io.BytesIO(data))
    if image.format == "PNG":
        pixel_chunks = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
        others = [(kind, body) for kind, body in split_png_chunks(data) if kind not in pixel_chunks]
        return image.size, sorted(others)
    info = [image.info.get(key) for key in ("comment", "icc_profile", "xmp")]
    return image.format, image.size, info, image.getexif().get(ExifTags.Base.Artist)


@pytest.mark.parametrize("options", ["--quality 80", "-k 256", "-k 16"])
def test_in_place_changes_only_colors_and_is_idempotent(cli, workdir, photo, options):
    rng = np.random.default_rng(len(options))
    (workdir / "in").mkdir()
    for index in range(120):
        if index % 3 == 0:
            suffix, data = make_random_non_png(rng, photo)
        else:
            suffix = "png"
            data = make_random_png(rng, photo)
        (workdir / f"in/{index}.{suffix}").write_bytes(data)
    before = snapshot_directory("in")
    cli(f"in --in-place -j 1 {options}")
    after = snapshot_directory("in")
    changed = [name for name in before if before[name] != after[name]]
    assert 40 < len(changed) < 110
    k = 16 if options == "-k 16" else 256
    for name in changed:
        old = Image.open(io.BytesIO(before[name]))
        new = Image.open(io.BytesIO(after[name]))
        assert len(after[name]) < len(before[name])
        assert read_size_and_metadata(after[name]) == read_size_and_metadata(before[name])
        if old.mode == "P" and len(old.getcolors()) <= k:
            np.testing.assert_array_equal(new, old)
            assert new.getpalette() == old.getpalette()
        if old.format == "PNG":
            _, _, rows, info = png.Reader(bytes=before[name]).read()
            if info["bitdepth"] >= 16:
                # A sample fits in 8 bits only if it is a multiple of 257.
                samples = np.array([list(row) for row in rows])
                assert not (samples % 257).any()
    cli(f"in --in-place -j 1 {options} --check")


@pytest.mark.parametrize("options", ["--quality 80", "-k 256"])
def test_in_place_preserves_depth_indices_and_metadata(cli, data_directory, options):
    def rewrite_file(name):
        """Rewrite a file in place, and return its old bytes, its new bytes and the report."""
        before = (data_directory / name).read_bytes()
        report = json.loads(cli(f"{name} --in-place {options} --json").out)
        return before, (data_directory / name).read_bytes(), report

    for name, reason in [
        ("labels-16bit.png", "8 bits"),
        ("small-floats.tif", "8 bits"),
        ("geo.tif", "tag"),
    ]:
        before, after, report = rewrite_file(name)
        assert after == before
        assert report["status"] == "skipped"
        assert reason in report["note"]
    for name in ("class-mask.png", "twin-entries.png"):
        before, after, _ = rewrite_file(name)
        old = Image.open(io.BytesIO(before))
        new = Image.open(io.BytesIO(after))
        assert new.tobytes() == old.tobytes()
        assert new.getpalette() == old.getpalette()
    before, after, _ = rewrite_file("button.9.png")
    np.testing.assert_array_equal(read_with_pillow(before), read_with_pillow(after))
    for name in ("editable.drawio.png", "sprite-offset.png"):
        before, after, _ = rewrite_file(name)
        assert read_size_and_metadata(after) == read_size_and_metadata(before)


def test_force_reduces_depth_and_reports_loss(cli, data_directory):
    report = json.loads(cli("labels-16bit.png --in-place -k 256 --force --json").out)
    assert report["status"] == "written"
    assert report["psnr"] is not None
    assert "8 bits" in report["note"]


def test_16_bit_color_is_detected_although_pillow_reads_8_bits(cli, workdir, bird):
    samples = bird * np.uint16(256)
    tifffile.imwrite("a.tif", samples, metadata=None, software=False)
    (workdir / "a.ppm").write_bytes(b"P6 128 128 65535\n" + samples.astype(">u2").tobytes())
    assert "more than 8 bits" in cli("a.tif --in-place -k 16").out
    assert "more than 8 bits" in cli("a.ppm -o a.png").out


def test_offsets_are_scaled_and_text_is_kept_on_request(cli, data_directory):
    cli("sprite-offset.png -o a.png --fit 8x8")
    assert (b"grAb", struct.pack(">2i", 4, 8)) in split_png_chunks(
        (data_directory / "a.png").read_bytes()
    )
    cli("editable.drawio.png -o b.png")
    cli("editable.drawio.png -o c.png --metadata keep")
    assert not Image.open("b.png").text
    assert Image.open("c.png").text == Image.open("editable.drawio.png").text != {}


def test_kept_exif_does_not_rotate_image_twice(cli, workdir, bird):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "someone"
    (workdir / "a.jpg").write_bytes(encode_with_pillow(bird[:40], "JPEG", exif=exif))
    for name in ("b.png", "b.webp"):
        cli(f"a.jpg -o {name} --metadata keep")
        image = Image.open(name)
        assert image.size == (40, 128)
        assert dict(image.getexif()) == {
            ExifTags.Base.Orientation: 1,
            ExifTags.Base.Artist: "someone",
        }


def test_concurrent_save_is_not_overwritten(cli, workdir, monkeypatch):
    def save_concurrently(*arguments):
        (workdir / "bird.png").write_bytes(b"newer work")
        return 40.0

    monkeypatch.setattr(reporting, "compute_psnr", save_concurrently)
    assert "another program changed it" in cli("bird.png --in-place -k 16").out
    assert snapshot_directory(workdir) == {"bird.png": b"newer work"}


def test_stripped_copy_omits_private_metadata(cli, data_directory):
    jpeg = encode_with_pillow(make_noise(60, 60, 3), "JPEG", quality=5)
    thumbnail_segment = b"\xff\xe0\0\x0eJFXX\0\x10SECRET"  # It goes after the JFIF segment.
    (data_directory / "a.jpg").write_bytes(jpeg[:20] + thumbnail_segment + jpeg[20:] + b"SECRET")
    header, *rest = split_png_chunks(quantize.quantize("bird.png", effort="best").to_bytes())
    (data_directory / "b.png").write_bytes(
        join_png_chunks([header, (b"caBX", b"SECRET"), *rest]) + b"SECRET"
    )
    for name in ("a.jpg", "b.png", "private-chunk.webp"):
        copy = json.loads(cli(f"{name} -o out/ --quality 90 --json").out)["output"]
        data = (data_directory / copy).read_bytes()
        assert not any(word in data for word in (b"SECRET", b"C2PA", b"XMP "))
        np.testing.assert_array_equal(read_with_pillow(data), read_with_pillow(name))
    cli("stray-zero.gif -o o.gif --quality 95")
    assert Image.open("o.gif").n_frames == 3
    assert os.path.getsize("o.gif") <= os.path.getsize("stray-zero.gif")


def test_in_place_max_size_rejects_low_score_without_force(cli, workdir):
    before = snapshot_directory(workdir)
    message = cli("bird.png --in-place --max-size 1500", 1).err
    assert "nothing fits in 1,500 bytes with a score of 50" in message
    report = json.loads(cli("bird.png --in-place --max-size 1MB -k 2 --json").out)
    assert report["status"] == "kept"
    assert report["score"] == 100
    assert snapshot_directory(workdir) == before
    report = json.loads(cli("bird.png --in-place --max-size 1500 --force --json").out)
    assert report["status"] == "written"
    assert report["score"] < 50
    assert os.path.getsize("bird.png") <= 1500


def test_rejected_score_is_not_rounded_up_to_minimum(bird):
    quantized = quantize.quantize(bird, max_size=1500)._pipeline_result
    with pytest.raises(quantize.QuantizeError, match="scores 49;"):
        solution = quantized.solution._replace(measurement=Measurement(49.6))
        _get_rejection_reason(quantized._replace(solution=solution), force=False)


def test_max_size_reports_score(cli, workdir, bird):
    (workdir / "flat.png").write_bytes(encode_with_pillow(bird // 128 * 255))
    stdout = cli("bird.png flat.png -o out/ --max-size 7kB").out
    score = Ssimulacra2Scorer(read_image(bird)).compute_score(read_image("out/bird.png").packed)
    assert f"Score    lowest {score:.1f}, for bird.png" in stdout
    assert f"Score    {score:.1f} on" in cli("bird.png --in-place --max-size 7kB").out


def test_in_place_skips_animation_with_16_bit_later_frame(cli, workdir, bird):
    def encode_16_bit(pixels):
        """Return the header chunk and the compressed data of a 16-bit PNG of the pixels."""
        png.from_array(pixels.reshape(128, -1), "RGB;16").save(workdir / "a.png")
        header, *data = split_png_chunks((workdir / "a.png").read_bytes())
        return header, b"".join(body for _, body in data)

    def make_frame_control(sequence):
        """Return the APNG chunk for a frame of 128 × 128 pixels that lasts 1/10 s."""
        return b"fcTL", np.array([sequence, 128, 128, 0, 0, 0x1000A], ">u4").tobytes() + bytes(2)

    header, first = encode_16_bit(bird * np.uint16(257))
    _, second = encode_16_bit(bird * np.uint16(256))
    animation_control = b"acTL", np.array([2, 0], ">u4").tobytes()
    frames = [
        make_frame_control(0),
        (b"IDAT", first),
        make_frame_control(1),
        (b"fdAT", b"\0\0\0\2" + second),
    ]
    data = join_png_chunks([header, animation_control, *frames])
    (workdir / "a.png").write_bytes(data)
    report = json.loads(cli("a.png --in-place -k 256 --json").out)
    assert report["status"] == "skipped"
    assert "more than 8 bits" in report["note"]
    assert (workdir / "a.png").read_bytes() == data
