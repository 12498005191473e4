"""Detect images whose pixels encode data, which any colour change would corrupt."""

import os

import numpy as np

from ..errors import BadValueError
from ..formats.catalog import Format
from ..image.source import Animation, StillImage
from ..jit.signature import Array
from ..options import Options

# Android reads a nine-patch's stretch marks from exact colours. A cartridge has its program in the
# low bits of every channel.
KINDS_BY_SUFFIX = {
    ".9.png": "a nine-patch",
    ".p8.png": "a PICO-8 cartridge",
    ".p64.png": "a Picotron cartridge",
}
# The square of each 8-bit level, mapped to a coordinate in [-1, 1].
SQUARED_COORDINATES = np.square(np.linspace(-1, 1, 256, dtype=np.float32))
# The tolerance on a normal's length of 1. Rounding to 8 bits changes the length by up to 0.007, and
# filtering or scaling by slightly more.
LENGTH_TOLERANCE = 0.03
# The minimum fraction of unit vectors in a normal map. The remainder may be seams.
MIN_UNIT_FRACTION = 0.9
# With a smaller sample, an ordinary image could pass by chance.
MIN_SAMPLE_SIZE = 32
# The minimum ratio of the spread in direction to the spread in length. It rejects clusters of
# colours that have unit length by chance, such as those around the greys 54 and 201.
MIN_SPREAD_RATIO = 4
# Approximate sample sizes, in pixels, that reject most images before the full scan.
SAMPLE_SIZES = (2**8, 2**14)
CHUNK_PIXELS = 2**20


def get_data_suffix(name: object) -> str | None:
    """Return the key of `KINDS_BY_SUFFIX`, such as ".9.png", that the path `name` ends with."""
    if not isinstance(name, str | os.PathLike):
        return None
    path = os.fsdecode(name).lower()
    return next((suffix for suffix in KINDS_BY_SUFFIX if path.endswith(suffix)), None)


def detect_data_kind(name: object, source: StillImage | Animation) -> str | None:
    """Return the kind of data, such as "a normal map", or None for an ordinary image."""
    if suffix := get_data_suffix(name):
        return KINDS_BY_SUFFIX[suffix]
    if isinstance(source, StillImage) and is_normal_map(source):
        return "a normal map"
    return None


def should_protect_data(options: Options, format: Format) -> bool:
    """Return whether pixel data must be stored losslessly in this run.

    A palette-only `format` implies that a device or a program requires a palette.
    """
    return options.constraints.can_keep_original or format.has_direct_color


def make_lossless_options(options: Options, kind: str) -> Options:
    """Return options that store data of `kind` losslessly, or raise if they request a change."""
    has_color_constraints = (
        options.palette.is_constrained or options.tiles.size or options.min_region
    )
    if has_color_constraints or options.edits.target_size or options.has_source_edits:
        raise BadValueError(f"{kind} can only be stored losslessly, at its original size")
    return options.replace_target_quality(100)._replace(
        dither=options.dither._replace(name=None),
        output=options.output._replace(color_profile="keep"),
    )


def is_normal_map(image: StillImage) -> bool:
    """Return whether the image's colours are unit vectors.

    Only pixels that differ from their predecessor count, so that a flat background causes neither
    a false negative nor a false positive.
    """
    if image.channel_count < 3:
        return False
    colors = image.pixels.reshape(-1, image.channel_count)[:, :3]
    for size in SAMPLE_SIZES:
        if len(colors) < 2 * size:  # The sample would be every pixel.
            break
        sample = _select_changed(colors, step=len(colors) // size | 1)
        if len(sample) >= MIN_SAMPLE_SIZE and _is_unit(sample).mean() < MIN_UNIT_FRACTION / 3:
            return False
    changed_count = 0
    chunks = []
    for start in range(0, len(colors), CHUNK_PIXELS):
        chunk = _select_changed(colors[start : start + CHUNK_PIXELS], step=1)
        changed_count += len(chunk)
        chunks.append(chunk[_is_unit(chunk)])
    normals = np.concatenate(chunks)
    if len(normals) < max(MIN_UNIT_FRACTION * changed_count, MIN_SAMPLE_SIZE):
        return False
    normals = normals[:: len(normals) // CHUNK_PIXELS + 1]
    direction_spread = np.sqrt(normals.var(axis=0).sum()) / 127.5
    return bool(direction_spread > MIN_SPREAD_RATIO * _compute_lengths(normals).std())


def _select_changed(colors: Array, step: int) -> Array:
    """Return every `step`th of the (n, 3) `colors`, omitting those equal to their predecessor."""
    current = colors[1::step]
    previous = colors[:-1:step]
    # One channel at a time is several times faster than rows of three.
    red, green, blue = (current[:, channel] != previous[:, channel] for channel in range(3))
    return current.compress(red | green | blue, axis=0)


def _compute_lengths(colors: Array) -> Array:
    """Return the length of each of the (n, 3) `colors`, interpreted as a vector."""
    return np.asarray(np.sqrt(SQUARED_COORDINATES[colors].sum(axis=1)))


def _is_unit(colors: Array) -> Array:
    return np.asarray(np.abs(_compute_lengths(colors) - 1) <= LENGTH_TOLERANCE)
