"""User-supplied palettes, palette files, and dominant colours."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from support import (
    DATA,
    compute_reference_indices,
    compute_reference_mse,
    count_unique_colors,
    encode_with_pillow,
    generate_mutations,
    make_cutout,
    make_noise,
    normalize_rgba,
    read_with_pillow,
)

import quantize
from quantize.formats.palettes.named import NAMED_PALETTES

COLORS = ((255, 136, 0, 255), (0, 0, 0, 255), (171, 205, 239, 255))


@pytest.mark.parametrize("format_name", ["png", "gif", "bmp", "tiff", "qnt"])
def test_given_palette_keeps_order_and_unused_entries(bird, tmp_path, format_name):
    palette = [(255, 0, 255), (250, 250, 250), (0, 0, 0), (0, 0, 0), (60, 120, 60)]
    result = quantize.quantize(bird, palette=palette)
    np.testing.assert_array_equal(
        result.indices, compute_reference_indices(bird, np.array(palette))
    )
    path = tmp_path / f"a.{format_name}"
    result.save(path)
    assert [color[:3] for color in quantize.load_palette(path)] == palette
    if format_name != "qnt":
        np.testing.assert_array_equal(Image.open(path), result.indices)


@pytest.mark.parametrize("dither", ["none", "floyd-steinberg", "blue-noise"])
def test_pixel_equal_to_entry_maps_to_that_entry(dither):
    palette = np.unique(255 - make_noise(400, 3) // 24, axis=0)[-256:]
    indices = make_noise(250, 250)
    np.testing.assert_array_equal(
        quantize.quantize(palette[indices], palette=palette, dither=dither).indices, indices
    )


def test_transparent_entry_is_appended_to_given_palette(bird):
    pixels = make_cutout(bird)
    result = quantize.quantize(pixels, palette="gameboy")
    np.testing.assert_array_equal(result.indices == 4, pixels[..., 3] < 128)
    assert quantize.quantize(pixels, palette="gameboy", transparent_index=0).indices[0, 0] == 0
    assert len(quantize.quantize(pixels, palette="bw", format="bin").palette) == 2


def test_locked_colors_are_fixed_centroids(bird):
    unconstrained = quantize.quantize(bird, 8)
    result = quantize.quantize(bird, 8, lock=[unconstrained.palette[5], "#f0f"])
    assert result.palette[:2].tolist() == [unconstrained.palette[5].tolist(), [255, 0, 255]]
    assert compute_reference_mse(bird, result.to_array()) < 1.1 * compute_reference_mse(
        bird, quantize.quantize(bird, 7).to_array()
    )
    assert quantize.quantize(bird, 2, lock="fff,000").palette.tolist() == [[255] * 3, [0] * 3]


@pytest.mark.parametrize(("bits", "k"), [("565", 256), ("444", 64), ("1", 16)])
def test_bits_rounding_leaves_no_duplicate_entries(photo, bits, k):
    palette = quantize.quantize(photo, k, bits=bits).palette
    channel_bits = np.resize([int(digit) for digit in bits], 3)  # One digit applies to all three.
    steps = 2**channel_bits - 1
    hardware_levels = np.rint(palette / 255 * steps)
    np.testing.assert_array_equal(palette, np.rint(hardware_levels * 255 / steps))
    min_colors = 3 if bits == "1" else k
    assert count_unique_colors(palette) == len(palette) >= min_colors


def test_output_palette_replaces_measured_epaper_colors(cli, workdir, photo):
    (workdir / "photo.jpg").write_bytes(encode_with_pillow(photo, "JPEG"))
    (workdir / "measured.hex").write_text("202020\nd8d8d0\na03028\n")
    cli(
        "photo.jpg -o frame.bmp --fit 200x120 --palette measured.hex "
        "--output-palette epaper-bwr --dither atkinson --compare"
    )
    expected = quantize.quantize(
        "photo.jpg", fit=(200, 120), palette="measured.hex", dither="atkinson"
    )
    frame = Image.open("frame.bmp")
    assert frame.size == (180, 120)
    assert frame.getpalette() == [0, 0, 0, 255, 255, 255, 255, 0, 0]
    np.testing.assert_array_equal(frame, expected.indices)
    figure = read_with_pillow("frame-compare.png", "RGB")
    assert (figure == (0xA0, 0x30, 0x28)).all(axis=2).any()
    assert not (figure == (255, 0, 0)).all(axis=2).any()


@pytest.mark.parametrize("format_name", ["gpl", "hex", "pal", "act", "json", "png"])
def test_palette_files_round_trip_and_survive_fuzzing(tmp_path, format_name):
    path = tmp_path / f"a.{format_name.upper()}"
    colors = (*COLORS, (1, 2, 3, 0), COLORS[0])
    quantize.save_palette(colors, path)
    assert quantize.load_palette(path) == colors
    for mutated in generate_mutations(path.read_bytes(), 400):
        path.write_bytes(mutated)
        try:
            loaded = quantize.load_palette(path)
        except quantize.QuantizeError as error:
            assert "\n" not in str(error)
        else:
            assert all(0 <= level <= 255 for color in loaded for level in color)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffFF8800\r\n\r\n000000\r\nabcdef",
        "# my palette\n#f80 ; orange\n// black\n#000000\n  #AbCdEf  # sky\n",
        "#1 favourite palette\n#bad old colours\nff8800, 0x000000; abcdef",
        ";paint.net Palette File\nFFFF8800\nFF000000\nFFABCDEF",
        "\ufeffGIMP Palette\r\nName: A\r\nColumns: 4\r\n#\r\n"
        "255 136   0\tOrange 2\r\n\r\n0 0 0\r\n171 205 239 #abcdef",
        "#ff8800 ; #000000 ; #abcdef",
        "jasc-pal\n0100\n3\n255 136 0\n0 0 0\n171 205 239\n\n",
        '{"Colors": ["#ff8800", [0, 0, 0], "ABCDEF"]}',
    ],
)
def test_load_palette_accepts_text_variants(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert quantize.load_palette(tmp_path / "a.txt") == COLORS


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("ff8800\n\n#12345g\n", "line 3"),
        ("ff8800\n#ffggff\n", "line 2"),
        ("255 128 100\n", "decimal"),
        ("255,128,100,255\n", "decimal"),
        ("ff8800\n#ggg\n", "line 2"),
        ("FF000000\nFFFF0000\n", "AARRGGBB"),
        ("GIMP Palette\n1 2 3\n1 2 300\n", "line 3"),
        ("JASC-PAL\n0100\n3\n1 2 3\n", "count"),
        ("", "not 0"),
    ],
)
def test_invalid_palette_text_error_names_cause(tmp_path, text, expected_message):
    (tmp_path / "a.hex").write_text(text)
    with pytest.raises(quantize.QuantizeError, match=expected_message):
        quantize.load_palette(tmp_path / "a.hex")


def test_named_palettes_have_expected_sizes():
    sizes = [len(set(quantize.load_palette(name))) for name in NAMED_PALETTES]
    assert sizes == [2, 4, 16, 216, 4, 16, 3, 3, 4, 6, 7]
    assert quantize.load_palette("Game Boy") == quantize.load_palette("gameboy")


def test_dominant_colors_ignore_transparent_pixels(cli, workdir):
    pixels = np.zeros((10, 10, 4), np.uint8)
    pixels[:1] = (255, 0, 0, 255)
    pixels[1:4] = (0, 0, 255, 255)
    (workdir / "a.png").write_bytes(encode_with_pillow(pixels))
    output = cli("palette a.png --save-palette a.hex --plot a.svg")
    assert output.out == "#0000ff  75.0%\n#ff0000  25.0%\n"
    assert (workdir / "a.hex").read_text() == "0000ff\nff0000\n"
    assert "#0000ff" in (workdir / "a.svg").read_text()
    output = cli("palette bird.png missing.png a.png --json", 1)
    first, _ = map(json.loads, output.out.splitlines())
    assert first["palette"] == quantize.dominant_colors("bird.png").hex
    assert first["shares"] == sorted(first["shares"], reverse=True)
    shared = json.loads(cli("palette bird.png a.png --shared-palette --json").out)
    assert sum(shared["shares"]) == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"tune": "visual"}, {"dither": "bayer"}], ids=str)
@pytest.mark.parametrize("format_name", ["png", "bmp"])
def test_key_color_keeps_its_index(bird, format_name, options):
    pixels = make_cutout(bird)
    result = quantize.quantize(
        pixels, palette="f0f,000,fff", transparent_index=0, format=format_name, **options
    )
    image = Image.open(io.BytesIO(result.to_bytes()))
    assert image.getpalette() == [255, 0, 255, 0, 0, 0, 255, 255, 255]
    np.testing.assert_array_equal(np.asarray(image) == 0, pixels[..., 3] < 128)


def test_key_color_pixels_map_to_transparent_entry():
    palette = DATA / "colour-key.hex"
    image = DATA / "colour-key.png"
    result = quantize.quantize(image, palette=palette, transparent_index=0)
    is_key_color = (read_with_pillow(image, "RGB") == (255, 0, 255)).all(axis=2)
    np.testing.assert_array_equal(result.indices == 0, is_key_color)


def test_load_palette_reads_riff(tmp_path):
    data = b"RIFF\x18\0\0\0PAL data\x0c\0\0\0\0\3\2\0\1\2\3\0\4\5\6\4"
    (tmp_path / "a.pal").write_bytes(data)
    assert quantize.load_palette(tmp_path / "a.pal") == ((1, 2, 3, 255), (4, 5, 6, 255))


def test_lock_without_free_transparent_entry_raises(bird):
    with pytest.raises(quantize.QuantizeError, match="raise k"):
        quantize.quantize(make_cutout(bird), 2, lock="f00,0f0")


def test_shared_entries_merged_by_rounding_are_refilled(bird):
    assert count_unique_colors(quantize.quantize([bird, bird], 48, bits=332).palette) == 48


@pytest.mark.parametrize("format_name", ["gpl", "hex", "pal", "json"])
def test_load_palette_strips_markdown_fence(tmp_path, format_name):
    path = tmp_path / f"a.{format_name}"
    quantize.save_palette(COLORS, path)
    path.write_bytes(b"```" + format_name.encode() + b"\r\n" + path.read_bytes() + b"```\n")
    assert quantize.load_palette(path) == COLORS


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('// mine\n["#fff"]', "line 1: JSON does not allow // comments"),
        ('[\n"#fff", // paper\n"#000"]', "line 2: JSON does not allow // comments"),
        ('["#fff",]', "comma after the last item"),
        ("[[1.0, 0.0, 0.0]]", "whole numbers from 0 to 255"),
    ],
)
def test_invalid_json_palette_error_names_cause(tmp_path, text, expected_message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(quantize.QuantizeError, match=expected_message):
        quantize.load_palette(tmp_path / "a.json")


def test_color_list_is_not_read_as_grey_image(bird):
    pixels = np.full((60, 60, 4), (200, 30, 40, 255), np.uint8)
    pixels[:20] = (10, 90, 220, 255)
    pixels[-5:] = 0
    for color_list in (pixels[pixels[..., 3] > 0][:, :3], pixels.reshape(-1, 4), pixels[:, 0]):
        assert quantize.dominant_colors(color_list).hex == ["#c81e28", "#0a5adc"]
    color_list = quantize.load_pixels(bird)
    assert quantize.dominant_colors(color_list, 1).hex == quantize.dominant_colors(bird, 1).hex
    for function in (quantize.quantize, quantize.load_pixels):
        with pytest.raises(quantize.QuantizeError, match=r"list of colours.*array\[None\]"):
            function(color_list)
    assert quantize.quantize(bird[:, :3, 0]).indices.shape == (128, 3)


@pytest.mark.parametrize("format_name", ["gif", "bmp", "png"])
@pytest.mark.parametrize(
    "options",
    [
        {"lock": "12345680"},
        {"lock": "12345680,123456", "quality": 60},
        {"palette": "000,fff,12345680,ff000040"},
        {"palette": "000,fff,f00", "output_palette": "000,ffffff90,ff0000c0"},
    ],
    ids=str,
)
def test_translucent_entries_match_encoded_file(bird, format_name, options):
    pixels = make_cutout(bird)
    pixels[50:70, 50:70] = (0x12, 0x34, 0x56, 0x80)
    result = quantize.quantize(pixels, format=format_name, **options)
    stored = Image.open(io.BytesIO(result.to_bytes()))
    np.testing.assert_array_equal(
        normalize_rgba(stored.convert("RGBA")), normalize_rgba(result.to_array())
    )
    if format_name != "png":
        assert np.isin(normalize_rgba(result.palette)[:, 3], (0, 255)).all()
