"""`quantize-pngquant`, as the programs that call pngquant use it."""

import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image
from support import (
    DATA,
    IMAGES,
    encode_with_pillow,
    make_cutout,
    normalize_rgba,
    posix_only,
    read_with_pillow,
    snapshot_directory,
    split_png_chunks,
)

import quantize
from quantize.cli.pngquant import main
from quantize.formats.read import read_image
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer


@pytest.mark.parametrize(
    ("arguments", "status", "output"),
    [
        ("bird.png", 0, "bird-fs8.png"),
        ("--nofs 16 -- bird.png", 0, "bird-or8.png"),
        ("--ext -new.png --speed 10 --strip --floyd bird.png", 0, "bird-new.png"),
        ("-fo out.png -Q 60-80 --posterize 2 --floyd=0.5 bird.png", 0, "out.png"),
        ("--speed 11 bird.png", 0, "bird-or8.png"),
        ("--nofs --floyd bird.png", 0, "bird-or8.png"),
        ("--iebug --transbug --floyd=2 bird.png", 0, "bird-fs8.png"),
        ("--map bird.png bird.png", 0, "bird-fs8.png"),
        ("--map missing.png bird.png", 4, None),
        ("--speed 12 bird.png", 4, None),
        ("--unknown bird.png", 1, None),
        ("bird.png --quality", 1, None),
        ("--ext=.png bird.png", 15, None),
        ("--quality=95-100 4 bird.png", 99, None),
        ("--quality 80-60 bird.png", 4, None),
        ("300 bird.png", 4, None),
        ("missing.png", 2, None),
        ("", 1, None),
    ],
)
def test_output_names_and_exit_statuses_match_pngquant(workdir, arguments, status, output):
    assert main(arguments.split()) == status
    if output is None:
        assert set(snapshot_directory(workdir)) == {"bird.png"}
    else:
        assert set(snapshot_directory(workdir)) == {"bird.png", output}
        assert Image.open(output).mode == "P"


def test_only_png_is_read(workdir, bird):
    (workdir / "a.jpg").write_bytes(encode_with_pillow(bird, "JPEG"))
    assert main(["a.jpg"]) == 25
    assert set(snapshot_directory(workdir)) == {"bird.png", "a.jpg"}


def test_speed_11_disables_dithering(workdir):
    main(["--speed", "11", "-o", "fastest.png", "16", "bird.png"])
    main(["--speed", "10", "--nofs", "-o", "plain.png", "16", "bird.png"])
    main(["--speed", "10", "-o", "dithered.png", "16", "bird.png"])
    files = snapshot_directory(workdir)
    assert files["fastest.png"] == files["plain.png"] != files["dithered.png"]


def test_quality_100_is_lossless_or_rejected(data_directory, bird):
    pixels = normalize_rgba(make_cutout(bird // 128 * 200))
    pixels[..., 3] &= 0xE0
    (data_directory / "few.png").write_bytes(encode_with_pillow(normalize_rgba(pixels)))
    assert main(["--quality=100-100", "few.png"]) == 0
    np.testing.assert_array_equal(read_with_pillow("few-fs8.png"), read_with_pillow("few.png"))
    for options in ("", "--posterize 2", "--map few.png"):
        assert main(f"--quality=100-100 {options} coloured-text.png".split()) == 99
    assert not os.path.exists("coloured-text-fs8.png")


@pytest.mark.parametrize("name", ["cart.p8.png", "wall-normal.png"])
def test_data_images_are_not_modified(data_directory, name):
    before = snapshot_directory(data_directory)
    assert main(["--force", "--ext", ".png", name]) == 99
    assert snapshot_directory(data_directory) == before


def test_map_sets_palette_and_transbug_moves_transparent_entry_last(workdir, bird):
    quantize.quantize(bird[:50], 5).save("map.png")
    assert main(["--map", "map.png", "bird.png"]) == 0
    assert Image.open("bird-fs8.png").getpalette() == Image.open("map.png").getpalette()
    (workdir / "a.png").write_bytes(encode_with_pillow(make_cutout(bird)))
    main(["-o", "usual.png", "32", "a.png"])
    main(["-o", "last.png", "--transbug", "32", "a.png"])
    np.testing.assert_array_equal(read_with_pillow("last.png"), read_with_pillow("usual.png"))
    chunks = dict(split_png_chunks((workdir / "last.png").read_bytes()))
    alphas = chunks[b"tRNS"]
    assert alphas[-1] == 0
    assert len(alphas) == len(Image.open("last.png").getcolors())


# The estimated SSIMULACRA2 score of pngquant 3.0.3's output, by input and `--quality`.
PNGQUANT_SCORES = {
    (IMAGES / "chelsea.png", "0-40"): 53.0,
    (IMAGES / "chelsea.png", "60-80"): 71.9,
    (IMAGES / "chelsea.png", "0-100"): 82.3,
    (IMAGES / "bird_small.png", "0-40"): 73.6,
    (IMAGES / "bird_small.png", "60-80"): 86.6,
    (DATA / "coloured-text.png", "0-40"): 91.2,
    (DATA / "coloured-text.png", "60-80"): 93.9,
}


@pytest.mark.parametrize(("path", "quality"), PNGQUANT_SCORES)
def test_score_is_at_least_pngquant_score(workdir, path, quality):
    (workdir / "in.png").write_bytes(encode_with_pillow(read_with_pillow(path, "RGB")))
    assert main(["--quality", quality, "in.png"]) == 0
    score = Ssimulacra2Scorer(read_image("in.png")).compute_score(read_image("in-fs8.png").packed)
    assert score >= PNGQUANT_SCORES[path, quality]


def test_skip_if_larger_exits_with_98(workdir):
    quantize.quantize("bird.png", 4, tune="visual", effort="best").save("small.png")
    assert main(["--skip-if-larger", "small.png"]) == 98
    assert not os.path.exists("small-fs8.png")


@posix_only
def test_ocrmypdf_accepts_command_as_pngquant(workdir, photo, monkeypatch):
    from ocrmypdf._exec import pngquant

    os.symlink(shutil.which("quantize-pngquant", path=sysconfig.get_path("scripts")), "pngquant")
    monkeypatch.setenv("PATH", str(workdir), os.pathsep)
    (workdir / "in.png").write_bytes(encode_with_pillow(photo))
    assert pngquant.version().major == 3
    pngquant.quantize(workdir / "in.png", workdir / "out.png", 60, 80)
    assert Image.open("out.png").mode == "P"
    assert os.path.getsize("out.png") < os.path.getsize("in.png") / 3


def test_colors_option_limits_the_palette(workdir):
    assert main(["--colors", "16", "bird.png"]) == 0
    assert len(Image.open("bird-fs8.png").getcolors()) == 16
    assert main(["--colors", "257", "--force", "bird.png"]) == 4


@pytest.mark.parametrize("flags", ["-o missing/x.png", "-o missing/", "--ext /x.png"])
def test_missing_output_directory_exits_with_16(workdir, flags):
    assert main([*flags.split(), "bird.png"]) == 16
    assert os.listdir() == ["bird.png"]


@posix_only
def test_image_write_to_closed_pipe_exits_with_16(workdir):
    reader, writer = os.pipe()
    os.close(reader)
    code = "from quantize.cli.pngquant import run; run()"
    command = [sys.executable, "-c", code, "-o", "-", "2", "bird.png"]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert process.returncode == 16
    assert b"broken pipe" in process.stderr
