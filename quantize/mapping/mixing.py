"""Shared inputs of error diffusion and ordered dithering: mixing settings and threshold patterns.

Light runs from 0 to 255. It is linear light or, where mixing is not linear, sRGB levels.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..image.palette import Palette
from ..image.source import StillImage
from ..image.spaces import build_unit_bins
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import TRANSPARENCY_SCALE
from ..kernels.mapping.mixing import PATTERN_SIDE
from .gamut import convert_to_light

# The maximum entry count of a small palette, which the kernels hold in one vector.
SMALL_PALETTE_SIZE = 16
# A Bayer matrix of this side has 256 thresholds, one for each level.
BAYER_SIDE = 16

# In blue noise, each dot adds energy around itself. Energies are integers, which give the same
# pattern on every machine. They are a Gaussian, with σ in pixels, plus a long tail that spaces out
# the first dots.
GAUSSIAN_SIGMA = 1.5
GAUSSIAN_ENERGY = 2**20
TAIL_ENERGY = 2**16
# The energy at the dot itself, which keeps its pixel from being chosen again.
OCCUPIED_ENERGY = 2**40
# Pixels start with random energies below INITIAL_ENERGY, which break ties.
INITIAL_ENERGY = 2**12


class MixingSettings(NamedTuple):
    """A palette, and the rules by which dithering mixes its entries."""

    palette: Palette
    is_linear: bool  # whether colours average in linear light rather than in sRGB levels
    is_fixed: bool  # whether the user gave the palette, so that it was not made for the image
    should_limit_gamut: bool  # whether colours are first brought within the palette's convex hull
    should_compress_gamut: bool  # whether that compresses the RGB cube rather than clipping it


@functools.lru_cache(8)
def compute_entry_light(palette: Palette, is_linear: bool) -> Array:
    """Return zero-padded (4, 256) planes: red, green and blue light over mid-grey; transparency."""
    count = len(palette)
    planes = np.zeros((4, 256), np.float32)
    planes[:, :count] = build_unit_bins(palette.words).planes[:4, :count]
    planes[3, :count] = (255 - planes[3, :count]) * TRANSPARENCY_SCALE
    planes[:3] = convert_to_light(planes[:3], is_linear)
    return planes


@functools.cache
def build_rgb_cube() -> StillImage:
    """Return an image of the centres of the RGB cube's 64³ cells, with red varying fastest."""
    blue_green_red = np.indices((64, 64, 64), np.uint8)
    cells = blue_green_red[::-1].reshape(3, 512, 512).transpose(1, 2, 0)
    return StillImage(np.ascontiguousarray(cells * 4 + 2))


@functools.cache
def _build_bayer_matrix() -> Array:
    """Return Bayer's matrix tiled to 64 × 64, as thresholds spread evenly between 0 and 1."""
    ranks = np.zeros((1, 1))
    while len(ranks) < BAYER_SIDE:
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    repeats = PATTERN_SIDE // BAYER_SIDE
    return np.tile((ranks + 0.5) / ranks.size, (repeats, repeats))


@functools.cache
def generate_blue_noise() -> Array:
    """Return 64 × 64 thresholds of blue noise, spread evenly between 0 and 1.

    Each dot is placed in the largest void of a torus, which is the pixel of least energy (after
    Ulichney, 1993).
    """
    side = PATTERN_SIDE
    # Any shift of the energy around the torus is a slice of these four copies.
    dot_energy = np.tile(_compute_dot_energy(), (2, 2))
    energy = np.random.RandomState(0).randint(INITIAL_ENERGY, size=(side, side)).astype(np.int64)
    ranks = np.empty((side, side))
    for rank in range(side * side):
        y, x = divmod(int(energy.argmin()), side)
        ranks[y, x] = rank
        energy += dot_energy[side - y : 2 * side - y, side - x : 2 * side - x]
    return (ranks + 0.5) / ranks.size


def _compute_dot_energy() -> Array:
    """Return the energy that a dot at (0, 0) adds to each pixel of the torus."""
    positions = np.arange(PATTERN_SIDE)
    squared_offsets = np.minimum(positions, PATTERN_SIDE - positions) ** 2
    squared_distances = squared_offsets[:, None] + squared_offsets
    gaussian = GAUSSIAN_ENERGY * np.exp(-squared_distances / (2 * GAUSSIAN_SIGMA**2))
    tail = TAIL_ENERGY / (1 + squared_distances)
    energy: Array = np.rint(gaussian + tail).astype(np.int64)
    energy[0, 0] = OCCUPIED_ENERGY
    return energy


@functools.lru_cache(8)
def build_threshold_pattern(name: str, strength: float) -> Array:
    """Return the pattern "bayer" or "blue-noise", laid out as the kernels' `Pattern`.

    A `strength` below 1 scales the thresholds towards the middle, which reduces dithering.
    """
    fractions = _build_bayer_matrix() if name == "bayer" else generate_blue_noise()
    ranks = (256 * fractions).astype(np.uint8)
    # Reversing the bits gives a second threshold that is uncorrelated with the first.
    rank_bits = np.unpackbits(ranks[..., None], axis=2)
    reversed_ranks = np.packbits(rank_bits[..., ::-1], axis=2)[..., 0]
    packed = _scale_thresholds(ranks, strength) | (_scale_thresholds(reversed_ranks, strength) << 8)
    return np.pad(packed, ((0, 0), (0, WIDTH)), "wrap")


def _scale_thresholds(thresholds: Array, strength: float) -> Array:
    """Return thresholds from 0 to 255 as int32, scaled about their middle by `strength`."""
    return np.asarray(np.rint(127.5 + (thresholds - 127.5) * strength), np.int32)
