"""Resolve the options for an input, and prepare its pixels for quantization."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from ..errors import BadValueError
from ..formats.catalog import Format
from ..formats.color import to_srgb
from ..formats.exif import apply_exif_orientation, get_orientation_extras
from ..formats.header import check_size
from ..formats.write import OPACITIES, check_format_limits
from ..image.geometry import is_grey, letterbox_image, pad_image, rotate_and_scale_image
from ..image.source import ALPHA_THRESHOLD, Animation, StillImage, composite_over
from ..image.timing import enforce_min_duration
from ..kernels.palette.histogram import FULLY_OPAQUE, TRANSLUCENT, TRANSPARENT
from ..options import Color, Options, PaletteOptions
from ..options.video import apply_default_quality, apply_video_defaults
from ..palette.binning import collect_exact_colors
from .pixel_data import make_lossless_options, should_protect_data
from .reading import LoadedInput

# Binary alpha is rejected if thresholding would keep less than this fraction of the total alpha.
MIN_RETAINED_ALPHA_FRACTION = 0.1
# Letterbox colours for a frame of another aspect ratio, in animations without and with alpha.
OPAQUE_PADDING = 0, 0, 0, 255
TRANSPARENT_PADDING = 0, 0, 0, 0


def resolve_options(loaded: LoadedInput, options: Options, format: Format) -> Options:
    """Return `options` with the defaults and constraints for this input and `format` applied."""
    if loaded.is_video:
        options = apply_video_defaults(options)
    elif options.has_default_goal and _is_colorful_animation(loaded, options.palette.k):
        options = apply_default_quality(options)
    options = apply_default_padding(loaded, options, format)
    if loaded.data_kind and should_protect_data(options, format):
        options = make_lossless_options(options, loaded.data_kind)
    return apply_storable_colors(options, format)


def _is_colorful_animation(loaded: LoadedInput, max_colors: int) -> bool:
    """Return whether the input is an animation with more than `max_colors` colours."""
    content = loaded.content
    return (
        isinstance(content, Animation)
        and collect_exact_colors(content.iter_images(), max_colors) is None
    )


def apply_default_padding(loaded: LoadedInput, options: Options, format: Format) -> Options:
    """Return the options with transparent padding, if the input and the output both have alpha."""
    edits = options.edits
    if (
        not edits.pad
        or edits.background
        or not get_storable_opacities(options, format) & TRANSPARENT
    ):
        return options
    content = loaded.content
    if isinstance(content, StillImage | Animation):
        frames = content.iter_images()
    else:  # The frames of a video all have one pixel format, so the first one decides.
        frames = (frame for frame, _ in islice(content.iter_frames(options), 1))
    if not edits.key and not any(frame.has_alpha for frame in frames):
        return options
    return options._replace(
        edits=edits._replace(background=TRANSPARENT_PADDING),
        palette=options.palette._replace(padding=TRANSPARENT_PADDING),
    )


def apply_storable_colors(options: Options, format: Format) -> Options:
    """Return `options` with translucent palette colours converted as `format` would store them.

    Pixels are then mapped to the colours that the file actually contains.
    """
    palette = options.palette
    output = options.output
    if format.alpha == "full" or not (palette.user_colors or palette.lock):
        return options
    if palette.user_colors and palette.is_shared:
        # Translucent entries are for other files. Made opaque, they would add colours to this one.
        return options

    def convert_colors(colors: tuple[Color, ...]) -> tuple[Color, ...]:
        return tuple(_to_storable_color(color, format) for color in colors)

    lock = tuple(dict.fromkeys(convert_colors(palette.lock)))
    return options._replace(
        palette=palette._replace(user_colors=convert_colors(palette.user_colors), lock=lock),
        output=output._replace(palette=convert_colors(output.palette)),
    )


def _to_storable_color(color: Color, format: Format) -> Color:
    if color[3] in (0, 255):
        return color
    pixel = StillImage(np.array([[color]], np.uint8)).restrict_opacities(OPACITIES[format.alpha])
    red, green, blue, *alpha = pixel.pixels[0, 0].tolist()
    return red, green, blue, alpha[0] if alpha else 255


def prepare_source(
    decoded: StillImage | Animation, options: Options, format: Format
) -> StillImage | Animation:
    """Apply `prepare_frame` to each frame, or raise if `format` cannot store the result."""
    if not options.edits.has_visible_background:
        check_visible(decoded, get_storable_opacities(options, format))
    source = decoded.map_frames(lambda frame: prepare_frame(frame, options, format))
    first = source.first_frame
    check_format_limits(format, first.width, first.height, isinstance(source, Animation))
    check_size(first.width, first.height, source.frame_count, options.max_pixels)
    if isinstance(source, StillImage):
        return source
    source = source.map_frames(
        lambda frame: match_frame_size(first, frame, options.edits.background)
    )
    max_fps = 1000 // format.min_duration
    if (options.timing.fps or 0) > max_fps:
        raise BadValueError(
            f"browsers cannot play a {format.name.upper()} at over {max_fps} frames a second; "
            f"lower fps from {options.timing.fps:g}"
        )
    return enforce_min_duration(source, format.min_duration)


def check_visible(source: StillImage | Animation, opacities: int) -> None:
    """Raise `BadValueError` if limiting `source` to `opacities` would erase nearly all of it."""
    if opacities & (TRANSPARENT | TRANSLUCENT) != TRANSPARENT:
        return
    is_faint = False
    for frame in source.iter_images():
        if frame.opacities == TRANSPARENT:
            continue
        if not frame.opacities & TRANSLUCENT:
            return
        alpha = frame.pixels[..., 3]
        if alpha.sum(where=alpha >= ALPHA_THRESHOLD) >= MIN_RETAINED_ALPHA_FRACTION * alpha.sum():
            return
        is_faint = True
    if is_faint:
        raise BadValueError(
            "the image would be invisible: its pixels are under 50% opaque, and the output has "
            "no partial transparency; flatten it with --background COLOR"
        )


def match_frame_size(
    first: StillImage, frame: StillImage, background: Color | None = None
) -> StillImage:
    """Return `frame` letterboxed to the size of `first`, if their sizes differ."""
    if (frame.width, frame.height) == (first.width, first.height):
        return frame
    padding = background or (TRANSPARENT_PADDING if first.has_alpha else OPAQUE_PADDING)
    return letterbox_image(frame, first.width, first.height, padding)


def prepare_frame(image: StillImage, options: Options, format: Format) -> StillImage:
    """Return `image` upright, scaled, in sRGB if necessary, and with storable opacities."""
    edits = options.edits
    palette = options.palette
    changes_geometry = edits.target_size or edits.rotate
    image = _apply_metadata_policy(image, options, format)
    if edits.key:
        image = image.apply_color_key(edits.key)
    if changes_geometry:
        image = rotate_and_scale_image(image, edits)
    # User-specified colours are in sRGB.
    has_user_colors = palette.user_colors or palette.lock or edits.background or edits.pad
    if has_user_colors or options.output.should_convert_to_srgb:
        image = to_srgb(image)
    if key := _get_transparent_key(palette):
        image = image.apply_color_key(key)
    if edits.has_visible_background and image.has_alpha:
        image = _flatten_alpha(image, resolve_background(options))
    if edits.pad:
        image = pad_image(image, *edits.pad, resolve_background(options))
    return image.restrict_opacities(get_storable_opacities(options, format))


def _apply_metadata_policy(image: StillImage, options: Options, format: Format) -> StillImage:
    """Apply the orientation of `image` if necessary, and drop the metadata that is not kept."""
    output = options.output
    changes_geometry = options.edits.target_size or options.edits.rotate
    # Where viewers disagree on the orientation tag, only unchanged pixels and tag render as before.
    keeps_tag = format.is_orientation_ignored or (
        output.should_keep_metadata and not changes_geometry
    )
    if not (options.constraints.preserve_orientation and keeps_tag):
        image = apply_exif_orientation(image)
    extras = image.metadata.extras
    if not extras:
        return image
    if not output.should_keep_metadata:
        extras = get_orientation_extras(image.metadata)
    elif changes_geometry or options.has_source_edits:
        from ..formats.thumbnails import remove_thumbnails

        extras = remove_thumbnails(extras)
    return replace(image, metadata=replace(image.metadata, extras=extras))


def _flatten_alpha(image: StillImage, background: Color) -> StillImage:
    """Return `image` composited over `background`."""
    flattened = image.replace_pixels(composite_over(image.pixels, background[:3]))
    return replace(flattened, is_grey=image.is_grey and is_grey(background))


def resolve_background(options: Options) -> Color:
    """Return the background colour, or the nearest given palette entry, which needs no dither."""
    requested = options.edits.padding_color
    entries = [color for color in options.palette.user_colors if color[3] == requested[3]]
    return min(entries, key=lambda color: math.dist(color, requested), default=requested)


def _get_transparent_key(palette: PaletteOptions) -> Color | None:
    """Return the colour that `transparent_index` turns into a key, unless another entry has it."""
    index = palette.transparent_index
    if index is None or index >= len(palette.user_colors) or palette.needs_selection:
        return None
    color = palette.user_colors[index]
    return color if color[3] and palette.user_colors.count(color) == 1 else None


def get_storable_opacities(options: Options, format: Format) -> int:
    """Return the opacity classes that the output can store, as `StillImage.opacities` flags."""
    alphas = {color[3] for color in options.palette.user_colors}
    has_transparent_entry = options.palette.transparent_index is not None or 0 in alphas
    # Even a format without alpha can reserve an index for transparency.
    if has_transparent_entry or options.tiles.size or (options.edits.key and format.is_raw):
        storable = OPACITIES[format.alpha] | TRANSPARENT
    elif alphas and format.is_raw:  # A device has no code for an added transparent entry.
        return FULLY_OPAQUE
    else:
        storable = OPACITIES[format.alpha]
    has_binary_entries = alphas <= {0, 255} if alphas else options.palette.has_binary_alpha
    if options.tiles.size or has_binary_entries:
        storable &= ~TRANSLUCENT
    return storable
