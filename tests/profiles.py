"""Minimal ICC profiles."""

import struct

import numpy as np

D50 = (0.9642, 1.0, 0.8249)


def pack_fixed_point(*values):
    """Return the values as ICC s15Fixed16 numbers."""
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def build_icc_profile(device_class, color_space, connection_space, tags):
    """Return an ICC 2.4 profile with a D50 white point and the given tags, by signature."""
    tags = {b"wtpt": b"XYZ \0\0\0\0" + pack_fixed_point(*D50), **tags}
    body_offset = 132 + 12 * len(tags)  # After the header, the tag count and the tag table.
    table = b""
    body = b""
    for signature, data in tags.items():
        table += signature + struct.pack(">2I", body_offset + len(body), len(data))
        padding = bytes(-len(data) % 4)
        body += data + padding
    size = body_offset + len(body)
    version = 0x2400000
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", size, version, device_class, color_space, connection_space, b"acsp"
    )
    header = (header + pack_fixed_point(*D50)).ljust(128, b"\0")
    return header + struct.pack(">I", len(tags)) + table + body


SRGB_CURVE = b"para\0\0\0\0\0\3\0\0" + pack_fixed_point(
    2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045
)
P3_PRIMARIES = {
    b"r": (0.5151, 0.2412, -0.0011),
    b"g": (0.2920, 0.6922, 0.0419),
    b"b": (0.1571, 0.0666, 0.7841),
}
DISPLAY_P3 = build_icc_profile(
    b"mntr",
    b"RGB ",
    b"XYZ ",
    {key + b"XYZ": b"XYZ \0\0\0\0" + pack_fixed_point(*xyz) for key, xyz in P3_PRIMARIES.items()}
    | {key + b"TRC": SRGB_CURVE for key in P3_PRIMARIES},
)
LINEAR_GREY = build_icc_profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": b"curv" + bytes(8)})

# A printer profile whose four inks are all grey. Its lookup table has one Lab colour per corner of
# the CMYK hypercube, whose lightness falls with the number of inks at that corner.
_CORNERS = b"".join(bytes([255 - 63 * corner.bit_count(), 128, 128]) for corner in range(16))
_LUT_HEADER = b"mft1\0\0\0\0\4\3\2\0" + pack_fixed_point(*np.eye(3).ravel())
_IDENTITY_CURVE = bytes(range(256))
_CMYK_TO_LAB = _LUT_HEADER + _IDENTITY_CURVE * 4 + _CORNERS + _IDENTITY_CURVE * 3
GREY_CMYK = build_icc_profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": _CMYK_TO_LAB})
