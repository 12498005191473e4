"""Output for display panels and sprites: exact sizes, and the bytes that firmware expects."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from support import DATA, DITHERS, compute_reference_mse, encode_with_pillow, read_with_pillow

import quantize

# The colours measured for the inks of a six-colour e-paper panel.
MEASURED_INKS = "191e21,e8e8e8,efde44,b21318,2157ba,125f20"
# The nominal colour of each of those inks, by the code that the panel's firmware expects.
INK_BY_CODE = {0: "000000", 1: "ffffff", 2: "ffff00", 3: "ff0000", 5: "0000ff", 6: "00ff00"}


def test_fill_pad_and_rotate_agree_with_pillow(photo):
    image = Image.fromarray(photo)

    def quantize_photo(**options):
        return quantize.quantize(photo, 256, **options).to_array()

    for size in [(100, 100), (700, 200)]:
        assert (
            compute_reference_mse(
                quantize_photo(fill=size), np.asarray(ImageOps.fit(image, size, Image.LANCZOS))
            )
            < 30
        )
    rotated = ImageOps.fit(image.rotate(-90, expand=True), (60, 100), Image.LANCZOS)
    assert (
        compute_reference_mse(quantize_photo(fill="60x100", rotate="auto"), np.asarray(rotated))
        < 30
    )
    assert compute_reference_mse(quantize_photo(rotate=270), np.rot90(photo)) < 30
    assert quantize_photo(pad=(99, 99)).shape == (99, 99, 3)
    assert quantize.quantize([photo, photo[::-1]], pad=(40, 50)).indices.shape == (2, 50, 40)


@pytest.mark.parametrize("dither", DITHERS)
@pytest.mark.parametrize("colors", [{"k": 2}, {"k": 16, "bits": 332}, {"palette": MEASURED_INKS}])
def test_padding_uses_one_palette_entry(photo, dither, colors):
    result = quantize.quantize(photo, pad=(451, 304), background="teal", dither=dither, **colors)
    padding_rows = result.indices[[0, 1, -2, -1]]
    assert len(np.unique(padding_rows)) == 1
    if colors == {"k": 2}:
        assert result.to_array()[0, 0].tolist() == [0, 128, 128]


def test_key_becomes_transparent_and_background_replaces_it(bird):
    sheet = bird.copy()
    sheet[:9] = 255, 0, 255
    alpha = quantize.quantize(sheet, key="magenta").to_array()[..., 3]
    assert alpha[:9].max() == 0
    assert alpha[9:].min() == 255
    sprite = quantize.quantize(sheet, key="f0f", palette="bw", format="h")
    assert (sprite.indices[:9] == 2).all()
    with pytest.raises(quantize.QuantizeError, match="no code for transparent"):
        quantize.quantize(sheet, key="f0f", palette="epaper-6").to_bytes("h")
    flattened = quantize.quantize(sheet, key="#f0f", background=(1, 2, 3)).to_array()
    assert flattened[0, 0].tolist() == [1, 2, 3]


def test_six_color_panel_output_uses_firmware_codes(cli, workdir):
    command = (
        f"bird.png --fill 50x30 --palette {MEASURED_INKS} --output-palette epaper-6 --dither bayer"
    )
    for suffix in ("bin", "h", "png"):
        cli(f"{command} -o frame.{suffix}")
    data = (workdir / "frame.bin").read_bytes()
    codes = [nibble for byte in data for nibble in (byte >> 4, byte & 15)]
    inks = "".join(INK_BY_CODE[code] for code in codes)
    assert bytes.fromhex(inks) == read_with_pillow("frame.png", "RGB").tobytes()
    table, indices = (workdir / "frame.h").read_text().split("frame_indices")
    assert bytes.fromhex("".join(re.findall("0x(..)", indices))) == data
    colors = re.findall(r"\{0x(..), 0x(..), 0x(..)\}", table)
    assert all("".join(colors[code]) == ink for code, ink in INK_BY_CODE.items())


@pytest.mark.parametrize("codes", [(0, 1, 2), (3, 2, 0)])
def test_three_color_panel_output_has_two_bit_planes(photo, codes):
    result = quantize.quantize(photo, palette="epaper-bwr", fill=(21, 9), codes=codes, planes=True)
    data = result.to_bytes("bin")
    assert len(data) == 2 * 9 * 3
    # There are two planes of 9 rows. A row takes 3 bytes, with the leftmost pixel in the top bit.
    planes = np.frombuffer(data, np.uint8).reshape(2, 9, 3)
    low, high = np.unpackbits(planes, axis=2)
    for y, x in np.ndindex(9, 21):
        assert low[y, x] + 2 * high[y, x] == codes[result.indices[y, x]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--fill 9x9 --pad 9x9", "choose one"),
        ("--fill 99999x99999", "over the limit"),
        ("--rotate auto", "needs a size"),
        ("--palette bw --codes 0,1,2 -o a.bin", "3 codes"),
        ("--palette bw --codes 1,1 -o a.bin", "same code"),
        ("--palette bw --planes -o a.png", "are for .bin"),
        ("--background whiet", "must be a colour"),
        ("--start 5 --end 2", "later than"),
    ],
)
def test_conflicts_are_rejected_before_reading_input(cli, arguments, message):
    assert message in cli(f"missing.png {arguments}", status=2).err


@pytest.mark.parametrize("dither", DITHERS)
def test_pure_colors_map_to_matching_inks(dither):
    source = read_with_pillow(DATA / "primaries.png", "RGB")
    indices = quantize.quantize(source, palette=MEASURED_INKS, dither=dither).indices
    for ink, hex_color in enumerate(INK_BY_CODE.values()):
        is_pure = (source == list(bytes.fromhex(hex_color))).all(axis=2)
        if is_pure.any():
            assert (indices[is_pure] == ink).mean() > 0.7


def test_two_pixel_accent_is_preserved_in_animations_and_shared_palettes(cli, workdir, photo):
    frames = [photo.copy(), photo[::-1].copy()]
    frames[0][77, 50:52] = 0, 255, 0
    assert quantize.quantize(frames).to_array()[0, 77, 50].tolist() == [0, 255, 0]
    for name, frame in zip("ab", frames, strict=True):
        (workdir / f"{name}.png").write_bytes(encode_with_pillow(frame))
    cli("a.png b.png --shared-palette -o out/")
    assert read_with_pillow("out/a.png", "RGB")[77, 50].tolist() == [0, 255, 0]


def test_greys_stay_neutral_within_channel_precision():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (8, 1))
    assert np.ptp(quantize.quantize(ramp, 32, bits=565).palette, axis=1).max() <= 2
    assert np.ptp(quantize.quantize(ramp, 8, bits=332).palette, axis=1).max() <= 12


DARK_INKS = "1a0d23,b9cacd,cab800,790900,00458b,285239"


@pytest.mark.parametrize("dither", ["floyd-steinberg", "atkinson", "blue-noise"])
def test_dither_keeps_text_solid_black_beside_color_photo(photo, dither):
    canvas = Image.new("RGB", (200, 128), "white")
    draw = ImageDraw.Draw(canvas)
    draw.text((8, 8), "Humidity 64%", "#666666", ImageFont.load_default(24))
    draw.rectangle((8, 70, 180, 120), "#909090")
    source = np.hstack([canvas, photo[100:228, 100:228]])
    indices = quantize.quantize(source, palette=DARK_INKS, dither=dither).indices
    assert indices[:, :200].max() == 1
    assert not indices[:50, :200][source[:50, :200, 0] < 120].any()
    assert 0.2 < indices[80:110, 20:170].mean() < 0.7
    assert (indices[:, 200:] > 1).mean() > 0.3


def test_dither_of_pale_area_has_no_worm_artifacts():
    sky = np.full((190, 197, 3), (244, 248, 255), np.uint8)
    dots = quantize.quantize(sky, palette=DARK_INKS, dither="floyd-steinberg").indices[64:] != 1
    # Worm artefacts make one offset between dots far more frequent than in a random pattern.
    offsets = [(dy, dx) for dy in range(4) for dx in range(-4, 5) if (dy, dx) > (0, 0)]
    max_pair_fraction = max((dots & np.roll(dots, offset, (0, 1))).mean() for offset in offsets)
    assert max_pair_fraction < 2.5 * dots.mean() ** 2


def test_dither_is_suggested_only_for_large_palette_error(cli):
    assert "--dither" in cli("bird.png -o a.png --palette epaper-6").out
    assert "--dither" not in cli("bird.png -o b.png --palette epaper-6 --dither none").out
    assert "--dither" not in cli("a.png -o c.png --palette epaper-6").out


def test_raw_bit_depth_depends_on_k_not_image_content(bird):
    sprite = quantize.quantize(bird, 4).to_array()
    assert len(quantize.quantize(sprite, 16).to_bytes("bin")) == 128 * 128 // 2
    assert b"BITS_PER_PIXEL 4" in quantize.quantize(sprite, 16).to_bytes("h")
    assert b"BITS_PER_PIXEL 2" in quantize.quantize(sprite, 4).to_bytes("h")


def test_c_header_contains_rgb565_palette():
    pixels = np.array([[(255, 0, 0), (0, 255, 0), (0, 0, 255), (132, 130, 132)]], np.uint8)
    text = quantize.quantize(pixels, 4, bits=565).to_bytes("h").decode()
    words = text.split("image_palette_565[4] = {")[1].split("}")[0].replace(",", " ").split()
    assert set(words) == {"0xf800", "0x07e0", "0x001f", "0x8410"}
