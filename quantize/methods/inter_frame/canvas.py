"""Track the pixels that a decoder displays, and find the cells that the next frame may change.

A cell is *dirty* if it is re-encoded. Each of its pixels is still kept if that costs less.
"""

from typing import NamedTuple

import numpy as np

from ...image.delta import compute_bounding_box
from ...image.indexed import Region
from ...image.source import StillImage, pack_pixels, strip_padding
from ...jit.signature import Array
from ...kernels.image.pixels import PackedImage
from ...kernels.metrics.texture import CELL_SIZE, CELLS_PER_VECTOR
from ...metrics.masking import compute_cell_differences, upsample_cells
from ...metrics.text_detection import TextMap

# A cell is skipped if its weighted change is below this multiple of λ.
SKIP_THRESHOLD_PER_LAMBDA = 1.5
# Prevents ghosting: a weighted change above this value is never skipped.
MAX_SKIP_THRESHOLD = 24
# A change of one level in every channel, 1² + 1² + 1², is recording noise even in a smooth area.
# This threshold is just above that value.
NOISE_THRESHOLD = 3.1


class DirtyRegion(NamedTuple):
    """The bounding box of a frame's dirty cells."""

    image: StillImage  # the frame, cropped to the rectangle
    bounds: Region  # the rectangle's rows and columns in the frame
    weights: Array  # for each cell of the rectangle
    text_map: TextMap  # likewise
    dirty: Array  # likewise, boolean
    failing: Array  # likewise; whether an earlier attempt exceeded a limit in or beside the cell


class FrameCanvas(NamedTuple):
    """The decoder's frame buffer after some frames. Its methods do not mutate it."""

    reconstructed: PackedImage  # the displayed, quantized colours
    # Each cell's source pixels from when it was last dirty. Changes are measured against these and
    # not the previous frame, so that a slow fade accumulates until it is drawn.
    reference: PackedImage

    @classmethod
    def from_image_size(cls, image: StillImage) -> FrameCanvas:
        """Return a transparent canvas of the image's size."""
        transparent = image.packed._replace(values=np.zeros_like(image.packed.values))
        return cls(transparent, transparent)

    def needs_clearing(self, image: StillImage) -> bool:
        """Return whether any pixel is displayed where `image` is transparent."""
        return image.has_alpha and bool(self.reconstructed.values[image.packed.values == 0].any())

    def find_dirty_region(
        self,
        image: StillImage,
        weights: Array,
        text_map: TextMap,
        rd_lambda: float,
        forced_mask: Array,
        failing_mask: Array,
    ) -> DirtyRegion | None:
        """Return the region of `image`'s dirty cells, or None if it has none.

        A cell is dirty if in `forced_mask`, or its weighted change is over the skip threshold.
        """
        changes = compute_cell_differences(image.packed, self.reference)
        skip_threshold = min(SKIP_THRESHOLD_PER_LAMBDA * rd_lambda, MAX_SKIP_THRESHOLD)
        is_visible = changes * text_map.apply_weight_floors(weights, rd_lambda) > skip_threshold
        is_not_noise = changes > min(NOISE_THRESHOLD, skip_threshold)
        dirty = (is_visible & is_not_noise) | forced_mask
        column_count = -(-image.width // CELL_SIZE)
        dirty[:, column_count:] = False  # These cells are the plane's padding.
        if not dirty.any():
            return None
        covered = dirty
        if image.has_alpha:
            # Disposal clears only this frame's rectangle, which must cover every displayed pixel.
            # For opaque frames, see `PreparedFrame.is_last_opaque`.
            covered = dirty | (
                compute_cell_differences(
                    self.reconstructed, self.from_image_size(image).reconstructed
                )
                > 0
            )
        cells = compute_bounding_box(covered)
        cell_rows, cell_columns = cells
        bounds = _to_pixels(cell_rows, image.height), _to_pixels(cell_columns, image.width)
        pixels = image.pixels[bounds]
        # An uncropped image is reused, because its packed form is cached.
        cropped = image if pixels.size == image.pixels.size else image.replace_pixels(pixels)
        text_map = TextMap(*(_pad_columns(plane[cells]) for plane in text_map))
        weights, dirty, failing = (
            _pad_columns(plane[cells]) for plane in (weights, dirty, failing_mask)
        )
        return DirtyRegion(cropped, bounds, weights, text_map, dirty, failing)

    def copy_region(self, region: DirtyRegion) -> PackedImage:
        """Return a copy of the displayed pixels within `region`."""
        words = np.ascontiguousarray(strip_padding(self.reconstructed)[region.bounds])
        return pack_pixels(words[..., None].view(np.uint8))

    def draw_region(self, region: DirtyRegion, drawn: PackedImage) -> FrameCanvas:
        """Return a new canvas that displays `drawn` within `region`."""
        reconstructed = _copy_image(self.reconstructed)
        strip_padding(reconstructed)[region.bounds] = strip_padding(drawn)
        reference = _copy_image(self.reference)
        source = strip_padding(region.image.packed)
        dirty_pixels = upsample_cells(region.dirty, source.shape)
        np.copyto(strip_padding(reference)[region.bounds], source, where=dirty_pixels)
        return FrameCanvas(reconstructed, reference)


def _to_pixels(cells: slice, length: int) -> slice:
    """Return the pixel slice that the slice `cells` covers, clipped to `length`."""
    return slice(CELL_SIZE * cells.start, min(CELL_SIZE * cells.stop, length))


def _pad_columns(cells: Array) -> Array:
    """Return `cells` with the last column repeated up to a multiple of CELLS_PER_VECTOR."""
    width = cells.shape[1]
    columns = np.arange(width + -width % CELLS_PER_VECTOR)
    return cells.take(columns, axis=1, mode="clip")  # `np.pad` takes several times as long.


def _copy_image(image: PackedImage) -> PackedImage:
    return image._replace(values=image.values.copy())
