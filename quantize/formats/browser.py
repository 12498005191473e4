"""Encode images in the formats that browsers display."""

import io
from collections.abc import Iterable, Sequence

from ..image.source import StillImage, to_pillow
from .header import OriginalFile

# Formats that browsers display and whose codec has `strip_metadata`.
BROWSER_FORMATS = ("png", "jpeg", "gif", "webp", "bmp")
# Formats whose EXIF orientation all browsers apply.
ORIENTED_FORMATS = ("jpeg",)
# Lossy WebP quality, from 0 to 100.
ANIMATION_QUALITY = 90


def encode_still(image: StillImage) -> OriginalFile:
    """Encode `image` as PNG at the fastest compression level."""
    file = io.BytesIO()
    to_pillow(image.pixels).save(file, "PNG", compress_level=1)
    return OriginalFile("png", file.getvalue())


def encode_animation(
    frames: Iterable[StillImage], durations: Sequence[float], plays: int
) -> OriginalFile:
    """Encode `frames` as lossy WebP with the fastest method. `durations` are in milliseconds."""
    first, *rest = (to_pillow(frame.pixels) for frame in frames)
    file = io.BytesIO()
    first.save(
        file,
        "WEBP",
        save_all=True,
        append_images=rest,
        duration=list(durations),
        loop=plays,
        quality=ANIMATION_QUALITY,
        method=0,
    )
    return OriginalFile("webp", file.getvalue())
