"""Output selection: the result, a copy of the original, or a lossless file."""

import io
import json
import os

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image
from support import encode_with_pillow, make_noise, read_with_pillow, snapshot_directory

import quantize
from quantize.formats.codecs import jpeg, webp
from quantize.formats.codecs.png import write as png_write

# No output for this noise is as small as a lossy original.
NOISE = make_noise(64, 64, 3)


def run_json(cli, command):
    """Run the command with --json, and return its report."""
    return json.loads(cli(f"{command} --json").out)


def encode_lossy_tiff(**settings):
    return encode_with_pillow(NOISE, "TIFF", compression="jpeg", quality=10, **settings)


def encode_described_tiff(**settings):
    file = io.BytesIO()
    tifffile.imwrite(file, NOISE, description="SECRET", **settings)
    return file.getvalue()


def encode_bmp_with_gap():
    """Return a BMP file with private text between its 54-byte header and its pixels."""
    data = bytearray(encode_with_pillow(NOISE, "BMP"))
    data[54:54] = b"SECRET.."
    data[2:6] = len(data).to_bytes(4, "little")  # The size of the file.
    data[10:14] = (62).to_bytes(4, "little")  # The offset of the pixels.
    return bytes(data)


PRIVATE_FILES = {
    "text.tiff": lambda: encode_lossy_tiff(tiffinfo={ExifTags.Base.HostComputer: "SECRET"}),
    "trailer.tiff": lambda: encode_lossy_tiff() + b"SECRET",
    "big.tiff": lambda: encode_described_tiff(bigtiff=True) + b"SECRET",
    "tiled.tiff": lambda: encode_described_tiff(byteorder=">", tile=(32, 32)) + b"SECRET",
    "trailer.bmp": lambda: encode_with_pillow(NOISE, "BMP") + b"SECRET",
    "gap.bmp": encode_bmp_with_gap,
    "comment.gif": lambda: encode_with_pillow(NOISE, "GIF", comment="SECRET") + b"SECRET",
    "trailer.jpg": lambda: (
        encode_with_pillow(NOISE, "JPEG", quality=5, comment="SECRET") + b"SECRET"
    ),
    "trailer.webp": lambda: encode_with_pillow(NOISE, "WEBP", quality=5, xmp=b"SECRET") + b"SECRET",
}


@pytest.mark.parametrize("name", PRIVATE_FILES)
def test_kept_copy_omits_private_metadata(cli, workdir, name):
    data = PRIVATE_FILES[name]()
    (workdir / name).write_bytes(data)
    format_flag = "" if name.endswith(("jpg", "webp")) else f"--format {name.split('.')[1]}"
    report = run_json(cli, f"{name} -o out/ -k 4 --quality 99 {format_flag}")
    copy = (workdir / "out" / name).read_bytes()
    assert report["status"] == "kept"
    assert b"SECRET" in data
    assert b"SECRET" not in copy
    assert len(copy) <= len(data)
    np.testing.assert_array_equal(read_with_pillow(copy), read_with_pillow(data))
    if name.endswith("tiff") and "jpeg" not in Image.open(name).info["compression"]:
        np.testing.assert_array_equal(tifffile.imread(io.BytesIO(copy)), NOISE)


def test_tiff_with_trailing_data_is_not_replaced(cli, workdir):
    (workdir / "a.tiff").write_bytes(encode_with_pillow(NOISE, "TIFF") + b"a zip archive, perhaps")
    assert "data after its end" in run_json(cli, "a.tiff --in-place -k 4")["note"]


def test_avif_without_metadata_is_copied(cli, workdir):
    data = encode_with_pillow(NOISE, "AVIF", quality=10)
    (workdir / "a.avif").write_bytes(data)
    assert run_json(cli, "a.avif -o out/ --quality 95")["status"] == "kept"
    assert snapshot_directory("out") == {"a.avif": data}


@pytest.mark.parametrize(("settings", "trailer"), [({"xmp": b"SECRET"}, b""), ({}, b"SECRET")])
def test_unstrippable_original_fails_instead_of_leaking_or_growing(cli, workdir, settings, trailer):
    (workdir / "a.avif").write_bytes(
        encode_with_pillow(NOISE, "AVIF", quality=10, **settings) + trailer
    )
    assert "metadata cannot be removed" in cli("a.avif -o out/ --quality 95", 1).err
    assert not os.path.exists("out")
    assert run_json(cli, "a.avif -o out/ --quality 95 --metadata keep")["status"] == "kept"


