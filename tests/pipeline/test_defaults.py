"""The requested output path and format are honoured, and the defaults depend on the input."""

import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import (
    COMMAND,
    DATA,
    count_unique_colors,
    encode_with_pillow,
    make_noise,
    normalize_rgba,
    read_with_pillow,
    snapshot_directory,
)

import quantize


@pytest.mark.parametrize(
    ("flags", "expected_path"),
    [("-o out.png", "out.png"), ("-o out.webp", "out.webp"),
     ("-o out/ --format png", "out/small.png"), ("--format png", "small-q80.png")],
)  # fmt: skip
def test_named_format_is_written_although_the_original_is_smaller(
    cli, data_directory, flags, expected_path
):
    (data_directory / "out.jpg").write_bytes(b"an unrelated file")
    before = snapshot_directory(data_directory)
    cli(f"small.jpg --quality 80 --force {flags}")
    changed = {
        name
        for name, data in snapshot_directory(data_directory).items()
        if data != before.get(name)
    }
    assert changed - {"small-q80-compare.png"} == {expected_path}
    assert Image.open(expected_path).format.lower() == expected_path.rpartition(".")[2]


def test_named_format_is_written_to_stdout():
    arguments = [DATA / "small.jpg", "-o", "-", "--format", "png", "--quality", "80", "-q"]
    assert subprocess.check_output([*COMMAND, *arguments]).startswith(b"\x89PNG")


def test_original_is_unchanged_if_copy_path_is_input_path(cli, data_directory):
    before = snapshot_directory(data_directory)
    assert json.loads(cli("small.jpg -o ./ --quality 80 --json").out)["status"] == "kept"
    assert snapshot_directory(data_directory) == before


@pytest.mark.parametrize(
    "flags", ["-o out.gif", "-o out.gif --quality 80", "-o out.png --palette bw"]
)
def test_faint_image_is_rejected_for_binary_alpha(cli, data_directory, flags):
    assert "--background" in cli(f"faint-to-gif.png {flags}", 1).err
    cli(f"faint-to-gif.png {flags} --background white")


def test_faint_result_is_rejected_when_saved_as_gif():
    with pytest.raises(quantize.QuantizeError, match="--background"):
        quantize.quantize(DATA / "faint-to-gif.png").to_bytes("gif")


def test_fade_in_is_not_rejected_as_faint(bird):
    frames = [np.dstack([bird, np.full_like(bird[..., 0], alpha)]) for alpha in (0, 60, 255)]
    assert quantize.quantize(frames, 8, format="gif").to_array()[-1, ..., 3].all()


def test_loss_of_alpha_alone_is_not_reported_as_lossless(cli, workdir):
    pixels = np.full((8, 8, 4), (200, 0, 0, 204), np.uint8)
    (workdir / "a.png").write_bytes(encode_with_pillow(pixels))
    # Over black, red is off by 40 levels. Over white, it is off by 11 and the others by 51.
    expected = 10 * np.log10(3 * 255**2 / ((40**2 + 11**2 + 2 * 51**2) / 2))
    assert json.loads(cli("a.png -o a.gif --json").out)["psnr"] == pytest.approx(expected)


def test_animation_gets_the_default_quality(cli, workdir, scenes):
    first, *rest = map(Image.fromarray, scenes)
    (workdir / "a.webp").write_bytes(
        encode_with_pillow(first, "WEBP", save_all=True, append_images=rest, duration=50)
    )
    report = json.loads(cli("a.webp -o out.gif --json").out)
    assert report["colors"] > 64
    assert report["score"] >= 68
    assert json.loads(cli("a.webp --json").out)["output"] == "a-q70.webp"
    assert json.loads(cli("a.webp -k 16 --json").out)["colors"] == 16


def test_animation_with_few_colors_stays_exact_by_default():
    frames = list(
        make_noise(3, 32, 32, 3) // 128 + 100
    )  # Quality 70 would flatten this faint noise.
    np.testing.assert_array_equal(quantize.quantize(frames, format="gif").to_array(), frames)


@pytest.mark.parametrize(
    ("command", "expected_corner"),
    [
        ("wide-transparent.gif -o out.gif", (0, 0, 0, 0)),
        ("erased-half.png -o out.png", (0, 0, 0, 0)),
        ("erased-half.png -o out.png --quality 70", (0, 0, 0, 0)),
        ("erased-half.png -o out.png --background red", (255, 0, 0, 255)),
        ("erased-half.png -o out.bmp", (255, 255, 255, 255)),
        ("with-author.png -o out.png", (255, 255, 255, 255)),
        ("with-author.png -o out.png --key magenta", (0, 0, 0, 0)),
    ],
)
def test_default_padding_is_transparent_only_with_alpha(
    cli, data_directory, command, expected_corner
):
    cli(f"{command} --pad 128x128")
    assert tuple(normalize_rgba(read_with_pillow(command.split()[2]))[0, 0]) == expected_corner


@pytest.mark.parametrize(
    ("flags", "has_translucent_entries"), [("--bits 5", False), ("", False), ("--bits 5554", True)]
)
def test_transparent_index_implies_opaque_entries(
    cli, data_directory, flags, has_translucent_entries
):
    cli(f"soft-sprite.png -o out.png -k 16 --transparent-index 0 {flags}")
    alphas = Image.open("out.png").convert("RGBA").getchannel("A").getcolors()
    assert ({alpha for _, alpha in alphas} != {0, 255}) == has_translucent_entries


@pytest.mark.parametrize(("flag", "side"), [("fit", 48), ("fit", 32), ("pad", 160), ("fill", 64)])
def test_pixel_art_on_a_grid_scales_exactly(bird, flag, side):
    cells = bird[:32, :32] // 64 * 85
    enlarged = cells.repeat(3, axis=0).repeat(3, axis=1)
    actual = quantize.quantize(enlarged, 256, **{flag: (side, side)}).to_array()
    if side % 32:
        assert count_unique_colors(actual) > count_unique_colors(cells)
    else:
        np.testing.assert_array_equal(actual, cells.repeat(side // 32, 0).repeat(side // 32, 1))


def test_enlarged_art_keeps_its_colors():
    assert len(quantize.quantize(DATA / "enlarged-art.png", fit="48x48").palette) == 7


@pytest.mark.parametrize("flags", ["", "--lock 000,fff,f00", "--dither bayer"])
def test_max_size_lowers_k_under_psnr_tune(cli, data_directory, flags):
    report = json.loads(
        cli(f"with-author.png -o a.png --max-size 3kB --tune psnr --json {flags}").out
    )
    assert report["output_bytes"] <= 3000
    cli(f"with-author.png -o b.png -k {report['colors'] + 2} {flags}")
    assert os.path.getsize("b.png") > 3000
    assert "nothing fits" in cli("with-author.png -o c.png --max-size 200 --tune psnr", 1).err
