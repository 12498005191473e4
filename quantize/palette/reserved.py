"""The entries that the user's options reserve in a palette, and the order it is stored in."""

import numpy as np

from ..errors import BadValueError
from ..image.indexed import IndexedImage
from ..image.palette import BLACK, TRANSPARENT_COLOR, Palette
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSPARENT
from ..kernels.palette.spaces import sort_colors
from ..options import Color, PaletteOptions
from ..options.choices import MAX_COLORS


def is_opaque(color: int) -> bool:
    """Return whether a packed colour has an alpha of 255."""
    return color >> 24 == -1


def _get_locked_colors(options: PaletteOptions) -> Palette:
    """Return the locked colours, at the precision of `bits`."""
    if not options.lock:
        return Palette()
    colors = [color if color[3] else (0, 0, 0, 0) for color in options.lock]
    return Palette.from_colors(colors).round_colors(options.bits)


def get_reserved_colors(options: PaletteOptions, opacities: int = FULLY_OPAQUE) -> Palette:
    """Return the locked colours, and the transparent one if `options` or the pixels need it.

    `opacities` are those of the pixels. At k=1 they get no entry for transparency.
    """
    reserved = _get_locked_colors(options)
    has_transparent_pixels = opacities & TRANSPARENT and options.k > 1
    if has_transparent_pixels or options.transparent_index is not None:
        reserved = reserved.merge_colors([TRANSPARENT_COLOR])
    if len(reserved) > options.k:
        raise BadValueError(f"lock leaves no entry for transparency at k={options.k}; raise k")
    return reserved


def sort_palette(palette: Palette, options: PaletteOptions) -> Palette:
    """Return the palette rounded to `bits`: locked colours, translucent ones, then dark to light.

    Translucent entries come early because PNG stores alpha only up to the last of them. With
    `transparent_index`, the transparent entry goes to that index, after padding if necessary.
    """
    locked = _get_locked_colors(options)
    distinct = palette.round_colors(options.bits)
    others = np.array(
        locked.merge_colors(distinct)[len(locked) :] if locked else distinct, np.int32
    )
    sort_colors(others)
    ordered = [*locked, *others.tolist()]
    index = options.transparent_index
    if index is not None:
        ordered = [color for color in ordered if color != TRANSPARENT_COLOR]
        # A short palette is padded up to the index with its last colour.
        filler = ordered[-1] if ordered else BLACK
        ordered += [filler] * (index - len(ordered))
        ordered.insert(index, TRANSPARENT_COLOR)
    return Palette(ordered)


def extend_palette(kept: Palette, candidates: Palette, options: PaletteOptions) -> Palette:
    """Return `kept`, extended to k entries with the first `candidates` that it lacks."""
    distinct = kept.merge_colors(candidates).round_colors(options.bits)
    return sort_palette(Palette(distinct[: options.k]), options)


def find_exact_palette(colors: Palette, options: PaletteOptions) -> Palette | None:
    """Return a palette that satisfies `options` and contains `colors`, or None if none exists."""
    if options.user_colors:
        opacities = TRANSPARENT if TRANSPARENT_COLOR in colors else FULLY_OPAQUE
        palette = build_user_palette(options.user_colors, options, opacities)
        # Its transparent entry may have any RGB value.
        return palette if {*palette, TRANSPARENT_COLOR}.issuperset(colors) else None
    palette = sort_palette(colors.merge_colors(get_reserved_colors(options)), options)
    return palette if len(palette) <= options.k and set(palette).issuperset(colors) else None


def build_user_palette(
    colors: tuple[Color, ...], options: PaletteOptions, opacities: int
) -> Palette:
    """Return all of `colors` in their order, with a transparent entry if one is needed.

    `colors` is the given palette, or the output palette that replaces it.
    """
    entries = list(colors)
    index = options.transparent_index
    needs_transparent_entry = opacities & TRANSPARENT and all(
        color[3] for color in options.user_colors
    )
    if index is not None and index < len(entries):
        entries[index] = (*entries[index][:3], 0)
    elif index is not None or needs_transparent_entry:
        entries.append((0, 0, 0, 0))
    if len(entries) > MAX_COLORS:
        raise BadValueError("palette of 256 colours leaves no entry for transparency; remove one")
    return Palette.from_colors(entries)


def find_used_palette(image: IndexedImage, options: PaletteOptions) -> Palette:
    """Return the image's palette without the entries that no pixel takes and no option reserves."""
    used = image.find_used_entries()
    if used.all():
        return image.palette
    kept = image.palette.select_entries(used).merge_colors(get_reserved_colors(options))
    return sort_palette(kept, options)


def remove_unused_entries(image: IndexedImage, options: PaletteOptions) -> IndexedImage:
    """Return the image with the palette from `find_used_palette`."""
    palette = find_used_palette(image, options)
    return image if palette is image.palette else image.remap_indices(palette)
