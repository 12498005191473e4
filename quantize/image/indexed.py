"""Indexed images and animations, and their uncompressed size in bits."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..jit.signature import Array
from ..kernels.mapping import remap as kernels
from .metadata import NO_METADATA, Metadata
from .palette import Palette

# A rectangle of pixels, as (row slice, column slice).
type Region = tuple[slice, slice]

NO_MATCHES = np.empty((0, 3), np.int32)


class IndexedImage(NamedTuple):
    """An image as a palette and an index for each pixel.

    Attributes:
        palette: The colours.
        indices: (H, W) uint8, each less than the length of the palette. The dtype is wider only if
            the union of a GIF's frame palettes exceeds 256 colours.
    """

    palette: Palette
    indices: Array

    def to_pixels(self) -> Array:
        """Return the colours as (H, W, 3) uint8, or as (H, W, 4) if an entry is not opaque."""
        return self.palette.table.take(self.indices, axis=0)

    def count_pixels(self) -> Array:
        """Return the pixel count of each palette entry."""
        if len(self.palette) > 256:
            return np.bincount(self.indices.ravel(), minlength=len(self.palette))
        partial_counts = np.zeros((4, 256))
        kernels.tally_indices(self.indices.ravel(), partial_counts)
        return np.asarray(partial_counts.sum(axis=0)[: len(self.palette)])

    def find_used_entries(self) -> Array:
        """Return a mask of the palette entries in use. This is much faster than `count_pixels`."""
        seen = np.zeros(len(self.palette), np.uint8)
        # The kernel requires every index to be within the palette.
        kernels.count_unused_entries(self.indices.ravel(), seen)
        return seen.view(bool)

    def remap_indices(self, palette: Palette) -> IndexedImage:
        """Return the same image as indices into `palette`, which must have every colour in use."""
        is_same_color = self.palette.words[:, None] == palette.words
        index_map = is_same_color.argmax(axis=1).astype(np.uint8)
        indices = self.indices.copy()
        # The kernel requires a mapping for every index that occurs.
        kernels.relabel_indices(indices.ravel(), index_map)
        return IndexedImage(palette, indices)

    def trim_palette(self) -> IndexedImage:
        """Return the image without the unused entries that pad the end of its palette.

        GIF and TIFF store tables whose length is a power of two. This package pads with the first
        colour, and other programs with black. A single black entry at the end is not padding.
        """
        colors = self.palette.colors
        last_rgb = colors[-1, :3]
        ends_with_first_color = (last_rgb == colors[0, :3]).all()
        ends_with_two_blacks = not colors[-2:, :3].any()
        length = len(colors)
        if ends_with_first_color or ends_with_two_blacks:
            padding = (*last_rgb, 255)
            min_length = int(self.indices.max()) + 1
            while length > min_length and (colors[length - 1] == padding).all():
                length -= 1
        return IndexedImage(self.palette.select_entries(slice(length)), self.indices)


class DeltaFrame(NamedTuple):
    """The LZW-coded pixels that one animation frame draws over the previous frames.

    Attributes:
        palette: Its colours. Symbol 0 leaves a pixel unchanged, and symbol n draws entry n - 1.
        region: The rectangle that the symbols fill, in row-major order.
        codes: uint16 LZW codes, numbered as in `kernels.formats.lzw`. Empty if nothing is drawn.
        duration: The display time, in milliseconds.
        should_clear_canvas: Whether the canvas is cleared before the frame is drawn.
    """

    palette: Palette
    region: Region
    codes: Array
    duration: float
    should_clear_canvas: bool = False


@dataclass(frozen=True, eq=False)
class IndexedFrames:
    """The input of an encoder: one indexed image, or the frames of an animation.

    Attributes:
        iter_frames: Returns an iterator of (frame, duration in milliseconds). Each call recomputes
            an animation's frames, so that memory use is independent of the frame count.
        plays: The play count: 0 for an infinite loop, and None for a still image.
        metadata: The metadata to write.
        mse_cache: Mean squared error by frame index. `iter_frames` may fill it, which saves a pass.
        deltas: The delta frames that the frames are composited from, after inter-frame encoding.
        match_hints: For a still, the start, end and distance of ranges that probably repeat earlier
            indices, as sorted (n, 3) int32 pixel offsets. An encoder must verify each of them.
        file_cache: The encoded files, by their format and options. A search encodes its result too.
    """

    iter_frames: Callable[[], Iterator[tuple[IndexedImage, float]]]
    plays: int | None = None
    metadata: Metadata = NO_METADATA
    mse_cache: dict[int, float] = field(default_factory=dict)
    deltas: Sequence[DeltaFrame] = ()
    match_hints: Array = field(default_factory=NO_MATCHES.copy, repr=False)
    file_cache: dict[Hashable, bytes] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_still(
        cls, image: IndexedImage, metadata: Metadata = NO_METADATA, match_hints: Array = NO_MATCHES
    ) -> IndexedFrames:
        """Return `image` as a single frame with a duration of 0."""
        frames = [(image, 0.0)]
        # Unlike a lambda, the bound method can be pickled.
        return cls(frames.__iter__, plays=None, metadata=metadata, match_hints=match_hints)

    @cached_property
    def first_frame(self) -> IndexedImage:
        """The first frame, which for a still is the whole image."""
        image, _ = next(self.iter_frames())
        return image

    def map_palettes(
        self, transform: Callable[[Palette], Palette], metadata: Metadata
    ) -> IndexedFrames:
        """Return the same indices with `transform` applied to each palette, and new `metadata`."""

        def iter_frames() -> Iterator[tuple[IndexedImage, float]]:
            for (palette, indices), duration in self.iter_frames():
                yield IndexedImage(transform(palette), indices), duration

        deltas = [
            delta._replace(palette=transform(delta.palette)) if delta.palette else delta
            for delta in self.deltas
        ]
        return IndexedFrames(
            iter_frames, self.plays, metadata, self.mse_cache, deltas, self.match_hints
        )


def compute_index_bits(color_count: int) -> int:
    """Return the bit width of an index into `color_count` colours, which is 0 for one colour."""
    return (color_count - 1).bit_length()


def select_bit_depth(color_count: int, depths: tuple[int, ...] = (1, 2, 4, 8)) -> int:
    """Return the first of the ascending bit `depths` that can index `color_count` colours."""
    return next(depth for depth in depths if depth >= compute_index_bits(color_count))


class Bits(NamedTuple):
    """The size of an image in bits before and after quantizing, without headers or deflate."""

    pixels: int  # the pixel count, over all frames
    colors: int  # the palette entry count
    source_depth: int  # bits per source pixel
    color_depth: int  # bits per palette entry

    @classmethod
    def from_palette(cls, palette: Palette, pixel_count: int, source_depth: int) -> Bits:
        """Return the sizes for `pixel_count` pixels of `source_depth` bits and `palette`.

        An entry has 32 bits with alpha, 8 if source and palette are both grey, and otherwise 24.
        """
        is_grey = not np.ptp(palette.colors[:, :3], axis=1).any()
        if not palette.is_opaque:
            color_depth = 32
        elif source_depth == 8 and is_grey:
            color_depth = 8
        else:
            color_depth = 24
        return cls(pixel_count, len(palette), source_depth, color_depth)

    @property
    def index_depth(self) -> int:
        """The bits per index."""
        return compute_index_bits(self.colors)

    @property
    def original(self) -> int:
        """The bits for all pixels of the source."""
        return self.pixels * self.source_depth

    @property
    def compressed(self) -> int:
        """The bits for the palette and all indices."""
        return self.colors * self.color_depth + self.pixels * self.index_depth

    @property
    def ratio(self) -> float:
        """The compression ratio, which is `original` divided by `compressed`."""
        return self.original / self.compressed
