"""Map pixels to their nearest entries by CIEDE2000 or by lightness, and remove specks."""

import numpy as np

from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import StillImage
from ..kernels.image.pixels import OPAQUE
from ..kernels.mapping.specks import FINAL, UNSEEN, SpeckImage, merge_specks
from ..options.choices import LIGHTNESS, MAX_COLORS
from ..palette.distance import match_colors
from .nearest import remap_image
from .ramps import convert_to_grey, stretch_ramp

RGB_COLOR_COUNT = 2**24


def to_matching_space(
    image: StillImage, palette: Palette, distance: str | None
) -> tuple[StillImage, Palette]:
    """Return the image and palette to compare. Under LIGHTNESS, both become grey."""
    if distance == LIGHTNESS:
        return convert_to_grey(image), stretch_ramp(palette)
    return image, palette


def match_image(
    image: StillImage, palette: Palette, distance: str | None, jobs: int | None
) -> IndexedImage:
    """Return each pixel's nearest entry under `distance`. Pixels with alpha are matched in RGB."""
    indices = remap_image(*to_matching_space(image, palette, distance), jobs).image.indices
    opaque_indices = np.flatnonzero(palette.colors[:, 3] == 255)
    if distance != "ciede2000" or not len(opaque_indices):
        return IndexedImage(palette, indices)
    words = image.to_words()
    is_opaque = (words & OPAQUE) == OPAQUE
    levels = words[is_opaque] & ~OPAQUE
    colors = np.unique(levels)
    labels, _ = match_colors(palette.words[opaque_indices], colors, distance)
    # Only the pages of this table that hold a colour take memory.
    table = np.empty(RGB_COLOR_COUNT, np.uint8)
    table[colors] = opaque_indices[labels]
    indices[is_opaque] = table[levels]
    return IndexedImage(palette, indices)


def remove_specks(
    source: StillImage, indexed: IndexedImage, min_size: int, distance: str | None
) -> IndexedImage:
    """Return `indexed` with no region under `min_size` pixels, unless transparency surrounds it.

    Each such region takes the colour of the neighbour that is nearest to its pixels in `source`.
    """
    source, palette = to_matching_space(source, indexed.palette, distance)
    indices = np.pad(indexed.indices, 1)
    is_visible = np.pad(palette.colors[:, 3].take(indexed.indices) > 0, 1).ravel()
    image = SpeckImage(
        indices=indices.ravel(),
        source=np.pad(source.to_words(), 1).ravel(),
        states=np.empty(indices.size, np.uint8),
        is_visible=is_visible.view(np.uint8),
        entries=palette.pad_entries(MAX_COLORS).words,
        stride=indices.shape[1],
    )
    min_size = min(min_size, source.pixel_count)
    queue = np.empty(min_size + 3, np.int32)
    size = 1
    # The size doubles, so that the smallest specks go first, and one merge is enough for each.
    while size < min_size:
        size = min(2 * size, min_size)
        image.states[:] = np.where(is_visible, np.uint8(UNSEEN), np.uint8(FINAL))
        # The kernel requires the border not to be visible, so that it reads no pixel outside.
        merge_specks(image, queue, size, distance == "ciede2000")
    return indexed._replace(indices=indices[1:-1, 1:-1].copy())
