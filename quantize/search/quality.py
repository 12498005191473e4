"""Search for the largest λ, and therefore the smallest file, that meets a quality target."""

import math
from typing import NamedTuple

from ..image.indexed import IndexedFrames
from ..image.source import Animation, StillImage, pack_pixels
from ..jit.signature import Array
from ..methods import rate_control
from ..methods.base import Method
from ..metrics.frames import FrameMeter
from ..metrics.masking import compute_error_weights
from ..metrics.quality import Measurement, QualityMeter, QualityTarget, merge_measurements
from ..utils.threads import prefetch_items
from .repair import repair_result
from .secant import Trial, run_secant_search

# The approximate change in log λ per SSIMULACRA2 point. Converts a score tolerance to a step.
LOG_LAMBDA_PER_POINT = 1 / 5
# Above this λ a screenshot's file grows again, because the weight floors of its text dominate. The
# maximum λ is the larger of this and MAX_LAMBDA_RATIO × the typical λ for the requested quality.
SATURATING_LAMBDA = 30
MAX_LAMBDA_RATIO = 2
# The search ends once a passing and a failing trial are this near in log λ.
MIN_BRACKET = 0.5
# The search stops at MIN_STALL_DEFICIT points or more below the quality, if dividing λ by
# STALL_LAMBDA_RATIO has gained less than that deficit.
MIN_STALL_DEFICIT = 2
STALL_LAMBDA_RATIO = 2.5


class _SearchLimits(NamedTuple):
    """The stopping criteria of a quality search."""

    max_trials: int  # see `run_secant_search`
    tolerance: float  # SSIMULACRA2 points above the target score at which the search stops


SEARCH_LIMITS = {
    "fast": _SearchLimits(1, 6.0),
    "normal": _SearchLimits(3, 2.5),
    "best": _SearchLimits(6, 1.0),
}


class SearchResult[R](NamedTuple):
    """A method's result, and its perceptual quality."""

    result: R
    measurement: Measurement
    rd_lambda: float | None = None  # None if rate control chose one for each frame


def measure_frames(
    source: StillImage | Animation, indexed: IndexedFrames, jobs: int | None
) -> Measurement:
    """Return the measurement of a result. For an animation, the worst frame counts."""
    pairs = zip(source.iter_images(), indexed.iter_frames(), strict=True)
    prepared = (
        (image, compute_error_weights(image), pack_pixels(frame.to_pixels()))
        for image, (frame, _) in pairs
    )
    meter = FrameMeter()
    measurements = []
    for image, weights, shown in prefetch_items(prepared, jobs):
        meter.set_source(image, weights)
        measurements.append(meter.measure_result(shown, jobs)._replace(maps=None))
    return merge_measurements(measurements)


