"""Format-independent image metadata."""

import struct
from dataclasses import dataclass, field, replace
from typing import NamedTuple

# The PNG chunks that define the colour space, with their data lengths in bytes.
COLOR_CHUNKS = {
    b"cICP": 4,
    b"sRGB": 1,
    b"gAMA": 4,
    b"cHRM": 32,
    b"cLLI": 8,
    b"cLLi": 8,
    b"mDCV": 24,
    b"mDCv": 24,
}
# The PNG chunks that hold the image offset, with their lengths. Both start with int32 x and y.
OFFSET_CHUNKS = {b"grAb": 8, b"oFFs": 9}
# Other PNG chunks that affect display, such as the stretch regions of a nine-patch.
LAYOUT_CHUNKS = (b"pHYs", b"sTER", b"alPh", b"npTc", b"npLb", b"npOl")

# The last byte of an oFFs chunk whose unit is the micrometre and not the pixel.
MICROMETRE_UNIT = b"\1"
# Exclusive bounds of a plausible density, in pixels per inch.
MIN_DPI = 1
MAX_DPI = 1e7
# The EXIF orientation that needs no rotation or mirroring. The others are 2 to 8.
UPRIGHT = 1


class MetadataItem(NamedTuple):
    """An item of metadata that is not needed to draw the image.

    Attributes:
        kind: Its name in messages, such as "EXIF". Each output format lists the kinds it can store.
        data: Its content, or empty if only its presence is recorded.
        is_trailing: Whether a PNG stored it after IDAT, where viewers ignore some chunks.
    """

    kind: str
    data: bytes = b""
    is_trailing: bool = False


@dataclass(frozen=True)
class Metadata:
    """The metadata of an image, in one form for all file formats.

    Attributes:
        icc: The ICC profile.
        chunks: PNG chunk data by type, for `COLOR_CHUNKS`, `OFFSET_CHUNKS` and `LAYOUT_CHUNKS`.
        dpi: The horizontal and vertical density, in pixels per inch.
        orientation: The EXIF orientation, from 1 to 8, that is still to be applied to the pixels.
        extras: The items that are not needed to draw the image.
        pixel_aspect: The pixel aspect ratio (width / height), if a GIF specifies it.
        unread_data: The name of any samples that were not decoded, such as "extra band".
        has_hidden_pixels: Whether the file holds pixels that viewers do not show, such as a crop.
    """

    icc: bytes | None = None
    chunks: dict[bytes, bytes] = field(default_factory=dict)
    dpi: tuple[float, float] | None = None
    orientation: int = UPRIGHT
    extras: tuple[MetadataItem, ...] = ()
    pixel_aspect: float | None = None
    unread_data: str | None = None
    has_hidden_pixels: bool = False

    @property
    def has_color_space(self) -> bool:
        """Whether a profile or a chunk defines the colour space."""
        return bool(self.icc or self.chunks.keys() & COLOR_CHUNKS.keys())

    def remove_color_space(self) -> Metadata:
        """Return the metadata without its profile and colour chunks, so that it implies sRGB."""
        chunks = {kind: data for kind, data in self.chunks.items() if kind not in COLOR_CHUNKS}
        return replace(self, icc=None, chunks=chunks)

    def apply_scale(self, factor: float) -> Metadata:
        """Return the metadata for the image scaled by `factor`.

        Density and offsets are scaled, to preserve the print size and the anchor point. The pixel
        aspect ratio is kept. Other layout chunks are dropped: stretch regions cannot be scaled.
        """
        unscaled_kinds = (*COLOR_CHUNKS, b"pHYs")
        chunks = {kind: data for kind, data in self.chunks.items() if kind in unscaled_kinds}
        for kind in OFFSET_CHUNKS:
            if data := self.chunks.get(kind):
                chunks[kind] = _scale_offset(data, factor)
        dpi = None
        if self.dpi:
            dpi = validate_dpi(self.dpi[0] * factor, self.dpi[1] * factor)
        return replace(self, chunks=chunks, dpi=dpi)

    def swap_axes(self) -> Metadata:
        """Return the metadata for the image with its rows and columns swapped."""
        chunks = dict(self.chunks)
        if aspect := chunks.get(b"pHYs"):
            chunks[b"pHYs"] = aspect[4:8] + aspect[:4] + aspect[8:]
        dpi = self.dpi and self.dpi[::-1]
        pixel_aspect = self.pixel_aspect and 1 / self.pixel_aspect
        return replace(self, chunks=chunks, dpi=dpi, pixel_aspect=pixel_aspect)

    def get_extra_data(self, kind: str) -> list[bytes]:
        """Return the data of every extra of type `kind`, in order."""
        return [extra.data for extra in self.extras if extra.kind == kind]


NO_METADATA = Metadata()


def validate_dpi(x_dpi: float, y_dpi: float) -> tuple[float, float] | None:
    """Return the two densities in pixels per inch, or None if viewers would ignore them."""
    if MIN_DPI < x_dpi < MAX_DPI and MIN_DPI < y_dpi < MAX_DPI:
        return x_dpi, y_dpi
    return None


def _scale_offset(data: bytes, factor: float) -> bytes:
    """Return the data of an offset chunk, with an offset in pixels multiplied by `factor`."""
    unit = data[8:]
    if unit == MICROMETRE_UNIT:
        return data  # The printed size does not change.
    x, y = struct.unpack_from(">2i", data)
    return struct.pack(">2i", round(x * factor), round(y * factor)) + unit
