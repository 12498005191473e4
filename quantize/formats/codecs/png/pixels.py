"""Decode PNG's compressed rows to 8-bit pixels: inflate, unfilter, unpack and de-interlace."""

import zlib
from typing import NamedTuple

import deflate
import numpy as np

from ....image.indexed import IndexedImage
from ....image.metadata import Metadata
from ....image.palette import Palette
from ....image.source import StillImage
from ....jit.signature import Array
from ....kernels.formats.scanlines import MAX_PIXEL_BYTES, unfilter_rows, unpack_rows
from ...arrays import round_to_8_bits
from ...header import make_damaged_error

# PNG's colour types.
GREY, RGB, INDEXED, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
GREY_TYPES = (GREY, GREY_ALPHA)
SAMPLES_PER_PIXEL = {GREY: 1, RGB: 3, INDEXED: 1, GREY_ALPHA: 2, RGBA: 4}
# The left, top, column step and row step of each pass of Adam7 interlacing.
ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
NOT_INTERLACED = ((0, 0, 1, 1),)
# Deflate cannot compress by more than this factor.
MAX_DEFLATE_RATIO = 1032
# Maximum number of inflated bytes that are tolerated after the last row.
MAX_EXCESS_BYTES = 2**20


class PixelFormat(NamedTuple):
    """The form in which a PNG stores its pixels."""

    depth: int  # bits per sample or index
    color_type: int
    is_interlaced: bool
    palette: bytes  # the PLTE data, or empty
    transparency: bytes  # the tRNS data: the alpha of palette entries, or a colour key


class _InterlacePass(NamedTuple):
    """A subsampled grid of pixels, `region` of the image, that is filtered as a separate image."""

    region: tuple[slice, slice]
    width: int
    height: int
    row_bytes: int  # without the filter type byte

    @property
    def filtered_bytes(self) -> int:
        """The size of all its rows, with their filter bytes."""
        return self.height * (self.row_bytes + 1)


def decode_palette(pixel_format: PixelFormat) -> Array:
    """Return the palette as (n, 4) uint8. Entries beyond the end of tRNS are opaque."""
    rgb = np.frombuffer(pixel_format.palette, np.uint8).reshape(-1, 3)
    alpha = pixel_format.transparency.ljust(len(rgb), b"\xff")[: len(rgb)]
    return np.column_stack([rgb, np.frombuffer(alpha, np.uint8)])


def decode_still(
    compressed: bytearray, width: int, height: int, pixel_format: PixelFormat, metadata: Metadata
) -> StillImage:
    """Return the image in a zlib stream. `compressed` is emptied, to free its memory early."""
    samples = _decode_samples(compressed, width, height, pixel_format)
    color_type = pixel_format.color_type
    if color_type == INDEXED:
        stored = IndexedImage(Palette.from_colors(decode_palette(pixel_format)), samples[..., 0])
        if samples.max() >= len(stored.palette):
            raise make_damaged_error("PNG", f"pixel index {samples.max()} has no palette entry")
        return StillImage(stored.to_pixels(), metadata, has_source_palette=True, stored=stored)

    pixels, rounding_error = _scale_to_8_bits(samples, pixel_format.depth)
    color_key_bytes = 2 * SAMPLES_PER_PIXEL[color_type]
    if color_type == GREY_ALPHA:
        pixels = _attach_alpha(pixels[..., :1], pixels[..., 1])
    elif color_type in (GREY, RGB) and len(pixel_format.transparency) == color_key_bytes:
        pixels = _attach_alpha(pixels, _compute_key_alpha(samples, pixel_format))
    return StillImage(
        pixels, metadata, is_grey=color_type in GREY_TYPES, rounding_error=rounding_error
    )


