"""Reject combinations of options that are valid individually."""

import reprlib

from ..errors import BadValueError
from .checks import parse_int
from .choices import MAX_COLORS
from .groups import EditOptions, Options, OutputOptions, PaletteOptions, TileOptions

# Slightly below the maximum duration of a GIF frame.
MAX_HOLD_SECONDS = 600


def check_conflicts(options: Options) -> None:
    """Raise `BadValueError` for the first conflict between the options, if there is one."""
    palette = options.palette
    target = options.target
    if palette.user_colors:
        _check_given_palette(options)
        _reject_combination("palette", bits=palette.bits)
        _reject_combination("palette", quality=target.quality, max_size=target.max_size)
    if options.dither.gamut and not palette.user_colors:
        raise BadValueError(f"gamut={options.dither.gamut!r} requires a given palette; add palette")
    _check_matching(options)
    timing = options.timing
    if timing.end is not None and timing.end <= (timing.start or 0):
        raise BadValueError(f"end={timing.end:g} must be later than start={timing.start or 0:g}")
    if timing.hold > MAX_HOLD_SECONDS:
        raise BadValueError(f"hold must be at most {MAX_HOLD_SECONDS} seconds, not {timing.hold:g}")
    _check_edits(options.edits, options.max_pixels)
    _check_output(options.output, palette)
    _check_palette(palette, has_tiles=bool(options.tiles.size))
    _check_tiles(options)


def _reject_combination(subject: str, **values: object) -> None:
    """Raise `BadValueError` for the first of `values` that is set. Zero counts as set."""
    for name, value in values.items():
        if value not in (None, ()):
            conflict = f"{name}={reprlib.repr(value)}"
            raise BadValueError(f"{subject} cannot be combined with {conflict}; choose one")


def _check_given_palette(options: Options) -> None:
    palette = options.palette
    opaque_colors = [color for color in palette.user_colors if color[3] == 255]
    for color in palette.lock:
        if color not in opaque_colors:
            raise BadValueError(
                f"lock has #{bytes(color[:3]).hex()}, which is not an opaque colour of palette; "
                "lock only colours that palette lists"
            )
    output = options.output
    if options.tiles.size:
        _reject_combination("tiles", output_palette=output.palette, codes=output.codes)
    if not palette.needs_selection:
        return
    subject = f"selecting k={palette.k} of {len(palette.user_colors)} colours"
    _reject_combination(subject, output_palette=output.palette, codes=output.codes)
    if not opaque_colors or any(0 < color[3] < 255 for color in palette.user_colors):
        raise BadValueError(f"{subject} needs opaque colours; remove the alpha from palette")


def _check_matching(options: Options) -> None:
    """Check `color_distance` and `min_region`, which apply to plain nearest-entry mapping."""
    distance = options.dither.distance
    if distance and not options.palette.user_colors:
        raise BadValueError(f"color_distance={distance!r} requires a given palette; add palette")
    if options.min_region:
        target = options.target
        _reject_combination("min_region", quality=target.quality, max_size=target.max_size)
        visual_tune = options.tune if options.is_visual else None
        _reject_combination("min_region", tune=visual_tune, tiles=options.tiles.size)


def _check_edits(edits: EditOptions, max_pixels: int) -> None:
    if edits.fit:
        _reject_combination(f"fit={edits.fit}", fill=edits.fill, pad=edits.pad)
    if edits.fill:
        _reject_combination(f"fill={edits.fill}", pad=edits.pad)
    width, height = edits.fill or edits.pad or (0, 0)
    if width * height > max_pixels:
        raise BadValueError(
            f"{width:,} x {height:,} is over the limit of {max_pixels:,} pixels; raise --max-pixels"
        )
    if edits.rotate == "auto" and not edits.target_size:
        raise BadValueError("rotate='auto' needs a size to match; add fit, fill or pad")


def _check_output(output: OutputOptions, palette: PaletteOptions) -> None:
    entry_count = len(palette.user_colors)
    if output.palette and len(output.palette) != entry_count:
        raise BadValueError(
            f"output_palette has {len(output.palette)} colours, but palette has {entry_count}; "
            "pass the same number of colours in both"
        )
    if not output.codes:
        return
    if palette.transparent_index == entry_count:  # It is added after the given colours.
        entry_count += 1
    if len(output.codes) != entry_count:
        raise BadValueError(
            f"{len(output.codes)} codes need a given palette of as many colours, not {entry_count}"
        )
    if len(set(output.codes)) < len(output.codes):
        raise BadValueError(f"codes={output.codes} has the same code twice; use distinct codes")


def _check_palette(palette: PaletteOptions, has_tiles: bool) -> None:
    k = palette.k
    color_count = len(palette.user_colors)
    index = palette.transparent_index
    reserved_count = len(palette.lock) + (0 if index is None else 1)
    if reserved_count > k:
        raise BadValueError(f"{reserved_count} reserved colours do not fit in k={k}; raise k")
    if index is None:
        return
    is_whole_palette = palette.user_colors and not palette.needs_selection and not has_tiles
    entry_count = min(color_count + 1, MAX_COLORS) if is_whole_palette else k
    parse_int("transparent_index", index, 0, entry_count - 1)
    if k == 1:
        raise BadValueError(f"transparent_index={index} leaves no colour at k=1; raise k")


def _check_tiles(options: Options) -> None:
    tiles = options.tiles
    if not tiles.size:
        if tiles != TileOptions():
            raise BadValueError(
                f"palettes={tiles.palettes}, max_tiles={tiles.max_tiles} and flips={tiles.flips} "
                "need tiles, such as --tiles 8x8"
            )
        return
    _reject_combination("tiles", quality=options.target.quality, max_size=options.target.max_size)
    visual_tune = options.tune if options.is_visual else None
    _reject_combination("tiles", tune=visual_tune)
    k = options.palette.k
    if tiles.palettes * k > MAX_COLORS:
        raise BadValueError(f"palettes={tiles.palettes} × k={k} is more than {MAX_COLORS}; lower k")
