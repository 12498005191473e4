"""Read PNG and APNG without Pillow, checking every chunk and inflating with libdeflate."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from ....image.metadata import NO_METADATA, Metadata, MetadataItem
from ....image.source import DEFAULT_FRAME_MILLISECONDS, Animation, StillImage, drop_alpha
from ....image.timing import get_displayed_duration
from ....jit.signature import Array
from ...header import DecodeRequest, Header, check_size, make_damaged_error, make_unsupported_error
from ..compose import SubFrame, compose_frames
from .chunks import (
    ANIMATION_CONTROL,
    FRAME_CONTROL,
    IMAGE_HEADER,
    SEQUENCE_NUMBER_BYTES,
    SIGNATURE,
    Chunk,
    find_png_end,
    format_chunk_type,
    read_chunks,
)
from .metadata import read_metadata
from .pixels import GREY, GREY_ALPHA, INDEXED, RGB, RGBA, PixelFormat, decode_still

# The bit depths that each colour type allows.
VALID_DEPTHS = {
    GREY: (1, 2, 4, 8, 16),
    INDEXED: (1, 2, 4, 8),
    RGB: (8, 16),
    GREY_ALPHA: (8, 16),
    RGBA: (8, 16),
}
# FFmpeg leaves one of these as the frame count when its output is not seekable.
UNSET_FRAME_COUNTS = (0, 2**32 - 1)
# In APNG, a delay denominator of 0 means this value.
DEFAULT_DELAY_DENOMINATOR = 100


class _PngPreamble(NamedTuple):
    """The start of a file, up to and including its first IDAT chunk."""

    width: int
    height: int
    pixel_format: PixelFormat
    chunks: list[Chunk]  # between IHDR and the first IDAT
    first_idat: bytes


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a PNG or APNG file. Most of its pixel data is left unread."""
    chunks = read_chunks(file)
    preamble = _read_preamble(chunks)
    width, height = preamble.width, preamble.height
    check_size(width, height, 1, max_pixels)
    is_animated = _is_animated(preamble)

    def decode_image(request: DecodeRequest) -> StillImage | Animation:
        compressed, trailing = _read_remainder(preamble, chunks)
        metadata = NO_METADATA
        if preamble.chunks or trailing:
            metadata = read_metadata(preamble.chunks, trailing, preamble.pixel_format)
        after_end = file.read(len(SIGNATURE))
        if after_end == SIGNATURE:
            return _read_concatenated(file, max_pixels)
        if after_end:
            metadata = _add_extra(metadata, "data after its end")
        if not is_animated:
            return decode_still(compressed, width, height, preamble.pixel_format, metadata)
        all_chunks = [*preamble.chunks, Chunk(b"IDAT", bytes(compressed)), *trailing]
        return _build_animation(preamble, all_chunks, metadata, max_pixels)

    return Header("png", width, height, is_animated, decode_image)


def amend_header(header: Header, file: BinaryIO) -> Header:
    """Return Pillow's header for a file, with the chunks that Pillow does not report."""
    preamble = _read_preamble(read_chunks(file))
    metadata = read_metadata(preamble.chunks, [], preamble.pixel_format)
    return header.update_metadata(chunks=metadata.chunks)


def _read_preamble(chunks: Iterator[Chunk]) -> _PngPreamble:
    """Consume and check the chunks up to the first IDAT, and return what they hold."""
    kind, data = next(chunks, Chunk(b"", b""))
    if kind == b"CgBI":
        raise make_unsupported_error("PNG", "Apple's CgBI variant, from an iOS app")
    if kind != b"IHDR" or len(data) != IMAGE_HEADER.size:
        raise make_damaged_error("PNG", "it has no valid IHDR chunk")
    width, height, depth, color_type, compression, filtering, interlace = IMAGE_HEADER.unpack(data)
    has_valid_depth = depth in VALID_DEPTHS.get(color_type, ())
    has_known_methods = compression == 0 and filtering == 0 and interlace in (0, 1)
    if not (width and height and has_valid_depth and has_known_methods):
        fields = f"size {width} x {height}, depth {depth}, colour type {color_type}"
        methods = compression, filtering, interlace
        raise make_damaged_error("PNG", f"its IHDR chunk is invalid: {fields}, methods {methods}")

    leading, first_idat = _read_until_pixels(chunks)
    first_by_kind = dict(reversed(leading))
    palette = first_by_kind.get(b"PLTE", b"")
    has_valid_palette = len(palette) % 3 == 0 and 1 <= len(palette) // 3 <= 256
    if color_type == INDEXED and not has_valid_palette:
        raise make_damaged_error(
            "PNG", f"its PLTE chunk is missing or malformed ({len(palette)} bytes)"
        )
    transparency = first_by_kind.get(b"tRNS", b"")
    pixel_format = PixelFormat(depth, color_type, bool(interlace), palette, transparency)
    return _PngPreamble(width, height, pixel_format, leading, first_idat)


def _read_until_pixels(chunks: Iterator[Chunk]) -> tuple[list[Chunk], bytes]:
    """Return the chunks before the first IDAT, and that IDAT's data."""
    leading: list[Chunk] = []
    for chunk in chunks:
        if chunk.kind == b"IDAT":
            return leading, chunk.data
        is_critical = chunk.kind[:1].isupper()
        if is_critical and chunk.kind != b"PLTE":
            raise make_unsupported_error(
                "PNG", f"the critical chunk {format_chunk_type(chunk.kind)!r}"
            )
        leading.append(chunk)
    raise make_damaged_error("PNG", "it has no IDAT chunk")


