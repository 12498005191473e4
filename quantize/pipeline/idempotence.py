"""Detect files that already satisfy the options of an in-place run.

Quantizing such a file again would add generation loss on every run.
"""

from typing import NamedTuple

import numpy as np

from ..formats.catalog import Format
from ..formats.metadata_stripping import make_safe_copy
from ..image.source import Animation, StillImage
from ..methods.choose import can_use_inter_frame
from ..methods.exact import build_exact_palette
from ..options import Options
from ..options.choices import MAX_COLORS
from .prepare import apply_storable_colors, prepare_frame
from .reading import LoadedInput


class CompliantFile(NamedTuple):
    """An input file that already satisfies the options."""

    data: bytes  # without any metadata that the options strip
    can_shrink: bool  # re-encoding may save bytes, without generation loss
    reason: str  # why it is kept, if it cannot shrink


def find_compliant_file(
    loaded: LoadedInput, options: Options, format: Format
) -> CompliantFile | None:
    """Return the input file if it satisfies `options` and can be copied safely, or else None."""
    if not loaded.original:
        return None
    if _is_compliant(loaded, options, format):
        can_shrink, reason = _can_shrink(loaded, options, format), "it already has a palette"
    elif _is_near_lossless(loaded, options, format):
        can_shrink, reason = False, "it is already near-lossless"
    else:
        return None
    data = make_safe_copy(loaded.original, options)
    return CompliantFile(data, can_shrink, reason) if data else None


def _is_near_lossless(loaded: LoadedInput, options: Options, format: Format) -> bool:
    """Return whether the file is a near-lossless result that satisfies `options`."""
    assert loaded.original
    image = loaded.content
    target = options.target
    if not isinstance(image, StillImage) or image.stored or not format.has_direct_color:
        return False
    if target.quality is None or target.is_lossless or options.palette.is_constrained:
        return False
    from ..methods.near_lossless.signature import has_signature

    return (
        target.is_size_allowed(len(loaded.original.data))
        and has_signature(image, options.palette)
        and not _is_altered(image, apply_storable_colors(options, format), format)
    )


def _is_compliant(loaded: LoadedInput, options: Options, format: Format) -> bool:
    """Return whether the file satisfies `options`, and gains nothing from lossless re-encoding.

    An indexed still image is worth recompressing. Animations and GIFs may not be, because decoding
    discards the indices and LZW strings that made them small.
    """
    assert loaded.original
    source = loaded.decode_source(options)
    if not source.first_frame.has_source_palette or loaded.is_retimed:
        return False
    if not options.target.is_size_allowed(len(loaded.original.data)):
        return False
    is_unconstrained_gif = format.has_local_palettes and not options.palette.is_constrained
    if isinstance(source, StillImage) and not (options.target.max_size or is_unconstrained_gif):
        return False
    options = apply_storable_colors(options, format)
    if any(_is_altered(frame, options, format) for frame in source.iter_images()):
        return False
    has_exact_palette = build_exact_palette(source, options.palette) is not None
    return has_exact_palette or _has_compliant_frames(source, options, format)


def _can_shrink(loaded: LoadedInput, options: Options, format: Format) -> bool:
    """Return whether a compliant file is an animated GIF that is worth re-encoding.

    To remain idempotent, re-encoding must be lossless, or use inter-frame encoding, whose delta
    frames a later run detects.
    """
    assert loaded.original
    if not format.has_local_palettes or not isinstance(loaded.content, Animation):
        return False
    from ..formats.codecs.gif.precoded import has_delta_frames

    if has_delta_frames(loaded.original.data):
        return False
    if options.target.quality is None:
        if options.target.max_size:
            return False
        return build_exact_palette(loaded.content, options.palette) is not None
    return can_use_inter_frame(loaded.content, options, format)


def _is_altered(frame: StillImage, options: Options, format: Format) -> bool:
    """Return whether `options` would scale, rotate or otherwise change the pixels of `frame`."""
    if options.output.should_convert_to_srgb and frame.metadata.has_color_space:
        return True
    prepared = prepare_frame(frame, options, format)
    if prepared.pixels is frame.pixels:
        return False
    return not np.array_equal(prepared.to_words(), frame.to_words())


def _has_compliant_frames(source: StillImage | Animation, options: Options, format: Format) -> bool:
    """Return whether local palettes are allowed, and each frame draws at most `k` colours."""
    if not format.has_local_palettes or options.palette.is_constrained or options.palette.is_shared:
        return False
    if options.palette.k == MAX_COLORS:
        return True
    if not options.is_visual:
        return False
    previous = None
    for frame in source.iter_images():
        packed_pixels = frame.to_words()
        changed_pixels = (
            packed_pixels if previous is None else packed_pixels[packed_pixels != previous]
        )
        if len(np.unique(changed_pixels)) > options.palette.k:
            return False
        previous = packed_pixels
    return True
