"""The types and errors that all image readers share.

A file is read in two steps. Its codec first returns a `Header`, so that the size can be checked
before any pixels are decoded. The caller then passes a `DecodeRequest` to `Header.decode`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import BadFileError
from ..image.metadata import MetadataItem
from ..image.source import Animation, StillImage
from ..options import Crop, TimingOptions

# Wraps an iterator of frames, given the frame count if known, and displays its progress.
type ProgressCallback = Callable[[Iterator[Any], int | None], Iterator[Any]]


class NotAnImageError(BadFileError):
    """The file is not in a recognised image format, as opposed to being a damaged image."""


class LfsPointerError(NotAnImageError):
    """The file is a Git LFS pointer whose image has not been fetched."""


class OriginalFile(NamedTuple):
    """The format name and the bytes of an input file.

    `has_hidden_content` is true if a copy would expose pixels that were erased or cropped.
    """

    format: str
    data: bytes
    has_hidden_content: bool = False


class DecodeRequest(NamedTuple):
    """The scaling and cropping that will follow, so that a reader can skip unneeded pixels.

    Attributes:
        get_scale: Maps the width and height of the upright image to its scale factor. A reader may
            decode at a correspondingly reduced size.
        crop: The rectangle to which a video reader crops each frame before scaling.
    """

    get_scale: Callable[[float, float], float] = lambda width, height: 1
    crop: Crop | None = None


class Video(NamedTuple):
    """An open video, of which any time range can be decoded repeatedly, but not concurrently.

    Attributes:
        fps: Frame rate, excluding pauses.
        get_end_time: Returns the end time in seconds, limited to its argument unless that is None.
            Raises `BadFileError` if the file is truncated before that time.
        iter_frames: Yields each frame that the timing selects, with its duration in milliseconds.
    """

    fps: float
    get_end_time: Callable[[float | None], float]
    iter_frames: Callable[[DecodeRequest, TimingOptions], Iterator[tuple[StillImage, float]]]


class Header(NamedTuple):
    """An open image whose size in pixels is known, and which has not been decoded yet.

    Attributes:
        format: The source's format name, such as "png", "video" or "array".
        decode: Returns the pixels. It may be called once, while the source is open.
        read_file: Returns all bytes of the file. None if the source is not a file.
        video: Decodes time ranges. None if the source is not a video.
    """

    format: str
    width: int
    height: int
    is_animated: bool
    decode: Callable[[DecodeRequest], StillImage | Animation]
    read_file: Callable[[], bytes] | None = None
    video: Video | None = None

    @property
    def is_frame_source(self) -> bool:
        """Whether the source is a video or a list of stills, which have no image format to keep."""
        return self.format in ("video", "frames")

    def map_frames(self, transform: Callable[[StillImage], StillImage]) -> Header:
        """Return a header that applies `transform` to every decoded frame."""
        return self._replace(decode=lambda request: self.decode(request).map_frames(transform))

    def update_metadata(self, **fields: Any) -> Header:
        """Return a header that replaces `fields` in the `Metadata` of every frame."""
        return self.map_frames(
            lambda image: replace(image, metadata=replace(image.metadata, **fields))
        )

    def add_extras(self, extras: list[MetadataItem]) -> Header:
        """Return a header that adds `extras` to the metadata of every frame."""
        return self.map_frames(lambda image: image.add_extras(*extras))


def make_damaged_error(format_name: str, cause: object) -> BadFileError:
    """Return the error for a file that violates its format specification."""
    return BadFileError(f"damaged {format_name} file ({cause}); use an intact copy")


def make_unsupported_error(
    format_name: str, variant: str, remedy: str = "save it as a plain PNG"
) -> BadFileError:
    """Return the error for a valid file that uses an unsupported `variant` of its format."""
    return BadFileError(f"this {format_name} uses {variant}, which is not supported; {remedy}")


def check_size(width: int, height: int, frame_count: int, max_pixels: int) -> None:
    """Raise `BadFileError` if all frames together have more than `max_pixels` pixels."""
    if width * height * frame_count <= max_pixels:
        return
    size = f"{width:,} x {height:,}"
    remedy = "raise --max-pixels"
    if frame_count > 1:
        size += f" x {frame_count:,} frames"
        remedy += ", or keep less of a video with --fit, --fps or --end"
    raise BadFileError(f"{size} is over the limit of {max_pixels:,} pixels; {remedy}")
