"""Decode a video's frames with their durations, and apply the container's colour tags and crop."""

import struct
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
from av.video.reformatter import ColorRange

from ....errors import BadFileError
from ....image.timing import pair_with_next
from .. import cicp
from .container import (
    convert_to_seconds,
    demux_packets,
    get_default_frame_seconds,
    get_demuxer_name,
    has_format_flag,
    is_past_end,
)
from .filters import deinterlace_frames

# WebM stores alpha beside the image, and of FFmpeg's decoders only these read it.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}

# The colour attributes of PyAV's frames and codec contexts, each with its code for "unspecified".
UNSPECIFIED_CODES = {
    "colorspace": cicp.UNSPECIFIED,
    "color_range": ColorRange.UNSPECIFIED,
    "color_primaries": cicp.UNSPECIFIED,
    "color_trc": cicp.UNSPECIFIED,
}
# These bitstreams cannot leave every tag unspecified, so their decoders report default values.
CONTAINER_TAGGED_CODECS = ("vp8", "vp9")


def decode_timed_frames(
    stream: Any, start: float | None, end: float | None
) -> Iterator[tuple[Any, float]]:
    """Yield PyAV's frames, with their durations in milliseconds, for at least `start` to `end`.

    A frame lasts until the next one starts. The first duration counts from the start of the video
    even after a seek, so that cumulative durations equal the timestamps.
    """
    default_duration = 1000 * get_default_frame_seconds(stream)
    elapsed = 0.0
    frames = deinterlace_frames(_decode_frames(stream, start or 0, end))
    for frame, next_frame in pair_with_next(frames):
        if next_frame and next_frame.pts is not None:
            end_ms = 1000 * convert_to_seconds(next_frame.pts, next_frame, stream)
        else:
            start_ms = elapsed
            if frame.pts is not None:
                start_ms = 1000 * convert_to_seconds(frame.pts, frame, stream)
            stated_duration = 1000 * (frame.duration or 0) * frame.time_base
            end_ms = start_ms + float(stated_duration or default_duration)
        yield frame, max(end_ms - elapsed, 0)
        elapsed = max(end_ms, elapsed)


def _decode_frames(stream: Any, start: float, end: float | None) -> Iterator[Any]:
    """Yield the frames from a key frame at or before `start` seconds, in presentation order."""
    color_tags = ColorTags(stream)
    margins = read_margins(stream)
    decoder = _create_decoder(stream)
    # AVI and raw bitstreams have only a DTS. Frames are shown at those times, in another order.
    is_raw = has_format_flag(stream, av.format.Flags.no_timestamps)
    has_only_decoding_times = is_raw or get_demuxer_name(stream) == "avi"
    decoding_times: deque[int] = deque()

    def decode_packet(packet: Any) -> Iterator[Any]:
        for frame in decoder.decode(packet):
            frame.time_base = stream.time_base
            if decoding_times:
                frame.pts = decoding_times.popleft()
            color_tags.tag_frame(frame)
            # Cropping comes first, because deinterlacing and scaling mix adjacent pixels.
            yield crop_frame(frame, margins)

    for packet in demux_packets(stream, start):
        if is_past_end(packet, stream, end):
            break
        if has_only_decoding_times:
            decoding_times.append(packet.dts)
        yield from decode_packet(packet)
    yield from decode_packet(None)


def _create_decoder(stream: Any) -> Any:
    """Return a multithreaded decoder for the stream, which reads its alpha if it has any."""
    decoder = stream.codec_context
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in ALPHA_DECODERS:
        decoder = av.CodecContext.create(ALPHA_DECODERS[decoder.name], "r")
    decoder.thread_type = "AUTO"
    return decoder


class ColorTags:
    """The container's colour tags. Read them before decoding, which overwrites them."""

    def __init__(self, stream: Any) -> None:
        context = stream.codec_context
        self._overrides_bitstream = context.name in CONTAINER_TAGGED_CODECS
        self._codes = {
            name: getattr(context, name)
            for name, unspecified in UNSPECIFIED_CODES.items()
            if getattr(context, name) != unspecified
        }

    def tag_frame(self, frame: Any) -> None:
        """Set the tags that the bitstream of a decoded `frame` does not determine."""
        for name, code in self._codes.items():
            if self._overrides_bitstream or getattr(frame, name) == UNSPECIFIED_CODES[name]:
                setattr(frame, name, code)


class CropMargins(NamedTuple):
    """The number of stored pixels to remove from each edge, before any rotation."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def compute_cropped_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the size that remains of a frame, or raise `BadFileError` if none does."""
        cropped_width = width - self.left - self.right
        cropped_height = height - self.top - self.bottom
        if any(self) and min(cropped_width, cropped_height) <= 0:
            raise BadFileError(
                f"the container's crop removes all of a {width} x {height} frame; "
                "remux the video without the crop"
            )
        return cropped_width, cropped_height


def read_margins(stream: Any) -> CropMargins:
    """Return the crop that the container specifies: MOV's `clap` or Matroska's `PixelCrop`."""
    side_data = stream.codec_context.coded_side_data.get("frame_cropping")
    return CropMargins(*struct.unpack("<4I", side_data)) if side_data else CropMargins()


def crop_frame(frame: Any, margins: CropMargins) -> Any:
    """Return PyAV's `frame` without the margins. It may be modified in place."""
    if not any(margins):
        return frame
    margins.compute_cropped_size(frame.width, frame.height)  # It raises for an empty result.
    if _is_chroma_misaligned(frame.format, margins):
        has_alpha = any(component.is_alpha for component in frame.format.components)
        pixel_format = "yuva444p16le" if has_alpha else "yuv444p16le"
        # Any other interpolation would blend the margins into the remaining pixels.
        frame = frame.reformat(format=pixel_format, interpolation="POINT")
    frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = margins
    frame.apply_cropping(unaligned=True)
    return frame


def _is_chroma_misaligned(pixel_format: Any, margins: CropMargins) -> bool:
    """Return whether the crop starts inside a subsampled chroma sample of `pixel_format`."""
    # Chroma sizes round up, so one more pixel adds no sample exactly if the last one is partial.
    left, top = margins.left, margins.top
    splits_column = pixel_format.chroma_width(left + 1) == pixel_format.chroma_width(left)
    splits_row = pixel_format.chroma_height(top + 1) == pixel_format.chroma_height(top)
    return bool((left and splits_column) or (top and splits_row))
