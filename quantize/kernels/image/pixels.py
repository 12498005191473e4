"""Pixel layouts for kernels, loads of packed RGBA words, and conversion to error coordinates.

A packed word is an int32 with red in its low byte and alpha in its high byte. A level is a step of
an 8-bit channel. Kernels take an image as a `PackedImage` of such words, or as bytes of shape
(height, width × channels) with 1, 3 or 4 channels. A `Raster` holds those bytes as a single row.

The error of a translucent colour is the mean of its squared errors over black and over white. That
equals a plain squared distance in four coordinates: red, green and blue composited over mid-grey,
and the transparency T = (255 − alpha) × √3/2. Variables named `t` hold that fourth coordinate.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Flag, Ints, inline
from ...jit.simd import (
    WIDTH,
    Lanes,
    convert,
    gather,
    join,
    load,
    maximum,
    minimum,
    ramp,
    reinterpret,
    shuffle,
    store,
    where,
)

# The alpha byte of a packed word: 0xFF000000 as an int32.
OPAQUE = -(1 << 24)
# Multiplying a grey level by this copies it into red, green and blue.
GREY_TO_RGB = 0x010101
MID_GREY = 127.5
TRANSPARENCY_SCALE = 3**0.5 / 2

# These give unit length to the opponent axes (1, 1, 1), (1, 0, −1) and (−1, 2, −1).
BRIGHTNESS_SCALE = 3**-0.5
RED_BLUE_SCALE = 2**-0.5
GREEN_MAGENTA_SCALE = 6**-0.5

# The padding of a `PackedImage`, in words. The 64 in the shapes below is the sum of the two.
PAD_BEFORE = 16
PAD_AFTER = 48

Row = Annotated[Bytes, "1 size"]
Channels = Annotated[int, (1, 3, 4)]


class Raster(NamedTuple):
    """An image as one row of bytes.

    Attributes:
        row: (1, pixels × channels). The interleaved channels of all pixels.
        channels: 1 for grey, 3 for RGB or 4 for RGBA.
        alpha: Whether any pixel is not opaque.
        width: The width of the original image, in pixels.
    """

    row: Row
    channels: Channels
    alpha: Flag
    width: int


class PackedImage(NamedTuple):
    """An image of `width` × `height` pixels, with one packed word per pixel.

    Attributes:
        values: (PAD_BEFORE + width × height + PAD_AFTER,). The pixels in row-major order, between
            the padding. Every transparent pixel is 0.
    """

    values: Annotated[Ints, "width*height+64"]
    width: int
    height: int


@inline
def load_pixel(rows: Array, y: int, x: int, channels: int) -> Any:
    """Return one pixel as a packed word, which is 0 for every transparent pixel."""
    # Unsigned indices avoid Numba's wraparound check for negative ones.
    row = np.uint64(y)
    offset = np.uint64(x * channels)
    if channels == 1:
        return np.int32(rows[row, offset] * GREY_TO_RGB | OPAQUE)
    word = np.int64(0)
    for channel_index in range(channels):
        word |= np.int64(rows[row, offset + np.uint64(channel_index)]) << (8 * channel_index)
    if channels == 3:
        word |= OPAQUE
    return np.int32(word if word >> 24 else 0)


@inline
def load_pixels(rows: Array, y: int, x: int, channels: int) -> Lanes:
    """Return `WIDTH` pixels as packed words. Transparent pixels keep their RGB values."""
    if channels == 1:
        return convert(load(rows, (y, x), WIDTH), np.int32) * GREY_TO_RGB | OPAQUE
    if channels == 3:
        # Two overlapping loads cover the 48 bytes without reading past them.
        left = shuffle(load(rows, (y, 3 * x), 32), 8, 3, (0, 1, 2, 2))
        right = shuffle(load(rows, (y, 3 * x + 16), 32), 8, 3, (8, 9, 10, 10))
        return reinterpret(join(left, right), np.int32) | OPAQUE
    return reinterpret(load(rows, (y, 4 * x), 64), np.int32)


@inline
def load_pixel_block(rows: Array, y: int, x: int, channels: int) -> Lanes:
    """Return `BLOCK_LANES` pixels as packed words. Transparent pixels keep their RGB values."""
    left = join(load_pixels(rows, y, x, channels), load_pixels(rows, y, x + 16, channels))
    right = join(load_pixels(rows, y, x + 32, channels), load_pixels(rows, y, x + 48, channels))
    return join(left, right)


@inline
def gather_pixels(row: Array, positions: Lanes, channels: int) -> Lanes:
    """Return the packed words at int64 positions in a one-row image of at least four bytes.

    A position past the end is safe, and gives an arbitrary word.
    """
    offsets = positions * channels
    # Four bytes are read at a time, so the last pixels are read at a lower offset and shifted.
    safe_offsets = minimum(offsets, row.shape[1] - 4)
    words = gather(row[0], safe_offsets, np.int32)
    words = words >> ((convert(offsets - safe_offsets, np.int32) * 8) & 31)
    if channels == 4:
        return words
    if channels == 1:
        words = (words & 255) * GREY_TO_RGB
    return words | OPAQUE


@inline
def load_words(image: PackedImage, y: int, x: int) -> Lanes:
    """Return `WIDTH` pixels starting at (y, x), continuing into the next row if necessary."""
    return load(image.values, PAD_BEFORE + y * image.width + x, WIDTH)


@inline
def load_words_clamped(image: PackedImage, y: int, x: int) -> Lanes:
    """Return `WIDTH` pixels starting at (y, x), repeating the row's last pixel past its end."""
    last = image.values[PAD_BEFORE + (y + 1) * image.width - 1]
    return where(ramp(WIDTH) < image.width - x, load_words(image, y, x), last)