def _scale_to_8_bits(samples: Array, depth: int) -> tuple[Array, float]:
    """Return the samples as levels from 0 to 255, and the mean squared error of rounding them."""
    max_sample = 2**depth - 1
    if depth > 8:
        return round_to_8_bits(samples, max_sample)
    if depth < 8:
        return samples * np.uint8(255 // max_sample), 0
    return samples, 0


def _compute_key_alpha(samples: Array, pixel_format: PixelFormat) -> Array:
    """Return (H, W) alpha that is 0 where the samples equal the colour key, and 255 elsewhere."""
    max_sample = 2**pixel_format.depth - 1
    color_key = np.frombuffer(pixel_format.transparency, ">u2") & max_sample
    is_opaque = (samples != color_key).any(axis=2)
    return np.where(is_opaque, np.uint8(255), np.uint8(0))


def _attach_alpha(colors: Array, alpha: Array) -> Array:
    """Return (H, W, 4) pixels from (H, W, 1 or 3) colours and (H, W) alpha."""
    pixels = np.empty((*alpha.shape, 4), np.uint8)
    pixels[..., :3] = colors
    pixels[..., 3] = alpha
    return pixels


def _decode_samples(
    compressed: bytearray, width: int, height: int, pixel_format: PixelFormat
) -> Array:
    """Return the stored values as an (H, W, samples per pixel) array of 8 or 16 bits."""
    passes = _list_passes(width, height, pixel_format)
    filtered = _inflate_rows(compressed, sum(image_pass.filtered_bytes for image_pass in passes))
    if not pixel_format.is_interlaced:
        return _decode_pass(filtered, passes[0], pixel_format)
    dtype = np.uint16 if pixel_format.depth == 16 else np.uint8
    samples = np.empty((height, width, SAMPLES_PER_PIXEL[pixel_format.color_type]), dtype)
    for image_pass in passes:
        samples[image_pass.region] = _decode_pass(filtered, image_pass, pixel_format)
        filtered = filtered[image_pass.filtered_bytes :]
    return samples


def _list_passes(width: int, height: int, pixel_format: PixelFormat) -> list[_InterlacePass]:
    """Return the passes that have any pixels. An image without interlacing is a single pass."""
    pixel_bits = SAMPLES_PER_PIXEL[pixel_format.color_type] * pixel_format.depth
    passes = []
    for left, top, column_step, row_step in ADAM7 if pixel_format.is_interlaced else NOT_INTERLACED:
        pass_width = len(range(left, width, column_step))
        pass_height = len(range(top, height, row_step))
        if pass_width and pass_height:
            region = slice(top, None, row_step), slice(left, None, column_step)
            row_bytes = (pass_width * pixel_bits + 7) // 8
            passes.append(_InterlacePass(region, pass_width, pass_height, row_bytes))
    return passes


def _decode_pass(filtered: Array, image_pass: _InterlacePass, pixel_format: PixelFormat) -> Array:
    """Return the (h, w, samples per pixel) values of the pass at the start of `filtered`."""
    _, width, height, row_bytes = image_pass
    depth = pixel_format.depth
    samples_per_pixel = SAMPLES_PER_PIXEL[pixel_format.color_type]
    pixel_bytes = max(samples_per_pixel * depth // 8, 1)

    # The kernel requires a row of zeros above the first row.
    unfiltered = np.empty((height + 1) * row_bytes + MAX_PIXEL_BYTES, np.uint8)
    unfiltered[: row_bytes + MAX_PIXEL_BYTES] = 0
    if not unfilter_rows(filtered, height, row_bytes, pixel_bytes, unfiltered):
        raise make_damaged_error("PNG", "a row has an unknown filter")
    rows = unfiltered[row_bytes:-MAX_PIXEL_BYTES].reshape(height, row_bytes)

    samples: Array = rows
    if depth == 16:
        samples = rows.view(">u2")
    elif depth < 8:
        samples = np.empty((height, width), np.uint8)
        unpack_rows(rows, depth, samples)
    return samples.reshape(height, width, samples_per_pixel)


def _inflate_rows(compressed: bytearray, size: int) -> Array:
    """Return the `size` inflated bytes and then MAX_PIXEL_BYTES zeros, and empty `compressed`."""
    # Prevents a small file that declares a huge size from causing a huge allocation.
    if size > MAX_DEFLATE_RATIO * len(compressed):
        raise make_damaged_error("PNG", f"it has too few rows for its declared {size} bytes")
    try:
        inflated = deflate.zlib_decompress(compressed, size)
    except deflate.DeflateError:
        inflated = _inflate_with_excess(compressed, size)
    if len(inflated) != size:
        raise make_damaged_error("PNG", f"it has too few rows: {len(inflated)} of {size} bytes")
    compressed.clear()
    inflated += bytes(MAX_PIXEL_BYTES)
    return np.frombuffer(inflated, np.uint8)


def _inflate_with_excess(compressed: bytearray, size: int) -> bytearray:
    """Return the first `size` bytes of a stream that libdeflate has rejected, using zlib.

    Some encoders write extra bytes after the last row, which viewers ignore.
    """
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(compressed, size + MAX_EXCESS_BYTES)
    except zlib.error:
        inflated = b""
    if not stream.eof:
        raise make_damaged_error(
            "PNG", f"its pixel data does not decompress to the declared {size} bytes"
        )
    return bytearray(inflated[:size])
