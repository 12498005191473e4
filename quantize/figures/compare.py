"""The figure that shows an image before and after quantizing."""

import itertools
import math
import operator
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..errors import BadValueError
from ..formats.color import to_srgb
from ..formats.read import ImageLike
from ..image.indexed import IndexedFrames, IndexedImage, Region
from ..image.source import StillImage, composite_over, to_rgba
from ..jit.signature import Array
from ..methods.base import Solution
from ..metrics.mse import compute_pixel_psnr, compute_psnr
from ..pipeline.prepare import prepare_source
from ..pipeline.reading import read_input
from ..pipeline.run import PipelineResult
from ..result import Result
from .canvas import (
    GREY,
    NEAR_BLACK,
    Panel,
    create_figure,
    draw_palette,
    draw_panel,
    subsample_image,
)
from .inputs import read_first_frame, to_image_like, to_recovered_pixels, to_result

# The layout, in inches.
FIGURE_WIDTH = 9.6
MARGIN = 0.25
TITLE_HEIGHT = 0.55
PALETTE_HEIGHT = 1.35
MAX_PANEL_HEIGHT = 6.0
# The size of the titles, in points.
TITLE_FONT_SIZE = 11
# An aspect is a height divided by a width. An image beyond these limits is stretched to them.
MIN_ASPECT = 1 / 24
MAX_ASPECT = 12
# Images with a smaller aspect than this are shown above each other, and not side by side.
MIN_TWO_COLUMN_ASPECT = 0.4

# Pixels with alpha are composited over this grey level before they are compared.
BACKGROUND_LEVEL = 128
# The error percentile at which the error map saturates, so that outliers do not darken it.
ERROR_MAP_PERCENTILE = 99.5
# The zoomed crop is narrower than the image by this factor, within these limits in pixels.
ZOOM_FACTOR = 3
MIN_ZOOM_WIDTH = 8
MAX_ZOOM_WIDTH = 64
# The cells per side of the grid on which the crop is centred. The cells are coarse, so that a
# single outlier does not determine the position.
ZOOM_GRID_CELLS = 12

# The approximate number of columns sampled to measure a frame's detail.
DETAIL_GRID_COLUMNS = 128

# The side of scikit-image's SSIM window, in pixels. A narrower image has no SSIM.
SSIM_WINDOW = 7
# The count and side in pixels of the square patches that estimate a large image's SSIM.
SSIM_PATCH_COUNT = 8
SSIM_PATCH_SIDE = 256
# A step that is coprime with the patch count scatters the patches off the diagonals.
SSIM_PATCH_STEP = 3
# The block size for counting colours, which keeps the temporary arrays small.
PIXELS_PER_BLOCK = 2**18


class _ComparisonLayout(NamedTuple):
    """An empty figure and its axes."""

    figure: Figure
    panel_axes: list[Any]  # for the images, in reading order
    palette_axes: Any  # across the bottom


def comparison(
    image: ImageLike, result: Any, *, zoom: bool = False, error_map: bool = False
) -> Figure:
    """Return a figure of the original beside the result, with the palette, PSNR and SSIM.

    Args:
        image: The image that was quantized. Of an animation, the most detailed frame is shown.
        result: What `quantize` returned for it, a k-means fit of its pixels, or the recovered
            pixels, as an image or with a row for each.
        zoom: Whether to add an enlarged crop of the region where the two differ most.
        error_map: Whether to add a map of each pixel's error.
    """
    if not isinstance(result, Result):
        original = read_first_frame(image)
        recovered = StillImage(to_recovered_pixels(result, original))
        indexed = to_result(recovered.pixels)
        direct = None if indexed.psnr is None else recovered  # It has too many colours.
        solution = Solution(IndexedFrames.from_still(indexed._indexed.first_frame))
        paired = indexed._pipeline_result._replace(source=original, solution=solution)
        return draw_comparison(paired, direct, zoom=zoom, error_map=error_map)
    pipeline_result = result._pipeline_result
    options = pipeline_result.options
    with ExitStack() as resources:
        decoded = read_input(to_image_like(image), options, resources).decode_source(options)
    source = prepare_source(decoded, options, pipeline_result.format)
    return draw_comparison(pipeline_result._replace(source=source), zoom=zoom, error_map=error_map)


