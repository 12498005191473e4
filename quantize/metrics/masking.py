"""Visual masking: errors are far more visible in smooth areas than in textured ones.

Masking is measured on a grid of cells of 4 × 4 pixels. A plane of cells is a float32 array whose
width is padded to whole vectors of pixels.
"""

import numpy as np

from ..image.source import StillImage
from ..jit.signature import Array
from ..jit.simd import WIDTH
from ..kernels.image.pixels import PackedImage
from ..kernels.metrics.texture import CELL_SIZE, blur_cells, compare_cells, measure_cells
from ..kernels.palette.histogram import TRANSLUCENT
from ..options.tuning import DEFAULT_TUNING, Tuning

# Prevent contour rings in gradients. Tuned visually, because the metrics barely detect those: the
# variance below which a cell is a clean gradient, and the maximum weight that it gains.
CLEAN_GRADIENT_VARIANCE = 0.6
CLEAN_GRADIENT_WEIGHT = 3
# The minimum weight of a translucent cell that counts as a fade, and the margin around those.
MIN_FADE_WEIGHT = 2
FADE_MARGIN_CELLS = 2


def compute_error_weights(image: StillImage, tuning: Tuning = DEFAULT_TUNING) -> Array:
    """Return the weight of a squared error in each cell.

    The weight is about 1 in smooth areas, less in texture, and more in clean gradients.
    """
    means = allocate_cell_plane(image.packed)
    fine_variance = allocate_cell_plane(image.packed)
    measure_cells(image.packed, means, fine_variance)
    coarse_variance = apply_box_blur(np.square(means - apply_box_blur(means)))

    fine, coarse = tuning.fine_texture, tuning.coarse_texture
    weights = tuning.fine_fraction * fine / (fine + fine_variance)
    weights += (1 - tuning.fine_fraction) * coarse / (coarse + coarse_variance)
    # Beside a smooth area, an edge masks less than its cell's variance implies, and turns ragged.
    weights += tuning.edge_blend_fraction * np.maximum(apply_box_blur(weights) - weights, 0)
    variance = CLEAN_GRADIENT_VARIANCE + fine_variance + coarse_variance
    cleanness = CLEAN_GRADIENT_VARIANCE / variance
    weights += CLEAN_GRADIENT_WEIGHT * cleanness * cleanness
    return np.ascontiguousarray(weights + tuning.min_weight, np.float32)


def detect_fades(image: StillImage, weights: Array) -> Array:
    """Return a mask of the cells in and near gradients of alpha, given their masking `weights`."""
    if not image.opacities & TRANSLUCENT:
        return np.zeros(weights.shape, bool)
    # One pixel represents a cell, since only smooth cells count.
    alpha = image.pixels[::CELL_SIZE, ::CELL_SIZE, 3]
    is_translucent = (alpha > 0) & (alpha < 255)
    padding = (0, 0), (0, weights.shape[1] - alpha.shape[1])
    is_fade = np.pad(is_translucent, padding) & (weights >= MIN_FADE_WEIGHT)
    # A shadow continues up to its window, although that edge lowers the weight of its last cells.
    return apply_box_blur(is_fade, FADE_MARGIN_CELLS) > 0


def compute_cell_differences(first: PackedImage, second: PackedImage) -> Array:
    """Return each cell's mean squared difference between two images of one size."""
    differences = allocate_cell_plane(first)
    compare_cells(first, second, differences)
    return differences


def apply_box_blur(cells: Array, pass_count: int = 1) -> Array:
    """Return one or more planes of cells after `pass_count` passes of a 3 × 3 box blur."""
    result = np.array(cells, np.float32, order="C")
    planes = result.reshape(-1, *result.shape[-2:])
    scratch = np.empty((2, result.shape[-1] + 2), np.float32)
    blur_cells(planes, pass_count, scratch)
    return result


def upsample_cells(cells: Array, shape: tuple[int, ...]) -> Array:
    """Return `cells` upsampled to one value per pixel, cropped to `shape` (height, width)."""
    height, width = shape
    return cells.repeat(CELL_SIZE, axis=0).repeat(CELL_SIZE, axis=1)[:height, :width]


def allocate_cell_plane(image: PackedImage) -> Array:
    """Return an uninitialised plane of cells for an image."""
    row_count = -(-image.height // CELL_SIZE)
    vector_count = -(-image.width // WIDTH)
    return np.empty((row_count, vector_count * WIDTH // CELL_SIZE), np.float32)
