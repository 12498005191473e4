"""Open the main video stream of a file, and demux its packets on one continuous timeline."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO

import av

from ....errors import BadFileError
from ....image.source import DEFAULT_FRAME_MILLISECONDS
from ...catalog import CONTAINER_SIGNATURES, SIGNATURE_BYTES

# These demuxers open other files or URLs.
PLAYLIST_DEMUXERS = {
    "avisynth", "concat", "dash", "hls", "imf", "sdp", "vapoursynth", "vobsub",
    "webm_dash_manifest",
}  # fmt: skip
# These present text or an image as a video stream, as do all whose names end in "_pipe".
TEXT_DEMUXERS = {"adf", "bin", "idf", "tty", "xbin"}
IMAGE_DEMUXERS = {
    "alias_pix", "apng", "astc", "brender_pix", "fits", "frm", "gif", "ico", "iff", "image2",
    "image2pipe", "jpeg_mpf", "jpegxl_anim", "ktx", "mjpeg", "mjpeg_2000", "msp", "txd",
    "webp_anim",
}  # fmt: skip
ALLOWED_DEMUXERS = sorted(
    name
    for name in av.formats_available - PLAYLIST_DEMUXERS - TEXT_DEMUXERS - IMAGE_DEMUXERS
    if not name.endswith("_pipe")
)
# Without protocols, even an allowed demuxer cannot follow a reference.
CONTAINER_OPTIONS = {"format_whitelist": ",".join(ALLOWED_DEMUXERS), "protocol_whitelist": "none"}
# FFmpeg warns of a possible misdetection up to this probe score (AVPROBE_SCORE_RETRY).
MAX_UNRELIABLE_PROBE_SCORE = 25

# These demuxers seek reliably to a key frame. Others are read from the start of the file, because
# they may have no index, and their timestamps need not be unique.
SEEKABLE_DEMUXERS = ("mov", "matroska", "avi", "yuv4mpegpipe", "mxf")
# A larger step is a discontinuity, if the container allows any. The thresholds are FFmpeg's.
MAX_FORWARD_STEP_SECONDS = 10
MAX_BACKWARD_STEP_SECONDS = 0.1


def is_video_file(file: BinaryIO) -> bool:
    """Return whether FFmpeg reliably detects a container with a video stream in `file`."""
    try:
        with _open_container(file) as container:
            is_reliable = container.probe_score > MAX_UNRELIABLE_PROBE_SCORE
            return is_reliable and _find_video_stream(container) is not None
    except av.FFmpegError:
        return False


@contextlib.contextmanager
def open_stream(file: BinaryIO) -> Iterator[Any]:
    """Yield PyAV's main video stream, from the start of the file."""
    with _open_container(file) as container:
        stream = _find_video_stream(container)
        if stream is None or not stream.codec_context:
            raise BadFileError(
                "it has no video stream that can be decoded; use an image or a video"
            )
        yield stream


def _open_container(file: BinaryIO) -> Any:
    """Return PyAV's container for `file`, which the caller must close."""
    file.seek(0)
    first_bytes = file.read(SIGNATURE_BYTES)
    file.seek(0)
    # FFmpeg's probe misdetects a very short MPEG-TS file, so a known signature takes precedence.
    matches = (
        name for name, start in CONTAINER_SIGNATURES.items() if re.match(start, first_bytes, re.S)
    )
    demuxer = next(matches, None)
    # PyAV passes a file's name to FFmpeg, which would then choose a demuxer by its suffix.
    unnamed_file: Any = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
    return av.open(unnamed_file, "r", demuxer, container_options=CONTAINER_OPTIONS)


def _find_video_stream(container: Any) -> Any:
    """Return the main video stream, or None if there is none other than cover art."""
    stream = container.streams.best("video")
    if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
        return None
    return stream


def get_demuxer_name(stream: Any) -> str:
    """Return the first of the comma-separated names of the stream's demuxer."""
    return str(stream.container.format.name).partition(",")[0]


def has_format_flag(stream: Any, flag: av.format.Flags) -> bool:
    """Return whether the stream's demuxer has `flag`."""
    return bool(stream.container.format.flags & flag.value)


def get_start_seconds(stream: Any) -> Any:
    """Return the time of the video's first frame on the container's clock, as a fraction."""
    return (stream.start_time or 0) * stream.time_base


def get_default_frame_seconds(stream: Any) -> float:
    """Return the duration of a frame that specifies none."""
    rate = stream.average_rate
    return float(1 / rate) if rate else DEFAULT_FRAME_MILLISECONDS / 1000


def convert_to_seconds(ticks: int, packet_or_frame: Any, stream: Any) -> float:
    """Return the timestamp `ticks` of `packet_or_frame` in seconds from the video's start."""
    return float(ticks * packet_or_frame.time_base - get_start_seconds(stream))


