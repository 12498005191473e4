"""Copy an original file without its metadata, and verify the copy."""

import numpy as np

from ..options import Options
from .catalog import load_codec
from .header import OriginalFile
from .read import read_image

# Formats whose codec has `strip_metadata`.
STRIPPABLE_FORMATS = ("png", "jpeg", "gif", "webp", "bmp", "tiff")
# Formats whose reader reports all non-image data as extras.
FULLY_PARSED_FORMATS = ("qnt", "avif", "heif")


def strip_original(original: OriginalFile) -> bytes | None:
    """Return an unverified copy without metadata, or None if the codec cannot strip it."""
    if original.format not in STRIPPABLE_FORMATS:
        return None
    return bytes(load_codec(original.format).strip_metadata(original.data))


def is_safe_copy(copy: bytes, original: OriginalFile, max_pixels: int) -> bool:
    """Return whether `copy` has no private data, is no larger, and decodes to the same frames.

    `copy` is the result of `strip_original`, or `original.data` if that was None.
    """
    if original.format not in STRIPPABLE_FORMATS:
        extras = read_image(original.data, max_pixels).first_frame.metadata.extras
        return original.format in FULLY_PARSED_FORMATS and not extras
    if copy == original.data:
        return True
    return len(copy) <= len(original.data) and _has_same_frames(original.data, copy, max_pixels)


def make_safe_copy(original: OriginalFile, options: Options) -> bytes | None:
    """Return a verified copy with only the metadata that `options` keep, or None on failure."""
    if options.output.should_keep_metadata:
        return original.data
    copy = strip_original(original) or original.data
    return copy if is_safe_copy(copy, original, options.max_pixels) else None


def _has_same_frames(first: bytes, second: bytes, max_pixels: int) -> bool:
    first_frames = read_image(first, max_pixels).iter_frames()
    try:
        pairs = zip(first_frames, read_image(second, max_pixels).iter_frames(), strict=True)
        return all(
            duration == other_duration and np.array_equal(frame.pixels, other.pixels)
            for (frame, duration), (other, other_duration) in pairs
        )
    except ValueError:  # The second file is damaged, or has a different frame count.
        return False