def _read_remainder(
    preamble: _PngPreamble, chunks: Iterator[Chunk]
) -> tuple[bytearray, list[Chunk]]:
    """Return the joined data of all IDAT chunks, and the other chunks after the preamble."""
    compressed = bytearray(preamble.first_idat)
    trailing = []
    for chunk in chunks:
        if chunk.kind == b"IDAT":
            compressed += chunk.data
        else:
            trailing.append(chunk)
    return compressed, trailing


def _add_extra(metadata: Metadata, kind: str) -> Metadata:
    return replace(metadata, extras=(*metadata.extras, MetadataItem(kind)))


def _is_animated(preamble: _PngPreamble) -> bool:
    """Return whether the file is an APNG with any frame other than its IDAT image."""
    control = dict(preamble.chunks).get(b"acTL", b"")
    if len(control) != ANIMATION_CONTROL.size:
        return False
    frame_count, _ = ANIMATION_CONTROL.unpack(control)
    return frame_count != 1 or _has_poster_image(preamble)


def _has_poster_image(preamble: _PngPreamble) -> bool:
    """Return whether the IDAT image is only a fallback for viewers without APNG support."""
    return all(chunk.kind != b"fcTL" for chunk in preamble.chunks)


def _build_animation(
    preamble: _PngPreamble, chunks: list[Chunk], metadata: Metadata, max_pixels: int
) -> Animation:
    """Return the animation in all the chunks of an APNG. It decodes its frames on each pass."""
    width, height = preamble.width, preamble.height
    if _has_poster_image(preamble):
        metadata = replace(_add_extra(metadata, "poster image"), has_hidden_pixels=True)
    declared_count, plays = ANIMATION_CONTROL.unpack(dict(preamble.chunks)[b"acTL"])
    subframes = _split_subframes(chunks, width, height)
    if not subframes or declared_count not in (len(subframes), *UNSET_FRAME_COUNTS):
        raise make_damaged_error("PNG", f"it has {len(subframes)} of {declared_count} frames")
    check_size(width, height, len(subframes), max_pixels)
    # FFmpeg clears the canvas of a file without alpha to black, not to transparent.
    pixel_format = preamble.pixel_format
    has_alpha = pixel_format.color_type in (GREY_ALPHA, RGBA) or bool(pixel_format.transparency)

    def iter_frames() -> Iterator[tuple[StillImage, float]]:
        # A composited frame inherits its sub-frame's attributes, such as `rounding_error`.
        last_decoded: StillImage | None = None

        def decode_pixels(subframe: SubFrame) -> Array:
            nonlocal last_decoded
            compressed = subframe.data.copy()  # Decoding empties it, and later passes need it.
            last_decoded = decode_still(
                compressed, subframe.width, subframe.height, preamble.pixel_format, metadata
            )
            return last_decoded.pixels

        for pixels, duration in compose_frames(subframes, width, height, decode_pixels):
            assert last_decoded is not None
            yield last_decoded.replace_pixels(pixels if has_alpha else drop_alpha(pixels)), duration

    durations = [subframe.duration for subframe in subframes]
    return Animation(iter_frames, len(subframes), plays, stated_durations=durations)


def _split_subframes(chunks: list[Chunk], width: int, height: int) -> list[SubFrame]:
    """Return the sub-frames, still compressed. A poster image has no fcTL, and is left out."""
    subframes: list[SubFrame] = []
    for kind, data in chunks:
        if kind == b"fcTL":
            subframes.append(_parse_frame_control(data, width, height))
        elif kind == b"IDAT" and subframes:
            subframes[-1].data.extend(data)
        elif kind == b"fdAT" and subframes:
            subframes[-1].data.extend(data[SEQUENCE_NUMBER_BYTES:])
    return subframes


def _parse_frame_control(data: bytes, canvas_width: int, canvas_height: int) -> SubFrame:
    """Return the sub-frame that an fcTL chunk describes, with its pixel data still empty."""
    fields = FRAME_CONTROL.unpack_from(data.ljust(FRAME_CONTROL.size, b"\0"))
    _, width, height, left, top, delay_numerator, delay_denominator, disposal, blend = fields
    if not (0 < width <= canvas_width - left and 0 < height <= canvas_height - top):
        raise make_damaged_error(
            "PNG", f"frame {width}x{height}+{left}+{top} lies outside the canvas"
        )
    delay = 1000 * delay_numerator / (delay_denominator or DEFAULT_DELAY_DENOMINATOR)
    duration = get_displayed_duration(delay)
    return SubFrame(left, top, width, height, duration, disposal, bool(blend), bytearray())


def _read_concatenated(file: BinaryIO, max_pixels: int) -> Animation:
    """Return concatenated PNG files, as FFmpeg writes them to a pipe, as untimed frames."""
    from ...spool import spool_frames

    def iter_frames() -> Iterator[tuple[StillImage, float]]:
        file_size = file.seek(0, io.SEEK_END)
        start = file.seek(0)
        while file.read(len(SIGNATURE)) == SIGNATURE:
            end = min(find_png_end(file, start), file_size)
            file.seek(start)
            header = read_header(io.BytesIO(file.read(end - start)), max_pixels)
            frame = header.decode(DecodeRequest()).first_frame
            yield (
                frame.add_extras(MetadataItem("layout as PNGs in a row")),
                DEFAULT_FRAME_MILLISECONDS,
            )
            start = end

    return replace(spool_frames(iter_frames(), max_pixels), is_timed=False)
