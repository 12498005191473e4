"""Resolve what a given palette leaves open until the pixels are known."""

from ..image.palette import Palette
from ..image.source import Animation, StillImage
from ..mapping.ramps import is_ramp, should_match_lightness
from ..options import Options
from ..options.choices import LIGHTNESS
from ..palette.catalog import apply_selection
from ..palette.flat_areas import find_padding_color
from ..palette.histogram import ColorHistogram, build_unweighted_histogram
from .prepare import resolve_background


def is_histogram_needed(options: Options) -> bool:
    """Return whether the palette needs a selection, or may need to be matched by lightness."""
    palette = options.palette
    if palette.needs_selection:
        return not options.tiles.size  # Each tile palette makes its own selection.
    dither = options.dither
    if dither.distance or dither.is_named or options.is_visual or options.tiles.palettes > 1:
        return False
    return is_ramp(Palette.from_colors(palette.user_colors))


def resolve_given_palette(options: Options, histogram: ColorHistogram) -> Options:
    """Return `options` with the entries selected, or with the distance that suits their ramp."""
    if not is_histogram_needed(options):
        return options
    if options.palette.needs_selection:
        return apply_selection(options, histogram)
    ramp = Palette.from_colors(options.palette.user_colors)
    distance = LIGHTNESS if should_match_lightness(ramp, histogram) else "rgb"
    return options._replace(dither=options.dither._replace(distance=distance))


def resolve_for_source(options: Options, source: StillImage | Animation) -> Options:
    """Return the result of `resolve_given_palette` for all the frames of `source`."""
    if not is_histogram_needed(options):
        return options
    options = _lock_padding(options, source.first_frame)
    return resolve_given_palette(options, build_unweighted_histogram(source.iter_images()))


def _lock_padding(options: Options, image: StillImage) -> Options:
    """Return `options` with the entry of any padding locked, so that a selection keeps it flat."""
    palette = options.palette
    if not (options.edits.pad and palette.needs_selection) or len(palette.lock) + 2 > palette.k:
        return options
    color = resolve_background(options)
    if color[3] < 255 or find_padding_color(image, color) is None:
        return options
    return options._replace(palette=palette._replace(lock=(*palette.lock, color)))
