"""Format colours as hexadecimal text. This module is separate so that it needs no NumPy."""


def format_hex_codes(rgba: bytes) -> list[str]:
    """Return "#rrggbb" for each opaque 4-byte colour in `rgba`, and "#rrggbbaa" for the others."""
    codes = rgba.hex(" ", bytes_per_sep=4).split()
    return ["#" + code.removesuffix("ff") for code in codes]
