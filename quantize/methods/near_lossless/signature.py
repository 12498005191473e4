"""Recognise near-lossless results by their pixels, so that none is quantized twice.

The lowest bits of a few pixels hold a checksum of the whole image. That survives metadata stripping
and lossless recompression, and any edit invalidates it.
"""

import zlib

import numpy as np

from ...image.source import StillImage
from ...jit.signature import Array
from ...kernels.image.pixels import GREY_TO_RGB
from ...options import PaletteOptions

# The number of bits, and so of pixels. One unsigned image in 16 million matches by chance.
SIGNATURE_BITS = 24
# The lowest bit of red, green and blue. Flipping all three keeps grey neutral.
LOW_BITS = GREY_TO_RGB


def sign_pixels(image: StillImage, options: PaletteOptions) -> StillImage | None:
    """Return `image` with its signature, or None if it has too few visible pixels for one."""
    words = image.to_words()
    positions, mismatches = _compare_signature(words.ravel(), options)
    if len(positions) < SIGNATURE_BITS:
        return None
    words.ravel()[positions[mismatches]] ^= LOW_BITS
    return image.replace_words(words)


def has_signature(image: StillImage, options: PaletteOptions) -> bool:
    """Return whether `image` was signed in a run that requested the same number of colours."""
    positions, mismatches = _compare_signature(image.to_words().ravel(), options)
    return len(positions) == SIGNATURE_BITS and not mismatches.any()


def _compare_signature(words: Array, options: PaletteOptions) -> tuple[Array, Array]:
    """Return the positions of the signature's pixels, and a mask of those whose bit is wrong."""
    # Neither the positions nor the checksum may depend on the bits that signing flips.
    invariant = words | LOW_BITS
    positions = _select_positions(invariant, is_visible=words != 0)
    requested_count = options.k if options.is_requested else 0
    checksum = zlib.crc32(invariant.astype("<i4", copy=False).data, requested_count)
    expected = checksum >> np.arange(len(positions))
    return positions, (words[positions] ^ expected) & 1 == 1


def _select_positions(words: Array, is_visible: Array) -> Array:
    """Return the last visible pixels, preferring those outside runs to keep flat areas flat."""
    is_isolated = is_visible & (words != np.roll(words, 1)) & (words != np.roll(words, -1))
    positions = np.flatnonzero(is_isolated)
    if len(positions) < SIGNATURE_BITS:
        positions = np.concatenate([np.flatnonzero(is_visible & ~is_isolated), positions])
    return positions[-SIGNATURE_BITS:]
