"""`Palette`, the internal representation of every list of colours."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ..jit.signature import Array
from .hex_codes import format_hex_codes

# Two packed colours: (0, 0, 0, 0) and (0, 0, 0, 255).
TRANSPARENT_COLOR = 0
BLACK = -(1 << 24)
# Maximum difference between red, green and blue, in 8-bit levels, of a colour treated as grey.
MAX_GREY_SPREAD = 2


def round_to_bits(levels: Array, bits: tuple[int, ...]) -> Array:
    """Return `levels` (0 to 255) rounded to the nearest ones representable at depths `bits`."""
    max_codes = 2 ** np.array(bits) - 1
    codes = np.rint(levels * (max_codes / 255))
    return np.asarray(np.rint(codes * (255 / max_codes)))


class Palette(tuple[int, ...]):
    """An immutable sequence of packed colours.

    A packed colour, or word, is an int32 whose bytes are red, green, blue and alpha, from the low
    byte to the high. Opaque colours are therefore negative.
    """

    @classmethod
    def from_colors(cls, colors: Array | Iterable[Sequence[int]]) -> Palette:
        """Return the palette of the RGB or RGBA rows `colors`, with levels from 0 to 255."""
        rows = np.array(colors, np.uint8)
        if rows.ndim == 2 and rows.shape[1] == 3:
            alpha = np.full(len(rows), 255, np.uint8)
            rows = np.column_stack([rows, alpha])
        words = np.ascontiguousarray(rows).view(np.int32)
        return cls(words.ravel().tolist())

    @cached_property
    def words(self) -> Array:
        """The packed colours as (n,) int32, for kernel arguments."""
        return np.array(self, np.int32)

    @property
    def colors(self) -> Array:
        """The colours as (n, 4) uint8 RGBA. This is a view of `words`, so do not write to it."""
        return self.words.view(np.uint8).reshape(-1, 4)

    @property
    def is_opaque(self) -> bool:
        """Whether every entry has an alpha of 255."""
        alphas = self.words.tobytes()[3::4]
        return alphas.count(255) == len(alphas)

    @property
    def table(self) -> Array:
        """A copy of the colours as (n, 3) uint8, or as (n, 4) if an entry is not opaque."""
        channels = 3 if self.is_opaque else 4
        return self.colors[:, :channels].copy()

    @property
    def hex(self) -> list[str]:
        """The colours as "#rrggbb", and those that are not opaque as "#rrggbbaa"."""
        return format_hex_codes(self.words.tobytes())

    def merge_colors(self, others: Iterable[int] = ()) -> Palette:
        """Return these colours followed by the packed colours `others`, without duplicates."""
        return Palette(dict.fromkeys((*self, *others)))

    def select_entries(self, selector: Array | slice) -> Palette:
        """Return the entries that a boolean mask, an array of indices or a slice selects."""
        return Palette(self.words[selector].tolist())

    def round_colors(self, bits: tuple[int, ...] | None) -> Palette:
        """Return the distinct colours after rounding to the RGBA bit depths `bits`.

        None keeps all 8 bits. The result is scaled back to levels from 0 to 255.
        """
        if not bits:
            return self.merge_colors()
        rounded = round_to_bits(self.colors, bits)
        if len(set(bits[:3])) > 1:
            # At unequal depths, such as 5-6-5, rounding channels separately would tint the greys.
            is_grey = np.ptp(self.colors[:, :3], axis=1) <= MAX_GREY_SPREAD
            greys = self.colors[is_grey, :3]
            rounded[is_grey, :3] = _round_to_neutral(greys, rounded[is_grey, :3], bits)
        rounded[rounded[:, 3] == 0] = 0  # All transparent colours are merged.
        return Palette.from_colors(rounded).merge_colors()

    def pad_entries(self, entry_count: int) -> Palette:
        """Return the palette with its first entry repeated at the end, up to `entry_count` entries.

        Unlike black, such padding adds no colour when the file is later used as a palette.
        """
        padding = self[:1] * (entry_count - len(self))
        return Palette(self + padding)


def _round_to_neutral(greys: Array, rounded: Array, bits: tuple[int, ...]) -> Array:
    """Return the nearest neutral colour at depths `bits` for each of the (n, 3) `greys`.

    `rounded` is `greys` rounded per channel. Exactly representable colours are returned unchanged.
    """
    neutrals = _build_neutral_ramp(bits)
    green = greys[:, 1:2]
    distances = np.abs(green - neutrals.mean(axis=1))
    is_exact = (rounded == greys).all(axis=1, keepdims=True)
    return np.where(is_exact, rounded, neutrals[distances.argmin(axis=1)])


def _build_neutral_ramp(bits: tuple[int, ...]) -> Array:
    """Return (n, 3) near-grey colours, one for each level of the channel with the fewest `bits`."""
    max_codes = 2 ** np.array(bits[:3]) - 1
    ramp = np.linspace(0, 1, max_codes.min() + 1)
    codes = np.rint(ramp[:, None] * max_codes)
    return np.asarray(np.rint(codes * (255 / max_codes)))
