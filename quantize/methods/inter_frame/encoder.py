"""Encode frames in sequence, each as a delta frame, under rate control.

A *key frame* is encoded against a blank canvas, so it does not depend on earlier frames.

With a quality target, each frame is measured after encoding. A frame that misses the target is
re-encoded from the same base canvas, with more dirty cells, higher weights where the local error is
high, and possibly a lower λ. A *repair* does so only in the bands that exceed a limit. The
measurements also update the next frame's initial λ and weights. This is constant-quality rate
control, with no size limit.
"""

import math
from typing import NamedTuple

import numpy as np

from ...image.indexed import DeltaFrame
from ...image.palette import Palette
from ...image.source import StillImage
from ...jit.signature import Array
from ...kernels.metrics.texture import CELL_SIZE
from ...metrics.frames import FrameMeter
from ...metrics.masking import apply_box_blur, compute_cell_differences
from ...metrics.quality import Measurement, QualityTarget
from ...palette.design import PaletteDesign
from ..base import MethodSettings
from ..rate_control import MIN_LAMBDA, compute_log_lambda_update, update_cell_weights
from .canvas import FrameCanvas
from .lookahead import PreparedFrame
from .palettes import design_local_palette, extend_local_palette
from .regions import CodedRegion, RegionEncoder

# SSIMULACRA2 points added to the target score, so that most frames pass on the first attempt.
SCORE_MARGIN = 2.0
# The maximum magnitude of one frame's update to log λ.
MAX_CONTROL_STEP = 1
# The update is multiplied by √(CONTROL_GAIN × the fraction of cells that are dirty).
CONTROL_GAIN = 0.7
# The maximum number of times that one frame is encoded.
MAX_ATTEMPTS = 8
# The number of retries that force only cells of high local error dirty. Later ones may force all.
MAX_PARTIAL_RETRIES = 2
# The number of retries that may encode only the bands that exceed a limit, if the score is reached.
MAX_REPAIRS = 3
# In a repair, the failing cells gain this multiple of their weight.
REPAIR_WEIGHT_GAIN = 1
# Each repair adds the palette entries for a λ that is lower by this factor.
REPAIR_DIVISOR = 3
# The multiples of the limits that the next frame's λ aims at.
REPAIRABLE_LOCAL_RATIO = 1.1
REPAIRABLE_COLOR_RATIO = 1.5
# The number of retries for local errors that do not lower λ.
REWEIGHTING_RETRIES = 2
# A retry forces a cell dirty if its weight has risen by more than this factor.
FORCE_DIRTY_WEIGHT_RATIO = 1.05
# The minimum decrease of log λ in a retry that lowers λ, and its growth factor per retry.
MIN_RETRY_STEP = 0.1
RETRY_STEP_GROWTH = 1.4
# The next frame's weight factors are computed for these fractions of the target's limits.
CARRIED_LOCAL_FRACTION = 0.85
CARRIED_COLOR_FRACTION = 0.6
# The exponent by which those factors decay from frame to frame, and their upper limit.
CARRIED_DECAY_EXPONENT = 0.9
MAX_CARRIED_FACTOR = 32

EMPTY_DELTA = DeltaFrame(Palette(), np.s_[0:1, 0:1], np.empty(0, np.uint16), 0)


class EncodedFrame(NamedTuple):
    """A delta frame, and the errors of the canvas after it is drawn."""

    delta: DeltaFrame
    measurement: Measurement | None  # without its maps; None for a repeat, or without a target
    mse: float
    has_alpha: bool  # whether the source frame has transparent pixels


class _FrameAttempt(NamedTuple):
    """The parameters of one attempt to encode a frame."""

    retry_count: int  # 0 for the first attempt
    rd_lambda: float
    weights: Array
    forced_mask: Array  # for each cell, whether it is dirty even if it has not changed
    # The cells to repair, without encoding the other bands again. All False in a full attempt.
    failing_mask: Array


