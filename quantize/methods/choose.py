"""Choose the quantization method. No other module makes this decision.

If all of a source's colours fit in the palette, its exact result may replace the method's, unless
the method sets `has_fixed_layout`.
"""

from ..errors import BadValueError
from ..formats.catalog import Format
from ..formats.header import ProgressCallback
from ..image.source import Animation, StillImage
from ..kernels.palette.histogram import TRANSLUCENT
from ..options import Options
from .base import Method, MethodSettings
from .least_squares import LeastSquares

# Below this pixel count, lossy LZW has too few strings to be of use.
MIN_INTER_FRAME_PIXELS = 64


def choose_method(
    source: StillImage | Animation,
    options: Options,
    output_format: Format,
    progress: ProgressCallback | None = None,
    min_score: float | None = None,
) -> Method:
    """Return the method that quantizes `source` for `output_format`.

    | Tune   | Source and format                   | Method           |
    |--------|-------------------------------------|------------------|
    | psnr   | in tiles                            | `TilePalettes`   |
    | psnr   | any other                           | `LeastSquares`   |
    | visual | a GIF, or several frames            | `InterFrame`     |
    | visual | all that `InterFrame` cannot encode | `RateDistortion` |
    """
    settings = MethodSettings(
        options.palette, options.dither, options.effort, options.jobs, min_score=min_score
    )
    if options.tiles.size:
        from .tiles.method import TilePalettes

        if options.tiles.palettes > 1 and not output_format.has_stable_palette_order:
            raise BadValueError(
                f"{output_format.name} does not preserve palette order, which "
                f"palettes={options.tiles.palettes} requires; write png or bmp"
            )
        return TilePalettes(source, settings, options.tiles)
    if not options.is_visual:
        return LeastSquares(source, settings)
    # Imported lazily, to shorten the start-up of the PSNR tune.
    if can_use_inter_frame(source, options, output_format):
        from .inter_frame.method import InterFrame

        has_local_palettes = output_format.has_local_palettes and not options.palette.is_shared
        if output_format.has_local_palettes:  # Other formats do not store the LZW codes.
            settings = settings._replace(abort_size=options.target.max_size)
        return InterFrame(source, settings, has_local_palettes, progress)
    from .rate_distortion.method import RateDistortion

    return RateDistortion(source, settings, has_lz77=output_format.has_lz77)


def can_use_inter_frame(
    source: StillImage | Animation, options: Options, output_format: Format
) -> bool:
    """Return whether inter-frame encoding supports `source`, `options` and `output_format`."""
    # The encoder controls the palettes, their order and the dither.
    if options.palette.is_constrained or options.dither.is_named:
        return False
    if source.first_frame.pixel_count < MIN_INTER_FRAME_PIXELS or options.palette.k < 2:
        return False
    if output_format.has_local_palettes:
        return True
    # Each frame is composited over earlier ones, which would show through translucent pixels.
    return source.frame_count > 1 and not any(
        frame.opacities & TRANSLUCENT for frame in source.iter_images()
    )
