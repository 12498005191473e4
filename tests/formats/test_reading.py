"""Reading of input files: formats, bit depths, orientation, colour spaces, damage and size."""

import contextlib
import io
import struct
import zlib

import numpy as np
import png
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageFile, PngImagePlugin
from profiles import DISPLAY_P3, GREY_CMYK, LINEAR_GREY
from scipy.io import savemat
from support import (
    CORPUS,
    DATA,
    count_unique_colors,
    encode_with_pillow,
    generate_mutations,
    insert_png_chunks,
    join_png_chunks,
    make_cutout,
    make_noise,
    needs_corpus,
    normalize_rgba,
    read_with_pillow,
    run_tool,
    split_png_chunks,
)

import quantize
from quantize.formats.codecs import heif
from quantize.formats.read import read_image

PNGSUITE = sorted(CORPUS.glob("pngsuite/[b-z]*.png"))
RAMP_16_BIT = np.linspace(0, 65535, 600).astype(np.uint16).reshape(20, 30)


def encode_tiff(array, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **settings)
    return file.getvalue()


def assert_rejected(data, pattern, **options):
    """Assert that quantizing `data` fails with a message that matches `pattern`."""
    with pytest.raises(quantize.QuantizeError, match=pattern):
        quantize.quantize(data, **options)


def decode_with_pypng(data):
    """Return the 8-bit RGBA pixels of a PNG file, as pypng decodes it."""
    width, height, rows, info = png.Reader(bytes=data).read()
    values = np.array([list(row) for row in rows]).reshape(height, width, -1)
    is_indexed = info["planes"] == 1 and not info["greyscale"]
    if is_indexed:
        palette = np.array([(*entry, 255)[:4] for entry in info["palette"]])  # Opaque by default.
        return normalize_rgba(palette[values[..., 0]])
    levels = np.rint(values * 255 / (2 ** info["bitdepth"] - 1))
    color_channel_count = 1 if info["greyscale"] else 3
    colors = np.broadcast_to(levels[..., :color_channel_count], (height, width, 3))
    if info["alpha"]:
        alpha = levels[..., -1]
    else:
        is_key_color = (values == info.get("transparent", -1)).all(axis=2)
        alpha = np.where(is_key_color, 0, 255)
    return normalize_rgba(np.dstack([colors, alpha]))


@needs_corpus
def test_pngsuite_matches_pypng_and_corrupt_files_are_rejected(tmp_path):
    valid = [path for path in PNGSUITE if not path.name.startswith("x")]
    assert len(valid) == 161
    assert len(PNGSUITE) == 175
    for path in valid:
        expected = decode_with_pypng(path.read_bytes())
        np.testing.assert_array_equal(normalize_rgba(read_image(path).pixels), expected, path.name)
        result = quantize.quantize(path, 256)
        result.save(tmp_path / path.name)
        if count_unique_colors(expected.astype(np.uint8)) <= 256:
            np.testing.assert_array_equal(
                normalize_rgba(read_with_pillow(tmp_path / path.name)), expected
            )
    for path in set(PNGSUITE) - set(valid):
        assert_rejected(path, "damaged PNG")
    run_tool("pngcheck", "-q", *tmp_path.iterdir())