def search_quality[R: (IndexedFrames, StillImage)](
    method: Method[R], target: QualityTarget, allow_early_stop: bool = False
) -> SearchResult[R]:
    """Return the result of the largest λ that was found to meet `target`.

    If no trial meets it, the one of the highest quality is returned. Trials are not independent:
    each inherits the weights that earlier ones raised, so one λ can give different results. A
    method with rate control makes a single pass instead. With `allow_early_stop`, the search
    ends once it has stalled, and may miss a passing trial at a far lower λ.
    """
    if method.has_rate_control:
        return SearchResult(*method.quantize_with_rate_control(target))
    # Only a still's meter is cached. Caching an animation's would keep all frames in memory.
    is_still = method.source.frame_count == 1
    meter = QualityMeter(method.source.first_frame, method.base_weights) if is_still else None
    weights = meter.weights if meter and method.can_use_weights else None
    max_trials, tolerance = SEARCH_LIMITS[method.settings.effort]
    step_threshold = _compute_step_threshold(target, tolerance)
    typical_lambda = rate_control.estimate_initial_lambda(target.score)
    max_lambda = max(SATURATING_LAMBDA, MAX_LAMBDA_RATIO * typical_lambda)

    history: list[SearchResult[R]] = []

    def evaluate_trial(log_lambda: float) -> Trial[SearchResult[R]]:
        nonlocal weights
        rd_lambda = math.exp(log_lambda)
        result, measurement, unrefined = _run_trial(method, meter, target, rd_lambda, weights)
        if weights is not None:  # The next trial spends more bits on high local errors.
            weights = rate_control.update_cell_weights(weights, unrefined, target)
        is_acceptable = measurement.has_reached(target)
        step_target = target
        if is_acceptable:  # λ may grow for as long as repair can restore the local limit.
            repairable_error = method.repairable_error_ratio * target.max_local_error
            step_target = target._replace(max_local_error=repairable_error)
        step = _compute_step(unrefined, step_target, tolerance)
        is_near_score = measurement.score <= target.score + tolerance
        # A score well above the target is also accepted if λ can barely increase.
        possible_step = min(step, math.log(max_lambda) - log_lambda)
        is_step_negligible = possible_step < min(tolerance * LOG_LAMBDA_PER_POINT, step_threshold)
        has_converged = is_near_score or is_step_negligible
        # The maps are large, and every trial is retained.
        found = SearchResult(result, measurement._replace(maps=None), rd_lambda)
        history.append(found)
        is_infeasible = allow_early_stop and _has_stalled(history, target)
        return Trial(log_lambda, step, is_acceptable, has_converged, found, is_infeasible)

    first_log_lambda = math.log(typical_lambda * method.lambda_scale)
    trials = run_secant_search(
        evaluate_trial, first_log_lambda, max_trials, step_threshold, max_lambda, MIN_BRACKET
    )
    acceptable = [trial for trial in trials if trial.is_acceptable]
    if acceptable:
        return max(acceptable, key=lambda trial: trial.log_lambda).result
    # Among equals, the last trial has the lowest λ.
    results = [trial.result for trial in reversed(trials)]
    return max(results, key=lambda result: result.measurement.quality)


def _has_stalled[R](history: list[SearchResult[R]], target: QualityTarget) -> bool:
    """Return whether a far lower λ has gained little, although `target` is still far away."""
    *earlier, last = history
    deficit = target.score - max(found.measurement.quality for found in history)
    comparable = [
        found.measurement.quality
        for found in earlier
        if (found.rd_lambda or 0) >= STALL_LAMBDA_RATIO * (last.rd_lambda or 0)
    ]
    if deficit < MIN_STALL_DEFICIT or not comparable:
        return False
    return last.measurement.quality - comparable[-1] < deficit


def _compute_step(measurement: Measurement, target: QualityTarget, tolerance: float) -> float:
    """Return the update to log λ that aims at the middle of the score's `tolerance`."""
    sensitivity = rate_control.TRIAL_SENSITIVITY
    return rate_control.compute_log_lambda_update(measurement, target, tolerance / 2, sensitivity)


def _compute_step_threshold(target: QualityTarget, tolerance: float) -> float:
    """Return the update to log λ, at most 1, for a score 2 × `tolerance` above the target."""
    overshoot = Measurement(min(target.score + 2 * tolerance, 100))
    return min(_compute_step(overshoot, target, tolerance), 1)


def _run_trial[R: (IndexedFrames, StillImage)](
    method: Method[R],
    meter: QualityMeter | None,
    target: QualityTarget,
    rd_lambda: float,
    weights: Array | None,
) -> tuple[R, Measurement, Measurement]:
    """Return the result for `rd_lambda` and `weights`, repaired if possible, and two measurements.

    The first is the result's. The second has the local errors before repair, for updating λ.
    """
    result = method.quantize_source(rd_lambda, weights)
    if not meter:
        assert isinstance(result, IndexedFrames)
        measurement = measure_frames(method.source, result, method.settings.jobs)
        return result, measurement, measurement

    repaired, unrefined_errors = repair_result(method, result, meter, target, rd_lambda)
    score = meter.scorer.compute_score(repaired.shown)
    measurement = Measurement.from_maps(score, repaired.maps)
    unrefined = Measurement.from_maps(score, repaired.maps._replace(local=unrefined_errors))
    return repaired.result, measurement, unrefined