def draw_comparison(
    result: PipelineResult, direct: StillImage | None = None, *, zoom: bool, error_map: bool
) -> Figure:
    """Return the same figure as `comparison`, with `result.source` as the original.

    `direct` is shown instead of the palette result, if the file was stored without a palette.
    """
    image, indexed = _find_most_detailed_frame(result)
    indices = indexed.indices
    if indices.shape != image.pixels.shape[:2]:
        raise BadValueError(
            f"image size {image.width}×{image.height} does not match "
            f"result size {indices.shape[1]}×{indices.shape[0]}"
        )

    def select_result_pixels(select: Callable[[Array], Array]) -> Array:
        # Selecting indices first avoids a full-size copy of a large image.
        return select(direct.pixels) if direct else indexed.palette.table[select(indices)]

    before = _convert_to_srgb(subsample_image(image.pixels), image)
    after = _convert_to_srgb(select_result_pixels(subsample_image), direct or image)
    panels = [
        Panel(before, _format_original_title(image, result)),
        Panel(after, _format_direct_title(direct) if direct else _format_quantized_title(result)),
    ]
    aspect = min(max(image.height / image.width, MIN_ASPECT), MAX_ASPECT)
    if zoom or error_map:
        error = _compute_rgb_distances(before, after)
    if zoom:
        crop = _find_zoom_region(error, image, aspect)
        crop_label = _describe_crop(crop)
        cropped = _convert_to_srgb(select_result_pixels(operator.itemgetter(crop)), direct or image)
        panels.append(Panel(_convert_to_srgb(image.pixels[crop], image), f"Original {crop_label}"))
        panels.append(Panel(cropped, f"Quantized {crop_label}"))

    panel_count = len(panels) + 1 if error_map else len(panels)
    layout = _create_layout(panel_count, aspect)
    for axes, panel in zip(layout.panel_axes, panels, strict=False):
        draw_panel(axes, panel, TITLE_FONT_SIZE, aspect="auto")
    if error_map:
        _draw_error_map(layout.panel_axes[-1], error)
    if direct:
        layout.palette_axes.set_axis_off()
        decibels = compute_pixel_psnr(image, direct)
    else:
        _draw_palette_chart(layout.palette_axes, image, indexed)
        decibels = compute_psnr(result.source, result.solution.indexed)
    metrics = _describe_metrics(decibels, image, select_result_pixels(_sample_patches))
    layout.palette_axes.set_title(
        metrics, fontsize=TITLE_FONT_SIZE, color=NEAR_BLACK, loc="right", y=1
    )
    return layout.figure


def _find_most_detailed_frame(result: PipelineResult) -> tuple[StillImage, IndexedImage]:
    """Return the frame with the most detail, before and after. The first is often blank."""
    if result.source.frame_count == 1:
        return result.source.first_frame, result.solution.indexed.first_frame
    details = [_measure_detail(image) for image in result.source.iter_images()]
    pairs = zip(result.source.iter_images(), result.solution.indexed.iter_frames(), strict=False)
    position = int(np.argmax(details))
    pair = next(itertools.islice(pairs, position, None), None)
    if pair is None:
        raise BadValueError(f"image has {len(details)} frames, but result has no frame {position}")
    image, (indexed, _) = pair
    return image, indexed


