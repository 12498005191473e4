"""Find and load the benchmark's images, and derive others from them."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

DEFAULT_IMAGES = Path(__file__).resolve().parents[2] / "images"
BIRD = DEFAULT_IMAGES / "bird_small.png"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
OVAL_RADIUS = 0.98  # As a fraction of half the image's width or height.
OVAL_EDGE_SLOPE = 3000  # In levels of alpha per half of the image's width or height.

Image.MAX_IMAGE_PIXELS = None


def find_image_paths(sources: Sequence[Path]) -> list[Path]:
    """Return the files among `sources`, and the PNG and JPEG files in its directories, sorted.

    Without sources, the project's sample images are used. If nothing is found, the program exits.
    """
    paths = []
    for source in sources or [DEFAULT_IMAGES]:
        if source.is_dir():
            contents = sorted(source.rglob("*"))
            paths += [path for path in contents if path.suffix.lower() in IMAGE_SUFFIXES]
        else:
            paths.append(source)
    if not paths:
        sys.exit("no PNG or JPEG files found")
    return paths


def load_image(source: Path | BinaryIO, mode: str = "RGB") -> np.ndarray:
    """Return an image's pixels in one of Pillow's modes, as a (height, width, channels) array."""
    with Image.open(source) as image:
        return np.asarray(image.convert(mode))


def write_png(pixels: np.ndarray, path: Path, compress_level: int = 6) -> Path:
    """Write a PNG at the zlib level `compress_level`, and return its path.

    The file has no colour chunks, which would make pngquant convert the colours.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=compress_level)
    return path


def make_photo(paths: Sequence[Path], megapixels: float) -> np.ndarray:
    """Return an RGB image of about `megapixels`, made from the file that is closest in area.

    A larger image is scaled down, and a smaller one is extended by mirroring.
    """

    def compute_log_area_distance(path: Path) -> float:
        with Image.open(path) as image:
            return abs(math.log(image.width * image.height / 1e6 / megapixels))

    pixels = load_image(min(paths, key=compute_log_area_distance))
    height, width = pixels.shape[:2]
    scale = math.sqrt(megapixels * 1e6 / (height * width))
    new_height, new_width = round(height * scale), round(width * scale)
    if scale <= 1:
        return np.asarray(Image.fromarray(pixels).resize((new_width, new_height)))
    padding = ((0, new_height - height), (0, new_width - width), (0, 0))
    return np.pad(pixels, padding, "symmetric")


def add_oval_alpha(pixels: np.ndarray) -> np.ndarray:
    """Return RGB pixels with an added alpha channel, which is an opaque oval with a soft edge."""
    y, x = (np.linspace(-1, 1, length, dtype=np.float32) for length in pixels.shape[:2])
    radius = np.hypot(y[:, None], x)
    alpha = np.clip((OVAL_RADIUS - radius) * OVAL_EDGE_SLOPE, 0, 255).astype(np.uint8)
    return np.dstack([pixels, alpha])
