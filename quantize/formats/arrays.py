"""Convert arrays and tensors to images, and reduce high-bit-depth samples to 8 bits."""

from typing import Any

import numpy as np

from ..errors import BadValueError
from ..image.source import StillImage
from ..jit.signature import Array
from .header import check_size

CHANNEL_COUNTS = (1, 3, 4)
# An (N, 3) or (N, 4) array with more rows is more likely a colour list than a grey image.
MAX_NARROW_ROWS = 1000
# Resampling and colour conversions overshoot 0..1 by a rounding error, so a float sample may lie
# less than half a level outside that range.
MIN_FLOAT_SAMPLE = -0.5 / 255
MAX_FLOAT_SAMPLE = 255.5 / 255
# Samples are converted in blocks to keep the float64 temporaries small.
SAMPLES_PER_BLOCK = 2**15


def is_array(image: object) -> bool:
    """Return whether `image` has `__array__`, as tensors do, or is a buffer with rows of pixels."""
    return hasattr(image, "__array__") or (isinstance(image, memoryview) and image.ndim > 1)


def is_color_list(image: Any) -> bool:
    """Return whether `image` is an array of shape (N, 3) or (N, 4), which may be N colours."""
    return is_array(image) and np.shape(image)[1:] in ((3,), (4,))


def read_array(image: Any, max_pixels: int, copy: bool) -> StillImage:
    """Convert an array or a tensor to an image of at most `max_pixels` pixels.

    `image` is (H, W), (H, W, C) or (C, H, W), where C is 1, 3 or 4. Its samples are uint8, uint16,
    bool, or floats in 0..1. Unless `copy` is true, the result may share memory with it.

    Raises:
        BadValueError: The shape, dtype or value range is invalid.
    """
    try:
        array = np.asarray(image)
    except (TypeError, RuntimeError) as error:  # A tensor may be on a GPU, or track gradients.
        raise BadValueError(f"cannot convert the image to a NumPy array: {error}") from error
    samples = _to_channels_last(array)
    height, width, channel_count = samples.shape
    check_size(width, height, 1, max_pixels)
    pixels, rounding_error = _to_uint8(samples)
    pixels = np.array(pixels, order="C", copy=copy or None)
    return StillImage(pixels, is_grey=channel_count == 1, rounding_error=rounding_error)


def _to_channels_last(array: Array) -> Array:
    """Return an (H, W, C) view of `array`. An ambiguous shape is read as channels-last."""
    if is_color_list(array) and len(array) > MAX_NARROW_ROWS:
        raise BadValueError(
            f"an array of shape {array.shape} could be a list of colours or a narrow grey image; "
            "pass array[None] for colours, or array[..., None] for grey"
        )
    samples = array[..., None] if array.ndim == 2 else array
    if samples.ndim == 3 and samples.size:
        if samples.shape[2] in CHANNEL_COUNTS:
            return samples
        if samples.shape[0] in CHANNEL_COUNTS and samples.shape[2] > max(CHANNEL_COUNTS):
            return np.moveaxis(samples, 0, 2)
    hint = "; for an animation, pass list(array)" if array.ndim == 4 else ""
    raise BadValueError(
        "image must have shape (H, W), (H, W, C) or (C, H, W), with 1, 3 or 4 channels, "
        f"not {array.shape}{hint}"
    )


def _to_uint8(samples: Array) -> tuple[Array, float]:
    """Return `samples` as uint8, and the mean squared RGB error of the conversion."""
    dtype = samples.dtype
    if dtype == np.uint8:
        return samples, 0.0
    if dtype.kind == "u" and dtype.itemsize == 2:  # Accepts both byte orders.
        return round_to_8_bits(samples, 65535)
    if dtype.kind not in "fb":
        raise BadValueError(
            f"image dtype must be uint8, uint16 or float in 0..1, not {dtype}; "
            "for levels of 0..255, use astype('uint8')"
        )
    # A NaN fails every comparison, so it is rejected too.
    if not MIN_FLOAT_SAMPLE < samples.min() <= samples.max() < MAX_FLOAT_SAMPLE:
        raise BadValueError(
            f"float pixels must be finite and in 0..1, not {samples.min():g}..{samples.max():g}; "
            "divide 0..255 values by 255"
        )
    return round_to_8_bits(samples, 1)


def round_to_8_bits(values: Array, max_value: int) -> tuple[Array, float]:
    """Return `values` in 0..`max_value` as uint8, and the mean squared RGB error of the rounding.

    The error is three times the mean per sample, in squared 8-bit levels.
    """
    levels = np.empty(values.shape, np.uint8)
    squared_error = 0.0
    rows_per_block = SAMPLES_PER_BLOCK // values[0].size + 1
    for start in range(0, len(values), rows_per_block):
        rows = slice(start, start + rows_per_block)
        block = values[rows]
        scaled = block * np.float64(255 / max_value)
        rounded = np.rint(scaled)
        levels[rows] = rounded
        # The nearest float32 to a level represents that level, so it counts as exact.
        restored = (rounded * (max_value / 255)).astype(np.float32)
        is_exact = restored == block.astype(np.float32)
        squared_error += float(np.square(scaled - rounded)[~is_exact].sum())
    return levels, 3 * squared_error / values.size
