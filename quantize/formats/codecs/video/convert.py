"""Convert video frames to upright sRGB images with square pixels, at the requested size."""

import functools
from typing import Any, NamedTuple

import numpy as np
from av.video.reformatter import VideoReformatter

from ....image.geometry import check_crop
from ....image.source import StillImage
from ...color_chunks import SrgbConversion, build_conversion
from ...header import DecodeRequest, check_size, make_unsupported_error
from .. import cicp
from .changes import copy_rows, extend_rows, find_changed_yuv_rows
from .filters import build_filter_graph, build_orientation_filters, get_frame_layout

# Players assume BT.709 for untagged video if width >= MIN_HD_WIDTH or height > MAX_SD_HEIGHT.
MIN_HD_WIDTH = 1280
MAX_SD_HEIGHT = 576
# The flags of FFmpeg's scaler.
SWS_LANCZOS = 0x200
SWS_FULL_CHROMA_INTERPOLATION = 0x2000
SWS_ACCURATE_ROUNDING = 0x40000
SCALER_FLAGS = SWS_LANCZOS | SWS_FULL_CHROMA_INTERPOLATION | SWS_ACCURATE_ROUNDING
# FFmpeg's scaler expands video to 16 bits by a shift, so this level is white.
WHITE_LEVEL_16_BIT = 255 << 8
# The H.273 matrices that FFmpeg's scaler cannot convert, by their code.
UNSUPPORTED_MATRICES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}


class _FrameGeometry(NamedTuple):
    """The filter graph and the output size for frames of one layout."""

    layout: tuple[int, int, str]
    graph: Any  # rotates, flips and crops; None if none of these is needed
    width: int
    height: int


class FrameConverter:
    """Converts the frames of one video, whose size may change mid-stream."""

    def __init__(self, request: DecodeRequest, pixel_aspect: float, max_pixels: int) -> None:
        """Initialize for stored pixels with a width / height ratio of `pixel_aspect`."""
        self._request = request
        self._pixel_aspect = pixel_aspect
        self._max_pixels = max_pixels
        self._geometry: _FrameGeometry | None = None
        self._reformatter = VideoReformatter()  # It caches its scaler between frames.
        self._previous: tuple[Any, np.ndarray] | None = None  # the last frame, and its pixels

    def convert_frame(self, frame: Any) -> StillImage:
        """Return PyAV's `frame` as an sRGB image."""
        if name := UNSUPPORTED_MATRICES.get(frame.colorspace):
            variant = f"colour matrix {frame.colorspace} ({name})"
            raise make_unsupported_error("video", variant, "convert it to BT.709")
        if not self._geometry or self._geometry.layout != get_frame_layout(frame):
            self._geometry = self._compute_geometry(frame)
            self._previous = None
        _, graph, width, height = self._geometry
        is_hd = frame.width >= MIN_HD_WIDTH or frame.height > MAX_SD_HEIGHT
        matrix = "ITU709" if is_hd and frame.colorspace == cicp.UNSPECIFIED else None
        if graph:
            graph.push(frame)
            frame = graph.pull()
        if (frame.width, frame.height) != (width, height):
            return StillImage(self._convert_pixels(frame, width, height, matrix))
        pixels = self._convert_changed_rows(frame, matrix)
        self._previous = frame, pixels
        return StillImage(pixels)

    def _convert_changed_rows(self, frame: Any, matrix: str | None) -> np.ndarray:
        """Return the pixels of an unscaled frame, reusing those of the previous one."""
        height = frame.height
        rows = find_changed_yuv_rows(self._previous[0], frame) if self._previous else range(height)
        # The edges of a band are interpolated without their neighbours, so it needs a margin.
        band_rows = extend_rows(rows, height)
        if not self._previous or len(band_rows) == height:
            return self._convert_pixels(frame, frame.width, height, matrix)
        pixels = self._previous[1].copy()
        if rows:
            band = self._convert_pixels(
                copy_rows(frame, band_rows), frame.width, len(band_rows), matrix
            )
            pixels[rows.start : rows.stop] = band[rows.start - band_rows.start :][: len(rows)]
        return pixels

    def _convert_pixels(
        self, frame: Any, width: int, height: int, matrix: str | None
    ) -> np.ndarray:
        """Return `frame` as 8-bit sRGB of the given size. `matrix` overrides its YUV matrix."""
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        conversion = _get_conversion(frame.color_primaries, frame.color_trc)
        if conversion:  # It stretches parts of the range, where 8-bit input would show banding.
            pixel_format = "rgba64le" if has_alpha else "rgb48le"
        else:
            pixel_format = "rgba" if has_alpha else "rgb24"
        converted = self._reformatter.reformat(
            frame, width, height, pixel_format, matrix, interpolation=SCALER_FLAGS
        )
        pixels = np.ascontiguousarray(converted.to_ndarray())
        return _convert_to_srgb(pixels, conversion) if conversion else pixels

    def _compute_geometry(self, frame: Any) -> _FrameGeometry:
        filters, is_transposed = build_orientation_filters(frame)
        # The size of a stored pixel, in the square pixels of the upright image.
        stretch_x, stretch_y = (1, self._pixel_aspect) if is_transposed else (self._pixel_aspect, 1)
        width = stretch_x * (frame.height if is_transposed else frame.width)
        height = stretch_y * (frame.width if is_transposed else frame.height)
        crop = self._request.crop
        if crop:
            check_crop(crop, round(width), round(height))
            width, height, left, top = crop
            size = f"max({width}/{stretch_x},1):max({height}/{stretch_y},1)"
            filters.append(("crop", f"{size}:{left / stretch_x}:{top / stretch_y}:exact=1"))
        scale = min(self._request.get_scale(width, height), 1)
        scaled_width = max(round(width * scale), 1)
        scaled_height = max(round(height * scale), 1)
        check_size(scaled_width, scaled_height, 1, self._max_pixels)
        graph = build_filter_graph(frame, filters) if filters else None
        return _FrameGeometry(get_frame_layout(frame), graph, scaled_width, scaled_height)


@functools.cache
def _get_conversion(primaries: int, transfer: int) -> SrgbConversion | None:
    """Return the conversion from 16-bit RGB for HDR or a wide gamut, or None for other video."""
    is_hdr = transfer in cicp.HDR_TRANSFERS
    is_wide_gamut = primaries in cicp.WIDE_GAMUT_PRIMARIES
    if not is_hdr and not is_wide_gamut:
        return None
    signal = np.minimum(np.arange(2**16) / WHITE_LEVEL_16_BIT, 1)
    return build_conversion(
        primaries if is_wide_gamut else cicp.BT709_PRIMARIES,
        transfer if is_hdr else cicp.SRGB_TRANSFER,
        signal,
    )


def _convert_to_srgb(pixels: np.ndarray, conversion: SrgbConversion) -> np.ndarray:
    """Return 8-bit sRGB pixels for (H, W, 3 or 4) 16-bit pixels."""
    colors = conversion.convert_colors(pixels[..., :3])
    alpha = (pixels[..., 3:] >> 8).astype(np.uint8)
    return np.concatenate([colors, alpha], axis=2)
