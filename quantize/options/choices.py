"""The values that options may take."""

import os
from collections.abc import Iterable

# Red, green, blue and alpha, each from 0 to 255.
type Color = tuple[int, int, int, int]
type ColorLike = str | Iterable[int]
# A file, a built-in name, "HEX,HEX,…", or an iterable of colours.
type PaletteLike = str | os.PathLike[str] | Iterable[ColorLike]

EFFORTS = ("fast", "normal", "best")
TUNES = ("psnr", "visual")
DITHERS = ("none", "floyd-steinberg", "atkinson", "bayer", "blue-noise")
DITHER_SPACES = ("linear", "srgb")
INITS = ("split", "k-means++", "random", "uniform", "first")
GAMUTS = ("map", "clip")
ROTATIONS = ("90", "180", "270", "auto")
RESAMPLINGS = ("lanczos", "nearest")
METADATA = ("keep", "strip")
COLOR_PROFILES = ("keep", "srgb")
METRICS = ("euclidean", "manhattan", "cosine")
COLOR_DISTANCES = ("rgb", "ciede2000")
# The distance for a palette that is one ramp. It is chosen automatically, and has no keyword.
LIGHTNESS = "lightness"
BIT_DEPTHS = ("1", "2", "4", "8")
MAX_COLORS = 256
# The maximum size of a palette from which entries are selected.
MAX_CATALOG_COLORS = 10_000
MAX_PIXELS = 300_000_000
# Twelve minutes of a video at its default size and frame rate.
MAX_VIDEO_PIXELS = 10_000_000_000
