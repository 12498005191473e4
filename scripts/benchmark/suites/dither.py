"""Compare the speed of each dither with that of Pillow's Floyd–Steinberg, to a given palette."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from inputs import make_photo
from measure import print_table, time_call
from PIL import Image
from settings import BenchmarkSettings

import quantize

DITHERS = ("floyd-steinberg", "atkinson", "bayer", "blue-noise")
MEGAPIXELS = (0.4, 2.4, 24)
PALETTE_SIZES = (16, 256)


def _dither_with_pillow(image: Image.Image, palette: bytes) -> None:
    """Dither an image to a palette of RGB bytes, and discard the result."""
    palette_image = Image.new("P", (1, 1))
    palette_image.putpalette(palette)
    image.quantize(palette=palette_image)


def _generate_rows(paths: list[Path]) -> Iterator[list[Any]]:
    """Yield a row of the table for each image size and palette size."""
    for megapixels in MEGAPIXELS:
        pixels = make_photo(paths, megapixels)
        image = Image.fromarray(pixels)
        for k in PALETTE_SIZES:
            palette = quantize.quantize(pixels, k).palette
            peer_seconds = time_call(partial(_dither_with_pillow, image, palette.tobytes()))
            speeds = []
            for dither in DITHERS:
                run_quantize = partial(quantize.quantize, pixels, palette=palette, dither=dither)
                speeds.append(peer_seconds / time_call(run_quantize))
            yield [megapixels, k, 1000 * peer_seconds, *speeds]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print the table."""
    header = ["MP", "colours", "Pillow, ms", *(f"{dither}, speed" for dither in DITHERS)]
    print_table(header, _generate_rows(settings.paths))