class FrameEncoder:
    """Converts frames to delta frames, and tracks the displayed pixels in `canvas`."""

    def __init__(
        self,
        first_image: StillImage,
        settings: MethodSettings,
        shared_design: PaletteDesign | None,
        rd_lambda: float,
        max_lambda: float,
        target: QualityTarget | None,
    ) -> None:
        """Start with a blank canvas of the size of `first_image`.

        If `shared_design` is None, each frame gets a local palette. If `target` is None, every
        frame uses `rd_lambda`. Otherwise λ starts at `rd_lambda` and never exceeds `max_lambda`.
        """
        self.canvas = FrameCanvas.from_image_size(first_image)
        self._settings = settings
        self._shared_design = shared_design
        self._target = target
        self._rd_lambda = rd_lambda
        self._max_lambda = max_lambda
        self._carried_factors: Array | float = 1  # for each cell's weight in the next frame
        self._is_first_frame = True
        self._can_repair = target is not None and target.has_error_limits
        self._has_missed_target = False
        self._meter = FrameMeter()
        self._region_encoder = RegionEncoder(settings, self._can_repair)

    def encode_frame(self, frame: PreparedFrame) -> EncodedFrame:
        """Encode the next frame, and draw it on `canvas`."""
        delta, measurement = self._draw_frame(frame)
        image = frame.image
        differences = compute_cell_differences(image.packed, self.canvas.reconstructed)
        mse = float(differences.sum()) * CELL_SIZE**2 / image.pixel_count
        summary = measurement and measurement._replace(maps=None)
        return EncodedFrame(delta, summary, mse, image.has_alpha)

    def _draw_frame(self, frame: PreparedFrame) -> tuple[DeltaFrame, Measurement | None]:
        """Return the delta frame and its measurement, which is None for a repeat or no target."""
        if frame.is_repeat:
            return EMPTY_DELTA._replace(duration=frame.duration), None
        # Only disposal of the previous frame can make a pixel transparent again. This is the only
        # reason for a key frame that the file records.
        clears_canvas = self.canvas.needs_clearing(frame.image)
        is_key_frame = self._is_first_frame or clears_canvas or frame.is_last_opaque
        self._is_first_frame = False
        base = FrameCanvas.from_image_size(frame.image) if is_key_frame else self.canvas
        forced_mask = np.full(frame.weights.shape, is_key_frame)
        weights = frame.weights * self._carried_factors
        attempt = _FrameAttempt(
            0, self._rd_lambda, weights, forced_mask, np.zeros_like(forced_mask)
        )

        measurement = None
        if self._target is None:
            coded = self._run_attempt(frame, base, attempt, None)
        else:
            coded, measurement = self._retry_until_target(frame, base, attempt, self._target)
        delta = EMPTY_DELTA
        if coded:
            delta = DeltaFrame(coded.design.palette, coded.region.bounds, coded.join_codes(), 0)
        return delta._replace(
            duration=frame.duration, should_clear_canvas=clears_canvas
        ), measurement

    def _run_attempt(
        self,
        frame: PreparedFrame,
        base: FrameCanvas,
        attempt: _FrameAttempt,
        previous: CodedRegion | None,
    ) -> CodedRegion | None:
        """Encode the dirty cells over `base`, and update `self.canvas`. Return None if none is.

        `previous` is the result of this frame's previous attempt, which this one may repair.
        """
        _, rd_lambda, weights, forced_mask, failing_mask = attempt
        region = base.find_dirty_region(
            frame.image, weights, frame.text_map, rd_lambda, forced_mask, failing_mask
        )
        if region is None:
            return None
        settings = self._settings
        if previous and previous.region.bounds == region.bounds and region.failing.any():
            palette_lambda = rd_lambda / REPAIR_DIVISOR**attempt.retry_count
            design = self._shared_design or extend_local_palette(
                previous.design, region, region.failing, palette_lambda, settings
            )
            coded = self._region_encoder.repair_bands(previous, region, base, design, rd_lambda)
        else:
            design = self._shared_design or design_local_palette(
                region,
                rd_lambda,
                settings,
                should_reserve_entries=self._can_repair and not attempt.retry_count,
            )
            coded = self._region_encoder.encode_region(region, base, design, rd_lambda)
        self.canvas = base.draw_region(coded.region, coded.drawn)
        return coded

    def _retry_until_target(
        self, frame: PreparedFrame, base: FrameCanvas, attempt: _FrameAttempt, target: QualityTarget
    ) -> tuple[CodedRegion | None, Measurement]:
        """Re-encode `frame` until it meets `target`, or until a retry is unlikely to help."""
        self._meter.set_source(frame.image, frame.base_weights)
        coded = None
        while True:
            coded = self._run_attempt(frame, base, attempt, coded)
            measurement = self._meter.measure_result(self.canvas.reconstructed, self._settings.jobs)
            step = compute_log_lambda_update(measurement, target, SCORE_MARGIN)
            dirty_count = coded.region.dirty.sum() if coded else 0
            if attempt.retry_count == 0 and coded:
                # Repair removes errors up to these limits in fewer bytes than a lower λ does.
                repairable = target._replace(
                    max_local_error=REPAIRABLE_LOCAL_RATIO * target.max_local_error,
                    max_color_error=REPAIRABLE_COLOR_RATIO * target.max_color_error,
                )
                next_step = compute_log_lambda_update(measurement, repairable, SCORE_MARGIN)
                self._update_lambda(next_step, dirty_count, frame.weights.size)
            is_reached = measurement.has_reached(target)
            if is_reached or self._should_stop_retrying(attempt, dirty_count):
                self._has_missed_target = not is_reached
                self._carried_factors = _carry_weight_factors(frame, attempt, measurement, target)
                return coded, measurement
            attempt = _plan_retry(attempt, measurement, target, step, is_empty=coded is None)

    def _update_lambda(self, step: float, dirty_count: int, cell_count: int) -> None:
        """Update the next frame's λ by a damped `step`, this frame's update to log λ."""
        step = min(max(step, -MAX_CONTROL_STEP), MAX_CONTROL_STEP)
        # With few dirty cells, the measurement carries little information about λ.
        step *= (CONTROL_GAIN * dirty_count / cell_count) ** 0.5
        self._rd_lambda = min(max(self._rd_lambda * math.exp(step), MIN_LAMBDA), self._max_lambda)

    def _should_stop_retrying(self, attempt: _FrameAttempt, dirty_count: int) -> bool:
        if attempt.retry_count == MAX_ATTEMPTS - 1:
            return True
        if attempt.retry_count >= MAX_PARTIAL_RETRIES and attempt.rd_lambda <= MIN_LAMBDA:
            return True
        # After a frame that missed the target, the next will too, unless half of it is dirty.
        return self._has_missed_target and dirty_count < attempt.weights.size / 2


