"""Decoded source images, and conversions between pixel layouts.

`StillImage` and `Animation` share an interface (`frame_count`, `first_frame`, `iter_frames`,
`iter_images`, `load_frames`, `map_frames`), so most code accepts either.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..jit.signature import Array
from ..kernels.image.pixels import PAD_AFTER, PAD_BEFORE, PackedImage, Raster, expand_pixels
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSLUCENT, TRANSPARENT, scan_opacities
from .indexed import IndexedImage
from .metadata import NO_METADATA, Metadata, MetadataItem
from .palette import TRANSPARENT_COLOR, Palette

if TYPE_CHECKING:
    from PIL import Image

# The duration of a frame whose source specifies none.
DEFAULT_FRAME_MILLISECONDS = 100.0
# The mean squared RGB error of rounding to 8 bits, for decoders that return only rounded samples. A
# uniform error over one level has a variance of 1/12 in each of three channels.
TYPICAL_ROUNDING_ERROR = 3 / 12
ANY_OPACITY = TRANSPARENT | TRANSLUCENT | FULLY_OPAQUE
# Minimum alpha of a pixel that becomes opaque when the output has only binary transparency.
ALPHA_THRESHOLD = 128
# The grey level (white) that pixels are composited over when the output has no alpha.
DEFAULT_BACKGROUND = 255

# The EXIF orientations that need each step. The flips come after the transposition.
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
VERTICALLY_FLIPPED_ORIENTATIONS = (3, 4, 7, 8)
HORIZONTALLY_FLIPPED_ORIENTATIONS = (2, 3, 6, 7)


@dataclass(frozen=True, eq=False)
class StillImage:
    """A still image with 8 bits per channel, and its metadata.

    The attributes from `height` on are derived from `pixels` once, because every stage reads them.

    Attributes:
        pixels: (H, W, C) uint8, C-contiguous. C is 1 for grey, 3 for RGB and 4 for RGBA.
        is_grey: Whether the source was stored as grey, with or without alpha.
        has_source_palette: Whether the source had a palette, or a format that may conceal one.
        stored: The palette and the indices in the file, if they still match `pixels`.
        rounding_error: The mean squared RGB error of reducing the source to 8 bits.
        flat_pixels: A (1, H * W * C) view of `pixels`, for the kernels that ignore position.
        opacities: Which of TRANSPARENT, TRANSLUCENT and FULLY_OPAQUE pixels occur, as a bit mask.
        has_alpha: Whether any pixel is not opaque.
    """

    pixels: Array
    metadata: Metadata = NO_METADATA
    is_grey: bool = False
    has_source_palette: bool = False
    stored: IndexedImage | None = None
    rounding_error: float = 0

    height: int = field(init=False)
    width: int = field(init=False)
    channel_count: int = field(init=False)
    pixel_count: int = field(init=False)
    flat_pixels: Array = field(init=False, repr=False)
    opacities: int = field(init=False)
    has_alpha: bool = field(init=False)

    frame_count: ClassVar[int] = 1

    def __post_init__(self) -> None:
        height, width, channels = self.pixels.shape
        row = self.pixels.reshape(1, -1)
        opacities = scan_opacities(row) if channels == 4 else FULLY_OPAQUE
        # One call sets them all, and bypasses the `__setattr__` of a frozen dataclass.
        self.__dict__.update(
            height=height,
            width=width,
            channel_count=channels,
            pixel_count=height * width,
            flat_pixels=row,
            opacities=opacities,
            has_alpha=opacities != FULLY_OPAQUE,
        )

    @property
    def raster(self) -> Raster:
        """The pixels and their layout, as one argument for a kernel."""
        return Raster(self.flat_pixels, self.channel_count, self.has_alpha, self.width)

    @property
    def scanlines(self) -> Array:
        """A (H, W * C) view of the pixels."""
        return self.pixels.reshape(self.height, -1)

    @property
    def color_bits(self) -> int:
        """The bits per pixel in reports: 32 with alpha, 8 for grey, or else 24."""
        if self.has_alpha:
            return 32
        return 8 if self.is_grey else 24

    @cached_property
    def has_color(self) -> bool:
        """Whether any pixel is not grey."""
        if self.channel_count == 1:
            return False
        red, green, blue = (self.pixels[..., channel] for channel in range(3))
        return not (np.array_equal(red, green) and np.array_equal(red, blue))

    @cached_property
    def packed(self) -> PackedImage:
        """The pixels as packed colours, cached for the stages that read them many times."""
        return pack_pixels(self.pixels)

    @property
    def first_frame(self) -> StillImage:
        """The first frame, which is the image itself."""
        return self

    def iter_frames(self) -> Iterator[tuple[StillImage, float]]:
        """Yield the image as the only frame, with a duration of zero."""
        yield self, 0.0

    def iter_images(self) -> Iterator[StillImage]:
        """Yield the image as the only frame."""
        yield self

    def load_frames(self) -> StillImage:
        """Return the image itself, which is already in memory."""
        return self

    def map_frames(self, transform: Callable[[StillImage], StillImage]) -> StillImage:
        """Return the result of applying `transform` to the image."""
        return transform(self)

    def to_words(self) -> Array:
        """Return a new (H, W) int32 array of packed colours, with transparent ones zeroed."""
        return strip_padding(pack_pixels(self.pixels))

    def gather_colors(self, positions: Array) -> Array:
        """Return the (…, 4) RGBA colours at flat `positions`, with transparent ones zeroed."""
        return to_rgba(self.pixels.reshape(-1, self.channel_count)[positions])

    def replace_pixels(self, pixels: Array) -> StillImage:
        """Return a copy with new `pixels`. `stored` is dropped, as it would no longer match."""
        return replace(self, pixels=np.ascontiguousarray(pixels), stored=None)

    def replace_words(self, words: Array) -> StillImage:
        """Return a copy with the (H, W) packed colours `words`. An opaque image gets no alpha."""
        pixels = words[..., None].view(np.uint8)
        return self.replace_pixels(pixels if self.has_alpha else drop_alpha(pixels))

    def add_extras(self, *extras: MetadataItem) -> StillImage:
        """Return the image with `extras` added to its metadata."""
        if not extras:
            return self
        metadata = replace(self.metadata, extras=self.metadata.extras + extras)
        return replace(self, metadata=metadata)

    def apply_orientation(self, orientation: int) -> StillImage:
        """Return the image rotated and mirrored by the EXIF `orientation` (1 to 8)."""
        # With each pixel as a single item, NumPy moves all of its channels together.
        items = self.pixels.view(f"V{self.channel_count}")[..., 0]
        pixels = _orient_plane(items, orientation)[..., None].view(np.uint8)
        stored = self.stored
        if stored is not None:
            stored = IndexedImage(stored.palette, _orient_plane(stored.indices, orientation))
        metadata = self.metadata
        if orientation in TRANSPOSED_ORIENTATIONS:
            metadata = metadata.swap_axes()
        return replace(self, pixels=pixels, stored=stored, metadata=metadata)

    def apply_color_key(self, color: tuple[int, ...]) -> StillImage:
        """Return the image with every opaque pixel of the RGB `color` made transparent."""
        words = self.to_words()
        key = Palette.from_colors([color[:3]])[0]
        is_key = words == key
        if not is_key.any():
            return self
        words[is_key] = TRANSPARENT_COLOR
        return self.replace_pixels(words[..., None].view(np.uint8))

    def restrict_opacities(self, opacities: int) -> StillImage:
        """Return the image with only the opacity classes in the bit mask `opacities`.

        Without TRANSPARENT, the image is composited over white. With TRANSPARENT but without
        TRANSLUCENT, alpha is thresholded to 0 or 255.
        """
        unsupported = self.opacities & ~opacities
        if not unsupported:
            return self
        if not opacities & TRANSPARENT:
            return self.replace_pixels(composite_over(self.pixels, DEFAULT_BACKGROUND))
        pixels = self.pixels.copy()
        pixels[..., 3] = np.where(pixels[..., 3] < ALPHA_THRESHOLD, np.uint8(0), np.uint8(255))
        return self.replace_pixels(pixels)


@dataclass(frozen=True, eq=False)
class Animation:
    """A sequence of full frames. After preparation, all have the same size.

    Attributes:
        iter_frames: Returns an iterator of (frame, duration in milliseconds). Each call decodes
            the frames again, so that memory use is independent of `frame_count`.
        plays: The play count, or 0 for an infinite loop.
        is_timed: Whether the source specifies durations. A list of separate images does not.
        stated_durations: The frame durations, if they are known without decoding.
    """

    iter_frames: Callable[[], Iterator[tuple[StillImage, float]]]
    frame_count: int
    plays: int = 0
    is_timed: bool = True
    stated_durations: Sequence[float] = ()

    @cached_property
    def durations(self) -> Sequence[float]:
        """Each frame's duration in milliseconds."""
        return self.stated_durations or [duration for _, duration in self.iter_frames()]

    @property
    def fps(self) -> float:
        """The frame rate from the median duration, which ignores pauses."""
        return 1000 / (float(np.median(self.durations)) or DEFAULT_FRAME_MILLISECONDS)

    def replace_durations(self, durations: Sequence[float]) -> Animation:
        """Return the same images with new `durations`, in milliseconds."""
        return replace(
            self,
            iter_frames=lambda: zip(self.iter_images(), durations, strict=True),
            is_timed=True,
            stated_durations=durations,
        )

    @cached_property
    def first_frame(self) -> StillImage:
        """The first frame."""
        return next(self.iter_images())

    def iter_images(self) -> Iterator[StillImage]:
        """Return an iterator over the frames, without their durations."""
        return (frame for frame, _ in self.iter_frames())

    def load_frames(self) -> Animation:
        """Return the animation with all frames decoded into memory, so that it is picklable."""
        frames = list(self.iter_frames())
        return replace(self, iter_frames=frames.__iter__)

    def map_frames(self, transform: Callable[[StillImage], StillImage]) -> Animation:
        """Return an animation that applies `transform` to each frame as it is decoded."""

        def iter_transformed_frames() -> Iterator[tuple[StillImage, float]]:
            return ((transform(frame), duration) for frame, duration in self.iter_frames())

        return replace(self, iter_frames=iter_transformed_frames)


