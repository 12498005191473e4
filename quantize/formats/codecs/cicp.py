"""The code points of ITU-T H.273 (CICP), with which video, HEIF and PNG identify a colour space."""

# This code means the same for primaries, transfer functions and matrices.
UNSPECIFIED = 2

BT709_PRIMARIES = 1  # sRGB has these too.
WIDE_GAMUT_PRIMARIES = (9, 11, 12)  # BT.2020, DCI-P3 and Display P3

BT709_TRANSFER = 1
BT601_TRANSFER = 6
SRGB_TRANSFER = 13
BT2020_TRANSFERS = (14, 15)  # 10-bit and 12-bit
PQ = 16
HLG = 18
HDR_TRANSFERS = (PQ, HLG)

IDENTITY_MATRIX = 0
FULL_RANGE = 1


def encode_png_chunk(primaries: int, transfer: int) -> bytes:
    """Return the data of PNG's cICP chunk for pixels that are already full-range RGB."""
    return bytes([primaries, transfer, IDENTITY_MATRIX, FULL_RANGE])
