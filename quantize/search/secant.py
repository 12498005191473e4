"""A secant search on log λ, for a target that is costly to evaluate and only roughly monotonic."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from ..methods.rate_control import MAX_LAMBDA, MIN_LAMBDA

# The limit on trials, even if none is acceptable.
MAX_TRIALS = 16
# Added to `max_trials` while every acceptable trial is still far from the target.
EXTRA_TRIALS = 2
# The minimum distance of a new trial from either end of its bracket, as a fraction of the bracket.
MIN_BRACKET_FRACTION = 0.15
# The growth factor of the step while all trials lie on one side of the target.
STEP_GROWTH = 1.6
# The precision of log λ. Rounding keeps the last bits of `math.log` out of the result.
LOG_LAMBDA_DECIMALS = 6


class Trial[T](NamedTuple):
    """The outcome of running a method at one λ."""

    log_lambda: float
    step: float  # the estimated update to log λ that would hit the target
    is_acceptable: bool  # whether the result meets the target
    has_converged: bool  # whether it is so near the target that another trial would gain little
    result: T
    is_infeasible: bool = False  # whether it shows that no λ is likely to meet the target


def run_secant_search[T](
    evaluate_trial: Callable[[float], Trial[T]],
    log_lambda: float,
    max_trials: int,
    step_threshold: float = 1,
    max_lambda: float = MAX_LAMBDA,
    min_bracket: float = 0,
) -> list[Trial[T]]:
    """Return the trials, in order, of a search that starts at `log_lambda`.

    The search ends at a trial that is infeasible, or acceptable and close, or when λ is at a limit.
    Once any trial is acceptable, it also ends if a rejected one is nearer to it than `min_bracket`,
    or after `max_trials` trials in total. EXTRA_TRIALS are added to those if the step of every
    acceptable trial exceeds `step_threshold`.
    """
    limits = clamp_log_lambda(-math.inf, max_lambda), clamp_log_lambda(math.inf, max_lambda)
    trials: list[Trial[T]] = []
    while len(trials) < MAX_TRIALS:
        log_lambda = clamp_log_lambda(log_lambda, max_lambda)
        if log_lambda in limits and any(trial.log_lambda == log_lambda for trial in trials):
            break
        trials.append(evaluate_trial(log_lambda))
        if (
            _should_stop(trials, max_trials, step_threshold)
            or _measure_bracket(trials) < min_bracket
        ):
            break
        log_lambda = _update_log_lambda(trials)
    return trials


def clamp_log_lambda(log_lambda: float, max_lambda: float) -> float:
    """Return `log_lambda`, clamped to the range from MIN_LAMBDA to `max_lambda`, and rounded."""
    return round(
        min(max(log_lambda, math.log(MIN_LAMBDA)), math.log(max_lambda)), LOG_LAMBDA_DECIMALS
    )


def _should_stop[T](trials: list[Trial[T]], max_trials: int, step_threshold: float) -> bool:
    if trials[-1].is_acceptable and trials[-1].has_converged:
        return True
    remaining_steps = [abs(trial.step) for trial in trials if trial.is_acceptable]
    if not remaining_steps:
        return trials[-1].is_infeasible
    if min(remaining_steps) > step_threshold:
        max_trials += EXTRA_TRIALS
    return len(trials) >= max_trials


def _measure_bracket[T](trials: list[Trial[T]]) -> float:
    """Return the least distance in log λ between an acceptable trial and one that is not."""
    distances = (
        abs(accepted.log_lambda - rejected.log_lambda)
        for accepted, rejected in itertools.product(trials, repeat=2)
        if accepted.is_acceptable and not rejected.is_acceptable
    )
    return min(distances, default=math.inf)


def _update_log_lambda[T](trials: list[Trial[T]]) -> float:
    """Return the secant's root between the last trial and the nearest one beyond the target."""
    last = trials[-1]

    def is_beyond_target(trial: Trial[T]) -> bool:
        is_step_reversed = trial.step * last.step < 0
        is_ahead = (trial.log_lambda - last.log_lambda) * last.step > 0
        return is_step_reversed and is_ahead

    beyond = list(filter(is_beyond_target, trials))
    if not beyond:
        return last.log_lambda + last.step * STEP_GROWTH ** (len(trials) - 1)
    other = min(beyond, key=lambda trial: abs(trial.log_lambda - last.log_lambda))
    fraction = last.step / (last.step - other.step)
    fraction = min(max(fraction, MIN_BRACKET_FRACTION), 1 - MIN_BRACKET_FRACTION)
    return last.log_lambda + fraction * (other.log_lambda - last.log_lambda)