@inline
def clear_transparent_pixels(words: Lanes) -> Lanes:
    """Return the words with every transparent one set to 0, so that they all compare equal."""
    return where((words & OPAQUE) == 0, 0, words)


@inline
def extract_channel(words: Lanes, channel_index: int) -> Lanes:
    """Return one channel of packed words (0 for red to 3 for alpha) as float32 levels."""
    return convert((words >> (8 * channel_index)) & 255, np.float32)


@inline
def composite_channel(words: Lanes, channel_index: int, background: float) -> Lanes:
    """Return one colour channel composited over the grey level `background`, in levels."""
    opacity = extract_channel(words, 3) * (1 / 255)
    return (extract_channel(words, channel_index) - background) * opacity + background


@inline
def composite_over_grey(words: Lanes, channel_index: int) -> Lanes:
    """Return one colour channel composited over mid-grey, in levels."""
    return composite_channel(words, channel_index, MID_GREY)


@inline
def compute_transparency(words: Lanes) -> Lanes:
    """Return the coordinate T, which runs from 0 for opaque to about 221 for transparent."""
    return (255 - extract_channel(words, 3)) * TRANSPARENCY_SCALE


@inline
def clamp_levels(values: Lanes) -> Lanes:
    """Return `values` clamped to the range from 0 to 255."""
    return minimum(maximum(values, 0), 255)


@inline
def round_to_int32(values: Lanes) -> Lanes:
    """Return non-negative `values` rounded to the nearest int32."""
    return convert(values + 0.5, np.int32)


@inline
def rgb_to_opponent(red: Lanes, green: Lanes, blue: Lanes) -> Any:
    """Return the brightness, red-blue and green-magenta coordinates of colours, in levels.

    This is a rotation, so it preserves distances. The colours of an image spread mostly along the
    brightness axis, so bounding boxes that are aligned with it are much tighter.
    """
    brightness = (red + blue + green) * BRIGHTNESS_SCALE
    red_blue = (red - blue) * RED_BLUE_SCALE
    green_magenta = (green + green - (red + blue)) * GREEN_MAGENTA_SCALE
    return brightness, red_blue, green_magenta


@inline
def opponent_to_rgb(brightness: Lanes, red_blue: Lanes, green_magenta: Lanes) -> Any:
    """Return red, green and blue levels. This is the inverse of `rgb_to_opponent`."""
    grey = brightness * BRIGHTNESS_SCALE
    red_offset = red_blue * RED_BLUE_SCALE
    green_offset = green_magenta * GREEN_MAGENTA_SCALE
    return (
        grey - green_offset + red_offset,
        grey + green_offset + green_offset,
        grey - green_offset - red_offset,
    )


@kernel
def expand_pixels(
    row: Row, channels: Channels, colors: Ints, out: Annotated[Ints, "size//channels+64"]
) -> None:
    """Convert an image of bytes, or of palette indices, to the values of a `PackedImage`.

    Args:
        row: (1, pixels × channels), read. The image.
        channels: The number of bytes in a pixel.
        colors: (entries,), read. The packed palette if the image holds indices, or else empty.
        out: (PAD_BEFORE + pixels + PAD_AFTER,), written, except for the padding.
    """
    pixel_count = len(out) - PAD_BEFORE - PAD_AFTER
    is_indexed = channels == 1 and len(colors) > 0
    for x in range(0, pixel_count - WIDTH + 1, WIDTH):
        words = clear_transparent_pixels(load_pixels(row, 0, x, channels))
        if is_indexed:
            words = gather(colors, words & 255, np.int32)
        store(out, PAD_BEFORE + x, words)
    for x in range(pixel_count // WIDTH * WIDTH, pixel_count):
        word = load_pixel(row, 0, x, channels)
        out[PAD_BEFORE + x] = colors[word & 255] if is_indexed else word
