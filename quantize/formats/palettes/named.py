"""The built-in palettes."""

import itertools

_WEB_SAFE_LEVELS = ("00", "33", "66", "99", "cc", "ff")

# Space-separated hex codes by palette name.
NAMED_PALETTES = {
    "bw": "000 fff",
    "gray4": "000 555 aaa fff",
    "gray16": " ".join(digit * 3 for digit in "0123456789abcdef"),
    "web-safe": " ".join("".join(rgb) for rgb in itertools.product(_WEB_SAFE_LEVELS, repeat=3)),
    "gameboy": "9bbc0f 8bac0f 306230 0f380f",  # The console displays index 0 as its lightest.
    "pico-8": (
        "000000 1d2b53 7e2553 008751 ab5236 5f574f c2c3c7 fff1e8 "
        "ff004d ffa300 ffec27 00e436 29adff 83769c ff77a8 ffccaa"
    ),
    "epaper-bwr": "000 fff f00",
    "epaper-bwy": "000 fff ff0",
    "epaper-bwyr": "000 fff ff0 f00",
    "epaper-6": "000 fff ff0 f00 00f 0f0",
    "epaper-7": "000 fff 0f0 00f f00 ff0 ff8000",
}
# The codes that six-colour e-paper panels expect for the entries of "epaper-6". They skip 4.
SPECTRA_CODES = (0, 1, 2, 3, 5, 6)


def get_named_palette(name: str) -> str | None:
    """Return the hex codes of the built-in palette `name`, or None if there is none.

    The lookup ignores case, punctuation and spaces, and treats "grey" as "gray".
    """
    normalized_name = "".join(filter(str.isalnum, name.lower())).replace("grey", "gray")
    for known_name, codes in NAMED_PALETTES.items():
        if known_name.replace("-", "") == normalized_name:
            return codes
    return None
