"""Map still images and animations to a palette with no rate term: nearest entries, or a dither.

`map_image` selects the mapping for one image. `map_frames` applies any mapping to an animation.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..image.indexed import IndexedFrames, IndexedImage
from ..image.palette import Palette
from ..image.source import Animation, StillImage
from ..jit.simd import WIDTH
from ..metrics.mse import compute_mse
from ..options import DitherOptions
from ..palette.design import PaletteDesign
from .nearest import remap_image


def can_mix_entries(image: StillImage, palette: Palette) -> bool:
    """Return whether dithering or rate–distortion mapping is possible for `image` and `palette`."""
    # The kernels that mix entries need a whole vector of pixels.
    return image.pixel_count >= WIDTH and len(palette) > 1


def is_dithered(image: StillImage, palette: Palette, options: DitherOptions) -> bool:
    """Return whether `map_image` would dither."""
    return options.is_named and options.strength > 0 and can_mix_entries(image, palette)


def map_image(
    image: StillImage, design: PaletteDesign, options: DitherOptions, jobs: int | None
) -> IndexedImage:
    """Return `image` mapped to `design.palette`, with the dither that `options` names, if any."""
    if not is_dithered(image, design.palette, options):
        if options.distance in (None, "rgb"):
            return remap_image(image, design.palette, jobs).image
        from .matching import match_image

        return match_image(image, design.palette, options.distance, jobs)
    # Imported here, so that runs without a dither start faster.
    from .dither import dither_image
    from .inks import dither_with_inks, find_black_and_white

    neutrals = find_black_and_white(design.palette) if options.gamut == "map" else None
    if neutrals is not None:
        return dither_with_inks(image, design.palette, neutrals, options, jobs)
    return dither_image(image, design.palette, design.flat_colors, options, jobs)


def map_frames(
    animation: Animation, map_frame: Callable[[StillImage], IndexedImage]
) -> IndexedFrames:
    """Return the animation with each frame mapped lazily by `map_frame`.

    A pixel that does not change in the source keeps its index, whatever the dither would do.
    """
    # Recording the errors here saves the report a second pass over the frames.
    errors: dict[int, float] = {}

    def iter_frames() -> Iterator[tuple[IndexedImage, float]]:
        previous_colors = previous_indices = None
        for frame_index, (frame, duration) in enumerate(animation.iter_frames()):
            image = map_frame(frame)
            colors = frame.to_words()
            if previous_indices is not None:
                np.copyto(image.indices, previous_indices, where=colors == previous_colors)
            errors[frame_index] = compute_mse(frame, image)
            yield image, duration
            previous_colors = colors
            previous_indices = image.indices

    return IndexedFrames(iter_frames, animation.plays, animation.first_frame.metadata, errors)
