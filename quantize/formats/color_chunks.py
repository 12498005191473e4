"""Convert to sRGB from a colour space that PNG's `cICP`, `gAMA` and `cHRM` chunks describe.

A LUT decodes each level to linear light, and a matrix changes the primaries, with Bradford
adaptation of the white point. HDR highlights are tone mapped by a fixed curve, and colours outside
the sRGB gamut are clipped. Both are simple and depend on no other pixel, but they lose detail in
the brightest and the most saturated areas.
"""

import struct
from typing import NamedTuple

import numpy as np

from ..image import srgb
from ..jit.signature import Array
from .codecs.cicp import HLG, PQ, SRGB_TRANSFER

# The chromaticities x and y of white, red, green and blue, by their code in ITU-T H.273.
PRIMARIES = {
    1: (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),  # BT.709 and sRGB
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # BT.470 System M
    5: (0.3127, 0.329, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # BT.601, 625 lines
    6: (0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # BT.601, 525 lines
    7: (0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # SMPTE 240M
    8: (0.31, 0.316, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # Generic film
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    10: (1 / 3, 1 / 3, 1, 0, 0, 1, 0, 0),  # CIE XYZ
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
    22: (0.3127, 0.329, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),  # EBU Tech. 3213-E
}
SRGB_PRIMARIES = PRIMARIES[1]
# Maximum difference in x or y at which chromaticities count as those of sRGB.
PRIMARIES_TOLERANCE = 1e-3

# The transfer characteristics of ITU-T H.273 that Chromium supports in PNG, by their code. It
# decodes those of SDR video (1, 6, 11, 14 and 15) with the display gamma of ITU-R BT.1886.
POWER_LAW_EXPONENTS = {4: 2.2, 5: 2.8, 8: 1.0} | dict.fromkeys((1, 6, 11, 14, 15), 2.4)
SMPTE_240M = 7
SMPTE_428 = 17
KNOWN_TRANSFERS = (*POWER_LAW_EXPONENTS, SMPTE_240M, SRGB_TRANSFER, PQ, SMPTE_428, HLG)
# The 8-bit black level of narrow-range video, and the distance from black to white.
NARROW_RANGE_BLACK = 16
NARROW_RANGE_SPAN = 219

# Fixed-point scale of the values in `gAMA` and `cHRM`.
PNG_FIXED_POINT = 1e5
# Writers use a `gAMA` of approximately 1/2.2 to denote sRGB.
SRGB_GAMA = 45455
SRGB_GAMA_TOLERANCE = 500

# The luminance of diffuse white in HDR (ITU-R BT.2408), which is linear light 1 here.
HDR_WHITE_NITS = 203
PQ_PEAK_NITS = 10_000
HLG_PEAK_NITS = 1000
HLG_SYSTEM_GAMMA = 1.2
# Tone mapping is the identity up to this linear value, and compresses higher values to below 1.
TONE_MAP_KNEE = 0.7

# The Bradford matrix, from CIE XYZ to cone responses.
BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))
# Pixels are converted in blocks to keep the float64 temporaries small.
PIXELS_PER_BLOCK = 2**16


class SrgbConversion(NamedTuple):
    """A conversion of 8-bit or 16-bit colours to 8-bit sRGB.

    Attributes:
        linear_lut: (level_count,) linear light of each level. White is 1, and HDR exceeds it.
        matrix: (3, 3) from the source's linear RGB to linear sRGB, for column vectors.
        is_hdr: Whether light above 1 is tone mapped instead of clipped.
    """

    linear_lut: Array
    matrix: Array
    is_hdr: bool = False

    def convert_colors(self, colors: Array) -> Array:
        """Return (H, W, 3) uint8 sRGB for (H, W, 3) `colors`, whose values index `linear_lut`."""
        source = colors.reshape(-1, 3)
        converted = np.empty(source.shape, np.uint8)
        for start in range(0, len(source), PIXELS_PER_BLOCK):
            block = slice(start, start + PIXELS_PER_BLOCK)
            light = self.linear_lut[source[block]] @ self.matrix.T
            if self.is_hdr:
                light = _apply_tone_mapping(light)
            converted[block] = np.rint(255 * srgb.from_linear(light.clip(0, 1)))
        return converted.reshape(colors.shape)


def build_conversion(primaries_code: int, transfer: int, signal: Array) -> SrgbConversion:
    """Return the conversion for two H.273 codes. `signal` maps each source level to 0..1."""
    light = _linearize_signal(signal, transfer)
    matrix = _compute_srgb_matrix(PRIMARIES[primaries_code])
    return SrgbConversion(light, matrix, is_hdr=transfer in (PQ, HLG))


def has_supported_cicp(chunks: dict[bytes, bytes]) -> bool:
    """Return whether there is a `cICP` chunk with known primaries and a known transfer function.

    Chromium ignores any other `cICP` chunk, including one with the code for "unspecified".
    """
    cicp = chunks.get(b"cICP")
    return cicp is not None and cicp[0] in PRIMARIES and cicp[1] in KNOWN_TRANSFERS


def build_chunk_conversion(chunks: dict[bytes, bytes]) -> SrgbConversion | None:
    """Return the conversion for the PNG colour `chunks`, or None if they describe sRGB.

    A supported `cICP` overrides `sRGB`, which overrides `gAMA` and `cHRM`.
    """
    if has_supported_cicp(chunks):
        return _build_cicp_conversion(chunks[b"cICP"])
    if b"sRGB" in chunks:
        return None
    return _build_gamma_conversion(chunks)


def _build_cicp_conversion(cicp: bytes) -> SrgbConversion | None:
    """Return the conversion for the four bytes of a `cICP` chunk, or None for sRGB."""
    primaries_code, transfer, _, is_full_range = cicp
    if (
        is_full_range
        and transfer == SRGB_TRANSFER
        and _has_srgb_primaries(PRIMARIES[primaries_code])
    ):
        return None
    if is_full_range:
        signal = np.linspace(0, 1, 256)
    else:
        signal = ((np.arange(256) - NARROW_RANGE_BLACK) / NARROW_RANGE_SPAN).clip(0, 1)
    return build_conversion(primaries_code, transfer, signal)


def _build_gamma_conversion(chunks: dict[bytes, bytes]) -> SrgbConversion | None:
    """Return the conversion for `gAMA` and `cHRM`, or None for sRGB.

    A chunk that is missing or contains a zero defaults to the sRGB curve or primaries.
    """
    primaries: tuple[float, ...] = SRGB_PRIMARIES
    if b"cHRM" in chunks:
        chromaticities = struct.unpack(">8I", chunks[b"cHRM"])
        if all(chromaticities):
            primaries = tuple(np.array(chromaticities) / PNG_FIXED_POINT)
    gama = int.from_bytes(chunks.get(b"gAMA", b""))
    has_srgb_curve = not gama or abs(gama - SRGB_GAMA) <= SRGB_GAMA_TOLERANCE
    if has_srgb_curve and _has_srgb_primaries(primaries):
        return None
    signal = np.linspace(0, 1, 256)
    light = srgb.to_linear(signal) if has_srgb_curve else signal ** (PNG_FIXED_POINT / gama)
    return SrgbConversion(light, _compute_srgb_matrix(primaries))


def _has_srgb_primaries(primaries: tuple[float, ...]) -> bool:
    return np.allclose(primaries, SRGB_PRIMARIES, atol=PRIMARIES_TOLERANCE)


def _linearize_signal(signal: Array, transfer: int) -> Array:
    """Return the linear light (white is 1) of `signal` in 0..1, for an H.273 `transfer` code."""
    if transfer == PQ:
        return _linearize_pq(signal)
    if transfer == HLG:
        return _linearize_hlg(signal)
    if transfer in POWER_LAW_EXPONENTS:
        return signal ** POWER_LAW_EXPONENTS[transfer]
    if transfer == SMPTE_240M:
        return np.where(signal < 0.0913, signal / 4, ((signal + 0.1115) / 1.1115) ** (1 / 0.45))
    if transfer == SMPTE_428:
        return signal**2.6 * 52.37 / 48
    return srgb.to_linear(signal)


def _linearize_pq(signal: Array) -> Array:
    """Return the light of a PQ signal relative to white, with the constants of ITU-R BT.2100."""
    inverse_m1 = 8192 / 1305
    inverse_m2 = 32 / 2523
    c1 = 107 / 128
    c2 = 2413 / 128
    c3 = 2392 / 128
    root = signal**inverse_m2
    ratio = np.maximum(root - c1, 0) / (c2 - c3 * root)
    return np.asarray(ratio**inverse_m1 * PQ_PEAK_NITS / HDR_WHITE_NITS)


def _linearize_hlg(signal: Array) -> Array:
    """Return the light of an HLG signal relative to white, with the constants of ITU-R BT.2100.

    The system gamma is applied to each channel and not to luminance, so that one LUT suffices.
    """
    a = 0.17883277
    b = 0.28466892
    c = 0.55991073
    lower_half = signal**2 / 3
    upper_half = (np.exp((signal - c) / a) + b) / 12
    scene_light = np.where(signal <= 0.5, lower_half, upper_half)
    return np.asarray(scene_light**HLG_SYSTEM_GAMMA * HLG_PEAK_NITS / HDR_WHITE_NITS)


def _apply_tone_mapping(light: Array) -> Array:
    """Return (n, 3) linear HDR colours with their highlights compressed to below 1.

    Above the knee, the brightest channel follows a hyperbola that starts with slope 1 and tends
    to 1. The other channels are scaled with it, which keeps the hue.
    """
    peak = np.maximum(light.max(axis=1, keepdims=True), TONE_MAP_KNEE)
    mapped_peak = 1 - (1 - TONE_MAP_KNEE) ** 2 / (peak + 1 - 2 * TONE_MAP_KNEE)
    return np.asarray(light * mapped_peak / peak)


def _compute_srgb_matrix(primaries: tuple[float, ...]) -> Array:
    cones_to_srgb = np.linalg.inv(_compute_cone_matrix(SRGB_PRIMARIES))
    return np.asarray(cones_to_srgb @ _compute_cone_matrix(primaries))


def _compute_cone_matrix(primaries: tuple[float, ...]) -> Array:
    """Return the (3, 3) matrix from linear RGB to cone responses relative to its white.

    Every white point maps to (1, 1, 1), so a conversion through this space adapts the white point.
    """
    x, y = np.array(primaries).reshape(4, 2).T
    # The scale of each column cancels out below. Dividing by y would fail for CIE XYZ.
    xyz = np.array([x, y, 1 - x - y])
    cones = np.array(BRADFORD) @ xyz
    white = cones[:, 0]
    basis = cones[:, 1:]
    white_weights = np.linalg.pinv(basis) @ white
    return np.asarray(basis * white_weights / white[:, None])
