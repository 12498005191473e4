"""Convert linear RGB to CIELAB, and measure colour differences in CIEDE2000.

The formula is that of Sharma, Wu and Dalal (2005). Hues are unit vectors here and not angles, so no
trigonometric function is needed, and the result has the same bits on every CPU.
"""

import math
from typing import Any

from ...jit.signature import inline
from ...jit.simd import Lanes, maximum, square_root, where
from .perceptual import compute_cube_root

# The matrix from linear sRGB to XYZ, with each row divided by that coordinate of the D65 white.
RGB_TO_RELATIVE_XYZ = (
    (0.433946, 0.376214, 0.189825),
    (0.212671, 0.715160, 0.072169),
    (0.017757, 0.109469, 0.872705),
)
# CIELAB's transfer function is linear below this value, and a cube root above it.
LINEAR_THRESHOLD = 0.008856
# Added to a chroma before it is used as a divisor, since grey has none.
CHROMA_EPSILON = 1e-6

# The hue weighting is T = 1 + Σ (c × cos(n × hue) + s × sin(n × hue)). These are (c, s) for n = 1
# to 4, from each published amplitude and phase in degrees.
HUE_HARMONICS = tuple(
    (amplitude * math.cos(math.radians(phase)), -amplitude * math.sin(math.radians(phase)))
    for amplitude, phase in ((-0.17, -30), (0.24, 0), (0.32, 6), (-0.2, -63))
)
# The hue of 275°, around which the rotation term applies, and the term's angular width in radians.
BLUE_HUE = math.cos(math.radians(275)), math.sin(math.radians(275))
BLUE_WIDTH = math.radians(25)


@inline
def _apply_lab_transfer(red: Lanes, green: Lanes, blue: Lanes, row: Any) -> Lanes:
    """Return CIELAB's transfer function of the XYZ coordinate whose matrix row is `row`."""
    value = red * row[0] + green * row[1] + blue * row[2]
    root = compute_cube_root(maximum(value, LINEAR_THRESHOLD))
    return where(value > LINEAR_THRESHOLD, root, value * 7.787 + 16 / 116)


@inline
def linear_to_lab(red: Lanes, green: Lanes, blue: Lanes) -> Any:
    """Return L*, a* and b* of linear RGB from 0 to 1."""
    x = _apply_lab_transfer(red, green, blue, RGB_TO_RELATIVE_XYZ[0])
    y = _apply_lab_transfer(red, green, blue, RGB_TO_RELATIVE_XYZ[1])
    z = _apply_lab_transfer(red, green, blue, RGB_TO_RELATIVE_XYZ[2])
    return y * 116 - 16, (x - y) * 500, (y - z) * 200


@inline
def _compute_length(first: Lanes, second: Lanes) -> Lanes:
    return square_root(first * first + second * second)


@inline
def _compute_saturation(chroma: Lanes) -> Lanes:
    """Return √(C⁷ / (C⁷ + 25⁷)), which rises from 0 for grey to 1 for a vivid colour."""
    ratio = chroma * (1 / 25)
    cube = ratio * ratio * ratio
    power = cube * cube * ratio
    return square_root(power / (power + 1))


@inline
def _compute_hue_weighting(cosine: Lanes, sine: Lanes) -> Lanes:
    """Return the function T of a hue."""
    weighting = cosine * HUE_HARMONICS[0][0] + sine * HUE_HARMONICS[0][1] + 1
    real, imaginary = cosine, sine
    for harmonic in range(1, 4):
        real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
        weighting += real * HUE_HARMONICS[harmonic][0] + imaginary * HUE_HARMONICS[harmonic][1]
    return weighting


@inline
def _compute_rotation(cosine: Lanes, sine: Lanes) -> Lanes:
    """Return sin(2Δθ), where Δθ is a Gaussian of the hue with a peak of 30° at BLUE_HUE."""
    squared_chord = 2 - (cosine * BLUE_HUE[0] + sine * BLUE_HUE[1]) * 2
    squared_angle = squared_chord + squared_chord * squared_chord * (1 / 12)
    # exp(−x) is the 16th power of a Taylor polynomial of exp(−x / 16).
    exponent = squared_angle * (1 / (16 * BLUE_WIDTH**2))
    gaussian = 1 / (1 + exponent * (1 + exponent * 0.5))
    for _ in range(4):
        gaussian *= gaussian
    angle = gaussian * (math.pi / 3)
    square = angle * angle
    return angle * (1 - square * (1 / 6 - square * (1 / 120)))


@inline
def compute_ciede2000(first: Any, second: Any) -> Lanes:
    """Return the CIEDE2000 difference of two colours, each given as (L*, a*, b*)."""
    lab_chroma = (_compute_length(first[1], first[2]) + _compute_length(second[1], second[2])) * 0.5
    a_scale = 1.5 - _compute_saturation(lab_chroma) * 0.5
    first_a, first_b = first[1] * a_scale, first[2]
    second_a, second_b = second[1] * a_scale, second[2]
    first_chroma = _compute_length(first_a, first_b)
    second_chroma = _compute_length(second_a, second_b)
    mean_chroma = (first_chroma + second_chroma) * 0.5

    # The mean hue bisects the two hues, and the hue difference is the chord between them.
    first_inverse = 1 / (first_chroma + CHROMA_EPSILON)
    second_inverse = 1 / (second_chroma + CHROMA_EPSILON)
    first_cosine, first_sine = first_a * first_inverse, first_b * first_inverse
    second_cosine, second_sine = second_a * second_inverse, second_b * second_inverse
    cosine, sine = first_cosine + second_cosine, first_sine + second_sine
    inverse_length = 1 / (_compute_length(cosine, sine) + CHROMA_EPSILON)
    cosine, sine = cosine * inverse_length, sine * inverse_length
    chord = _compute_length(second_cosine - first_cosine, second_sine - first_sine)
    is_clockwise = first_a * second_b < first_b * second_a
    hue_delta = where(is_clockwise, chord * -1, chord) * square_root(first_chroma * second_chroma)

    centered = (first[0] + second[0]) * 0.5 - 50
    square = centered * centered
    lightness = (second[0] - first[0]) / (square * 0.015 / square_root(square + 20) + 1)
    chroma = (second_chroma - first_chroma) / (mean_chroma * 0.045 + 1)
    hue = hue_delta / (mean_chroma * 0.015 * _compute_hue_weighting(cosine, sine) + 1)
    rotation = _compute_rotation(cosine, sine) * _compute_saturation(mean_chroma) * 2
    squared = lightness * lightness + chroma * chroma + hue * hue - rotation * chroma * hue
    return square_root(maximum(squared, 0))
