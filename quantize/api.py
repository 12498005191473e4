"""The Python functions for one image."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Unpack

import numpy as np

from .errors import BadValueError
from .formats.arrays import is_array, is_color_list
from .formats.catalog import DEFAULT_FORMAT, VIDEO_FORMAT, get_output_format
from .formats.read import ImageLike, read_image
from .image.source import Animation, StillImage, composite_over
from .jit.signature import Array
from .keywords import ImageKeywords, expand_image_keywords, make_options, parse_image_keywords
from .metrics.mse import compute_mse
from .options import MAX_PIXELS, parse_float
from .pipeline.reading import read_input
from .pipeline.run import run_pipeline
from .result import Result

if TYPE_CHECKING:
    from .methods.dominant import DominantColors

# The maximum duration of a GIF frame, in milliseconds.
MAX_DURATION = 655_350
# If no duration exceeds this value, the caller probably passed seconds instead of milliseconds.
MAX_SECONDS_LIKE_DURATION = 5


@expand_image_keywords
def quantize(
    image: ImageLike,
    k: int | None = None,
    *,
    format: str | None = None,
    duration: float | Sequence[float] | None = None,
    **keywords: Unpack[ImageKeywords],
) -> Result:
    """Reduce an image to a palette and indices. None selects an option's default.

    Args:
        image: A path, bytes, a binary file, a PIL image, or an array or tensor of shape (H, W),
            (H, W, C) or (C, H, W) in uint8, uint16 or floats in 0..1. A list or an iterator of
            these is an animation, and so is a video.
        k: The maximum number of colours in a palette, 1 to 256. Each frame of a GIF may have its
            own palette. Default 16; 256 with `quality`, `max_size` or the visual tune. An
            animation with more than 16 colours gets quality 70 by default.
        format: The format to design the palette for, and to measure `max_size` in. Default
            "png"; for a video "gif", at quality 70 and within 10 MB by default.
        duration: Milliseconds, for all frames or for each. Default the source's, or 100.
        effort: "fast", "normal" (the default) or "best".
        tune: "psnr" (the default) minimises squared error; "visual" maximises perceptual quality
            per byte.
        quality: 0 to 100: the smallest file with this estimated SSIMULACRA2 score, and no large
            local error or colour shift. A pair (minimum, maximum) aims for the maximum and accepts
            the minimum. Implies the visual tune.
        max_size: Bytes, or a size such as "50kB": the highest perceptual quality within it. An
            animation's frame rate and resolution may be reduced.
        requantize: Whether `quality` also applies to a still image that already has a palette.
        dither: "none", "floyd-steinberg", "atkinson", "bayer" or "blue-noise".
        dither_strength: 0 to 1; default 1.
        dither_space: Where colours mix: "linear" (the default up to 16 colours) or "srgb".
        gamut: When dithering to `palette`: "map" (default) colours into its gamut, or "clip" them.
        crop: The rectangle to keep, before any scaling: (width, height, x, y) or "WxH+X+Y".
        fit: (width, height) to scale down into. Default 1280 × 1280 for a video.
        fill: Exactly this size: scale to cover it, and crop the middle.
        pad: Exactly this size: scale to fit, and pad with `background`.
        rotate: 90, 180 or 270 degrees clockwise, or "auto" to match the requested size.
        background: The colour for padding, and under transparency. By default, padding is
            transparent if the image has transparency, and otherwise white.
        key: Pixels of exactly this colour are transparent.
        resample: "lanczos" or "nearest". The default is "nearest" for pixel art whose cells
            scale to whole pixels.
        tiles: The (width, height) of the tiles, each of which takes its colours from one palette.
        palettes: With `tiles`, the number of palettes of `k` colours each; default 1.
        max_tiles: With `tiles`, the maximum number of distinct tiles. The most similar are merged.
        flips: With `tiles`, whether a tile and its mirror images count as one.
        fps: Frames per second. Default the source's timing; for a video, at most 15.
        start: The start time of the segment to keep, in seconds or as "MM:SS.s".
        end: The end time of that segment.
        speed: The playback speed factor.
        hold: Seconds added to the duration of the last frame.
        bounce: Whether the animation plays forwards and then backwards.
        plays: The animation's play count; 0 loops indefinitely.
        codes: The number that "bin" and "h" store for each entry of `palette`.
        planes: In "bin" and "h", one 1-bit plane for each bit of the code, lowest first.
        bit_depth: The bits for each index in a PNG or BMP: 1, 2, 4 or 8.
        palette: Map to these colours: a file, a built-in name, "HEX,HEX", or a list or array of
            colours. Floats, such as centroids, may run from 0 to 1 or from 0 to 255. From more
            than `k` colours, up to 10,000, the `k` that give the least error are selected.
        color_distance: How pixels are matched to `palette` without a dither: "rgb" or "ciede2000".
            The default is "ciede2000" if entries are selected, lightness for a ramp, or else "rgb".
        min_region: The minimum pixel count of a region of one colour. Smaller ones are merged.
        output_palette: Store these in place of `palette`, index for index.
        lock: Colours that the palette must hold, first and in this order. With `palette`, the
            entries that a selection must include.
        transparent_index: The entry to reserve for transparency.
        bits: The precision of the palette's channels, such as 565.
        metadata: "strip" (the default) or "keep" text, EXIF, XMP and private chunks.
        color_profile: "keep" (the default), or "srgb" to convert the pixels and drop the profile.
        init: The k-means initialisation method, as for `kmeans`; default "split".
        restarts: The number of runs of k-means, of which the best is kept.
        max_iter: The maximum number of iterations of Lloyd's algorithm.
        seed: The seed of all random choices; default 0.
        jobs: Threads to use; default all cores. The result does not depend on it.
        max_pixels: Reject larger images; default 300,000,000, and 10**10 for a video's frames.

    >>> result = quantize("images/bird_small.png", 16)
    >>> result.palette.shape, result.indices.shape, result.bits.compressed
    ((16, 3), (128, 128), 65920)
    """
    options = parse_image_keywords(k, keywords)
    with ExitStack() as resources:
        loaded = read_input(image, options, resources)
        if duration is not None:
            animation = _set_durations(loaded.decode_source(options), duration)
            loaded = loaded._replace(content=animation, original=None)
        default_format = VIDEO_FORMAT if loaded.is_video else DEFAULT_FORMAT
        output_format = get_output_format(format) if format else default_format
        result = run_pipeline(loaded, options, output_format)
    if is_array(image) and not options.has_target:
        # The array was not copied, so its error is recorded before the caller can modify it.
        indexed = result.solution.indexed
        indexed.mse_cache[0] = compute_mse(result.source.first_frame, indexed.first_frame)
    return Result(result)


def _set_durations(image: StillImage | Animation, duration: float | Sequence[float]) -> Animation:
    """Return the animation with one duration for all frames, or one for each."""
    if not isinstance(image, Animation):
        raise BadValueError(
            "duration requires an animation, not a still image; pass a list of frames"
        )
    values = np.ravel(duration).tolist()
    durations = [parse_float("duration", value, 0, MAX_DURATION) for value in values]
    if len(durations) not in (1, image.frame_count):
        raise BadValueError(f"duration has {len(values)} values; pass 1 or {image.frame_count}")
    if 0 < max(durations) <= MAX_SECONDS_LIKE_DURATION:
        raise BadValueError(
            f"duration is in milliseconds, and {max(durations):g} is too short to display; "
            f"for {max(durations):g} seconds, pass {1000 * max(durations):g}"
        )
    durations *= image.frame_count // len(durations)
    return image.replace_durations(durations)


def dominant_colors(
    image: ImageLike,
    k: int = 6,
    *,
    ignore_background: bool = False,
    effort: str | None = None,
    init: str | None = None,
    restarts: int | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    max_pixels: int | None = None,
) -> "DominantColors":  # noqa: UP037
    """Return at most `k` colours that represent the image. Transparent pixels do not count.

    With `ignore_background`, neither does a plain background that reaches the image's border.

    The image and the other keywords are as for `quantize`, except that an array of shape (N, 3) or
    (N, 4) is a list of pixels, such as `load_pixels` or `image[mask]` gives.

    >>> len(dominant_colors("images/coffee.png", 3).hex)
    3
    """
    options = make_options(locals())
    from .methods.dominant import compute_dominant_colors

    if is_color_list(image):
        if ignore_background:
            raise BadValueError("ignore_background needs an image; a list of pixels has no border")
        image = np.asarray(image)[None]
    return compute_dominant_colors(
        read_image(image, options.max_pixels).iter_images, options, ignore_background
    )


def load_pixels(image: ImageLike, *, max_pixels: int = MAX_PIXELS) -> Array:
    """Return the image's pixels, row by row, as (N, 3) floats in 0..1, laid over white.

    >>> load_pixels("images/bird_small.png").shape
    (16384, 3)
    """
    images = read_image(image, max_pixels).iter_images()
    rows = [composite_over(frame.pixels, 255).reshape(-1, 3) for frame in images]
    return np.asarray(np.concatenate(rows) / 255)