def test_max_size_selects_result_if_original_is_unstrippable(cli, workdir):
    (workdir / "a.avif").write_bytes(encode_with_pillow(NOISE, "AVIF", quality=10, xmp=b"SECRET"))
    report = run_json(cli, "a.avif -o out/ --max-size 9kB")
    assert report["status"] == "written"
    assert report["output_bytes"] <= 9000
    assert b"SECRET" not in (workdir / "out/a.png").read_bytes()


def test_lossless_file_replaces_unstrippable_original(cli, workdir):
    rows, columns = np.indices((200, 200))
    ramp = np.dstack([rows, columns, columns]).astype(np.uint8)
    (workdir / "a.tga").write_bytes(encode_with_pillow(ramp, "TGA", id_section=b"SECRET"))
    report = run_json(cli, "a.tga -o out/ --quality 99 --lock 000 -k 4")
    assert report["status"] == "written"
    assert report["score"] == 100
    assert b"SECRET" not in (workdir / "out/a.png").read_bytes()
    np.testing.assert_array_equal(read_with_pillow("out/a.png", "RGB"), ramp)


@pytest.mark.parametrize("fault", ["another image", "truncated", "larger"])
def test_corrupt_stripped_copy_is_rejected(cli, workdir, monkeypatch, fault):
    data = encode_with_pillow(NOISE, "JPEG", quality=5, comment="SECRET")
    (workdir / "a.jpg").write_bytes(data)
    corrupt_copies = {
        "another image": encode_with_pillow(NOISE // 2, "JPEG", quality=5),
        "truncated": data[:700],
        "larger": data + bytes(9),
    }
    monkeypatch.setattr(jpeg, "strip_metadata", lambda _: corrupt_copies[fault])
    assert "metadata cannot be removed" in cli("a.jpg -o out/ --quality 90", 1).err


def test_16_bit_original_is_kept_instead_of_reduced_to_8_bits(cli, workdir, bird):
    tifffile.imwrite("a.tif", bird * np.uint16(256), metadata=None, software=False)
    report = run_json(cli, "a.tif -o out/ --quality 99")
    assert report["status"] == "kept"
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), bird * np.uint16(256))


def test_original_over_max_size_is_not_kept(photo):
    data = encode_with_pillow(Image.fromarray(photo).quantize(256), optimize=True)
    result = quantize.quantize(data, quality=99, max_size=len(data) // 2)
    assert not result.reached
    assert len(result.to_bytes()) <= len(data) // 2


def test_scaled_result_is_never_replaced_by_original(cli, workdir):
    (workdir / "a.jpg").write_bytes(encode_with_pillow(NOISE, "JPEG", quality=5))
    report = run_json(cli, "a.jpg -o out/ --quality 90 --fit 60x60")
    assert Image.open(report["output"]).size == (60, 60)


def test_lossless_file_never_replaces_requested_palette(bird):
    result = quantize.quantize(bird, 8, quality=95, lock="ff00ff")
    assert not result.reached
    assert Image.open(io.BytesIO(result.to_bytes())).getpalette()[:3] == [255, 0, 255]


def test_stripped_copy_with_changed_timing_is_rejected(cli, workdir, monkeypatch):
    def encode_animation(duration):
        later_frames = [Image.fromarray(NOISE[::-1])]
        settings = {"save_all": True, "append_images": later_frames, "duration": duration}
        return encode_with_pillow(NOISE, "WEBP", quality=5, **settings)

    (workdir / "a.webp").write_bytes(encode_animation(100))
    monkeypatch.setattr(webp, "strip_metadata", lambda _: encode_animation(50))
    assert "metadata cannot be removed" in cli("a.webp -o out/ --quality 99", 1).err


def test_image_with_few_colors_is_compressed_in_full_only_once(monkeypatch, photo):
    efforts = []
    compress_indices = png_write._compress_indices

    def record_effort(indices, depths, settings, match_hints):
        efforts.append(settings.effort)
        return compress_indices(indices, depths, settings, match_hints)

    monkeypatch.setattr(png_write, "_compress_indices", record_effort)
    quantize.quantize(photo[..., 1], quality=70).to_bytes()
    assert efforts == ["estimate", "estimate", "thorough"]


def test_one_result_gives_each_format_and_name_its_own_file(bird):
    result = quantize.quantize(bird, 4)
    files = [result.to_bytes("h", name=name) for name in ("first", "second")]
    files += [result.to_bytes(format_name) for format_name in ("png", "gif")]
    assert len(set(files)) == 4