def _carry_weight_factors(
    frame: PreparedFrame,
    last_attempt: _FrameAttempt,
    measurement: Measurement,
    target: QualityTarget,
) -> Array:
    """Return the factors for the next frame's weights, given this frame's `last_attempt` attempt.

    Cells with a high local error usually have one in the next frame too. Raising their weights in
    advance avoids about half of the retries in a video.
    """
    stricter = target._replace(
        max_local_error=CARRIED_LOCAL_FRACTION * target.max_local_error,
        max_color_error=CARRIED_COLOR_FRACTION * target.max_color_error,
    )
    factors = update_cell_weights(last_attempt.weights, measurement, stricter) / frame.weights
    return np.asarray(np.minimum(factors**CARRIED_DECAY_EXPONENT, MAX_CARRIED_FACTOR))


def _plan_retry(
    failed_attempt: _FrameAttempt,
    measurement: Measurement,
    target: QualityTarget,
    step: float,
    is_empty: bool,
) -> _FrameAttempt:
    """Return the attempt that follows `failed_attempt`, whose update to log λ was `step`."""
    weights = update_cell_weights(failed_attempt.weights, measurement, target)
    forced_mask = failed_attempt.forced_mask | (
        weights > FORCE_DIRTY_WEIGHT_RATIO * failed_attempt.weights
    )
    is_score_low = measurement.score < target.score
    needs_full_retry = failed_attempt.retry_count >= MAX_PARTIAL_RETRIES or is_empty
    if is_score_low and needs_full_retry:
        forced_mask[:] = True  # The error is spread over the frame, so all of it may change.
    rd_lambda = failed_attempt.rd_lambda
    # If only the local error failed, reweighting comes first: it costs fewer bytes than a lower λ.
    if is_score_low or failed_attempt.retry_count >= REWEIGHTING_RETRIES:
        step = min(step, -MIN_RETRY_STEP) * RETRY_STEP_GROWTH**failed_attempt.retry_count
        rd_lambda = max(rd_lambda * math.exp(step), MIN_LAMBDA)
    failing_mask = np.zeros_like(forced_mask)
    if not is_score_low and failed_attempt.retry_count < MAX_REPAIRS:
        assert measurement.maps
        # A cell's errors also depend on its neighbours.
        failing_mask = apply_box_blur(measurement.maps.find_failing_cells(target)) > 0
        weights = weights * (1 + np.float32(REPAIR_WEIGHT_GAIN) * failing_mask)
    retry_count = failed_attempt.retry_count + 1
    return _FrameAttempt(retry_count, rd_lambda, weights, forced_mask | failing_mask, failing_mask)
