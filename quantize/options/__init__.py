"""The options of a run, validated once and held in groups. This package does not import NumPy.

`groups` defines the groups, `checks` parses single values, `conflicts` rejects combinations, and
`tuning` has the fitted constants of the visual tune.
"""

from .checks import parse_choice, parse_float, parse_int
from .choices import INITS, MAX_PIXELS, METRICS, Color, PaletteLike
from .groups import (
    Crop,
    DitherOptions,
    EditOptions,
    Options,
    OutputOptions,
    PaletteOptions,
    Target,
    TileOptions,
    TimingOptions,
)

__all__ = [
    "INITS",
    "MAX_PIXELS",
    "METRICS",
    "Color",
    "Crop",
    "DitherOptions",
    "EditOptions",
    "Options",
    "OutputOptions",
    "PaletteLike",
    "PaletteOptions",
    "Target",
    "TileOptions",
    "TimingOptions",
    "parse_choice",
    "parse_float",
    "parse_int",
]
