"""Convert a Pillow image to a `StillImage`, and recover what Pillow hides or silently changes."""

import contextlib
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from ...errors import BadFileError
from ...image.indexed import IndexedImage
from ...image.metadata import COLOR_CHUNKS, UPRIGHT, Metadata, MetadataItem, validate_dpi
from ...image.palette import BLACK, Palette
from ...image.source import TRANSPOSED_ORIENTATIONS, TYPICAL_ROUNDING_ERROR, StillImage
from ...jit.signature import Array
from .. import exif
from ..arrays import round_to_8_bits
from ..color import apply_profile, get_profile_color_space
from ..color_chunks import PNG_FIXED_POINT

# Three TIFF tags, and the photometric interpretation of an image whose greys are inverted.
BITS_PER_SAMPLE = 258
PHOTOMETRIC = 262
SAMPLES_PER_PIXEL = 277
WHITE_IS_ZERO = 0
# Writers of these formats leave an alpha channel that they do not use at zero, and viewers then
# show the image as opaque. A TGA's count of alpha bits is often 0 although it does use alpha.
UNUSED_ALPHA_FORMATS = ("TGA", "BMP")
# Approximate pixel count of the strips in which an image is copied out of Pillow.
STRIP_PIXELS = 2**18


def to_still_image(image: Image.Image) -> StillImage:
    """Load the image's current frame, and return it as 8-bit pixels with their metadata."""
    # Loading applies a TIFF's orientation and truncates samples to 8 bits, so query both first.
    tiff_tags = getattr(image, "tag_v2", {})
    is_transposed_on_load = bool(tiff_tags) and _read_orientation(image) in TRANSPOSED_ORIENTATIONS
    rounding_error = TYPICAL_ROUNDING_ERROR if _has_high_bit_depth(image, tiff_tags) else 0.0
    image.load()

    metadata = _read_metadata(image)
    if is_transposed_on_load:
        metadata = metadata.swap_axes()
    # Pillow skips a TIFF's extra samples unless they are alpha.
    if tiff_tags.get(SAMPLES_PER_PIXEL, 1) > len(image.getbands()):
        metadata = replace(metadata, unread_data="extra band")
    is_high_depth_grey = image.mode == "F" or image.mode.startswith("I")
    is_grey = is_high_depth_grey or image.mode in ("1", "L", "LA", "La")
    is_possibly_indexed = _is_possibly_indexed(image)

    if is_high_depth_grey:
        pixels, rounding_error = _convert_high_depth_grey(image, tiff_tags)
        return StillImage(
            pixels, metadata, is_grey, is_possibly_indexed, rounding_error=rounding_error
        )
    if image.mode == "P" or (image.format == "BMP" and is_grey):
        stored = _read_indexed_image(image) if image.mode == "P" else _recover_grey_palette(image)
        pixels = stored.to_pixels()[..., :1].copy() if is_grey else stored.to_pixels()
        return StillImage(
            pixels,
            metadata,
            is_grey,
            has_source_palette=True,
            stored=stored,
            rounding_error=rounding_error,
        )
    if image.mode == "CMYK":
        image, metadata = _apply_cmyk_profile(image, metadata)
    pixels = _read_direct_pixels(image, is_grey)
    if image.format in UNUSED_ALPHA_FORMATS and pixels.shape[2] == 4 and not pixels[..., 3].any():
        pixels[..., 3] = 255
    return StillImage(pixels, metadata, is_grey, is_possibly_indexed, rounding_error=rounding_error)


def _has_high_bit_depth(image: Image.Image, tiff_tags: Any) -> bool:
    """Return whether a TIFF or PNM that is not yet loaded has more than 8 bits per sample."""
    if max(tiff_tags.get(BITS_PER_SAMPLE, [8])) > 8:
        return True
    if image.format != "PPM":
        return False
    # A PNM's largest value is the last argument of its decoder, unless that is the raw one.
    return any(
        decoder != "raw" and isinstance(arguments, tuple) and arguments[-1] > 255
        for decoder, _, _, arguments in getattr(image, "tile", [])
    )


def _is_possibly_indexed(image: Image.Image) -> bool:
    """Return whether the image has a palette, or is in a format that may hide one."""
    # The WebP encoder writes direct colour, and so does the TIFF encoder for a palette with alpha.
    is_rgba_tiff = image.format == "TIFF" and image.mode == "RGBA"
    return image.mode in ("P", "PA") or image.format in ("GIF", "WEBP") or is_rgba_tiff