def get_timestamp(packet: Any) -> Any:
    """Return the packet's PTS, or else its DTS, or None if it has neither."""
    return packet.dts if packet.pts is None else packet.pts


def is_past_end(packet: Any, stream: Any, end: float | None) -> bool:
    """Return whether no frame up to `end` seconds can depend on this packet of the video."""
    if end is None or packet.dts is None:
        return False
    return convert_to_seconds(packet.dts, packet, stream) > end


def demux_packets(stream: Any, start: float) -> Iterator[Any]:
    """Return the packets of a newly opened stream, from a key frame at or before `start` s."""
    can_seek = get_demuxer_name(stream) in SEEKABLE_DEMUXERS
    if can_seek and start > 0:
        ticks = (stream.start_time or 0) + int(start / stream.time_base)
        stream.container.seek(ticks, stream=stream)
    packets = _correct_durations(stream.container.demux(stream), stream)
    if has_format_flag(stream, av.format.Flags.no_timestamps):
        packets = _generate_timestamps(packets, stream)
    elif has_format_flag(stream, av.format.Flags.ts_discont):
        packets = _remove_discontinuities(packets, stream)
    return packets if can_seek else _skip_to_key_frame(packets, stream, start)


def _correct_durations(packets: Iterator[Any], stream: Any) -> Iterator[Any]:
    """Yield the packets that have data, each with a duration."""
    default_duration = round(get_default_frame_seconds(stream) / stream.time_base)
    # MOV's durations are DTS differences, so reordering can move a pause to the last frame.
    has_exact_end = get_demuxer_name(stream) == "mov" and stream.duration
    end_ticks = (stream.start_time or 0) + stream.duration if has_exact_end else None
    previous = None
    for packet in packets:
        if not packet.size:  # It repeats the previous frame, and would flush the decoder.
            if previous is not None:
                previous.duration += packet.duration or 0
            continue
        if previous is not None:
            yield previous
        packet.duration = packet.duration or default_duration
        if end_ticks is not None and packet.pts is not None and packet.pts < end_ticks:
            packet.duration = min(packet.duration, end_ticks - packet.pts)
        previous = packet
    if previous is not None:
        yield previous


def _generate_timestamps(packets: Iterator[Any], stream: Any) -> Iterator[Any]:
    """Yield the packets of a raw bitstream with consecutive DTS values and no PTS."""
    dts = stream.start_time or 0
    for packet in packets:
        packet.pts = None
        packet.dts = dts
        dts += packet.duration
        yield packet


def _remove_discontinuities(packets: Iterator[Any], stream: Any) -> Iterator[Any]:
    """Yield the packets, each with a DTS, shifted so that no timestamp jumps."""
    max_forward_step = MAX_FORWARD_STEP_SECONDS / stream.time_base
    max_backward_step = MAX_BACKWARD_STEP_SECONDS / stream.time_base
    offset = 0
    previous_dts = None
    expected_dts = stream.start_time or 0
    presentation_end = expected_dts
    for packet in packets:
        if previous_dts is None and stream.start_time is None:
            offset = -(get_timestamp(packet) or 0)
        if packet.dts is None:
            packet.dts = expected_dts - offset
        if packet.pts is not None and abs(packet.pts - packet.dts) > max_forward_step:
            # Reordering puts a jump into the PTS some packets before it reaches the DTS.
            packet.pts = None
        if previous_dts is not None:
            jumps_forward = packet.dts + offset > expected_dts + max_forward_step
            jumps_backward = packet.dts + offset < previous_dts - max_backward_step
            if jumps_forward or jumps_backward:
                offset = expected_dts - packet.dts
                if packet.is_keyframe and packet.pts is not None:
                    # A segment with less reordering delay must not overlap the previous one.
                    offset = max(offset, presentation_end - packet.pts)
        packet.dts += offset
        if packet.pts is not None:
            packet.pts += offset
            presentation_end = max(presentation_end, packet.pts + packet.duration)
        previous_dts = packet.dts
        expected_dts = packet.dts + packet.duration
        yield packet


def _skip_to_key_frame(packets: Iterator[Any], stream: Any, start: float) -> Iterator[Any]:
    """Return the packets from the last key frame at or before `start` seconds."""
    since_key_frame: list[Any] = []
    for packet in packets:
        ticks = get_timestamp(packet)
        is_after_start = ticks is None or convert_to_seconds(ticks, packet, stream) > start
        if packet.is_keyframe and not is_after_start:
            since_key_frame.clear()
        since_key_frame.append(packet)
        if is_after_start:
            break
    return itertools.chain(since_key_frame, packets)
