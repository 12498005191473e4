"""Read and write images through Pillow, for the codecs that have no built-in implementation.

This is also the codec for files that match no signature, and for a caller's Pillow image.
"""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from ...image.indexed import IndexedImage
from ...image.metadata import Metadata
from ...image.source import TRANSPOSED_ORIENTATIONS, Animation, StillImage
from ...image.timing import get_displayed_duration
from ...jit.signature import Array
from .. import exif
from ..catalog import load_codec
from ..header import DecodeRequest, Header, check_size, make_unsupported_error
from .pillow_conversion import to_still_image
from .pillow_errors import DiagnoseCallback, guard_decoding

# The formats whose additional frames are an animation, rather than pages or previews.
ANIMATED_FORMATS = ("GIF", "WEBP", "AVIF", "PNG")
# Divisors of the image size at which a JPEG can be decoded much faster.
JPEG_REDUCTIONS = (2, 4, 8)
STREAM_REMEDY = "for an animation, pipe PNG files or y4m instead"


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a file without a known signature: PNM, TGA, or else a video.

    Pillow's other formats are not tried, since some, such as EPS, could run external programs.
    """
    with guard_decoding(None), contextlib.suppress(UnidentifiedImageError):
        image = Image.open(file, formats=["PPM", "TGA"])
        if image.format == "PPM":
            _reject_pnm_stream(file, image.tile[0].offset)
        return build_header(image, max_pixels, file)
    video = load_codec("video")
    video.require_video(file)
    header: Header = video.read_header(file, max_pixels)
    return header


def _reject_pnm_stream(file: BinaryIO, header_size: int) -> None:
    """Raise `BadFileError` if a PNM image is followed by another with the same header."""
    file.seek(0)
    data = file.read()
    if data.find(data[:header_size], header_size) >= 0:
        raise make_unsupported_error("PNM", "several images in a row", STREAM_REMEDY)


def read_pillow_header(
    file: BinaryIO, format_name: str, max_pixels: int, diagnose: DiagnoseCallback | None = None
) -> Header:
    """Return the header of `file`, whose format Pillow calls `format_name`.

    If Pillow fails, now or while decoding, `diagnose` is called to raise a more precise error.
    """
    with guard_decoding(format_name, diagnose):
        image = Image.open(file, formats=[format_name])
    return build_header(image, max_pixels, file, diagnose)


def build_header(
    image: Image.Image,
    max_pixels: int,
    file: BinaryIO | None = None,
    diagnose: DiagnoseCallback | None = None,
) -> Header:
    """Return the header of an open Pillow image, which need not be loaded yet.

    `file` is the file from which a codec opened `image`. If it is None, `image` belongs to the
    caller and remains usable. `diagnose` is as for `read_pillow_header`.
    """
    format_name = "jpeg" if image.format == "MPO" else (image.format or "image").lower()
    check_size(*image.size, 1, max_pixels)
    with guard_decoding(image.format):
        frame_count = getattr(image, "n_frames", 1) if image.format in ANIMATED_FORMATS else 1
    width, height = image.size
    check_size(width, height, frame_count, max_pixels)

    def decode_still(request: DecodeRequest) -> StillImage:
        if file and format_name == "jpeg":
            _request_reduced_jpeg(image, request)
        with guard_decoding(image.format, diagnose):
            still = to_still_image(image)
        if still.pixel_count < width * height:
            still = replace(still, metadata=still.metadata.apply_scale(still.width / width))
        if file:
            # This frees Pillow's copy of the pixels. `close` would also close standard input.
            image.im = None  # type: ignore[assignment]
        return still

    def decode_animation(request: DecodeRequest) -> Animation:
        if not file:
            return _decode_all_frames(image, frame_count)
        file.seek(0)
        data = file.read()
        return _make_lazy_animation(
            lambda: Image.open(io.BytesIO(data), formats=[format_name]), frame_count
        )

    is_animated = frame_count > 1
    decode = decode_animation if is_animated else decode_still
    return Header(format_name, width, height, is_animated, decode)


def _request_reduced_jpeg(image: Image.Image, request: DecodeRequest) -> None:
    """Configure an unloaded JPEG to decode at the smallest size that satisfies `request`."""
    width, height = image.size
    orientation = exif.read_orientation(image.info.get("exif", b"").removeprefix(exif.PREFIX))
    upright_size = (height, width) if orientation in TRANSPOSED_ORIENTATIONS else (width, height)
    scale = min(request.get_scale(*upright_size), 1)
    reduction = 1
    for factor in JPEG_REDUCTIONS:
        # Only a factor that divides both sides keeps the aspect ratio exactly.
        is_common_divisor = width % factor == 0 and height % factor == 0
        if is_common_divisor and factor * scale <= 1:
            reduction = factor
    image.draft(None, (width // reduction, height // reduction))


def _decode_all_frames(image: Image.Image, frame_count: int) -> Animation:
    """Decode all frames of the caller's image eagerly, and restore its current frame."""
    current_frame = image.tell()
    animation = _make_lazy_animation(lambda: image, frame_count)
    frames = list(animation.iter_frames())
    image.seek(current_frame)
    return Animation(lambda: iter(frames), len(frames), animation.plays)


def _make_lazy_animation(open_image: Callable[[], Image.Image], frame_count: int) -> Animation:
    """Return an animation that calls `open_image` and decodes its frames again on each pass."""
    with guard_decoding(None):
        probe = open_image()
    # Pillow counts an APNG's poster image as frame 0, although it is not part of the animation.
    first_frame = 1 if probe.info.get("default_image") else 0
    play_count = probe.info.get("loop", 1)
    if probe.format == "GIF" and probe.info.get("loop"):
        play_count += 1  # GIF counts the repeats after the first play.

    def iter_frames() -> Iterator[tuple[StillImage, float]]:
        with guard_decoding(probe.format):
            image = open_image()
        for index in range(first_frame, frame_count):
            with guard_decoding(probe.format):
                image.seek(index)
                still = to_still_image(image)
                duration = get_displayed_duration(float(image.info.get("duration", 0)))
            yield still, duration

    return Animation(iter_frames, frame_count - first_frame, play_count)


def decode_to_array(data: bytes, format_name: str) -> Array:
    """Return the samples of a file's first frame as Pillow decodes them, without conversion."""
    with guard_decoding(format_name):
        return np.asarray(Image.open(io.BytesIO(data), formats=[format_name]))


def to_pillow(indexed: IndexedImage, metadata: Metadata) -> Image.Image:
    """Return a Pillow image of mode P, with the ICC profile and the density in its `info`."""
    palette, indices = indexed
    height, width = indices.shape
    image = Image.frombytes("P", (width, height), indices.tobytes())
    image.putpalette(palette.table.tobytes(), "RGB" if palette.is_opaque else "RGBA")
    if metadata.icc:
        image.info["icc_profile"] = metadata.icc
    if metadata.dpi:
        image.info["dpi"] = metadata.dpi
    return image


def save_to_bytes(image: Image.Image, format_name: str, **settings: Any) -> bytes:
    """Encode `image` with Pillow, using `settings` and the metadata in `image.info`."""
    file = io.BytesIO()
    metadata: dict[Any, Any] = image.info
    image.save(file, format_name, **metadata, **settings)
    return file.getvalue()


def open_bytes(data: bytes) -> Image.Image:
    """Open an encoded output file as a Pillow image."""
    return Image.open(io.BytesIO(data))