def _orient_plane(plane: Array, orientation: int) -> Array:
    """Return a 2-D array, C-contiguous, rotated and mirrored by the EXIF `orientation`."""
    if orientation in TRANSPOSED_ORIENTATIONS:
        plane = plane.T
    if orientation in VERTICALLY_FLIPPED_ORIENTATIONS:
        plane = plane[::-1]
    if orientation in HORIZONTALLY_FLIPPED_ORIENTATIONS:
        plane = plane[:, ::-1]
    return np.ascontiguousarray(plane)


def to_rgba(colors: Array) -> Array:
    """Return a (…, 4) uint8 copy of (…, 1, 3 or 4) colours, with transparent ones zeroed."""
    channels = colors.shape[-1]
    if channels == 4:
        words = np.ascontiguousarray(colors, np.uint8).view("<u4")
        visible_mask = words >= 1 << 24  # Alpha is the high byte.
        return np.asarray(words * visible_mask, "<u4").view(np.uint8)
    rgba = np.full((*colors.shape[:-1], 4), 255, np.uint8)
    # One channel at a time is several times faster. Grey is replicated to all three.
    for channel in range(3):
        rgba[..., channel] = colors[..., channel % channels]
    return rgba


def drop_alpha(colors: Array) -> Array:
    """Return a (…, 3) copy of (…, 4) colours."""
    # As in `to_rgba`, one channel at a time is several times faster.
    return np.stack([colors[..., channel] for channel in range(3)], axis=-1)


