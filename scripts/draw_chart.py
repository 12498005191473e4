"""Draw the manual's chart, for the recipe on threads and beads."""

import tempfile
from pathlib import Path

from PIL import ImageColor

import quantize

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    """Save the chart as a small PNG."""
    names = list(ImageColor.colormap)
    with tempfile.TemporaryDirectory() as directory:
        catalog = Path(directory, "threads.csv")
        sheet = Path(directory, "chart.png")
        quantize.save_palette(map(ImageColor.getrgb, names), catalog, names=names)
        pattern = quantize.quantize(
            ROOT / "images/chelsea.png", 12, fit="48x48", palette=catalog, min_region=3
        )
        quantize.figures.save_figure(quantize.figures.chart(pattern), sheet)
        quantize.quantize(sheet, quality=80).save(ROOT / "docs/img/chart.png", force=True)


if __name__ == "__main__":
    main()
