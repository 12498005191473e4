"""Find the end of a video from its packets, and detect truncation. No frame is decoded."""

import contextlib
import io
import math
import re
from typing import Any, BinaryIO

import av

from ....errors import BadFileError
from ...header import make_damaged_error
from .container import (
    convert_to_seconds,
    demux_packets,
    get_demuxer_name,
    get_start_seconds,
    get_timestamp,
    has_format_flag,
    is_past_end,
    open_stream,
)

# Length of the tail whose packets are read to find the actual end of a file.
TAIL_SECONDS = 2
# A file is truncated if its data ends earlier than its header declares by more than this.
END_TOLERANCE_SECONDS = 0.5
# At most this many bytes are probed at each end of an MPEG-TS file.
MAX_PROBE_BYTES = 2**21
# Matroska muxers store the duration of each track in a tag with this syntax.
DURATION_TAG = re.compile(r"(\d+):(\d+):(\d+(?:\.\d+)?)")


def find_end_time(file: BinaryIO, end: float | None) -> float:
    """Return the time in seconds at which the video stream ends, or `end` if that comes first.

    The header may declare more than the file contains, so the last packets before that time are
    read.

    Raises:
        BadFileError: The file is truncated before that time.
    """
    limit = math.inf if end is None else end
    with open_stream(file) as stream:
        if get_demuxer_name(stream) == "mpegts":
            _reject_stream_change(file)
        stream_end = _get_stated_stream_end(stream)
        stated_end = stream_end or _get_stated_container_end(stream)
        expected_end = min(stated_end, limit)
        # A broadcast has corrupt packets where reception failed. Elsewhere they are short reads.
        is_broadcast = has_format_flag(stream, av.format.Flags.ts_discont)
        data_end = 0.0
        for packet in demux_packets(stream, expected_end - TAIL_SECONDS):
            if is_past_end(packet, stream, end):
                return limit
            if packet.is_corrupt and not is_broadcast:
                raise _build_truncation_error(data_end, stated_end)
            data_end = max(data_end, _get_packet_end(packet, stream))
    required_end = expected_end - END_TOLERANCE_SECONDS
    # The duration of a container is that of its longest stream, which need not be the video.
    if data_end < required_end and (stream_end or not _has_packet_until(file, required_end)):
        raise _build_truncation_error(data_end, stated_end)
    return min(data_end, limit)


def _reject_stream_change(file: BinaryIO) -> None:
    """Raise `BadFileError` if the two ends of an MPEG-TS file have no video stream in common.

    Only one stream is decoded, so the other clips of such a joined file would be lost.
    """
    position = file.tell()
    file_size = file.seek(0, io.SEEK_END)
    probe_size = min(file_size // 8, MAX_PROBE_BYTES)
    stream_sets = []
    for start in (0, file_size - probe_size):
        file.seek(start)
        probe = io.BytesIO(file.read(probe_size))
        with contextlib.suppress(av.FFmpegError), av.open(probe, "r", "mpegts") as container:
            videos = [stream for stream in container.streams.video if stream.codec_context]
            stream_sets.append({(stream.id, stream.codec_context.name) for stream in videos})
    file.seek(position)
    if len(stream_sets) == 2 and all(stream_sets) and not set.intersection(*stream_sets):
        raise BadFileError(
            "it joins clips whose video streams have different IDs or codecs; "
            "join them with FFmpeg's concat filter"
        )


def _has_packet_until(file: BinaryIO, seconds: float) -> bool:
    """Return whether a packet of any stream lasts until `seconds`."""
    # A long subtitle is stored at its start time, so seeking to the tail would miss it.
    with open_stream(file) as stream:
        packets = stream.container.demux()
        return any(_get_packet_end(packet, stream) >= seconds for packet in packets)


def _get_packet_end(packet: Any, stream: Any) -> float:
    """Return the end of any packet in seconds from the video's start, or 0 if it is untimed."""
    ticks = get_timestamp(packet)
    if ticks is None:
        return 0
    return convert_to_seconds(ticks + (packet.duration or 0), packet, stream)


def _get_stated_stream_end(stream: Any) -> float:
    """Return the end of the video stream according to the header, or 0 if that has none."""
    match get_demuxer_name(stream):
        case "avi":  # FFmpeg shortens its duration to match the size of the file.
            return float(stream.frames * stream.time_base)
        case "mov":
            return float((stream.duration or 0) * stream.time_base)
        case "matroska" if tag := DURATION_TAG.fullmatch(stream.metadata.get("DURATION", "")):
            hours, minutes, seconds = map(float, tag.groups())
            tagged_end = 3600 * hours + 60 * minutes + seconds - float(get_start_seconds(stream))
            # A tool that trims the file may copy the tag unchanged.
            return min(tagged_end, _get_stated_container_end(stream))
    return 0


def _get_stated_container_end(stream: Any) -> float:
    """Return the end of the longest stream according to the header, or 0 if that has none."""
    container = stream.container
    # FFmpeg gives every ASF stream the file's duration, and adds the latest start time to it.
    is_estimated = (
        container.duration_estimation_method != "stream" or get_demuxer_name(stream) == "asf"
    )
    if is_estimated or has_format_flag(stream, av.format.Flags.ts_discont):
        return 0
    # Some durations count from zero and others from the first packet. This is the earlier end.
    return max(float((container.duration or 0) / av.time_base - get_start_seconds(stream)), 0)


def _build_truncation_error(data_end: float, stated_end: float) -> BadFileError:
    """Return the error for a video whose data stops at `data_end` seconds, before its end."""
    if not stated_end:
        position = f"at {data_end:.1f}"
    elif data_end:
        position = f"at {data_end:.1f} of its {stated_end:.1f}"
    else:
        position = f"before the end of its {stated_end:.1f}"
    return make_damaged_error(
        "video", f"it is truncated {position} seconds; an earlier --end reads what is there"
    )
