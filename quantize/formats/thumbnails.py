"""Remove thumbnails from metadata, since they would show the image before its edits."""

import io
import re

from PIL import ExifTags, Image, PngImagePlugin

from ..image.metadata import MetadataItem
from . import exif
from .codecs.png.chunks import CHUNK_HEADER, CRC_BYTES

JPEG_SIGNATURE = b"\xff\xd8\xff"
# Adobe's thumbnails and Google's copy of the original, as an element or as an attribute.
XMP_THUMBNAIL = re.compile(
    rb"<(xmp:Thumbnails|xap:Thumbnails|GImage:Data)\b.*?</\1>|\bGImage:Data=\"[^\"]*\"", re.DOTALL
)
XMP_KEYWORD = "XML:com.adobe.xmp"
# ImageMagick stores metadata as text: a line with its type, one with its size, and then hex digits.
RAW_PROFILE_PREFIX = "Raw profile type "
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")


def remove_thumbnails(extras: tuple[MetadataItem, ...]) -> tuple[MetadataItem, ...]:
    """Return `extras` without thumbnails. An unparsable extra that may contain one is dropped."""
    cleaned = map(_remove_thumbnail, extras)
    return tuple(extra for extra in cleaned if extra is not None)


def _remove_thumbnail(extra: MetadataItem) -> MetadataItem | None:
    """Return the extra without its thumbnail, or None if all of it must be dropped."""
    try:
        if extra.kind == "EXIF":
            return extra._replace(data=_remove_exif_thumbnail(extra.data))
        if extra.kind == "XMP":
            return extra._replace(data=XMP_THUMBNAIL.sub(b"", extra.data))
        if extra.kind == "PNG chunks" and (embedded := _unpack_text_chunk(extra)):
            cleaned = _remove_thumbnail(embedded)
            return extra if cleaned == embedded else cleaned
    except Exception:  # Pillow raises many exception types on malformed metadata.
        return None
    has_thumbnail = extra.kind == "Photoshop data" and JPEG_SIGNATURE in extra.data
    return None if has_thumbnail else extra


def _remove_exif_thumbnail(data: bytes) -> bytes:
    """Return an EXIF block without its second IFD, and without a maker note's preview."""
    tags = Image.Exif()
    tags.load(data)
    if not tags.get_ifd(ExifTags.IFD.IFD1) and JPEG_SIGNATURE not in data:
        return data
    for directory in (tags, tags.get_ifd(ExifTags.IFD.Exif)):
        for tag, value in list(directory.items()):
            if isinstance(value, bytes) and JPEG_SIGNATURE in value:
                del directory[tag]
    # Pillow writes only the first IFD and those that it points to.
    return tags.tobytes().removeprefix(exif.PREFIX)


def _unpack_text_chunk(extra: MetadataItem) -> MetadataItem | None:
    """Return the EXIF, XMP or Photoshop data in a PNG text chunk, or None for any other chunk."""
    length, kind = CHUNK_HEADER.unpack_from(extra.data)
    body = extra.data[CHUNK_HEADER.size : -CRC_BYTES]
    keyword = body.partition(b"\0")[0].decode("latin-1")
    if kind not in TEXT_CHUNKS or not keyword.startswith((XMP_KEYWORD, RAW_PROFILE_PREFIX)):
        return None
    stream = PngImagePlugin.PngStream(io.BytesIO(body))
    stream.call(kind, 0, length)
    text = stream.im_text[keyword]
    if keyword == XMP_KEYWORD:
        return extra._replace(kind="XMP", data=text.encode())
    _profile_type, _size, *digits = text.split()
    data = bytes.fromhex("".join(digits)).removeprefix(exif.PREFIX)
    if data.startswith((b"II*\0", b"MM\0*")):
        return extra._replace(kind="EXIF", data=data)
    return extra._replace(kind="XMP" if b"<x:xmpmeta" in data else "Photoshop data", data=data)
