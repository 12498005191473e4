"""The visual tune preserves characters, lines and tints."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageSequence
from skimage.color import deltaE_ciede2000, rgb2lab
from support import encode_with_pillow, make_noise, read_with_pillow

import quantize

SIMILAR_CHARACTERS = "8B0369S5"
GLYPH_HEIGHT = 14
GLYPH_WIDTH = 10
ROW_COUNT = 16
COLUMN_COUNT = 32
FAINT_STYLES = [("#d8d8d8", "#f4f4f4"), ("#50586a", "#282c34"), ("#ffd800", "white")]


def render_glyphs(foreground, background):
    """Return the pixels of each character in SIMILAR_CHARACTERS."""
    font = ImageFont.load_default(10)
    cells = [Image.new("RGB", (GLYPH_WIDTH, GLYPH_HEIGHT), background) for _ in SIMILAR_CHARACTERS]
    for cell, character in zip(cells, SIMILAR_CHARACTERS, strict=True):
        ImageDraw.Draw(cell).text((2, 1), character, foreground, font)
    return np.array(cells)


def make_random_text(seed):
    """Return character indices, mostly 0, so that a match for that glyph is always nearby."""
    rng = np.random.default_rng(seed)
    text = rng.integers(len(SIMILAR_CHARACTERS), size=(ROW_COUNT, COLUMN_COUNT))
    return np.where(rng.random(text.shape) < 0.3, text, 0)


def append_photo(drawing, photo):
    """Return the drawing with part of a photograph on its right, which competes for colours."""
    return np.hstack([drawing, photo[: len(drawing), :224]])


def render_page(text, glyphs, photo):
    """Return an image of the text."""
    lines = glyphs[text].swapaxes(1, 2).reshape(ROW_COUNT * GLYPH_HEIGHT, -1, 3)
    return append_photo(lines, photo)


def recognize_text(pixels, glyphs):
    """Return the index of the nearest glyph at each page position, ignoring its mean colour."""
    text_area = pixels[:, : COLUMN_COUNT * GLYPH_WIDTH]
    cells = text_area.reshape(ROW_COUNT, GLYPH_HEIGHT, COLUMN_COUNT, GLYPH_WIDTH, 3).swapaxes(1, 2)
    differences = cells[:, :, None].astype(float) - glyphs
    return differences.var(axis=(3, 4)).sum(axis=-1).argmin(axis=-1)


@pytest.mark.parametrize("format_name", ["png", "webp", "gif"])
@pytest.mark.parametrize("quality", [50, 80])
@pytest.mark.parametrize(("foreground", "background"), FAINT_STYLES)
def test_faint_characters_are_not_substituted(photo, foreground, background, quality, format_name):
    glyphs = render_glyphs(foreground, background)
    text = make_random_text(0)
    result = quantize.quantize(
        render_page(text, glyphs, photo), quality=quality, format=format_name
    )
    assert (recognize_text(read_with_pillow(result.to_bytes(), "RGB"), glyphs) == text).all()


@pytest.mark.parametrize(("foreground", "background"), FAINT_STYLES)
def test_characters_are_preserved_in_every_frame(photo, foreground, background):
    glyphs = render_glyphs(foreground, background)
    texts = [make_random_text(seed) for seed in range(4)]
    first, *rest = (Image.fromarray(render_page(text, glyphs, photo)) for text in texts)
    source = encode_with_pillow(first, save_all=True, append_images=rest, duration=100)
    data = quantize.quantize(source, quality=50, format="gif").to_bytes()
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(data)))
    for frame, text in zip(frames, texts, strict=True):
        assert (recognize_text(np.asarray(frame.convert("RGB")), glyphs) == text).all()


@pytest.mark.parametrize("format_name", ["png", "webp", "gif"])
@pytest.mark.parametrize("is_vertical", [False, True])
@pytest.mark.parametrize("background", [40, 128, 245])
def test_faint_lines_stay_solid_and_keep_their_contrast(
    photo, background, is_vertical, format_name
):
    contrasts = np.array([-7, 7, -10, 10, -16, -24, -36])
    rows = 13 + 29 * np.arange(len(contrasts))
    drawing = np.full((224, 224, 3), background, np.uint8)
    drawing[rows, 20:60] = (background + contrasts)[:, None, None]
    source = append_photo(drawing.swapaxes(0, 1) if is_vertical else drawing, photo)
    result = quantize.quantize(source, quality=70, format=format_name)
    shown = read_with_pillow(result.to_bytes(), "RGB")[:, :224].astype(int)
    shown = shown.swapaxes(0, 1) if is_vertical else shown
    lines = shown[rows, 24:56]
    assert (lines == lines[:, :1]).all()
    contrast_ratios = (lines[:, 0] - shown[rows + 2, 24]).mean(axis=1) / contrasts
    assert (contrast_ratios >= 1 / 3).all()


@pytest.mark.parametrize("format_name", ["png", "gif"])
def test_small_pale_icons_keep_their_tints(photo, format_name):
    tints = np.array([(0, 0, 30), (26, 0, 0), (0, 22, 0), (22, 0, 26), (0, 20, 24), (24, 24, 0)])
    source = render_page(make_random_text(2), render_glyphs("black", "white"), photo)
    # Each icon is textured, so masking alone would give it little weight.
    icon = 110 + make_noise(10, 10, 1) // 3
    regions = [np.s_[28 * index + 16 : 28 * index + 26, 40:50] for index in range(len(tints))]
    for region, tint in zip(regions, tints, strict=True):
        source[region] = icon + tint
    shown = read_with_pillow(
        quantize.quantize(source, quality=70, format=format_name).to_bytes(), "RGB"
    )
    before = rgb2lab(np.array([source[region].mean(axis=(0, 1)) for region in regions]) / 255)
    after = rgb2lab(np.array([shown[region].mean(axis=(0, 1)) for region in regions]) / 255)
    assert deltaE_ciede2000(before, after).max() <= 8


def test_large_max_size_preserves_characters(photo):
    glyphs = render_glyphs(*FAINT_STYLES[0])
    text = make_random_text(1)
    source = render_page(text, glyphs, photo)
    max_size = len(quantize.quantize(source, quality=65).to_bytes())
    result = quantize.quantize(source, max_size=max_size)
    assert (recognize_text(read_with_pillow(result.to_bytes(), "RGB"), glyphs) == text).all()


def test_max_size_takes_precedence_over_text_preservation(photo):
    source = render_page(make_random_text(1), render_glyphs(*FAINT_STYLES[0]), photo)
    assert len(quantize.quantize(source, max_size=1500).to_bytes()) <= 1500
