"""File formats, their suffixes, and the capabilities of each output format.

This module does not import NumPy, so the command line can validate its arguments quickly.
"""

import os
from importlib import import_module
from typing import Any, NamedTuple

from ..errors import BadValueError


class EncoderSettings(NamedTuple):
    """The parameters that a codec's encoder receives in addition to the image.

    Attributes:
        effort: Compression effort: "estimate", "fast", "normal", "thorough" or "best".
        name: Image name, for formats that store one, such as a C header.
        is_grey: Whether the source was grey and opaque.
        is_visual: Whether the tune is visual, which favours file size over the conventional layout.
            PNG then also tries 8 bits per pixel for a small palette.
        codes: For raw formats, the device code of each palette entry. If empty, indices are stored.
        is_planar: For raw formats, whether each bit of a code is stored in a separate plane.
        jobs: Maximum thread count, or None for the default.
        min_color_count: For raw formats, the minimum palette size that the bit depth must cover.
        bits: Bit depth of each palette channel, if below 8.
        bit_depth: The bits for each index, or None for the fewest that hold the palette.
    """

    effort: str = "normal"
    name: str = "image"
    is_grey: bool = False
    is_visual: bool = False
    codes: tuple[int, ...] = ()
    is_planar: bool = False
    jobs: int | None = None
    min_color_count: int = 1
    bits: tuple[int, ...] | None = None
    bit_depth: int | None = None


class Format(NamedTuple):
    """An output format and its capabilities.

    Attributes:
        name: Format name, which is also the file suffix.
        module: Name of the codec module in `codecs`.
        alpha: Supported transparency: "full", "binary" or "none".
        has_animation: Whether it can store an animation.
        min_duration: Shortest frame delay that it can store and browsers honour, in milliseconds.
        tick_duration: Resolution of frame delays, in milliseconds.
        has_local_palettes: Whether each frame has a palette, and pixels are stored as LZW codes.
        has_stable_palette_order: Whether a decoder gets the palette entries as they were encoded.
        has_icc_profile: Whether it can store an ICC profile.
        has_lz77: Whether its compression uses LZ77 matches, as deflate does.
        has_direct_color: Whether it can also store an image without a palette.
        has_row_filters: Whether its lossless coding predicts pixels with the filters of PNG.
        is_raw: Whether it is raw device data, in which no index is free for transparency.
        is_orientation_ignored: Whether browsers, unlike other viewers, ignore its EXIF orientation.
        bit_depths: The bits for each index that a user may choose.
        max_side: Maximum width or height, in pixels.
        extras: The kinds of `MetadataItem` metadata that it can store.
    """

    name: str
    module: str
    alpha: str
    has_animation: bool = False
    min_duration: int = 11
    tick_duration: int = 1
    has_local_palettes: bool = False
    has_stable_palette_order: bool = True
    has_icc_profile: bool = False
    has_lz77: bool = False
    has_direct_color: bool = False
    has_row_filters: bool = False
    is_raw: bool = False
    is_orientation_ignored: bool = False
    bit_depths: tuple[int, ...] = ()
    max_side: int = 2**31 - 1
    extras: tuple[str, ...] = ()