def _convert_high_depth_grey(image: Image.Image, tiff_tags: Any) -> tuple[Array, float]:
    """Return integer or float greys as 8-bit pixels, and the mean squared error of rounding."""
    values = np.asarray(image)
    if image.mode == "F":
        max_value = 1
    elif tiff_tags.get(BITS_PER_SAMPLE) == (12,):
        max_value = 2**12 - 1
    else:
        max_value = 2**16 - 1
    if not 0 <= values.min() <= values.max() <= max_value:
        raise BadFileError(
            f"sample range {values.min():g} to {values.max():g} is outside 0 to {max_value}; "
            "scale the samples first"
        )
    levels, rounding_error = round_to_8_bits(values[..., None], max_value)
    if tiff_tags.get(PHOTOMETRIC) == WHITE_IS_ZERO:
        levels = 255 - levels
    color_key = image.info.get("transparency")
    if color_key is None:
        return levels, rounding_error
    alpha = np.where(values == color_key, np.uint8(0), np.uint8(255))
    return np.dstack([levels, levels, levels, alpha]), rounding_error


def _read_indexed_image(image: Image.Image) -> IndexedImage:
    """Return the palette and indices of a mode P image. An index without an entry is black."""
    indices = np.array(image)
    # Moving the transparency into the palette changes the image, so do it to a one-pixel copy.
    corner = image.crop((0, 0, 1, 1))
    corner.apply_transparency()
    table = np.array(corner.getpalette("RGBA") or [], np.uint8).reshape(-1, 4)
    missing_count = max(int(indices.max()) + 1 - len(table), 0)
    return IndexedImage(Palette(Palette.from_colors(table) + (BLACK,) * missing_count), indices)


def _recover_grey_palette(image: Image.Image) -> IndexedImage:
    """Return the palette and indices of a BMP that Pillow presents as grey.

    Pillow hides a BMP's palette if it is black and white, or the full ramp of greys.
    """
    levels = np.array([0, 255] if image.mode == "1" else range(256), np.uint8)
    palette = Palette.from_colors(np.column_stack([levels] * 3))
    return IndexedImage(palette, np.asarray(image).astype(np.uint8))


def _apply_cmyk_profile(image: Image.Image, metadata: Metadata) -> tuple[Image.Image, Metadata]:
    metadata = replace(metadata, unread_data="CMYK separation")
    if metadata.icc and get_profile_color_space(metadata.icc) == b"CMYK":
        return apply_profile(image, metadata.icc), metadata.remove_color_space()
    return image, metadata


def _read_direct_pixels(image: Image.Image, is_grey: bool) -> Array:
    """Return the image as (H, W, 1, 3 or 4) uint8 pixels."""
    mode = "L" if is_grey else "RGB"
    if image.has_transparency_data:
        mode = "RGBA"
    if image.mode == "La":
        image = image.convert("LA")
    # Copy strip by strip, since Pillow's export of a whole image makes two more copies of it.
    pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
    strip_height = STRIP_PIXELS // image.width + 1
    for top in range(0, image.height, strip_height):
        bottom = min(top + strip_height, image.height)
        strip = image.crop((0, top, image.width, bottom))
        if strip.mode != mode:
            strip = strip.convert(mode)
        pixels[top:bottom] = np.atleast_3d(np.asarray(strip))
    return pixels


def _read_metadata(image: Image.Image) -> Metadata:
    """Return the metadata that Pillow has read. A malformed density is ignored."""
    dpi = None
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        dpi = validate_dpi(*map(float, image.info.get("dpi", ())))
    icc = image.info.get("icc_profile") or None
    return Metadata(
        icc, _build_color_chunks(image), dpi, _read_orientation(image), _read_extras(image)
    )


def _build_color_chunks(image: Image.Image) -> dict[bytes, bytes]:
    """Return the colour chunks of a PNG that the caller opened, rebuilt from `image.info`."""
    chunks = {}
    if "srgb" in image.info:
        chunks[b"sRGB"] = bytes([image.info["srgb"]])
    for kind, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in image.info:
            fixed_point = np.rint(np.multiply(image.info[key], PNG_FIXED_POINT))
            chunks[kind] = fixed_point.astype(">u4").tobytes()
    return {kind: data for kind, data in chunks.items() if len(data) == COLOR_CHUNKS[kind]}


def _read_extras(image: Image.Image) -> tuple[MetadataItem, ...]:
    extras = []
    for kind in ("EXIF", "XMP", "comment"):
        data = image.info.get(kind.lower())
        if data and isinstance(data, bytes):
            extras.append(MetadataItem(kind, data.removeprefix(exif.PREFIX)))
    if "photoshop" in image.info:
        extras.append(MetadataItem("Photoshop data"))
    return tuple(extras)


def _read_orientation(image: Image.Image) -> int:
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        orientation = image.getexif().get(exif.ORIENTATION_TAG, UPRIGHT)
        if orientation in range(1, 9):
            return int(orientation)
    return UPRIGHT
