"""Print a digest of each of several results, for `emulate.py` to compare across platforms.

It runs in a directory that `emulate.py` has filled with `images/` and `photo.png`, and changes the
files there.
"""

import hashlib
import sys

import numpy as np

import quantize
from quantize import cli

PHOTO_SHAPE = (300, 451, 3)
OPTION_SETS = (
    {"k": 200},
    {"effort": "best"},
    {"k": 99, "tune": "visual"},
    {"dither": "atkinson"},
    {"palette": "pico-8", "dither": "blue-noise"},
)


def print_digest(name: object, pixels: np.ndarray) -> None:
    """Print a line with the word "digest", the name, and a hash of the pixels."""
    print("digest", name, hashlib.md5(pixels.tobytes()).hexdigest(), flush=True)


def check_files(photo: np.ndarray) -> None:
    """Write a still, a batch in place and an animation, and print the digests of their pixels."""
    assert cli.main(["images/bird_small.png", "-k", "16", "-o", "bird.png"]) == 0
    for flags in (["-j", "100"], ["--check"]):
        assert cli.main(["images", "--in-place", "--quality", "70", *flags]) == 0
    frames = [photo[:100, left : left + 150] for left in range(0, 20, 4)]
    quantize.quantize(frames, quality=70, format="gif").save("pan.gif")
    for name in ("bird.png", "pan.gif", "images/chelsea.png", "images/coffee.png"):
        print_digest(name, quantize.load_pixels(name))


def check_arrays(photo: np.ndarray) -> None:
    """Print the digest of each set of options' result, without alpha and with it."""
    translucent = np.dstack([photo, photo[::-1, :, 0]])
    for options in OPTION_SETS:
        for image in (photo, translucent):
            print_digest(options, quantize.quantize(image, **options).to_array())


def main() -> None:
    """Print all the digests, and then whether the compiler was imported."""
    sys.stdout.reconfigure(encoding="utf-8")  # As the command does for itself.
    photo = (quantize.load_pixels("photo.png") * 255).round().astype(np.uint8).reshape(PHOTO_SHAPE)
    check_files(photo)
    check_arrays(photo)
    print("compiler", "numba" in sys.modules)


if __name__ == "__main__":
    main()
