"""The searches for the λ that meets a `quality` or a `max_size`."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support import compute_result_score, make_cutout

import quantize


@pytest.mark.parametrize("quality", [50, 70, 80])
def test_score_is_close_to_quality_target(photo, quality):
    result = quantize.quantize(photo, quality=quality)
    assert result.reached
    assert quality - 2 <= compute_result_score(photo, result) <= quality + 5
    requantized = quantize.quantize(result.to_bytes(), quality=20)
    assert requantized.to_array().tobytes() == result.to_array().tobytes()


def test_unreachable_quality_is_flagged(photo):
    assert not quantize.quantize(photo, 8, quality=90).reached


@pytest.mark.parametrize("max_size", [4000, 15_000, 30_000, 60_000])
def test_max_size_is_approached_but_not_exceeded(photo, max_size):
    for pixels in (photo, make_cutout(np.tile(photo, (2, 1, 1)))):
        size = len(quantize.quantize(pixels, max_size=max_size).to_bytes())
        assert 0.9 * max_size <= size <= max_size


def test_max_size_applies_to_output_format(photo):
    assert len(quantize.quantize(photo, max_size="40kB", format="gif").to_bytes()) <= 40_000
    assert len(quantize.quantize(photo, max_size="20 KB", quality=90).to_bytes()) <= 20_000
    with pytest.raises(quantize.QuantizeError, match="max_size"):
        quantize.quantize(photo, max_size="20kB").to_bytes("bmp")


def test_binding_max_size_gives_same_result_with_or_without_quality(photo):
    both = quantize.quantize(photo, quality=80, max_size=25_000)
    alone = quantize.quantize(photo, max_size=25_000)
    np.testing.assert_array_equal(both.to_array(), alone.to_array())


def test_note_names_the_binding_limit(cli):
    assert "8 colours cannot reach" in cli("bird.png -o a.png --quality 90 -k 8 --max-size 1MB").out
    assert "3,000 bytes cannot reach" in cli("bird.png -o b.png --quality 70 --max-size 3kB").out


@pytest.mark.parametrize(
    ("options", "condition"),
    [
        ("-k 8 --quality 80", "8 colours cannot reach quality 80: the best score found is"),
        ("-k 2 --quality 70", "but one area has too much error for quality 70"),
    ],
)
def test_missed_quality_note_names_condition_and_feasible_range(
    workdir, cli, photo, options, condition
):
    spots = np.full((400, 400, 3), 200, np.uint8)
    spots[40:46, 40:46] = 0
    spots[300:304, 300:304] = 150, 200, 200
    Image.fromarray(spots if "one area" in condition else photo).save("in.png")
    note = json.loads(cli(f"in.png -o a.gif --json {options}").out)["note"]
    assert condition in note
    suggestion = re.search(r"--quality \d+-\d+", note)[0]
    k = options.split()[1]
    assert not json.loads(cli(f"in.png -o b.gif --json -k {k} {suggestion}").out)["note"]
