"""Read and write single-page TIFF through Pillow.

A TIFF palette has no alpha, so an image with any transparency is written as RGBA.
"""

import contextlib
import io
from typing import Any, BinaryIO

from PIL import Image, TiffImagePlugin

from ...errors import BadFileError
from ...image.indexed import IndexedFrames, IndexedImage
from ...image.metadata import MetadataItem
from ..catalog import EncoderSettings
from ..exif import ORIENTATION_TAG
from ..header import Header, NotAnImageError, make_unsupported_error
from .pillow import build_header, save_to_bytes, to_pillow
from .pillow_conversion import BITS_PER_SAMPLE, PHOTOMETRIC, SAMPLES_PER_PIXEL
from .pillow_errors import guard_decoding
from .tiff_layout import TiffDirectory

# Tags.
NEW_SUBFILE_TYPE = 254
PLANAR_CONFIGURATION = 284
SAMPLE_FORMAT = 339
XMP = 700
DNG_VERSION = 50706
# The tags that are needed to read and show the pixels.
IMAGE_TAGS = {
    *range(254, 267),  # NewSubfileType to FillOrder
    273,  # StripOffsets
    ORIENTATION_TAG,
    *range(277, 285),  # SamplesPerPixel to PlanarConfiguration
    296,  # ResolutionUnit
    297,  # PageNumber
    *range(317, 326),  # Predictor to TileByteCounts
    332,  # InkSet
    338,  # ExtraSamples
    SAMPLE_FORMAT,
    347,  # JPEGTables
    *range(529, 533),  # YCbCrCoefficients to ReferenceBlackWhite
    34675,  # ICCProfile
}
# The tags of plain text, which can be copied to another TIFF.
TEXT_TAGS = {
    269,  # DocumentName
    270,  # ImageDescription
    271,  # Make
    272,  # Model
    285,  # PageName
    305,  # Software
    306,  # DateTime
    315,  # Artist
    316,  # HostComputer
    33432,  # Copyright
}

THUMBNAIL_FLAG = 1  # A bit of NEW_SUBFILE_TYPE.
SEPARATE_PLANES = 2  # A value of PLANAR_CONFIGURATION.
FLOAT_SAMPLES = 3  # A value of SAMPLE_FORMAT.
# The colour model to name in an error message, by the value of PHOTOMETRIC.
COLOR_MODELS = {0: "grey", 1: "grey", 2: "RGB", 3: "indexed", 5: "CMYK", 6: "YCbCr", 8: "Lab"}
# Maximum number of alignment bytes that writers add at the end of a file.
MAX_PADDING = 3
# Approximate uncompressed size of each strip that is written.
STRIP_BYTES = 2**20


def read_header(file: BinaryIO, max_pixels: int) -> Header:
    """Return the header of a TIFF file, which must have exactly one page."""
    with guard_decoding("TIFF", lambda: _reject_unknown_samples(file)):
        image = Image.open(file, formats=["TIFF"])
    with guard_decoding("TIFF"):
        tags = dict(image.tag_v2)  # type: ignore[attr-defined]
        _reject_misread_samples(image, tags)
        _require_single_page(image, tags)
        extras = _read_extras(image, tags)
        if TiffDirectory(file).compute_data_end() + MAX_PADDING < file.seek(0, io.SEEK_END):
            extras.append(MetadataItem("data after its end"))
    return build_header(image, max_pixels, file).add_extras(extras)


def strip_metadata(data: bytes) -> bytes:
    """Return the file with only its pixels and the tags that are needed to show them."""
    return TiffDirectory(io.BytesIO(data)).filter_tags(IMAGE_TAGS)


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return the first frame as a TIFF file that is compressed with deflate."""
    palette, indices = indexed.first_frame
    image = to_pillow(IndexedImage(palette.pad_entries(256), indices), indexed.metadata)
    if not palette.is_opaque:
        image = image.convert("RGBA")
    tags = {
        int.from_bytes(data[:2]): data[2:] for data in indexed.metadata.get_extra_data("TIFF text")
    }
    for data in indexed.metadata.get_extra_data("XMP"):
        tags[XMP] = data
    return save_to_bytes(
        image, "TIFF", compression="tiff_adobe_deflate", strip_size=STRIP_BYTES, tiffinfo=tags
    )


def _reject_unknown_samples(file: BinaryIO) -> None:
    """Raise an error that names the file's sample format, if its tags can be read.

    If Pillow fails on a file with valid tags, the cause is an unsupported sample format.
    """
    description = None
    with contextlib.suppress(Exception):
        description = _describe_samples(file)
    if description:
        raise make_unsupported_error("TIFF", description)


def _describe_samples(file: BinaryIO) -> str:
    """Return a description such as "32-bit float RGB in 3 channels"."""
    file.seek(0)
    header = file.read(16)
    is_bigtiff = b"+" in header[:4]
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if is_bigtiff else header[:8])
    file.seek(tags.next or 0)
    tags.load(file)
    model = COLOR_MODELS.get(tags[PHOTOMETRIC], "raw")
    if FLOAT_SAMPLES in tags.get(SAMPLE_FORMAT, ()):
        model = f"float {model}"
    layout = "planes" if tags.get(PLANAR_CONFIGURATION) == SEPARATE_PLANES else "channels"
    return f"{tags[BITS_PER_SAMPLE][0]}-bit {model} in {tags.get(SAMPLES_PER_PIXEL, 1)} {layout}"


def _reject_misread_samples(image: Image.Image, tags: dict[int, Any]) -> None:
    """Raise `BadFileError` for the sample formats that Pillow opens, but would misread."""
    has_high_bit_depth = max(tags.get(BITS_PER_SAMPLE, [1])) > 8
    has_planes = tags.get(PLANAR_CONFIGURATION) == SEPARATE_PLANES and len(image.getbands()) > 1
    if has_high_bit_depth and has_planes:
        raise make_unsupported_error("TIFF", "16-bit colour in separate planes")
    if image.mode == "I":
        raise make_unsupported_error("TIFF", "signed or 32-bit integer data")


def _require_single_page(image: Any, tags: dict[int, Any]) -> None:
    """Raise `BadFileError` unless the first IFD is a full image and all others are thumbnails."""
    pages = []
    for index in range(image.n_frames):
        image.seek(index)
        is_thumbnail = image.tag_v2.get(NEW_SUBFILE_TYPE, 0) & THUMBNAIL_FLAG
        if not is_thumbnail:
            pages.append(index)
    image.seek(0)
    if len(pages) > 1:
        raise BadFileError(f"this TIFF has {len(pages)} pages; split it into one file for each")
    if pages != [0] or DNG_VERSION in tags:
        raise NotAnImageError(
            "a raw file, or a TIFF that starts with a preview; export the image as a PNG"
        )


def _read_extras(image: Any, tags: dict[int, Any]) -> list[MetadataItem]:
    """Return the file's non-image data, except XMP, which Pillow reports.

    The data of a "TIFF text" extra is its two-byte tag followed by the text.
    """
    extras = [MetadataItem("thumbnail")] if image.n_frames > 1 else []
    for tag in sorted(tags.keys() - IMAGE_TAGS - {XMP}):
        if tag in TEXT_TAGS and isinstance(tags[tag], str):
            extras.append(MetadataItem("TIFF text", tag.to_bytes(2) + tags[tag].encode("latin-1")))
        else:
            extras.append(MetadataItem(f"TIFF tag {tag}"))
    return extras
