"""Convert images to sRGB, for outputs that cannot store the source's colour space.

Pillow applies ICC profiles. `color_chunks` handles colour spaces that PNG chunks describe.
"""

import io
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..image.metadata import Metadata, MetadataItem
from ..image.palette import Palette
from ..image.source import StillImage
from ..jit.signature import Array
from .color_chunks import build_chunk_conversion, has_supported_cicp

if TYPE_CHECKING:
    from PIL import Image

# Byte ranges of the colour space and the signature in an ICC profile header.
ICC_SPACE_FIELD = slice(16, 20)
ICC_SIGNATURE_FIELD = slice(36, 40)
ICC_SIGNATURE = b"acsp"
# A colour is within the sRGB gamut if a round trip changes no channel by more 8-bit levels.
MAX_ROUND_TRIP_ERROR = 2


def get_profile_color_space(icc: bytes | None) -> bytes | None:
    """Return the colour space of an ICC profile, such as b"RGB " or b"GRAY".

    Returns None if `icc` is missing or malformed. Browsers treat those cases alike too.
    """
    if icc and icc[ICC_SIGNATURE_FIELD] == ICC_SIGNATURE:
        return icc[ICC_SPACE_FIELD]
    return None


def apply_profile(image: Image.Image, icc: bytes) -> Image.Image:
    """Convert an RGB, L or CMYK image from `icc` to sRGB. An unusable profile is ignored."""
    from PIL import ImageCms

    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        srgb_profile = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, profile, srgb_profile, outputMode="RGB") or image
    except OSError, ImageCms.PyCMSError:
        return image.convert("RGB")


def is_within_srgb_gamut(palette: Palette, metadata: Metadata) -> bool:
    """Return whether every visible colour of `palette` is within the sRGB gamut.

    Returns False if the ICC profile in `metadata` is missing, unusable or overridden by `cICP`.
    """
    icc = _get_effective_profile(metadata)
    if not icc:
        return False
    from PIL import Image, ImageCms

    is_visible = palette.colors[:, 3] > 0
    colors = np.ascontiguousarray(palette.colors[None, is_visible, :3])
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        srgb_profile = ImageCms.createProfile("sRGB")
        srgb_image = apply_profile(Image.fromarray(colors), icc)
        round_trip = np.asarray(ImageCms.profileToProfile(srgb_image, srgb_profile, profile), int)
    except OSError, ValueError, ImageCms.PyCMSError:
        return False
    return bool(np.abs(round_trip - colors).max(initial=0) <= MAX_ROUND_TRIP_ERROR)


def remove_non_rgb_profile(image: StillImage) -> StillImage:
    """Return `image` with an RGB profile or with none, since a palette is always RGB.

    A grey profile is applied to the pixels of a grey image, and any other non-RGB profile is
    dropped. In both cases an `MetadataItem` records the loss.
    """
    icc = image.metadata.icc
    color_space = get_profile_color_space(icc)
    if icc is None or color_space == b"RGB ":
        return image
    extras = (*image.metadata.extras, MetadataItem("profile, which is not RGB"))
    metadata = replace(image.metadata, icc=None, extras=extras)
    if color_space == b"GRAY" and image.is_grey and _get_effective_profile(image.metadata):
        pixels = _apply_grey_profile(image.pixels, icc)
        return replace(image.replace_pixels(pixels), metadata=metadata.remove_color_space())
    return replace(image, metadata=metadata)


def to_srgb(image: StillImage) -> StillImage:
    """Return the image in sRGB, without its profile and its colour chunks.

    As in PNG, a supported `cICP` chunk overrides a profile, which overrides the other chunks.
    """
    metadata = image.metadata
    if not metadata.has_color_space:
        return image
    untagged = replace(image, metadata=metadata.remove_color_space())
    if icc := _get_effective_profile(metadata):
        from PIL import Image

        pixels = _copy_color_pixels(image)
        pixels[..., :3] = apply_profile(Image.fromarray(pixels[..., :3]), icc)
    elif conversion := build_chunk_conversion(metadata.chunks):
        pixels = _copy_color_pixels(image)
        pixels[..., :3] = conversion.convert_colors(pixels[..., :3])
    else:
        return untagged
    if image.is_grey:
        # The conversion must not tint a grey image, so green is copied to red and blue.
        pixels[..., 0] = pixels[..., 1]
        pixels[..., 2] = pixels[..., 1]
    return untagged.replace_pixels(pixels)


def _get_effective_profile(metadata: Metadata) -> bytes | None:
    """Return the ICC profile, or None if there is none or a `cICP` chunk overrides it."""
    return None if has_supported_cicp(metadata.chunks) else metadata.icc


def _copy_color_pixels(image: StillImage) -> Array:
    """Return a copy of the pixels as (H, W, 3 or 4), with grey expanded to RGB."""
    if image.channel_count == 1:
        return np.repeat(image.pixels, 3, axis=2)
    return image.pixels.copy()


def _apply_grey_profile(pixels: Array, icc: bytes) -> Array:
    """Return a copy of grey pixels with their levels converted from a grey profile to sRGB."""
    from PIL import Image

    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    srgb_levels = np.asarray(apply_profile(ramp, icc))[0, :, 1]
    converted = pixels.copy()
    converted[..., :3] = srgb_levels[pixels[..., :3]]
    return converted