_PNG_EXTRAS = ("PNG chunks", "PNG background", "PNG histogram", "PNG precision")
# The output formats by name, in the order that messages list them.
FORMATS = {
    output_format.name: output_format
    for output_format in (
        Format(
            "png",
            module="png",
            alpha="full",
            has_animation=True,
            has_icc_profile=True,
            has_lz77=True,
            has_direct_color=True,
            has_row_filters=True,
            bit_depths=(1, 2, 4, 8),
            extras=("EXIF", "XMP", "comment", *_PNG_EXTRAS),
        ),
        Format(
            "gif",
            module="gif",
            alpha="binary",
            has_animation=True,
            min_duration=20,
            tick_duration=10,
            has_local_palettes=True,
            has_stable_palette_order=False,
            max_side=65535,
            extras=("comment", "GIF extensions"),
        ),
        Format(
            "webp",
            module="webp",
            alpha="full",
            has_animation=True,
            has_icc_profile=True,
            has_lz77=True,
            has_direct_color=True,
            has_stable_palette_order=False,
            is_orientation_ignored=True,
            max_side=16383,
            extras=("EXIF", "XMP", "WebP chunks"),
        ),
        Format("bmp", module="bmp", alpha="none", bit_depths=(1, 4, 8)),
        Format(
            "tiff",
            module="tiff",
            alpha="full",
            has_icc_profile=True,
            has_lz77=True,
            extras=("XMP", "TIFF text"),
        ),
        Format("qnt", module="qnt", alpha="full", max_side=2**28 - 1),
        Format("bin", module="raw", alpha="full", is_raw=True),
        Format("h", module="c_header", alpha="full", is_raw=True),
    )
}
# Default output formats for an image and for a video.
DEFAULT_FORMAT = FORMATS["png"]
VIDEO_FORMAT = FORMATS["gif"]
# Maps an alternative suffix to its format name.
FORMAT_ALIASES = {"tif": "tiff", "apng": "png", "jpg": "jpeg"}
# The `margin` for `has_hidden_detail`, for each format that can store colours under transparency.
# Lossy codecs leave noise up to a macroblock away from the visible pixels.
HIDDEN_DETAIL_MARGINS = {"png": 0, "tiff": 0, "bmp": 0, "qnt": 0, "webp": 2, "avif": 2, "heif": 2}
# Rejected as output formats, because lossy coding would undo the quantization.
LOSSY_FORMATS = ("jpeg", "avif", "heic", "heif", "jxl")
# Suffixes that a directory walk selects. A selected file that is unreadable counts as a failure.
IMAGE_SUFFIXES = {
    "png", "apng", "gif", "webp", "bmp", "tif", "tiff", "qnt", "jpg", "jpeg", "jpe", "jfif", "jif",
    "pjp", "pjpeg", "mpo", "avif", "avifs", "heic", "heif", "hif", "pbm", "pgm", "ppm", "pnm",
    "tga",
}  # fmt: skip
# A file with one of these suffixes may be an animation.
ANIMATION_SUFFIXES = ("gif", "webp", "png", "apng", "avif", "avifs")
# A MATLAB file may contain an image or arbitrary other data.
MATLAB_SUFFIX = "mat"
# A non-image file with one of these suffixes may be an input for `quantize cluster`.
TABLE_SUFFIXES = ("csv", "tsv", "xlsx", "npy", MATLAB_SUFFIX)
VIDEO_SUFFIXES = {
    "mp4", "m4v", "mov", "qt", "3gp", "3g2", "f4v", "webm", "mkv", "y4m", "avi", "divx", "ts",
    "mts", "m2t", "m2ts", "mpg", "mpeg", "m2v", "vob", "ogv", "wmv", "asf", "flv", "mxf", "dv",
    "nut", "ivf", "rm", "rmvb", "swf", "h264", "264", "h265", "265", "hevc",
}  # fmt: skip
# FFmpeg's name for each common video container, with a regular expression for a file's first bytes.
# A match is reported as a video even if FFmpeg cannot open it, and is never mistaken for TGA.
# FFmpeg detects the other containers.
CONTAINER_SIGNATURES = {
    "mov": rb"\0...(ftyp|moov|wide|free)|....mdat",
    "matroska": rb"\x1aE\xdf\xa3",
    "yuv4mpegpipe": rb"YUV4MPEG2",
    "avi": rb"RIFF....AVI ",
    # Packets of 188 bytes start with "G". Those of camcorders have four more bytes before that.
    "mpegts": rb"G.{187}G.{187}G|.{4}G.{191}G.{191}G",
    "mpeg": rb"\0\0\x01\xba",
}
# Length of the file prefix that contains the signature of every format.
SIGNATURE_BYTES = 400


def load_codec(module: str) -> Any:
    """Import `codecs.<module>` and return it. The import is lazy, as most codecs need Pillow."""
    return import_module(f"{__package__}.codecs.{module}")


def get_suffix(path: str) -> str:
    """Return the suffix of `path` in lower case and without its dot, or "" if it has none."""
    _, suffix = os.path.splitext(path)
    return suffix.removeprefix(".").lower()


def is_video(path: str) -> bool:
    """Return whether `path` has a video suffix."""
    return get_suffix(path) in VIDEO_SUFFIXES


def get_output_format(name: str) -> Format:
    """Return the output format for a name or a suffix, such as "png" or ".TIF".

    Raises:
        BadValueError: `name` is not an output format.
    """
    name = name.lower().lstrip(".")
    name = FORMAT_ALIASES.get(name, name)
    if name in FORMATS:
        return FORMATS[name]
    if name in LOSSY_FORMATS:
        cause = f"{name.upper()} has no palette, and its lossy coding would undo the quantizing"
    else:
        cause = f"{name!r} is not an output format"
    raise BadValueError(f"{cause}; use one of {', '.join(FORMATS)}")