@pytest.mark.parametrize("depth", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("is_interlaced", [False, True])
def test_png_color_key_matches_pypng_at_every_depth(depth, is_interlaced):
    plane_counts = (1, 3) if depth >= 8 else (1,)  # PNG has no RGB below 8 bits.
    for plane_count in plane_counts:
        values = np.random.default_rng(0).integers(
            max(2**depth - 3, 0), 2**depth, (11, 13 * plane_count)
        )
        file = io.BytesIO()
        key = (2**depth - 1,) * plane_count
        writer = png.Writer(
            13,
            11,
            greyscale=plane_count == 1,
            bitdepth=depth,
            transparent=key,
            interlace=is_interlaced,
        )
        writer.write(file, values.tolist())
        np.testing.assert_array_equal(
            normalize_rgba(read_image(file.getvalue()).pixels), decode_with_pypng(file.getvalue())
        )


@pytest.mark.parametrize(
    "format_name", ["PNG", "JPEG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "TGA"]
)
def test_format_is_detected_from_content(bird, tmp_path, format_name):
    path = tmp_path / "Фото 鳥.PNG"
    data = encode_with_pillow(bird, format_name)
    path.write_bytes(data)
    with Image.open(path) as image:
        for source in (path, str(path), data, io.BytesIO(data), image):
            np.testing.assert_array_equal(read_image(source).pixels, read_with_pillow(data, "RGB"))
    assert_rejected(data[: len(data) * 2 // 3], "damaged")


def test_unsupported_empty_and_missing_files_are_rejected(bird):
    assert_rejected(encode_with_pillow(bird, "EPS"), "not a supported image")
    assert_rejected(b"", "empty")
    with pytest.raises(FileNotFoundError):
        quantize.quantize("missing.png")


def test_heic_is_decoded_and_requires_pillow_heif(bird, monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(bird)).save(file, quality=95)
    assert np.abs(read_image(file.getvalue()).pixels - bird.astype(int)).mean() < 4
    monkeypatch.setattr(heif, "find_spec", lambda name: None)
    assert_rejected(file.getvalue(), "pip install pillow-heif")


def test_sixteen_bit_grey_is_scaled():
    expected = np.rint(RAMP_16_BIT / 257)
    for data in (
        encode_with_pillow(RAMP_16_BIT),
        b"P5 30 20 65535\n" + RAMP_16_BIT.astype(">u2").tobytes(),
        encode_tiff(RAMP_16_BIT),
        encode_tiff(RAMP_16_BIT, byteorder=">"),
        encode_tiff(65535 - RAMP_16_BIT, photometric="miniswhite"),
        encode_tiff((RAMP_16_BIT / 65535).astype(np.float32)),
        Image.fromarray(RAMP_16_BIT),
    ):
        np.testing.assert_array_equal(read_image(data).pixels[..., 0], expected)


def test_unusual_tiffs_are_decoded_correctly_or_rejected():
    colors = np.dstack([RAMP_16_BIT, RAMP_16_BIT[::-1], RAMP_16_BIT // 2])
    assert np.abs(read_image(encode_tiff(colors)).pixels - colors / 257).max() <= 1
    assert_rejected(
        encode_tiff(colors.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), "planes"
    )
    assert_rejected(encode_tiff((colors / 65535).astype(np.float32), photometric="rgb"), "float")
    assert_rejected(encode_tiff(RAMP_16_BIT.astype(np.float32)), "outside 0 to 1")
    assert_rejected(encode_tiff(make_noise(5, 20, 30)), "5 pages")


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_applied(bird, tmp_path, format_name):
    upright = bird[:80]
    exif = Image.Exif()
    for tag, stored in [
        (3, np.rot90(upright, 2)),
        (6, np.rot90(upright)),
        (5, upright.swapaxes(0, 1)),
    ]:
        exif[ExifTags.Base.Orientation] = tag
        settings = {} if format_name == "TIFF" else {"quality": 95}
        (tmp_path / "a").write_bytes(
            encode_with_pillow(stored.copy(), format_name, exif=exif, **settings)
        )
        assert np.abs(read_image(tmp_path / "a").pixels - upright.astype(int)).mean() < 4


def test_mpo_with_extra_frames_is_read_as_still_image(bird):
    data = encode_with_pillow(
        bird, "MPO", save_all=True, append_images=[Image.fromarray(255 - bird)]
    )
    assert quantize.quantize(data).indices.shape == (128, 128)


def convert_to_srgb(pixels, profile):
    """Return the pixels converted from an ICC profile to sRGB by LittleCMS."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    target = ImageCms.createProfile("sRGB")
    return np.asarray(
        ImageCms.profileToProfile(Image.fromarray(pixels), source, target, outputMode="RGB")
    )


def test_display_p3_profile_is_preserved_or_applied(bird):
    source = encode_with_pillow(bird, icc_profile=DISPLAY_P3, dpi=(300, 300))
    result = quantize.quantize(source)
    for format_name in ("png", "webp", "tiff"):
        assert (
            Image.open(io.BytesIO(result.to_bytes(format_name))).info["icc_profile"] == DISPLAY_P3
        )
    converted = convert_to_srgb(result.to_array(), DISPLAY_P3)
    assert np.abs(converted - result.to_array().astype(int)).max() > 15
    for format_name in ("gif", "bmp"):
        np.testing.assert_array_equal(
            read_with_pillow(result.to_bytes(format_name), "RGB"), converted
        )
    from_p3 = quantize.quantize(source, palette="web-safe")
    srgb_source = encode_with_pillow(convert_to_srgb(bird, DISPLAY_P3), dpi=(300, 300))
    from_srgb = quantize.quantize(srgb_source, palette="web-safe")
    assert from_p3.to_bytes() == from_srgb.to_bytes()


def test_png_color_chunks_are_preserved_or_applied(bird):
    plain = quantize.quantize(bird).to_array()
    p3 = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    for kind, data, expected in [
        (b"cICP", bytes([12, 13, 0, 1]), convert_to_srgb(plain, DISPLAY_P3)),
        (b"cHRM", p3, convert_to_srgb(plain, DISPLAY_P3)),
        (b"gAMA", (100000).to_bytes(4), 255 * (1.055 * (plain / 255) ** (1 / 2.4) - 0.055)),
        (b"sRGB", b"\0", plain),
    ]:
        header, *rest = split_png_chunks(encode_with_pillow(bird))
        result = quantize.quantize(join_png_chunks([header, (kind, data), *rest]))
        assert (kind, data) in split_png_chunks(result.to_bytes())
        assert (
            np.abs(read_with_pillow(result.to_bytes("bmp"), "RGB") - expected.astype(float)).max()
            <= 2
        )


def test_grey_profile_is_applied_and_alpha_is_preserved(bird):
    pixels = np.ascontiguousarray(make_cutout(bird)[..., [1, 3]])
    image = read_image(encode_with_pillow(pixels, icc_profile=LINEAR_GREY))
    np.testing.assert_array_equal(image.pixels[..., 3], pixels[..., 1])
    np.testing.assert_array_equal(
        image.pixels[..., 0], convert_to_srgb(pixels[..., 0].copy(), LINEAR_GREY)[..., 1]
    )
    assert image.metadata.icc is None


def test_cmyk_profile_is_applied(bird):
    cmyk_image = Image.fromarray(bird).convert("CMYK")
    assert (
        np.abs(read_image(encode_with_pillow(cmyk_image, "TIFF")).pixels - bird.astype(int)).max()
        <= 1
    )
    assert (
        np.ptp(
            read_image(encode_with_pillow(cmyk_image, "TIFF", icc_profile=GREY_CMYK)).pixels, axis=2
        ).max()
        <= 2
    )


def test_private_metadata_is_stripped_and_dpi_is_preserved(bird):
    exif = Image.Exif()
    text = PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Make] = "SECRET"
    text.add_text("Comment", "SECRET")
    for source in (
        encode_with_pillow(
            bird, "JPEG", exif=exif, comment="SECRET", xmp=b"SECRET", dpi=(300, 300)
        ),
        encode_with_pillow(bird, exif=exif, pnginfo=text, dpi=(300, 300)),
    ):
        for format_name in ("png", "gif", "webp", "bmp", "tiff"):
            data = quantize.quantize(source).to_bytes(format_name)
            assert b"SECRET" not in data
            if format_name in ("png", "bmp", "tiff"):
                assert round(float(Image.open(io.BytesIO(data)).info["dpi"][0])) == 300


def test_damaged_pngs_are_rejected(bird):
    header, (_, data), *_ = split_png_chunks(encode_with_pillow(bird[:20]))
    rows = zlib.decompress(data)
    row_bytes = 385  # A filter byte and 128 RGB pixels.
    assert_rejected(
        join_png_chunks([header, (b"IDAT", zlib.compress(rows[: row_bytes * 19]))]), "too few rows"
    )
    assert_rejected(join_png_chunks([header, (b"IDAT", data[:-1] + b"?")]), "does not decompress")
    assert_rejected(
        join_png_chunks([header, (b"IDAT", zlib.compress(b"\7" + rows[1:]))]), "unknown filter"
    )
    intact = join_png_chunks([header, (b"IDAT", data)])
    # The last 12 bytes are the IEND chunk, and the checksum of IDAT comes just before them.
    assert_rejected(intact[:-13] + b"?" + intact[-12:], "checksum")


def test_fuzzed_chunks_raise_only_quantize_error(bird):
    frames = [make_cutout(bird)[::8, ::8], bird[::8, ::8]]
    sources = [
        quantize.quantize(frames).to_bytes(),
        encode_with_pillow(bird[:9, :9], dpi=(9, 9), icc_profile=DISPLAY_P3),
    ]
    sources += [
        path.read_bytes() for path in PNGSUITE if path.stem in ("ccwn3p08", "tbbn0g04", "basi6a16")
    ]
    outcomes = set()
    for chunks in map(split_png_chunks, sources):
        for index, (kind, data) in enumerate(chunks):
            for mutated in generate_mutations(data, 40, seed=index):
                fuzzed = join_png_chunks([*chunks[:index], (kind, mutated), *chunks[index + 1 :]])
                try:
                    quantize.quantize(fuzzed, max_pixels=10**5).to_bytes("gif")
                    outcomes.add("read")
                except quantize.QuantizeError:
                    outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


def test_max_pixels_is_checked_from_header_and_pillow_settings_are_ignored(bird, monkeypatch):
    header = struct.pack(">2I5B", 20000, 20000, 8, 2, 0, 0, 0)
    assert_rejected(
        join_png_chunks([(b"IHDR", header), (b"IDAT", b"")]), "over the limit of 300,000,000"
    )
    assert_rejected(quantize.quantize([bird] * 3, 16).to_bytes("gif"), "3 frames", max_pixels=40000)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert quantize.quantize(encode_with_pillow(bird, "TIFF")).indices.shape == (128, 128)
    assert_rejected(encode_with_pillow(bird, "JPEG")[:2000], "damaged")
    assert Image.MAX_IMAGE_PIXELS == 100
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


def test_gif_frames_are_composed_as_in_browsers():
    second = normalize_rgba(quantize.quantize(DATA / "opaque-then-clear.gif", 256).to_array())[1]
    assert sorted(map(tuple, second.reshape(-1, 4))) == [(0, 0, 0, 0)] * 12 + [(0, 0, 255, 255)] * 4
    alpha = quantize.quantize(DATA / "small-first-frame.gif", 256).to_array()[..., 3]
    assert (alpha > 0).sum(axis=(1, 2)).tolist() == [4, 8]


@pytest.mark.parametrize("name", ["p3.avif", "p3.bmp"])
def test_avif_and_bmp_color_spaces_are_read(name):
    color = quantize.dominant_colors(DATA / name, 1).palette[0]
    assert np.abs(color - np.array([0xD8, 0x45, 0x32])).max() <= 2
    chunks = dict(split_png_chunks(quantize.quantize(DATA / name).to_bytes()))
    assert b"cICP" in chunks or b"iCCP" in chunks


def test_hdr_is_preserved_or_tone_mapped(cli, data_directory):
    cli("hdr-pq.png")
    cli("hdr-pq.heic -o heic.png")
    for name in ("hdr-pq-k16.png", "heic.png"):
        assert (b"cICP", bytes([9, 16, 0, 1])) in split_png_chunks(
            (data_directory / name).read_bytes()
        )
    assert b"cLLI" in (data_directory / "hdr-pq-k16.png").read_bytes()
    # In PQ, 58% is diffuse white and 38% is a mid grey of 26 nits.
    greys = insert_png_chunks(
        encode_with_pillow(np.uint8([[0, 97, 148, 255]])), (b"cICP", bytes([9, 16, 0, 1]))
    )
    levels = read_with_pillow(quantize.quantize(greys).to_bytes("bmp"), "L")[0]
    assert levels.tolist() == pytest.approx([0, 100, 237, 255], abs=3)


def test_cicp_overrides_a_profile_and_may_have_narrow_range():
    plain = encode_with_pillow(
        np.uint8([[(16, 16, 16), (235, 235, 235), (235, 16, 126)]]), icc_profile=DISPLAY_P3
    )
    result = quantize.quantize(insert_png_chunks(plain, (b"cICP", bytes([1, 13, 0, 0]))))
    for format_name in ("bmp", "webp", "tiff"):
        data = result.to_bytes(format_name)
        assert read_with_pillow(data, "RGB")[0].tolist() == [
            [0, 0, 0],
            [255, 255, 255],
            [255, 0, 128],
        ]
        assert not Image.open(io.BytesIO(data)).info.get("icc_profile")


def test_avif_play_count_is_read_from_edit_list(bird):
    data = encode_with_pillow(
        bird, "AVIF", save_all=True, append_images=[Image.fromarray(255 - bird)]
    )
    assert read_image(data).plays == 0
    # In version 1 of these boxes, the play count is the track duration over the edit duration.
    edit_list = data.index(b"elst") + 4
    track_header = data.index(b"tkhd") + 4
    edit_duration = int.from_bytes(data[edit_list + 8 : edit_list + 16])
    track_duration = (3 * edit_duration).to_bytes(8)
    three_plays_data = data[: track_header + 28] + track_duration + data[track_header + 36 :]
    assert read_image(three_plays_data).plays == 3
    without_repeat_flag = data[: edit_list + 3] + b"\0" + data[edit_list + 4 :]
    assert read_image(without_repeat_flag).plays == 1


def test_orientation_rotates_animations_and_swaps_dpi(bird):
    exif = Image.Exif()
    wide = Image.fromarray(bird[:40])
    exif[ExifTags.Base.Orientation] = 6
    settings = {"save_all": True, "append_images": [wide.rotate(180)], "lossless": True}
    first, _ = next(
        read_image(encode_with_pillow(wide, "WEBP", exif=exif, **settings)).iter_frames()
    )
    np.testing.assert_array_equal(first.pixels[..., :3], np.rot90(bird[:40], -1))
    for format_name in ("JPEG", "PNG", "TIFF"):
        image = read_image(encode_with_pillow(wide, format_name, exif=exif, dpi=(100, 200)))
        assert image.width == 40
        assert np.rint(image.metadata.dpi).tolist() == [200, 100]


def test_invalid_orientation_and_density_are_ignored(bird):
    for value in (0, 9, 65535):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = value
        for format_name in ("JPEG", "PNG", "WEBP"):
            assert read_image(encode_with_pillow(bird[:40], format_name, exif=exif)).height == 40
    for density in (0, 2**32 - 1):
        data = insert_png_chunks(
            encode_with_pillow(bird), (b"pHYs", struct.pack(">2IB", density, density, 1))
        )
        for format_name in ("png", "bmp", "tiff"):
            assert read_with_pillow(quantize.quantize(data).to_bytes(format_name)).shape == (
                128,
                128,
                4,
            )


def test_apng_with_default_image_or_unknown_frame_count_is_read(bird):
    default_image, red = (Image.new("RGB", (8, 8), color) for color in ("green", "red"))
    data = encode_with_pillow(default_image, save_all=True, append_images=[red], default_image=True)
    assert quantize.quantize(data).palette.tolist() == [[255, 0, 0]]
    chunks = split_png_chunks(quantize.quantize([bird, bird[::-1]]).to_bytes())
    # An encoder that writes to a pipe cannot seek back to write the frame count.
    piped = [(kind, b"\xff" * 4 + body[4:] if kind == b"acTL" else body) for kind, body in chunks]
    assert read_image(join_png_chunks(piped)).frame_count == 2


def test_concatenated_pngs_are_frames():
    assert read_image(DATA / "three-images.png").frame_count == 3


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("apple-cgbi.png", "CgBI"),
        ("argb4444.bmp", "ARGB 4444"),
        ("cmyk-alpha.tiff", "CMYK in 5 channels"),
        ("twelve-bit.jpg", "12 bits"),
    ],
)
def test_error_names_unsupported_variant(name, variant):
    assert_rejected(DATA / name, f"^this .* uses .*{variant}.*, which is not supported")


def test_errors_outside_pixel_data_are_tolerated(bird):
    assert read_image(DATA / "text-checksum.png").width == 16
    header, (_, data), *_ = split_png_chunks(encode_with_pillow(bird[:20]))
    oversized = join_png_chunks(
        [header, (b"IDAT", zlib.compress(zlib.decompress(data) + bytes(99)))]
    )
    np.testing.assert_array_equal(read_image(oversized).pixels, bird[:20])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_mat_file_is_read_or_rejected_when_damaged(bird, is_compressed):
    file = io.BytesIO()
    savemat(file, {"A": bird[:9, :20] / 255, "note": "text"}, do_compression=is_compressed)
    np.testing.assert_array_equal(read_image(file.getvalue()).pixels, bird[:9, :20])
    assert_rejected(file.getvalue(), "over the limit", max_pixels=100)
    assert_rejected(DATA / "damaged.mat", "damaged .mat")
    header = file.getvalue()[:128]
    body = file.getvalue()[128:]
    for mutated in generate_mutations(body, 300):
        with contextlib.suppress(quantize.QuantizeError):
            assert read_image(header + mutated).pixel_count


def test_mat_file_of_integral_doubles_is_read_as_8_bit_levels(bird):
    file = io.BytesIO()
    savemat(file, {"A": bird.astype(float)})
    assert quantize.quantize(file.getvalue()).to_bytes() == quantize.quantize(bird).to_bytes()
