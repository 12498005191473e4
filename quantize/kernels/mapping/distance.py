"""Distances between packed colours: CIEDE2000, or the squared distance in RGB."""

from typing import Annotated, Any

from ...jit.loader import kernel
from ...jit.signature import Flag, Ints, Singles, inline
from ...jit.simd import WIDTH, Lanes, load, splat, store
from ..image.cielab import compute_ciede2000, linear_to_lab
from ..image.perceptual import srgb_to_linear
from ..image.pixels import extract_channel


@inline
def convert_words(words: Lanes, is_perceptual: int) -> Any:
    """Return the three coordinates of packed colours, in CIELAB or else in RGB."""
    red = extract_channel(words, 0)
    green = extract_channel(words, 1)
    blue = extract_channel(words, 2)
    if is_perceptual:
        return linear_to_lab(srgb_to_linear(red), srgb_to_linear(green), srgb_to_linear(blue))
    return red, green, blue


@inline
def compute_distance(first: Any, second: Any, is_perceptual: int) -> Lanes:
    """Return the distance between two results of `convert_words`."""
    if is_perceptual:
        return compute_ciede2000(first, second)
    red, green, blue = first[0] - second[0], first[1] - second[1], first[2] - second[2]
    return red * red + green * green + blue * blue


@kernel
def tabulate_distances(
    entries: Annotated[Ints, "m"],
    colors: Annotated[Ints, "vectors 16"],
    out: Annotated[Singles, "m 16*vectors"],
    is_perceptual: Flag,
) -> None:
    """Compute the distance from each entry to each colour. Alpha is ignored.

    Args:
        entries: (m,) packed colours. Read.
        colors: (vectors, 16) packed colours. Read.
        out: (m, 16 × vectors) distances. Written.
        is_perceptual: 1 for CIEDE2000, and 0 for the squared distance in RGB.
    """
    for index in range(len(entries)):
        entry = convert_words(splat(entries[index], WIDTH), is_perceptual)
        for vector in range(len(colors)):
            color = convert_words(load(colors, (vector, 0), WIDTH), is_perceptual)
            store(out, (index, vector * WIDTH), compute_distance(color, entry, is_perceptual))
