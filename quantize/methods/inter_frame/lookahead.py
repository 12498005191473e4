"""Prepare frames for the encoder, weighting their cells by a lookahead over later frames.

A static cell is encoded once and displayed in many frames, so its error has a higher weight.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...image.source import Animation, StillImage, find_changed_rows
from ...jit.signature import Array
from ...kernels.metrics.texture import CELL_SIZE
from ...metrics.masking import compute_cell_differences, compute_error_weights
from ...metrics.text_detection import TextMap, classify_text, measure_text_features

# The distance, in pixels, over which a change affects the weights and the text features.
FEATURE_RADIUS = 3 * CELL_SIZE
# Maps the offset of each compared frame to the approximate number of frames that it represents:
# those up to the next compared frame.
LOOKAHEAD_SPANS = {1: 1, 2: 1.5, 4: 3, 8: 6}
# The weighted change, divided by λ, at which a cell's probability of being static is 1/2.
STATIC_THRESHOLD = 20
# A cell's weight is multiplied by its lifetime in frames, raised to this exponent.
LIFETIME_EXPONENT = 0.4


class PreparedFrame(NamedTuple):
    """A source frame, ready to be encoded."""

    image: StillImage
    duration: float  # in milliseconds
    base_weights: Array  # from `compute_error_weights`
    weights: Array  # the same, raised for static cells
    text_map: TextMap
    # Whether this frame is opaque and the next has transparency. Disposal clears only a frame's own
    # rectangle, so this frame becomes a key frame, which covers the whole canvas.
    is_last_opaque: bool
    is_repeat: bool = False  # whether its pixels equal the previous frame's


def iter_prepared_frames(
    source: StillImage | Animation, rd_lambda: float, adjust_text_map: Callable[[TextMap], TextMap]
) -> Iterator[PreparedFrame]:
    """Yield the frames. The analysis of each covers only the rows that have changed."""
    previous = None
    for image, duration, upcoming in _iter_windows(source):
        is_last_opaque = bool(upcoming) and upcoming[0].has_alpha and not image.has_alpha
        if previous is None:
            features = _measure_features(image)
        elif rows := find_changed_rows(previous.image.packed, image.packed, CELL_SIZE):
            features = _update_features(features, image, rows)
        elif not is_last_opaque:
            yield previous._replace(duration=duration, is_repeat=True)
            continue
        weights = features[0].copy()  # A view would keep all the planes alive.
        lifetimes = _estimate_lifetimes(image, upcoming, weights, rd_lambda)
        raised_weights = weights * lifetimes**LIFETIME_EXPONENT
        text_map = adjust_text_map(classify_text(image, features[1:]))
        previous = PreparedFrame(image, duration, weights, raised_weights, text_map, is_last_opaque)
        yield previous


def _measure_features(image: StillImage) -> Array:
    """Return planes of cells: the masking weights, and then the text features."""
    return np.concatenate([compute_error_weights(image)[None], measure_text_features(image)])


def _update_features(features: Array, image: StillImage, changed_rows: range) -> Array:
    """Return the planes of `image`, given those of a frame that differs in `changed_rows`.

    `features` may be overwritten.
    """
    top = max(changed_rows.start - 2 * FEATURE_RADIUS, 0)
    bottom = changed_rows.stop + 2 * FEATURE_RADIUS
    if top == 0 and bottom >= image.height:
        return _measure_features(image)
    cropped = _measure_features(image.replace_pixels(image.pixels[top:bottom]))
    # The outer half of the margin is affected by the crop, and not by the change.
    first_cell = max(changed_rows.start - FEATURE_RADIUS, 0) // CELL_SIZE
    stop_cell = -(-(changed_rows.stop + FEATURE_RADIUS) // CELL_SIZE)
    offset = top // CELL_SIZE
    features[:, first_cell:stop_cell] = cropped[:, first_cell - offset : stop_cell - offset]
    return features


def _iter_windows(
    source: StillImage | Animation,
) -> Iterator[tuple[StillImage, float, list[StillImage]]]:
    """Yield each frame's image and duration, and the later images in the lookahead window."""
    window: deque[tuple[StillImage, float]] = deque()

    def pop_oldest() -> tuple[StillImage, float, list[StillImage]]:
        image, duration = window.popleft()
        return image, duration, [later for later, _ in window]

    for frame in source.iter_frames():
        window.append(frame)
        if len(window) > max(LOOKAHEAD_SPANS):
            yield pop_oldest()
    while window:
        yield pop_oldest()


def _estimate_lifetimes(
    image: StillImage, upcoming: list[StillImage], weights: Array, rd_lambda: float
) -> Array:
    """Return the expected number of frames, including this one, that each cell stays unchanged."""
    static_probability = np.ones_like(weights)
    lifetimes = np.ones_like(weights)
    for offset, frame_count in LOOKAHEAD_SPANS.items():
        if offset > len(upcoming):
            break
        change = compute_cell_differences(image.packed, upcoming[offset - 1].packed) * weights
        probability = 1 / (1 + np.square(change / (STATIC_THRESHOLD * rd_lambda)))
        np.minimum(static_probability, probability, out=static_probability)
        lifetimes += frame_count * static_probability
    return lifetimes
