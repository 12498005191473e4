"""Find installed fonts for the characters that matplotlib's default font lacks."""

import contextlib
import functools

from matplotlib import font_manager, rcParams

from ..jit.notices import send_notice_once

# The weights that count as a regular face, by number and by name.
REGULAR_WEIGHTS = (400, 500, "normal", "regular")
# The maximum number of missing characters that a warning lists.
MAX_LISTED_CHARACTERS = 8


def find_font_families(text: str) -> list[str]:
    """Return the font families to draw `text` with: the default ones, then any that it needs."""
    defaults = list(rcParams["font.family"])
    if text.isascii():
        return defaults
    missing = _find_missing_characters(defaults[0], frozenset(text) - {"\n"})
    if not missing:
        return defaults
    return defaults + _find_fallback_families(missing)


@functools.cache
def _find_fallback_families(characters: frozenset[str]) -> list[str]:
    """Return installed families that together cover `characters`, and warn of any missing."""
    families = []
    missing = characters
    for family in _list_installed_families():
        still_missing = _find_missing_characters(family, missing)
        if still_missing != missing:
            families.append(family)
        missing = still_missing
        if not missing:
            return families
    examples = "".join(sorted(missing)[:MAX_LISTED_CHARACTERS])
    send_notice_once(
        f"no installed font has {examples}, so the figure shows boxes; "
        "install one, such as Noto Sans for that script",
        warn=True,
    )
    return families


def _find_missing_characters(family: str, characters: frozenset[str]) -> frozenset[str]:
    """Return the subset of `characters` for which `family` has no glyph."""
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    font = font_manager.get_font(path)
    return frozenset(char for char in characters if not font.get_char_index(ord(char)))


def _list_installed_families() -> list[str]:
    """Return the names of the font families that have a regular face, the most suitable first."""
    _register_new_fonts()
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in REGULAR_WEIGHTS
    }
    # The Last Resort font has a box for every character, so it would hide the fonts after it.
    usable = [name for name in names if "lastresort" not in name.lower().replace(" ", "")]
    return sorted(usable, key=_rank_family)


def _register_new_fonts() -> None:
    """Register the fonts that were installed after matplotlib cached its font list."""
    manager = font_manager.fontManager
    known_paths = {font.fname for font in manager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known_paths):
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)


def _rank_family(family: str) -> tuple[bool, bool, bool, str]:
    """Return a sort key that prefers sans-serif, then proportional, then Simplified Chinese."""
    return "Sans" not in family, "Mono" in family, "SC" not in family, family
