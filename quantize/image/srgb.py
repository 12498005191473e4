"""The sRGB transfer curve, on values from 0 to 1.

Both directions work in double precision, because single-precision powers differ between CPUs.
"""

import numpy as np

from ..jit.signature import Array

# The curve is linear up to a threshold near black, and a power law with an offset above it.
LINEAR_SLOPE = 12.92
ENCODED_THRESHOLD = 0.04045
LINEAR_THRESHOLD = 0.0031308
EXPONENT = 2.4
OFFSET = 0.055
SCALE = 1.055


def to_linear(values: Array) -> Array:
    """Return the linear light of sRGB-encoded `values`, as float64."""
    values = np.asarray(values, float)
    linear_segment = values / LINEAR_SLOPE
    power_segment = ((values + OFFSET) / SCALE) ** EXPONENT
    return np.where(values <= ENCODED_THRESHOLD, linear_segment, power_segment)


def from_linear(light: Array) -> Array:
    """Return the sRGB encoding of linear `light`, as float64."""
    light = np.asarray(light, float)
    linear_segment = light * LINEAR_SLOPE
    power_segment = SCALE * light ** (1 / EXPONENT) - OFFSET
    return np.where(light <= LINEAR_THRESHOLD, linear_segment, power_segment)
