"""Draw the manual's image of one photograph on three consoles."""

from pathlib import Path

from PIL import Image

import quantize

ROOT = Path(__file__).resolve().parents[1]
GAP = 8
# The options of the recipes for the Game Boy Color, the SNES and the Mega Drive.
CONSOLE_OPTIONS = (
    {"fill": "160x144", "palettes": 8, "k": 4, "bits": 5},
    {"fill": "256x224", "palettes": 8, "k": 16, "bits": 5, "transparent_index": 0},
    {
        "fill": "320x224",
        "palettes": 4,
        "k": 16,
        "bits": 3,
        "transparent_index": 0,
        "dither": "bayer",
    },
)


def main() -> None:
    """Save the three screens side by side, losslessly."""
    results = (
        quantize.quantize(ROOT / "images/coffee.png", tiles="8x8", **options)
        for options in CONSOLE_OPTIONS
    )
    screens = [Image.fromarray(result.to_array()[..., :3]) for result in results]
    width = sum(screen.width + GAP for screen in screens) - GAP
    sheet = Image.new("RGB", (width, max(screen.height for screen in screens)), "white")
    left = 0
    for screen in screens:
        sheet.paste(screen, (left, (sheet.height - screen.height) // 2))
        left += screen.width + GAP
    sheet.save(ROOT / "docs/img/consoles.png", optimize=True)


if __name__ == "__main__":
    main()
