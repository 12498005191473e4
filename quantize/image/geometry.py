"""Rotate, scale, crop and pad an image as `EditOptions` specifies."""

from dataclasses import replace

import numpy as np

from ..errors import BadValueError
from ..options import Color, Crop, EditOptions
from ..options.choices import MAX_COLORS
from .metadata import UPRIGHT
from .source import TRANSPOSED_ORIENTATIONS, StillImage, to_pillow, to_rgba

# The EXIF orientation that rotates an image clockwise by each angle.
ORIENTATIONS_BY_ANGLE = {"90": 6, "180": 3, "270": 8}
# Pillow first reduces by an integer factor, which is fast, to within this factor of the final size.
REDUCING_GAP = 3


def _select_orientation(width: float, height: float, options: EditOptions) -> int:
    """Return the EXIF orientation that implements `options.rotate` for an image of this size."""
    if options.rotate == "auto" and options.target_size:
        box_width, box_height = options.target_size
        shapes_differ = (width - height) * (box_width - box_height) < 0
        return ORIENTATIONS_BY_ANGLE["90"] if shapes_differ else UPRIGHT
    return ORIENTATIONS_BY_ANGLE.get(str(options.rotate), UPRIGHT)


def compute_scale(width: float, height: float, options: EditOptions) -> float:
    """Return the scale factor that `options` implies for an upright `width` × `height` image."""
    if not options.target_size:
        return 1
    if _select_orientation(width, height, options) in TRANSPOSED_ORIENTATIONS:
        width, height = height, width
    scales = options.target_size[0] / width, options.target_size[1] / height
    if options.fill:
        return max(scales)
    if options.pad:
        return min(scales)
    return min(*scales, 1)


def rotate_and_scale_image(image: StillImage, options: EditOptions) -> StillImage:
    """Return `image` rotated and scaled, and with `options.fill` also centre-cropped."""
    scale = compute_scale(image.width, image.height, options)
    orientation = _select_orientation(image.width, image.height, options)
    if orientation != UPRIGHT:
        image = image.apply_orientation(orientation)
    width, height = image.width, image.height
    size = options.fill or _compute_scaled_size(image, scale)
    if size == (width, height):
        return image
    crop = None
    if options.fill:
        left, right = _compute_centered_span(width, size[0], scale)
        top, bottom = _compute_centered_span(height, size[1], scale)
        crop = left, top, right, bottom
    use_nearest = _should_use_nearest(image, scale, options)
    image = resize_image(image, *size, crop, use_nearest=use_nearest)
    return replace(image, metadata=image.metadata.apply_scale(scale))


def _should_use_nearest(image: StillImage, scale: float, options: EditOptions) -> bool:
    """Return whether to scale by nearest neighbour, which is exact for pixel art on a grid."""
    if options.resample:
        return options.resample == "nearest"
    from fractions import Fraction  # Imported lazily: only scaling needs it.

    # The smallest cell side that scales to an integer number of pixels.
    cell_side = Fraction(scale).limit_denominator(max(image.width, image.height)).denominator
    if cell_side == 1:
        return scale > 1 and len(np.unique(image.to_words())) <= MAX_COLORS
    return _has_uniform_cells(image, cell_side)


def _has_uniform_cells(image: StillImage, cell_side: int) -> bool:
    """Return whether `image` is an exact grid of single-colour squares of `cell_side` pixels."""
    if image.width % cell_side or image.height % cell_side:
        return False
    cells = image.to_words().reshape(-1, cell_side, image.width // cell_side, cell_side)
    # Testing one row of cells at a time exits early for a photograph.
    return all((row == row[:1, :, :1]).all() for row in cells)


def scale_image(image: StillImage, scale: float) -> StillImage:
    """Return `image` with its width and height multiplied by `scale`."""
    return resize_image(image, *_compute_scaled_size(image, scale))


def _compute_scaled_size(image: StillImage, scale: float) -> tuple[int, int]:
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def resize_image(
    image: StillImage,
    width: int,
    height: int,
    source_box: tuple[float, float, float, float] | None = None,
    *,
    use_nearest: bool = False,
) -> StillImage:
    """Return `image`, or its `source_box` (left, top, right, bottom), at `width` × `height`.

    The filter is Lanczos, or nearest neighbour with `use_nearest`.
    """
    if (width, height) == (image.width, image.height):
        return image
    from PIL.Image import Resampling

    resampling = Resampling.NEAREST if use_nearest else Resampling.LANCZOS
    pil_image = to_pillow(image.pixels)
    pil_image = pil_image.resize((width, height), resampling, source_box, REDUCING_GAP)
    return image.replace_pixels(np.atleast_3d(np.asarray(pil_image)))


def check_crop(crop: Crop, width: int, height: int) -> None:
    """Raise `BadValueError` unless `crop` lies within a `width` × `height` image."""
    if crop.left + crop.width > width or crop.top + crop.height > height:
        raise BadValueError(
            f"crop {crop.width}x{crop.height}+{crop.left}+{crop.top} "
            f"reaches outside the image, which is {width} x {height}"
        )


def crop_image(image: StillImage, crop: Crop) -> StillImage:
    """Return the rectangle `crop` of an upright image."""
    check_crop(crop, image.width, image.height)
    region = np.s_[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width]
    stored = image.stored
    if stored:  # The stored indices may be class labels, so they must be preserved.
        stored = stored._replace(indices=stored.indices[region])
    return replace(image.replace_pixels(image.pixels[region]), stored=stored)


def letterbox_image(image: StillImage, width: int, height: int, color: Color) -> StillImage:
    """Return `image` scaled to fit `width` × `height`, and padded with `color`."""
    scaled = rotate_and_scale_image(image, EditOptions(pad=(width, height)))
    return pad_image(scaled, width, height, color)


def _compute_centered_span(length: int, target_length: int, scale: float) -> tuple[float, float]:
    """Return the start and end of the centred span that scales to `target_length` pixels."""
    excess = max(length - target_length / scale, 0)
    # Without scaling, an integer start avoids the blur of resampling.
    start = excess // 2 if scale == 1 else excess / 2
    return start, length - excess + start


def pad_image(image: StillImage, width: int, height: int, color: Color) -> StillImage:
    """Return `image` centred on a `width` × `height` canvas of `color`."""
    if (image.width, image.height) == (width, height):
        return image
    pixels = np.full((height, width, 4), color, np.uint8)
    top = (height - image.height) // 2
    left = (width - image.width) // 2
    pixels[top : top + image.height, left : left + image.width] = to_rgba(image.pixels)
    return replace(image.replace_pixels(pixels), is_grey=image.is_grey and is_grey(color))


def is_grey(color: Color) -> bool:
    """Return whether red, green and blue are equal."""
    return color[0] == color[1] == color[2]