def _measure_detail(image: StillImage) -> float:
    """Return the mean difference between neighbours in a coarse grid of the image's pixels."""
    step = max(image.width // DETAIL_GRID_COLUMNS, 1)
    levels = _composite_over_grey(image.pixels[::step, ::step])
    return float(np.abs(np.diff(levels, axis=1, prepend=levels[:, :1])).mean())


def _convert_to_srgb(pixels: Array, source: StillImage) -> Array:
    """Return (H, W, C) pixels converted to sRGB from the colour space of `source`."""
    return to_srgb(source.replace_pixels(pixels)).pixels


def _format_original_title(image: StillImage, result: PipelineResult) -> str:
    colors = _describe_color_count(_count_colors(image))
    return f"Original: {colors}\n{result.bits.original:,} bits"


def _format_quantized_title(result: PipelineResult) -> str:
    bits = result.bits
    colors = _describe_color_count(bits.colors)
    return f"Quantized: {colors}\n{bits.compressed:,} bits ({bits.ratio:.2f}× ratio)"


def _format_direct_title(image: StillImage) -> str:
    return f"Stored: {_describe_color_count(_count_colors(image))}\nwithout a palette"


def _describe_color_count(count: int) -> str:
    noun = "colours" if count > 1 else "colour"
    return f"{count:,} {noun}"


def _count_colors(image: StillImage) -> int:
    """Return the number of distinct RGB values. Transparent pixels count as black."""
    seen = np.zeros(2**24, bool)
    pixels = image.pixels.reshape(-1, image.channel_count)
    for start in range(0, len(pixels), PIXELS_PER_BLOCK):
        words = to_rgba(pixels[start : start + PIXELS_PER_BLOCK]).view(np.uint32)
        seen[words & 0xFFFFFF] = True
    return int(np.count_nonzero(seen))


def _create_layout(panel_count: int, aspect: float) -> _ComparisonLayout:
    """Return a figure with axes for `panel_count` images of `aspect`, and for the palette.

    The positions are computed here, since a layout engine would draw everything twice.
    """
    column_count = 1 if aspect < MIN_TWO_COLUMN_ASPECT else 2
    row_count = math.ceil(panel_count / column_count)
    cell_width = (FIGURE_WIDTH - MARGIN) / column_count - MARGIN
    panel_height = min(cell_width * aspect, MAX_PANEL_HEIGHT)
    panel_width = panel_height / aspect
    column_pitch = cell_width + MARGIN
    row_pitch = panel_height + TITLE_HEIGHT
    figure_height = row_count * row_pitch + TITLE_HEIGHT + PALETTE_HEIGHT + MARGIN / 2
    figure = create_figure(FIGURE_WIDTH, figure_height, layout="none")

    def add_axes(left: float, top: float, width: float, height: float) -> Any:
        # These are inches from the top left, but matplotlib takes fractions from the bottom left.
        bottom = 1 - (top + height) / figure_height
        return figure.add_axes(
            (left / FIGURE_WIDTH, bottom, width / FIGURE_WIDTH, height / figure_height)
        )

    panel_axes = []
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        left = MARGIN + column * column_pitch + (cell_width - panel_width) / 2
        is_last = index == panel_count - 1
        if column_count == 2 and column == 0 and is_last:
            left += column_pitch / 2  # It is alone in its row, so it is centred.
        top = TITLE_HEIGHT + row * row_pitch
        panel_axes.append(add_axes(left, top, panel_width, panel_height))
    palette_top = figure_height - PALETTE_HEIGHT - MARGIN / 2
    palette_axes = add_axes(MARGIN, palette_top, FIGURE_WIDTH - 2 * MARGIN, PALETTE_HEIGHT)
    return _ComparisonLayout(figure, panel_axes, palette_axes)


def _composite_over_grey(pixels: Array) -> Array:
    """Return (H, W, 3) float32 levels, with any transparency composited over grey."""
    return composite_over(pixels, BACKGROUND_LEVEL).astype(np.float32)


def _compute_rgb_distances(before: Array, after: Array) -> Array:
    """Return the (H, W) Euclidean distances between the pixels of two images, in 8-bit levels."""
    difference = _composite_over_grey(before) - _composite_over_grey(after)
    return np.asarray(np.sqrt(np.square(difference).sum(axis=2)))


def _draw_error_map(axes: Any, error: Array) -> None:
    """Draw (H, W) RGB distances as a heat map, with its scale in the title."""
    max_error = max(float(np.percentile(error, ERROR_MAP_PERCENTILE)), 1)
    axes.set_axis_off()
    axes.imshow(error, "magma", vmin=0, vmax=max_error, interpolation="none", aspect="auto")
    title = f"Error: RGB distance, from 0 (black) to {max_error:.0f} (white)"
    axes.set_title(title, fontsize=TITLE_FONT_SIZE, color=NEAR_BLACK)


def _find_zoom_region(error: Array, image: StillImage, aspect: float) -> Region:
    """Return a small region of the image around the grid cell with the largest error.

    Args:
        error: The RGB distance for each pixel of the image, or of a subsampled copy.
        image: The image at its full size.
        aspect: The height that the region should have, divided by its width.
    """
    width = min(max(image.width // ZOOM_FACTOR, MIN_ZOOM_WIDTH), MAX_ZOOM_WIDTH, image.width)
    height = min(max(round(width * aspect), 1), image.height)
    row_sums = np.add.reduceat(error, _compute_cell_starts(error.shape[0]), axis=0)
    cell_sums = np.add.reduceat(row_sums, _compute_cell_starts(error.shape[1]), axis=1)
    row_count, column_count = cell_sums.shape
    row, column = np.unravel_index(cell_sums.argmax(), cell_sums.shape)
    center_y = (row + 0.5) / row_count * image.height
    center_x = (column + 0.5) / column_count * image.width
    top = int(np.clip(center_y - height / 2, 0, image.height - height))
    left = int(np.clip(center_x - width / 2, 0, image.width - width))
    return np.s_[top : top + height, left : left + width]


def _compute_cell_starts(length: int) -> Array:
    """Return the first pixel of each cell of the zoom grid, along a side of `length` pixels."""
    cell_count = min(length, ZOOM_GRID_CELLS)
    return np.linspace(0, length, cell_count, endpoint=False).astype(int)


def _describe_crop(crop: Region) -> str:
    rows, columns = crop
    width = columns.stop - columns.start
    height = rows.stop - rows.start
    return f"at x = {columns.start}, y = {rows.start}, {width} × {height} pixels"


def _draw_palette_chart(axes: Any, image: StillImage, indexed: IndexedImage) -> None:
    """Draw the palette as a bar chart, with its caption."""
    counts = indexed.count_pixels()
    srgb_palette = _convert_to_srgb(indexed.palette.table[None], image)[0]
    draw_palette(axes, srgb_palette, counts / counts.sum())
    caption = "Palette, with each colour's share of the pixels"
    axes.set_title(caption, fontsize=9, color=GREY, loc="left", y=1)


def _describe_metrics(decibels: float | None, image: StillImage, patches: Array) -> str:
    """Return the PSNR and the SSIM as text. `patches` is the result's `_sample_patches`."""
    from skimage.metrics import structural_similarity

    psnr = "Lossless" if decibels is None else f"PSNR {decibels:.2f} dB"
    if min(image.height, image.width) < SSIM_WINDOW:
        return psnr
    before = _composite_over_grey(_sample_patches(image.pixels))
    after = _composite_over_grey(patches)
    ssim = structural_similarity(before, after, channel_axis=2, data_range=255)
    is_estimate = math.prod(patches.shape[:2]) < image.pixel_count
    return f"{psnr}     SSIM {'≈ ' if is_estimate else ''}{ssim:.3f}"


def _sample_patches(pixels: Array) -> Array:
    """Return a small image whole, and a large one as a column of evenly distributed patches."""
    height, width = pixels.shape[:2]
    if height * width <= SSIM_PATCH_COUNT * SSIM_PATCH_SIDE**2:
        return pixels
    patch_height = min(height, SSIM_PATCH_SIDE)
    patch_width = min(width, SSIM_PATCH_SIDE)
    tops = np.linspace(0, height - patch_height, SSIM_PATCH_COUNT).astype(int)
    lefts = np.linspace(0, width - patch_width, SSIM_PATCH_COUNT).astype(int)
    lefts = lefts[np.arange(SSIM_PATCH_COUNT) * SSIM_PATCH_STEP % SSIM_PATCH_COUNT]
    patches = [
        pixels[top : top + patch_height, left : left + patch_width]
        for top, left in zip(tops, lefts, strict=True)
    ]
    return np.vstack(patches)
