"""Count the results in which characters, lines, solid colours and tints survive `--quality`."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from content import (
    CharacterSheet,
    TextStyle,
    compute_solid_shift,
    compute_tint_shift,
    has_damaged_line,
)
from inputs import DEFAULT_IMAGES, load_image
from measure import print_table
from metrics import composite_over_backgrounds
from settings import BenchmarkSettings

import quantize

FORMATS = "png", "gif"
# By quality: the largest shifts of a solid colour and of a tint, in CIEDE2000. Lines are checked at
# the same qualities.
SHIFT_LIMITS = {70: (4, 8), 80: (3, 6), 90: (2, 4)}
SHEET_QUALITIES = 50, 60, 70, 80
FONTS = ("DejaVuSansMono.ttf", 9), ("DejaVuSans.ttf", 10), ("DejaVuSerif.ttf", 12)
# Low-contrast (foreground, background) pairs: light, grey, a dark theme's comments, and yellow.
COLORS = ("#d7d7d7", "#f5f5f5"), ("#aaaaaa", "white"), ("#4b5263", "#282c34"), ("#ffdc00", "white")
PHOTO = DEFAULT_IMAGES / "chelsea.png"


def _quantize_and_decode(pixels: np.ndarray, quality: int, format_name: str) -> np.ndarray:
    """Encode `pixels` at `quality`, and return the decoded RGBA pixels."""
    data = quantize.quantize(pixels, quality=quality, format=format_name, jobs=1).to_bytes()
    return load_image(BytesIO(data), "RGBA")


def _check_image(format_name: str, path: Path) -> list[tuple[bool, bool, bool]]:
    """Return, for each quality, whether the image's lines, solid colours and tints survive."""
    source = load_image(path, "RGBA")
    checks = []
    for quality, (solid_limit, tint_limit) in SHIFT_LIMITS.items():
        result = _quantize_and_decode(source, quality, format_name)
        pairs = composite_over_backgrounds(source, result)
        has_intact_lines = not any(has_damaged_line(*pair) for pair in pairs)
        has_intact_solids = all(compute_solid_shift(*pair) <= solid_limit for pair in pairs)
        has_intact_tints = all(compute_tint_shift(*pair) <= tint_limit for pair in pairs)
        checks.append((has_intact_lines, has_intact_solids, has_intact_tints))
    return checks


def _check_sheet(format_name: str, style: TextStyle) -> list[bool]:
    """Return, for each quality, whether all the characters of a sheet survive."""
    sheet = CharacterSheet(style, load_image(PHOTO))
    results = (
        _quantize_and_decode(sheet.pixels, quality, format_name) for quality in SHEET_QUALITIES
    )
    return [sheet.is_legible(result[..., :3]) for result in results]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table with a row for each format."""
    styles = [TextStyle(*font, *colors) for font in FONTS for colors in COLORS]
    rows = []
    with ProcessPoolExecutor() as pool:
        for format_name in FORMATS:
            characters = np.mean(list(pool.map(partial(_check_sheet, format_name), styles)))
            by_image = list(pool.map(partial(_check_image, format_name), settings.paths))
            fractions = characters, *np.mean(by_image, axis=(0, 1))
            rows.append([format_name, *(f"{fraction:.0%}" for fraction in fractions)])
    print_table(["results intact", "characters", "lines", "solids", "tints"], rows)
