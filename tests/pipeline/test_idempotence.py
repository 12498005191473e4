"""A second run in place changes nothing, whatever the format and the options."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from profiles import DISPLAY_P3
from support import (
    DATA,
    DITHERS,
    decode_frames,
    encode_with_pillow,
    make_cutout,
    make_noise,
    read_with_pillow,
    snapshot_directory,
)

import quantize
from quantize.keywords import KEYWORDS

# Each run takes one of TARGETS, and from each of GROUPS one choice with a probability of 1/4.
TARGETS = [
    {"k": 2},
    {"k": 16},
    {"k": 256},
    {"k": 256, "shared_palette": True},
    {"k": 24, "tune": "visual"},
    {"quality": 40},
    {"quality": 70},
    {"quality": 70, "k": 128},
    {"quality": "50-95", "k": 32},
    {"quality": 100},
    {"max_size": 1500, "force": True},
    {"max_size": 4000},
    {"max_size": 3000, "quality": 80},
    {"palette": "pico-8"},
    {"palette": "pico-8", "tune": "visual"},
    {"palette": "gameboy", "gamut": "clip", "dither": "bayer"},
    {"quality": 60, "requantize": True},
    {"quality": "40-80", "k": 64, "requantize": True},
    {"palette": "gameboy"},
    {"palette": "pico-8", "color_distance": "ciede2000"},
    {"quality": 70, "color_profile": "srgb"},
]
GROUPS = [
    [{"fit": "800x800"}, {"fit": "33x33"}, {"fill": "40x30", "rotate": "auto"}, {"pad": "60x60"}],
    [{"bits": 565}, {"bits": 3334}, {"lock": "000,fff"}, {"lock": "12345680"}],
    [{"transparent_index": 0}, {"transparent_index": 1}],
    [{"dither": name} for name in ("none", *DITHERS)],
    [{"dither": "atkinson", "dither_strength": 0.5, "dither_space": "srgb"}],
    [{"background": "navy"}, {"key": "black"}, {"key": "#8a6a4a"}],
    [{"effort": "fast"}, {"effort": "best"}, {"init": "random", "restarts": 2, "max_iter": 3}],
    [{"metadata": "strip"}, {"metadata": "keep"}, {"seed": 5}],
    [{"fps": 15}, {"fps": 7, "end": 0.2}, {"end": 0.123}, {"plays": 2}],
    [{"shared_palette": True}],
    [{"resample": "nearest"}],
]
NON_IDEMPOTENT_FLAGS = [
    "--rotate 90",
    "--start 0.1",
    "--speed 2",
    "--hold 1",
    "--bounce",
    "--tiles 8x8",
    "--bit-depth 8",
    "--min-region 3",
    "--palette web-safe",
    "--crop 8x8+0+0",
    "--palette bw --output-palette f00,00f",
]
SEEDS = range(6)


def write_files(directory, photo, rng):
    """Write stills and animations in each rewritable format, with and without palettes."""
    top, left = rng.integers(0, 200, 2)
    frames = [photo[top : top + 40, x : x + 52] for x in range(left, left + 18, 3)]
    stills = {
        "rgb": Image.fromarray(frames[0]),
        "alpha": Image.fromarray(make_cutout(frames[0])),
        "grey": Image.fromarray(frames[0][..., 1]),
        "indexed": Image.fromarray(frames[0]).quantize(int(rng.choice([5, 100, 256]))),
    }
    files = {"profile.png": encode_with_pillow(frames[0], icc_profile=DISPLAY_P3)}
    for format in ("PNG", "GIF", "WEBP", "BMP", "TIFF"):
        for name, image in stills.items():
            files[f"{name}.{format.lower()}"] = encode_with_pillow(image, format, lossless=True)
    for format in ("PNG", "GIF", "WEBP"):
        for name, transform in {"pan": np.asarray, "cut-out": make_cutout}.items():
            first, *rest = (Image.fromarray(transform(frame)) for frame in frames)
            settings = {"save_all": True, "append_images": rest, "duration": 40, "lossless": True}
            files[f"{name}.{format.lower()}"] = encode_with_pillow(first, format, **settings)
    files["own.qnt"] = quantize.quantize(frames[0], 200).to_bytes("qnt")
    directory.mkdir()
    for name, data in files.items():
        (directory / name).write_bytes(data)


def make_random_options(rng):
    """Return at most one choice from each of GROUPS, merged into one set of keywords."""
    options = {}
    for group in GROUPS:
        if rng.random() < 0.25:
            options |= group[rng.integers(len(group))]
    return options


def test_random_options_cover_every_keyword():
    covered = {name for group in [TARGETS, *GROUPS] for choice in group for name in choice}
    not_in_place = {
        "start",
        "speed",
        "hold",
        "bounce",
        "crop",
        "tiles",
        "palettes",
        "max_tiles",
        "flips",
        "output_palette",
        "codes",
        "planes",
        "bit_depth",
        "min_region",
    }
    without_effect = {"jobs", "max_pixels"}
    assert set(KEYWORDS) - covered == not_in_place | without_effect


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_second_run_changes_nothing(tmp_path, photo, target):
    rewritten_count = 0
    for seed in SEEDS:
        rng = np.random.default_rng([seed, TARGETS.index(target)])
        options = dict(target)
        if seed != 0:  # The first run tries the target alone.
            options |= make_random_options(rng)
        directory = tmp_path / str(seed)
        write_files(directory, photo, rng)
        try:
            first = list(quantize.quantize_files(directory, in_place=True, jobs=1, **options))
        except quantize.QuantizeError:  # These options are incompatible.
            continue
        assert not [outcome for outcome in first if "internal" in (outcome.error or "")], options
        rewritten_count += sum(outcome.status == "written" for outcome in first)
        after_first_run = snapshot_directory(directory)
        list(quantize.quantize_files(directory, in_place=True, jobs=1, **options))
        changed = [
            name
            for name, data in snapshot_directory(directory).items()
            if data != after_first_run[name]
        ]
        assert not changed, f"{changed} with {options}"
    assert rewritten_count >= 15


@pytest.mark.parametrize("options", ["--fit 800x800", "--bits 565", "-k 128"])
@pytest.mark.parametrize("name", ["pan.png", "pan.gif"])
def test_indexed_animation_has_no_generation_loss(cli, workdir, name, options):
    shutil.copy(DATA / "pan.png", workdir)
    cli("pan.png -o pan.gif -k 256")
    command = f"{name} --in-place --quality 70 {options} --json"
    cli(command)
    after_first_run = snapshot_directory(workdir)
    report = json.loads(cli(command).out)
    assert report["status"] == "kept"
    assert report["score"] == 100
    assert snapshot_directory(workdir) == after_first_run


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
@pytest.mark.parametrize(
    ("options", "is_reduced"),
    [
        ("-k 8", lambda image: len(image.convert("RGB").getcolors()) <= 8),
        ("-k 64 --fit 64x64", lambda image: image.size == (64, 48)),
        ("-k 64 --fps 5", lambda image: image.n_frames == 2),
        ("-k 64 --end 0.3", lambda image: image.n_frames == 3),
        ("-k 64 --bits 1", lambda image: not (np.asarray(image.convert("RGB")) % 255).any()),
        ("--palette bw", lambda image: len(image.convert("RGB").getcolors()) == 2),
        ("--quality 20 -k 24", lambda image: len(image.convert("RGB").getcolors()) <= 24),
        ("--max-size 12kB --force", lambda image: os.path.getsize(image.filename) <= 12_000),
    ],
)
def test_indexed_animation_is_reduced_once(cli, workdir, suffix, options, is_reduced):
    name = f"a.{suffix}"
    quantize.quantize(DATA / "pan.png", 64, duration=100).save(name)
    assert not is_reduced(Image.open(name))
    cli(f"{name} --in-place {options}")
    assert is_reduced(Image.open(name))
    cli(f"{name} --in-place {options} --check")


def test_kept_animation_is_stripped_on_request(cli, workdir, bird):
    later_frames = [Image.fromarray(bird[::-1])]
    data = encode_with_pillow(
        bird, "GIF", save_all=True, append_images=later_frames, comment="SECRET"
    )
    (workdir / "a.gif").write_bytes(data)
    cli("a.gif --in-place -k 256 --metadata strip")
    assert b"SECRET" not in (workdir / "a.gif").read_bytes()
    np.testing.assert_array_equal(read_with_pillow("a.gif"), read_with_pillow(data))


def test_in_place_skips_result_that_contains_key_color(cli, workdir):
    data = encode_with_pillow(make_noise(60, 60, 3) | 1)
    (workdir / "a.png").write_bytes(data)
    assert "key colour" in cli("a.png --in-place -k 8 --bits 1 --key black").out
    assert (workdir / "a.png").read_bytes() == data


@pytest.mark.parametrize("options", NON_IDEMPOTENT_FLAGS)
def test_non_idempotent_options_are_rejected(cli, options):
    assert "use -o" in cli(f"bird.png --in-place -k 16 {options}", 2).err


@pytest.mark.parametrize("options", ["--quality 70", "--quality 100", "-k 256"])
def test_gif_of_full_frames_shrinks_once(cli, data_directory, options):
    before = decode_frames((data_directory / "whole-frames.gif").read_bytes())
    cli(f"whole-frames.gif --in-place {options}")
    data = (data_directory / "whole-frames.gif").read_bytes()
    assert len(data) < 9000
    assert sum(duration for _, duration in decode_frames(data)) == sum(
        duration for _, duration in before
    )
    cli(f"whole-frames.gif --in-place {options} --check")


def test_inter_frame_gif_is_not_quantized_again(cli, workdir, scenes):
    quantize.quantize(scenes, quality=85, format="gif").save("a.gif")
    cli("a.gif --in-place --quality 50 --check")
