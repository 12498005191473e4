"""Convert sRGB to linear light and to JPEG XL's XYB, an approximately uniform perceptual space.

Powers and roots are approximated with basic operations, which give the same bits on every CPU.
"""

from typing import Annotated, Any

import numpy as np

from ...jit.signature import Array, Singles, inline
from ...jit.simd import Lanes, convert, maximum, minimum, reinterpret, square_root, where

# The matrix from linear RGB to the responses of the long, medium and short cones.
RGB_TO_LMS = (
    (0.3, 0.622, 0.078),
    (0.23, 0.692, 0.078),
    (0.243423, 0.204767, 0.55181),
)
LMS_TO_RGB = tuple(map(tuple, np.linalg.inv(RGB_TO_LMS).round(7).tolist()))
# The bias that standard XYB adds to each cone response before the cube root, where white is 1.
XYB_BIAS = 0.003793073

# The end of the linear segment of the sRGB transfer function, as a level and as linear light.
SRGB_THRESHOLD_LEVEL = 10.31
SRGB_THRESHOLD_LINEAR = 0.0031308
# A float32's bits are nearly linear in its logarithm, so this constant minus a third of them
# approximates the bits of its inverse cube root.
INVERSE_CUBE_ROOT_BITS = 0x54A23000

# Seven numbers that define a scaled XYB space: the bias of the cones; the scales of Y (brightness),
# X (red-green) and B (blue-yellow); and the offsets that bring all three between 0 and 255.
# An empty array selects RGB.
XybAxes = Annotated[Singles, "_"]


@inline
def srgb_to_linear(levels: Lanes) -> Lanes:
    """Return the linear light, from 0 to 1, of sRGB levels from 0 to 255."""
    base = levels * (1 / (255 * 1.055)) + 0.055 / 1.055
    # This approximates base**0.4, which times base**2 is sRGB's power of 2.4.
    root = square_root(base) * 1.134385 + 0.062406 + base * (base * 0.033193 - 0.229731)
    return where(levels < SRGB_THRESHOLD_LEVEL, levels * (1 / (255 * 12.92)), base * base * root)


@inline
def linear_to_srgb(linear: Lanes) -> Lanes:
    """Return the sRGB levels of linear light from 0 to 1, accurate to a tenth of a level."""
    root = square_root(square_root(linear))
    curve = ((root * -33.922 + 240.688) * root + 66.767) * root - 18.614
    return where(linear < SRGB_THRESHOLD_LINEAR, linear * (255 * 12.92), curve)


@inline
def compute_cube_root(values: Lanes) -> Lanes:
    """Return the approximate cube roots of positive values."""
    third = convert(convert(reinterpret(values, np.int32), np.float32) * (1 / 3), np.int32)
    inverse = reinterpret(INVERSE_CUBE_ROOT_BITS - third, np.float32)
    # Newton's method refines the inverse of the root, because that needs no division.
    for _ in range(2):
        inverse *= 4 / 3 - values * (1 / 3) * inverse * (inverse * inverse)
    return values * inverse * inverse


@inline
def linear_to_xyb(red: Lanes, green: Lanes, blue: Lanes, bias: float) -> Any:
    """Return the unscaled Y, X and B − Y, in that order, of linear RGB from 0 to 1."""
    long = compute_cube_root(
        red * RGB_TO_LMS[0][0] + green * RGB_TO_LMS[0][1] + blue * RGB_TO_LMS[0][2] + bias
    )
    medium = compute_cube_root(
        red * RGB_TO_LMS[1][0] + green * RGB_TO_LMS[1][1] + blue * RGB_TO_LMS[1][2] + bias
    )
    short = compute_cube_root(
        red * RGB_TO_LMS[2][0] + green * RGB_TO_LMS[2][1] + blue * RGB_TO_LMS[2][2] + bias
    )
    y = (long + medium) * 0.5
    x = (long - medium) * 0.5
    return y, x, short - y


@inline
def srgb_to_scaled_xyb(red: Lanes, green: Lanes, blue: Lanes, axes: Array) -> Any:
    """Return the Y, X and B of sRGB levels, scaled by `axes` to lie between 0 and 255."""
    bias = axes[0]
    y, x, b = linear_to_xyb(srgb_to_linear(red), srgb_to_linear(green), srgb_to_linear(blue), bias)
    return y * axes[1] + axes[4], x * axes[2] + axes[5], b * axes[3] + axes[6]


@inline
def scaled_xyb_to_srgb(scaled_y: Lanes, scaled_x: Lanes, scaled_b: Lanes, axes: Array) -> Any:
    """Return the sRGB levels of points from `srgb_to_scaled_xyb`, clipped to the gamut."""
    y = (scaled_y - axes[4]) / axes[1]
    x = (scaled_x - axes[5]) / axes[2]
    b = (scaled_b - axes[6]) / axes[3]
    long, medium, short = y + x, y - x, y + b
    cones = (
        long * long * long - axes[0],
        medium * medium * medium - axes[0],
        short * short * short - axes[0],
    )
    red, green = _mix_cones(cones, LMS_TO_RGB[0]), _mix_cones(cones, LMS_TO_RGB[1])
    return red, green, _mix_cones(cones, LMS_TO_RGB[2])


@inline
def _mix_cones(cones: Any, row: Any) -> Lanes:
    """Return the sRGB level of the channel whose row of LMS_TO_RGB is `row`."""
    linear = cones[0] * row[0] + cones[1] * row[1] + cones[2] * row[2]
    return linear_to_srgb(minimum(maximum(linear, 0), 1))