def pack_pixels(pixels: Array, palette: Palette | None = None) -> PackedImage:
    """Return `pixels` as packed colours, with the padding that kernels require at both ends.

    `pixels` is (H, W, 1, 3 or 4) uint8 levels, or (H, W, 1) indices into `palette`.
    """
    height, width, channels = pixels.shape
    entries = (palette or Palette()).words
    values = np.empty(PAD_BEFORE + height * width + PAD_AFTER, np.int32)
    values[:PAD_BEFORE] = 0
    values[-PAD_AFTER:] = 0
    # With a palette, the kernel requires every index to be within it.
    expand_pixels(pixels.reshape(1, -1), channels, entries, values)
    return PackedImage(values, width, height)


def strip_padding(image: PackedImage) -> Array:
    """Return an (H, W) view of the packed colours, without the padding."""
    return image.values[PAD_BEFORE:-PAD_AFTER].reshape(image.height, image.width)


def find_changed_rows(first: PackedImage, second: PackedImage, alignment: int) -> range:
    """Return the rows from the first to the last that differ, extended to multiples of `alignment`.

    The range is empty for equal images, and never exceeds their height.
    """
    rows = np.flatnonzero((strip_padding(first) != strip_padding(second)).any(axis=1))
    if not len(rows):
        return range(0)
    start = int(rows[0]) // alignment * alignment
    stop = (int(rows[-1]) // alignment + 1) * alignment
    return range(start, min(stop, first.height))


def to_pillow(pixels: Array) -> Image.Image:
    """Return (H, W, 1, 3 or 4) uint8 pixels as a Pillow image of mode L, RGB or RGBA."""
    from PIL import Image

    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def composite_over(pixels: Array, background: ArrayLike) -> Array:
    """Return (…, 3) uint8 pixels, composited over an opaque background in encoded levels.

    Args:
        pixels: (…, 1, 3 or 4) uint8. Without alpha, the result is a read-only view of them.
        background: A grey level, an RGB colour or an image, which is broadcast to the result.
    """
    if pixels.shape[-1] < 4:
        return np.broadcast_to(pixels, (*pixels.shape[:-1], 3))
    alpha = pixels[..., 3].astype(np.uint16)
    composite = np.empty_like(pixels[..., :3], order="C")
    backdrop = np.broadcast_to(np.asarray(background, np.uint8), composite.shape)
    for channel in range(3):
        weighted_sum = pixels[..., channel] * alpha + backdrop[..., channel] * (255 - alpha)
        composite[..., channel] = (weighted_sum + 127) // 255  # Rounds to the nearest level.
    return composite
