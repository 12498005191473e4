"""Rate control: estimate the initial λ (lambda), and update λ and the cell weights.

`compute_log_lambda_update` is the update rule. `search/quality.py` applies it between trials, and
`FrameEncoder._update_lambda` between frames.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit.signature import Array
from ..metrics.masking import apply_box_blur
from ..metrics.quality import Measurement, QualityTarget

# Below this λ, perceptual quality is limited by the palette and not by the rate.
MIN_LAMBDA = 0.02
# At this λ, almost no image content remains.
MAX_LAMBDA = 1e5
# A result's loss is SCORE_OFFSET - score. Scores are at most 100, so its logarithm is defined.
SCORE_OFFSET = 101
# For a typical image, λ = TYPICAL_LAMBDA × (loss / TYPICAL_LOSS) ** TYPICAL_EXPONENT.
TYPICAL_LOSS = 20
TYPICAL_LAMBDA = 2.0
TYPICAL_EXPONENT = 2.2
# The approximate fraction of the maximum local error that remains after reweighting at equal λ.
RESIDUAL_ERROR_FRACTION = 0.92
# The same for a colour error within its limit, where repair has left it.
RESIDUAL_COLOR_FRACTION = 0.5
# The lower bound on the ratio of an error to its limit, which keeps its logarithm finite.
MIN_ERROR_RATIO = 1e-4
# The minimum decrease of log λ after a result that misses its target.
MIN_STEP_DOWN = 0.03
# A cell is reweighted once its local or colour error exceeds the limit divided by this ratio.
REWEIGHTING_HEADROOM = 1.3
# A cell's weight factor is 1 + excess + NEIGHBORHOOD_GAIN × the mean excess of its 3 × 3 cells.
MAX_EXCESS = 2
NEIGHBORHOOD_GAIN = 1.5


class Sensitivity(NamedTuple):
    """The exponents of λ with which the loss and the maximum errors approximately grow."""

    loss: float
    error: float


FRAME_SENSITIVITY = Sensitivity(loss=0.3, error=0.42)
# Between the trials of a still image, reweighting and a new palette add to the effect of λ.
TRIAL_SENSITIVITY = Sensitivity(loss=0.45, error=0.6)


def estimate_initial_lambda(quality: float) -> float:
    """Return the λ at which a typical image reaches `quality`. The search starts there."""
    loss = SCORE_OFFSET - quality
    return float(TYPICAL_LAMBDA * (loss / TYPICAL_LOSS) ** TYPICAL_EXPONENT)


def compute_log_lambda_update(
    measurement: Measurement,
    target: QualityTarget,
    margin: float,
    sensitivity: Sensitivity = FRAME_SENSITIVITY,
) -> float:
    """Return the update to log λ that should give a score of `target.score + margin`.

    The update is smaller if the local error or the colour error would exceed its limit first.
    """
    target_score = min(target.score + margin, (target.score + 100) / 2)
    loss_ratio = (SCORE_OFFSET - target_score) / (SCORE_OFFSET - measurement.score)
    score_step = math.log(loss_ratio) / sensitivity.loss
    color_ratio = measurement.max_color_error / target.max_color_error
    error_ratio = max(
        measurement.max_local_error / target.max_local_error * RESIDUAL_ERROR_FRACTION,
        color_ratio * (RESIDUAL_ERROR_FRACTION if color_ratio > 1 else RESIDUAL_COLOR_FRACTION),
        MIN_ERROR_RATIO,
    )
    local_step = -math.log(error_ratio) / sensitivity.error
    step = min(score_step, local_step)
    return step if measurement.has_reached(target) else min(step, -MIN_STEP_DOWN)


def update_cell_weights(weights: Array, measurement: Measurement, target: QualityTarget) -> Array:
    """Return `weights`, raised in and around cells near or above a limit of `target`."""
    assert measurement.maps
    ratios = np.maximum(
        measurement.maps.local * np.float32(REWEIGHTING_HEADROOM / target.max_local_error),
        measurement.maps.color * np.float32(REWEIGHTING_HEADROOM / target.max_color_error),
    )
    excess = np.clip(np.square(ratios), 1, 1 + MAX_EXCESS) - 1
    factors = 1 + excess + NEIGHBORHOOD_GAIN * apply_box_blur(excess)
    return np.ascontiguousarray(weights * factors, np.float32)
