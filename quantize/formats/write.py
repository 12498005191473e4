"""Adapt a result to the capabilities of an output format, and call the format's encoder."""

import functools

import numpy as np

from ..errors import BadValueError
from ..image.indexed import IndexedFrames
from ..image.metadata import Metadata
from ..image.palette import Palette
from ..image.source import ANY_OPACITY, StillImage
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSPARENT
from ..options import Options
from ..options.choices import MAX_COLORS
from ..palette.reserved import build_user_palette
from .catalog import EncoderSettings, Format, load_codec
from .color import is_within_srgb_gamut, to_srgb

# Maps `Format.alpha` to the bit mask of the opacity classes that the format supports.
OPACITIES = {"full": ANY_OPACITY, "binary": FULLY_OPAQUE | TRANSPARENT, "none": FULLY_OPAQUE}


def check_format_limits(output_format: Format, width: int, height: int, is_animated: bool) -> None:
    """Raise `BadValueError` if the format does not support the image size or animation."""
    if is_animated and not output_format.has_animation:
        raise BadValueError(
            f"{output_format.name} cannot hold an animation; write gif, png or webp"
        )
    if max(width, height) > output_format.max_side:
        raise BadValueError(
            f"image size {width:,} x {height:,} exceeds the {output_format.name} limit of "
            f"{output_format.max_side:,} pixels per side; write png"
        )


def get_output_palette(palette: Palette, options: Options) -> Palette:
    """Return the `output_palette` option if it is set, and otherwise `palette`."""
    if not options.output.palette:
        return palette
    has_added_transparent_entry = len(palette) > len(options.palette.user_colors)
    opacities = TRANSPARENT if has_added_transparent_entry else FULLY_OPAQUE
    return build_user_palette(options.output.palette, options.palette, opacities)


def encode_indexed(
    indexed: IndexedFrames,
    output_format: Format,
    options: Options,
    source: StillImage | None = None,
    name: str = "image",
) -> bytes:
    """Return the encoded file. `source` determines `is_grey`, and `name` prefixes C identifiers."""
    settings = build_encoder_settings(options, source, name if output_format.is_raw else "")
    key = output_format, options, settings
    if key not in indexed.file_cache:
        indexed.file_cache[key] = _run_encoder(indexed, output_format, options, settings)
    return indexed.file_cache[key]


def _run_encoder(
    indexed: IndexedFrames, output_format: Format, options: Options, settings: EncoderSettings
) -> bytes:
    palette, indices = indexed.first_frame
    height, width = indices.shape
    check_format_limits(output_format, width, height, is_animated=indexed.plays is not None)
    if output_format.name != "gif" and len(palette) > MAX_COLORS:
        raise BadValueError(
            "only GIF can store this result's palettes; "
            f"quantize with format={output_format.name!r}"
        )
    if settings.bit_depth:
        _check_bit_depth(settings.bit_depth, indexed, output_format)
    # PNG can store any palette unchanged.
    if output_format.name != "png" or options.output.palette or indexed.metadata.icc:
        indexed = _adapt_to_format(indexed, output_format, options)
    return bytes(load_codec(output_format.module).encode_indexed(indexed, settings))


def _check_bit_depth(depth: int, indexed: IndexedFrames, output_format: Format) -> None:
    """Raise `BadValueError` unless `output_format` can store `indexed` in `depth` bits a pixel."""
    if depth not in output_format.bit_depths:
        raise BadValueError(f"{output_format.name} does not support bit_depth={depth}; write png")
    if indexed.plays is not None and depth != 8:
        raise BadValueError(f"an animation needs bit_depth=8, not {depth}")
    color_count = len(indexed.first_frame.palette)
    if color_count > 2**depth:
        raise BadValueError(
            f"bit_depth={depth} holds {2**depth} colours, but the palette has {color_count}; "
            "lower k, or raise bit_depth"
        )


def encode_lossless(image: StillImage, output_format: Format, options: Options) -> bytes:
    """Encode `image` without a palette. `output_format.has_direct_color` must be set."""
    image = adapt_color_space(image, output_format)
    settings = build_encoder_settings(options, image, "")
    return bytes(load_codec(output_format.module).encode_lossless(image, settings))


def adapt_color_space(image: StillImage, output_format: Format) -> StillImage:
    """Return `image`, converted to sRGB if the format cannot store its colour space."""
    return image if _can_store_color_space(output_format, image.metadata) else to_srgb(image)


def build_encoder_settings(
    options: Options, source: StillImage | None = None, name: str = "image"
) -> EncoderSettings:
    """Derive the settings from `options`. `source` and `name` are as for `encode_indexed`."""
    effort = options.effort
    if options.is_visual and effort == "normal":
        effort = "thorough"  # The visual tune minimises file size, so compression gets more time.
    return EncoderSettings(
        effort=effort,
        name=name,
        is_grey=bool(source and source.color_bits == 8),
        is_visual=options.is_visual,
        codes=options.output.codes,
        is_planar=options.output.planes,
        jobs=options.jobs,
        min_color_count=options.palette.hardware_color_count,
        bits=options.palette.bits,
        bit_depth=options.output.bit_depth,
    )


def _can_store_color_space(output_format: Format, metadata: Metadata) -> bool:
    if output_format.name == "png":
        return True
    # A cICP chunk overrides the profile, and only PNG has one.
    return output_format.has_icc_profile and bool(metadata.icc) and b"cICP" not in metadata.chunks


def _should_keep_color_space(
    indexed: IndexedFrames, output_format: Format, options: Options
) -> bool:
    """Return whether to keep the source's colour space instead of converting to sRGB."""
    if not _can_store_color_space(output_format, indexed.metadata):
        return False
    must_keep = options.output.should_keep_metadata or options.palette.is_constrained
    if must_keep or not options.is_visual:
        return True
    # A profile can be half of the file size, so it is dropped if sRGB covers the palette.
    return not is_within_srgb_gamut(indexed.first_frame.palette, indexed.metadata)


def _adapt_to_format(
    indexed: IndexedFrames, output_format: Format, options: Options
) -> IndexedFrames:
    """Convert the palettes to the colour space and alpha of the format. Indices are unchanged."""
    metadata = indexed.metadata
    should_keep_color_space = _should_keep_color_space(indexed, output_format, options)

    @functools.lru_cache(1)
    def adapt_palette(palette: Palette) -> Palette:
        stored = get_output_palette(palette, options).colors
        entries = StillImage(stored[None], metadata)
        if not should_keep_color_space:
            entries = to_srgb(entries)
        colors = entries.restrict_opacities(OPACITIES[output_format.alpha]).pixels[0]
        if output_format.alpha == "none":  # A key colour, such as magenta, does not become white.
            is_key = (stored[:, 3] == 0) & stored[:, :3].any(axis=1)
            colors = np.where(is_key[:, None], stored[:, :3], colors[:, :3])
        return Palette.from_colors(colors)

    output_metadata = metadata if should_keep_color_space else metadata.remove_color_space()
    return indexed.map_palettes(adapt_palette, output_metadata)
