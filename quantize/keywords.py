"""Build `Options` from a function's keywords or a command's flags, and load their palette files."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

from .errors import BadValueError
from .formats.palettes.named import NAMED_PALETTES, SPECTRA_CODES, get_named_palette
from .options import checks, choices
from .options.choices import MAX_COLORS, Color, ColorLike, PaletteLike
from .options.conflicts import check_conflicts
from .options.groups import Crop, Options, PaletteOptions

if TYPE_CHECKING:
    from .formats.palettes.text import NamedColors

type _Bits = int | str | Sequence[int]
type _Quality = float | tuple[float, float] | str
type _Size = tuple[int, int] | str
type _Rectangle = tuple[int, int, int, int] | str


class _Keyword(NamedTuple):
    """How one keyword is parsed, and which field of `Options` receives its value."""

    parse: Callable[[str, Any], Any]  # takes the keyword's name and its value
    group: str | None  # the field of `Options` that holds its group; None for the top level
    field: str | None = None  # its name within the group, if that is not the keyword


def _parse_color(name: str, value: Any) -> Color:
    """Return the colour for a hex code, a CSS name or a sequence of 8-bit levels."""
    from PIL.ImageColor import colormap

    if isinstance(value, str):
        named_colors = colormap | {"transparent": "#00000000"}
        value = named_colors.get(value.strip().lower(), value)
    try:
        (color,) = _parse_colors(name, [value])
    except ValueError as error:
        raise BadValueError(
            f"{name} must be a colour, such as ff00ff or white, not {value!r}"
        ) from error
    return color


def _parse_colors(name: str, value: Any) -> tuple[Color, ...]:
    """Return the colours of a palette file, a built-in name or a list."""
    colors = _parse_catalog(name, value)
    if len(colors) > MAX_COLORS:
        raise BadValueError(f"{name} must have 1 to {MAX_COLORS} colours, not {len(colors)}")
    return tuple(colors)


def _parse_catalog(name: str, value: Any) -> "NamedColors":  # noqa: UP037
    from .palette_files import load_palette

    return load_palette(value)


def _parse_bit_depth(name: str, value: Any) -> int:
    return int(checks.parse_choice(name, str(value), choices.BIT_DEPTHS))


def _parse_locked_colors(name: str, value: Any) -> tuple[Color, ...]:
    """Return the distinct colours. Unlike a palette, the list may be empty."""
    if isinstance(value, list | tuple) and not value:
        return ()
    return tuple(dict.fromkeys(_parse_colors(name, value)))


def _parse_rotation(name: str, value: Any) -> str:
    return checks.parse_choice(name, str(value), choices.ROTATIONS)


def _parse_bool(name: str, value: Any) -> bool:
    if isinstance(value, str):  # Even "no" would count as true.
        raise BadValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _bind_ints(low: int, high: int | None = None) -> Callable[[str, Any], int]:
    return partial(checks.parse_int, low=low, high=high)


def _bind_floats(low: float, high: float) -> Callable[[str, Any], float]:
    return partial(checks.parse_float, low=low, high=high)


def _parse_crop(name: str, value: Any) -> Crop:
    return Crop(*checks.parse_rectangle(name, value))


def _bind_choices(allowed: tuple[str, ...]) -> Callable[[str, Any], str]:
    return partial(checks.parse_choice, choices=allowed)


class ImageKeywords(TypedDict, total=False):
    """The keywords of `quantize` and `quantize_files`, each with its type and its parser.

    None selects an option's default. `quantize` documents their meaning.
    """

    effort: Annotated[str | None, _Keyword(_bind_choices(choices.EFFORTS), None)]
    tune: Annotated[str | None, _Keyword(_bind_choices(choices.TUNES), None)]
    quality: Annotated[_Quality | None, _Keyword(checks.parse_quality_range, "target")]
    max_size: Annotated[int | str | None, _Keyword(checks.parse_byte_count, "target")]
    requantize: Annotated[bool | None, _Keyword(_parse_bool, None)]
    dither: Annotated[str | None, _Keyword(_bind_choices(choices.DITHERS), "dither", "name")]
    dither_strength: Annotated[float | None, _Keyword(_bind_floats(0, 1), "dither", "strength")]
    dither_space: Annotated[
        str | None, _Keyword(_bind_choices(choices.DITHER_SPACES), "dither", "space")
    ]
    gamut: Annotated[str | None, _Keyword(_bind_choices(choices.GAMUTS), "dither")]
    crop: Annotated[_Rectangle | None, _Keyword(_parse_crop, "edits")]
    fit: Annotated[_Size | None, _Keyword(checks.parse_size, "edits")]
    fill: Annotated[_Size | None, _Keyword(checks.parse_size, "edits")]
    pad: Annotated[_Size | None, _Keyword(checks.parse_size, "edits")]
    rotate: Annotated[int | str | None, _Keyword(_parse_rotation, "edits")]
    background: Annotated[ColorLike | None, _Keyword(_parse_color, "edits")]
    key: Annotated[ColorLike | None, _Keyword(_parse_color, "edits")]
    resample: Annotated[str | None, _Keyword(_bind_choices(choices.RESAMPLINGS), "edits")]
    tiles: Annotated[_Size | None, _Keyword(checks.parse_size, "tiles", "size")]
    palettes: Annotated[int | None, _Keyword(_bind_ints(1, MAX_COLORS), "tiles")]
    max_tiles: Annotated[int | None, _Keyword(_bind_ints(1), "tiles")]
    flips: Annotated[bool | None, _Keyword(_parse_bool, "tiles")]
    fps: Annotated[float | None, _Keyword(_bind_floats(0.01, 1000), "timing")]
    start: Annotated[float | str | None, _Keyword(checks.parse_seconds, "timing")]
    end: Annotated[float | str | None, _Keyword(checks.parse_seconds, "timing")]
    speed: Annotated[float | None, _Keyword(_bind_floats(0.01, 1000), "timing")]
    hold: Annotated[float | str | None, _Keyword(checks.parse_seconds, "timing")]
    bounce: Annotated[bool | None, _Keyword(_parse_bool, "timing")]
    plays: Annotated[int | None, _Keyword(_bind_ints(0, 65535), "timing")]
    codes: Annotated[Sequence[int] | str | None, _Keyword(checks.parse_codes, "output")]
    planes: Annotated[bool | None, _Keyword(_parse_bool, "output")]
    bit_depth: Annotated[int | None, _Keyword(_parse_bit_depth, "output")]
    palette: Annotated[PaletteLike | None, _Keyword(_parse_catalog, "palette", "user_colors")]
    color_distance: Annotated[
        str | None, _Keyword(_bind_choices(choices.COLOR_DISTANCES), "dither", "distance")
    ]
    min_region: Annotated[int | None, _Keyword(_bind_ints(1), None)]
    output_palette: Annotated[PaletteLike | None, _Keyword(_parse_colors, "output", "palette")]
    lock: Annotated[PaletteLike | None, _Keyword(_parse_locked_colors, "palette")]
    transparent_index: Annotated[int | None, _Keyword(_bind_ints(0, MAX_COLORS - 1), "palette")]
    bits: Annotated[_Bits | None, _Keyword(checks.parse_channel_bits, "palette")]
    metadata: Annotated[str | None, _Keyword(_bind_choices(choices.METADATA), "output")]
    color_profile: Annotated[str | None, _Keyword(_bind_choices(choices.COLOR_PROFILES), "output")]
    init: Annotated[str | None, _Keyword(_bind_choices(choices.INITS), "palette")]
    restarts: Annotated[int | None, _Keyword(_bind_ints(1), "palette")]
    max_iter: Annotated[int | None, _Keyword(_bind_ints(1, 2**31), "palette")]
    seed: Annotated[int | None, _Keyword(_bind_ints(0), "palette")]
    jobs: Annotated[int | None, _Keyword(_bind_ints(1), None)]
    max_pixels: Annotated[int | None, _Keyword(_bind_ints(1), None)]


# `k` is a positional parameter of those functions.
KEYWORDS: dict[str, _Keyword] = {"k": _Keyword(_bind_ints(1, MAX_COLORS), "palette")} | {
    name: annotation.__metadata__[0] for name, annotation in ImageKeywords.__annotations__.items()
}


def expand_image_keywords[F: Callable[..., Any]](function: F) -> F:
    """Show each of `ImageKeywords` in the signature of `function`, for help() and notebooks."""
    import inspect  # The command does not need it.

    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    for name, annotation in ImageKeywords.__annotations__.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(name, kind, default=None, annotation=annotation.__origin__)
        )
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    return function


# With any of these keywords or flags, a palette that reaches the quality is always stored.
PALETTE_REQUESTS = "k", "dither", "dither_strength", "save_palette", "chart"


def parse_image_keywords(k: int | None, keywords: ImageKeywords) -> Options:
    """Return validated options for an API call, or raise TypeError for an unknown keyword."""
    if unknown_names := keywords.keys() - KEYWORDS.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown_names)!r}")
    return make_options({"k": k, **keywords})


def make_options(values: Mapping[str, Any]) -> Options:
    """Return validated options from the keys of `values` in `KEYWORDS`. None selects a default."""
    explicit = {
        name: value for name, value in values.items() if value is not None and name in KEYWORDS
    }
    if _is_spectra_palette(explicit):
        explicit.setdefault("codes", SPECTRA_CODES)
    parsed = {name: KEYWORDS[name].parse(name, value) for name, value in explicit.items()}
    options = _group_values(_add_implied_values(parsed))
    if "palette" in parsed:
        options = _resolve_given_palette(options, parsed["palette"])
    if options.edits.pad:
        palette = options.palette._replace(padding=options.edits.padding_color)
        options = options._replace(palette=palette)
    is_requested = any(values.get(name) is not None for name in PALETTE_REQUESTS)
    palette = _resolve_alpha_bits(options.palette)._replace(is_requested=is_requested)
    options = options._replace(palette=palette)
    if "max_pixels" in explicit:
        options = options._replace(max_video_pixels=options.max_pixels)
    check_conflicts(options)
    if "dither_strength" in explicit and options.dither.name is None and not options.is_visual:
        raise BadValueError(
            f"dither_strength={options.dither.strength:g} needs a dither, such as floyd-steinberg"
        )
    return options


def _resolve_given_palette(options: Options, colors: "NamedColors") -> Options:  # noqa: UP037
    """Return `options` with the names of `colors`, and the defaults that depend on their count."""
    k = options.palette.k
    palette_count = options.tiles.palettes
    is_whole_set = len(colors) == palette_count * k
    needs_selection = not is_whole_set and (len(colors) > k or palette_count > 1)
    names = tuple((color, name) for color, name in zip(colors, colors.names, strict=True) if name)
    palette = options.palette._replace(
        user_colors=tuple(colors), needs_selection=needs_selection, names=names
    )
    dither = options.dither
    # Selected entries fit the image already, and tile palettes must all treat a colour alike.
    default_gamut = "clip" if needs_selection or palette_count > 1 else "map"
    dither = dither._replace(gamut=dither.gamut or default_gamut)
    if needs_selection:
        dither = dither._replace(distance=dither.distance or "ciede2000")
    return options._replace(palette=palette, dither=dither)


def _resolve_alpha_bits(palette: PaletteOptions) -> PaletteOptions:
    """Return the palette options with the default for alpha, unless `bits` has a fourth digit."""
    if palette.bits and len(palette.bits) == 4:
        return palette
    # Hardware with a transparent index supports only binary alpha.
    return palette._replace(
        bits=palette.bits and (*palette.bits, 8),
        has_binary_alpha=palette.transparent_index is not None,
    )


def _is_spectra_palette(explicit: dict[str, Any]) -> bool:
    """Return whether the stored palette is `epaper-6`, whose codes are not its indices."""
    stored = explicit.get("output_palette", explicit.get("palette"))
    if not isinstance(stored, str) or get_named_palette(stored) != NAMED_PALETTES["epaper-6"]:
        return False
    # A transparent entry after the six inks has no code on the panel.
    return explicit.get("transparent_index") != len(SPECTRA_CODES)


def _add_implied_values(parsed: dict[str, Any]) -> dict[str, Any]:
    """Return `parsed` plus the defaults that depend on its values."""
    implied: dict[str, Any] = {}
    has_target = "quality" in parsed or "max_size" in parsed
    if has_target:
        implied["tune"] = "visual"
    if has_target or parsed.get("tune") == "visual" or "palette" in parsed:
        implied["k"] = MAX_COLORS
    if "palette" in parsed and "tiles" in parsed:
        palette_size = len(parsed["palette"]) // parsed.get("palettes", 1)
        implied["k"] = min(max(palette_size, 1), PaletteOptions().k)
    if "bit_depth" in parsed:
        implied["k"] = min(implied.get("k", PaletteOptions().k), 2 ** parsed["bit_depth"])
    return implied | parsed


def _group_values(values: dict[str, Any]) -> Options:
    """Return `Options` with each value in the field that `KEYWORDS` names for it."""
    has_goal = values.keys() & {"k", "tune", "tiles", "min_region"}
    fields: dict[str, Any] = {"has_default_goal": not has_goal}
    groups: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        _, group, field = KEYWORDS[name]
        destination = groups.setdefault(group, {}) if group else fields
        destination[field or name] = value
    if "quality" in values:
        groups["target"]["min_quality"], groups["target"]["quality"] = values["quality"]
    for group, changes in groups.items():
        fields[group] = Options.__annotations__[group](**changes)
    return Options(**fields)
