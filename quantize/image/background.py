"""Detect the uniform background of an image, such as the white behind a product.

The background is flood-filled from the border, so that a part of the product in the same colour is
kept, provided that an outline separates the two.
"""

import numpy as np
from scipy import ndimage

from ..jit.signature import Array

# Minimum fraction of the border that has the background colour. The subject may cover the rest.
MIN_BORDER_FRACTION = 0.6
# The tolerance, in levels per channel, is BASE_TOLERANCE + TOLERANCE_PER_NOISE × the border's
# median difference from the background colour. That median estimates noise and uneven lighting.
BASE_TOLERANCE = 6
TOLERANCE_PER_NOISE = 3
# A border that needs a higher tolerance has a texture or a gradient, and is not uniform.
MAX_TOLERANCE = 30
# Amplitude and extent (one block) of JPEG's ringing next to an edge.
MAX_RINGING_LEVELS = 32
RINGING_PIXELS = 8


def detect_background(pixels: Array) -> Array:
    """Return an (H, W) mask of the uniform background that touches the border of `pixels`.

    The mask is all false if there is no such background, or if it covers the whole image.
    """
    color = np.median(_get_border_values(pixels), axis=0).astype(np.int16)
    differences = np.zeros(pixels.shape[:2], np.int16)
    for channel, level in enumerate(color):
        np.maximum(differences, np.abs(pixels[..., channel] - level), out=differences)
    tolerance = BASE_TOLERANCE + TOLERANCE_PER_NOISE * np.median(_get_border_values(differences))
    has_color = differences <= tolerance
    empty_mask: Array = np.zeros_like(has_color)
    if tolerance > MAX_TOLERANCE or _get_border_values(has_color).mean() < MIN_BORDER_FRACTION:
        return empty_mask

    regions, region_count = ndimage.label(has_color)
    touches_border = np.zeros(region_count + 1, bool)
    touches_border[_get_border_values(regions)] = True
    background = has_color & touches_border[regions]
    is_near_background = ndimage.maximum_filter(background, 2 * RINGING_PIXELS + 1)
    with_ringing = background | (is_near_background & (differences <= MAX_RINGING_LEVELS))
    # A small or thin low-contrast subject would be classified entirely as ringing.
    masks: list[Array] = [with_ringing, background, empty_mask]
    return next(mask for mask in masks if not mask.all())


def _get_border_values(image: Array) -> Array:
    """Return the outermost rows and columns of `image`, concatenated."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
