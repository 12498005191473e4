"""Sampling never loses a colour because of the row, column or frame that it lies in."""

import numpy as np
import pytest
from support import DATA, encode_with_pillow, read_with_pillow

import quantize
from quantize.cli import pngquant

RED = np.array([255, 0, 0])
HORIZONTAL_LINES = [np.s_[301 + offset, 20:620] for offset in range(5)]
VERTICAL_LINES = [np.s_[20:460, 301 + offset] for offset in range(3)]
LINES = HORIZONTAL_LINES + VERTICAL_LINES


def draw_page(line):
    """Return a blue gradient above a white area, with the slice `line`, if any, in red."""
    pixels = read_with_pillow(DATA / "red-line.png", "RGB").copy()
    pixels[301] = 255  # Erase the line that the file has.
    if line:
        pixels[line] = RED
    return pixels


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"effort": "fast"},
        {"tune": "visual"},
        {"quality": 70},
        {"quality": 70, "format": "gif"},
        {"tune": "visual", "format": "gif"},
        {"max_size": 20_000, "format": "gif"},
    ],
    ids=str,
)
def test_line_color_is_preserved_in_any_row_or_column(options):
    for line in LINES:
        quantized = quantize.quantize(draw_page(line), **options).to_array()
        assert np.abs(quantized[line] - RED).max() <= 12, line


@pytest.mark.parametrize("shift", [0, 1])
def test_line_color_is_preserved_in_large_image(workdir, shift):
    pixels = np.roll(read_with_pillow(DATA / "red-line-large.png", "RGB"), shift, axis=0)
    line = (pixels == RED).all(axis=2)
    (workdir / "a.png").write_bytes(encode_with_pillow(pixels))
    assert pngquant.main(["a.png"]) == 0
    assert np.abs(read_with_pillow("a-fs8.png", "RGB")[line] - RED).max() <= 2
    for outcome in quantize.quantize_files(["a.png", "bird.png"], "out", 32, shared_palette=True):
        assert outcome.status == "written"
    assert np.abs(read_with_pillow("out/a.png", "RGB")[line] - RED).max() <= 2


@pytest.mark.parametrize("output_format", ["gif", "png"])
@pytest.mark.parametrize("options", [{}, {"tune": "visual"}, {"quality": 70}], ids=str)
def test_line_color_is_preserved_in_any_frame(options, output_format):
    for frame_index in (0, 3, 6):
        frames = [draw_page(LINES[0] if index == frame_index else None) for index in range(7)]
        quantized = quantize.quantize(frames, format=output_format, **options).to_array()
        assert np.abs(quantized[frame_index][LINES[0]] - RED).max() <= 12, frame_index
        other_frames = np.delete(quantized, frame_index, axis=0)
        assert other_frames[:, 301].min() >= 250
