"""Convert what a user has, such as arrays, a fit or a result, to what a figure draws."""

from typing import Any, NamedTuple

import numpy as np

from ..api import quantize
from ..cluster.api import Fit, assign, update_centroids
from ..cluster.factory import create_steps
from ..errors import BadValueError
from ..formats.arrays import CHANNEL_COUNTS, is_array
from ..formats.color import to_srgb
from ..formats.read import read_image
from ..image.source import StillImage, to_rgba
from ..jit.signature import Array
from ..methods.dominant import DominantColors
from ..options.choices import MAX_COLORS
from ..result import Result

# Floats below this are on a scale from 0 to 1, which allows for some overshoot.
MAX_UNIT_VALUE = 1.5


class WeightedColors(NamedTuple):
    """A palette to draw."""

    colors: Array  # (n, 3 or 4) uint8
    fractions: Array | None  # (n,) of the pixels, if they are known


def to_levels(values: Any) -> Array:
    """Return numbers as uint8 levels. Floats may run from 0 to 1, or from 0 to 255."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu" or not array.size or not np.isfinite(array).all():
        raise BadValueError(
            f"colours must be finite numbers, not {array.dtype} of shape {array.shape}"
        )
    scale = 255 if array.dtype.kind == "f" and array.max() < MAX_UNIT_VALUE else 1
    return np.asarray(np.rint(array * scale).clip(0, 255), np.uint8)


def to_image_like(image: Any) -> Any:
    """Return `image`, converted if it is an array of levels in a type that `quantize` rejects."""
    if not is_array(image):
        return image
    array = np.asarray(image)
    is_wide_integer = array.dtype.kind == "i"
    is_byte_scale = array.dtype.kind == "f" and array.max(initial=0) >= MAX_UNIT_VALUE
    return to_levels(array) if is_wide_integer or is_byte_scale else array


def read_first_frame(image: Any) -> StillImage:
    """Return the first frame of an image, in sRGB."""
    return to_srgb(read_image(to_image_like(image)).first_frame)


def get_clustering(value: Any) -> tuple[Array, Array] | None:
    """Return the centroids and the labels of a `Fit` or a fitted estimator, or else None."""
    if isinstance(value, Fit):
        return value.centroids, value.labels
    if hasattr(value, "cluster_centers_"):
        return value.cluster_centers_, value.labels_
    return None


def to_recovered_pixels(value: Any, image: StillImage) -> Array:
    """Return a fit's centroids or an array's pixels, as uint8 in the shape of `image`."""
    if clustering := get_clustering(value):
        centroids, labels = clustering
        pixels = to_levels(centroids)[labels]
    elif is_array(value) and len(value) == image.pixel_count and np.ndim(value) == 2:
        pixels = to_levels(value)
    else:
        return read_first_frame(value).pixels
    if len(pixels) != image.pixel_count or pixels.shape[1] not in CHANNEL_COUNTS:
        raise BadValueError(
            f"the fit has {len(pixels):,} points of {pixels.shape[1]} columns, which are not the "
            f"colours of the image's {image.pixel_count:,} pixels"
        )
    return pixels.reshape(image.height, image.width, -1)


def to_result(value: Any) -> Result:
    """Return a `Result`, or an image as one. It is exact if it has at most 256 colours."""
    return value if isinstance(value, Result) else quantize(to_image_like(value), MAX_COLORS)


def to_weighted_colors(value: Any) -> WeightedColors:
    """Return the colours of dominant colours, a result, a fit, centroids or quantized pixels."""
    if isinstance(value, DominantColors):
        return WeightedColors(value.palette, value.shares)
    if clustering := get_clustering(value):
        centroids, labels = clustering
        counts = np.bincount(labels, minlength=len(centroids))
        return WeightedColors(_to_color_rows(centroids), counts / counts.sum())
    is_table = (is_array(value) or isinstance(value, list | tuple)) and np.ndim(value) == 2
    if is_table and len(value) <= MAX_COLORS:
        return WeightedColors(_to_color_rows(value), None)
    result = to_result(_to_color_rows(value)[None] if is_table else value)
    colors = result._pipeline_result.solution.indexed.first_frame.palette.table
    return WeightedColors(colors, result.pixel_counts / result.pixel_counts.sum())


def _to_color_rows(values: Any) -> Array:
    levels = to_levels(values)
    if levels.shape[1] not in CHANNEL_COUNTS:
        raise BadValueError(f"colours need 1, 3 or 4 columns, not {levels.shape[1]}")
    return levels if levels.shape[1] > 1 else to_rgba(levels)


def to_points(data: Any) -> Any:
    """Return a table as it is, and the array of an image with a row for each pixel."""
    is_image = is_array(data) and np.ndim(data) == 3
    return np.asarray(data).reshape(-1, np.shape(data)[2]) if is_image else data


def to_fit(value: Any, points: Any) -> Fit:
    """Return a fit for `points`, given one or an estimator, a result, centroids or labels."""
    if isinstance(value, Fit):
        return value
    if clustering := get_clustering(value):
        centroids, labels = clustering
    elif isinstance(value, Result) or np.ndim(value) == 1:
        labels = value.indices.ravel() if isinstance(value, Result) else np.asarray(value)
        centroids = update_centroids(points, labels, int(labels.max()) + 1)
    elif np.ndim(value) == 2:
        centroids, labels = np.asarray(value), assign(points, value)
    else:
        raise BadValueError(
            "fit must be the result of quantize.kmeans, a fitted estimator, centroids or labels, "
            f"not {type(value).__name__}"
        )
    steps = create_steps(points, None, "euclidean")
    inertia = steps.assign_labels(steps.validate_centroids(centroids, "centroids")).inertia
    return Fit(centroids, labels, inertia, 0, converged=False, history=None, metric="euclidean")
