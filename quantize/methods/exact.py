"""The lossless result, for a source whose colours already fit in the palette."""

import numpy as np

from ..image.indexed import IndexedFrames, IndexedImage
from ..image.palette import TRANSPARENT_COLOR, Palette
from ..image.source import Animation, StillImage
from ..kernels.palette.histogram import TRANSPARENT
from ..mapping.images import map_frames
from ..mapping.nearest import remap_image
from ..options import PaletteOptions
from ..options.choices import MAX_COLORS
from ..palette.binning import collect_exact_colors, index_losslessly
from ..palette.reserved import find_exact_palette


def build_exact_result(
    source: StillImage | Animation,
    options: PaletteOptions,
    preserve_indices: bool,
    jobs: int | None,
) -> IndexedFrames | None:
    """Return `source` losslessly indexed, or None if its colours do not fit `options`."""
    if isinstance(source, StillImage):
        stored = _reuse_stored_indices(source, options, preserve_indices)
        indexed = stored or _index_still(source, options, jobs)
        return IndexedFrames.from_still(indexed, source.metadata) if indexed else None
    palette = build_exact_palette(source, options)
    if palette is None:
        return None
    return map_frames(source, lambda frame: remap_image(frame, palette, jobs).image)


def build_exact_palette(source: StillImage | Animation, options: PaletteOptions) -> Palette | None:
    """Return a palette that meets the options and holds every colour of every frame, if any."""
    colors = collect_exact_colors(source.iter_images(), MAX_COLORS)
    return None if colors is None else find_exact_palette(colors, options)


def _reuse_stored_indices(
    image: StillImage, options: PaletteOptions, preserve_indices: bool
) -> IndexedImage | None:
    """Return the file's palette and indices, or None if they must be reduced or reordered.

    Indices may be class labels, or a game may rely on them to swap palettes.
    """
    if not image.stored or options.is_constrained:
        return None
    stored = image.stored if preserve_indices else image.stored.trim_palette()
    can_fit = len(stored.palette) <= options.k
    # Unused entries are no reason to rewrite a file's indices.
    if not can_fit and preserve_indices:
        can_fit = index_losslessly(image, options.k) is not None
    return IndexedImage(stored.palette, np.ascontiguousarray(stored.indices)) if can_fit else None


def _index_still(
    image: StillImage, options: PaletteOptions, jobs: int | None
) -> IndexedImage | None:
    indexed = index_losslessly(image, options.k)
    palette = indexed and find_exact_palette(indexed.palette, options)
    if not indexed or not palette:
        return None
    if options.user_colors:  # Reindexing would miss a transparent entry that is not all zeros.
        return remap_image(image, palette, jobs).image
    return indexed.remap_indices(palette)


def restore_hidden_color(exact: IndexedFrames, image: StillImage) -> IndexedFrames | None:
    """Return `exact` with the RGB value of `image`'s transparent pixels, or None if they differ.

    Texture filtering reads the colour of transparent pixels.
    """
    if not image.opacities & TRANSPARENT or np.array_equal(
        exact.first_frame.to_pixels(), image.pixels
    ):
        return exact
    hidden = image.pixels[image.pixels[..., 3] == 0]
    if (hidden != hidden[0]).any():
        return None
    (entry,) = Palette.from_colors(hidden[:1])
    colors = (entry if color == TRANSPARENT_COLOR else color for color in exact.first_frame.palette)
    return IndexedFrames.from_still(
        exact.first_frame._replace(palette=Palette(colors)), exact.metadata
    )
