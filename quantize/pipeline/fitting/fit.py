"""Encode the whole animation with a plan, and replan if the predicted size was inaccurate."""

import itertools
import math

from ...formats.catalog import Format
from ...formats.header import ProgressCallback
from ...image.source import StillImage
from ...methods.base import Solution
from ...methods.rate_control import estimate_initial_lambda
from ...options import Options
from ...search.size import MAX_TEXT_LAMBDA, SizeSearch
from ...search.target import build_size_limited_solution, make_size_function, meet_quality
from ..clip import Clip
from ..reading import LoadedInput
from ..solver import Solver
from .plan import TARGET_FILL_FRACTION, FittingPlan, FittingPlanner
from .sampling import MAX_DECODED_PIXELS, ClipStatistics, compute_clip_statistics
from .size_model import SizeEstimator, SizeModel

MAX_PLANS = 5
# From this plan count on, any plan that fits is accepted.
ACCEPT_ANY_PLAN_COUNT = 3
# A result that fills this fraction of `max_size` is not worth another pass over all frames.
MIN_FILL_FRACTION = 0.85
# If the plan reduced the scale or the frame rate to preserve text, text stays protected to this λ.
REDUCED_MAX_TEXT_LAMBDA = 100
# A quiet screen recording takes about this many bytes for each pixel of each frame.
MIN_BYTES_PER_PIXEL = 0.02


class _PlanRun:
    """One plan, with the solver that runs it at the plan's size and frame rate."""

    def __init__(self, plan: FittingPlan, solver: Solver) -> None:
        max_size = solver.options.target.max_size
        assert max_size
        self.solver = solver
        self._plan = plan
        self._max_size = max_size
        self._get_size = make_size_function(solver.method, solver.options, solver.format)
        max_lambda = REDUCED_MAX_TEXT_LAMBDA if plan.is_reduced else MAX_TEXT_LAMBDA
        self._search = SizeSearch(
            solver.method, max_size, self._get_size, MIN_FILL_FRACTION, max_lambda
        )
        self._log_lambda = plan.predict_log_lambda(TARGET_FILL_FRACTION * max_size)

    def solve_for_quality(self) -> Solution | None:
        """Return the lossless result or that of the requested quality, if it fits `max_size`."""
        solver = self.solver
        if not (solver.exact_result or self._plan.can_reach_quality):
            return None
        return _solve_for_quality(solver)

    def measure_size(self) -> tuple[float, float]:
        """Encode at the planned λ, and return size / `max_size` and size / predicted size."""
        self._log_lambda, size = self._search.probe_size(self._log_lambda)
        return size / self._max_size, size / self._plan.predict_size(self._log_lambda)

    def solve_for_size(self) -> Solution:
        """Return the result at the λ that nearly fills `max_size`."""
        indexed = self._search.find_best_result(self._log_lambda)
        return build_size_limited_solution(self.solver.method, indexed, self.solver.options)


def fit_animation(
    loaded: LoadedInput, options: Options, format: Format, progress: ProgressCallback | None
) -> tuple[Solver, Solution] | None:
    """Return the best result within `max_size` and its solver, or None for a single frame."""
    full_solver = None
    if _may_fit_at_full_size(loaded, options):
        full_solver = Solver(loaded, options, format, progress)
    stats = compute_clip_statistics(
        loaded, options, format, full_solver.source if full_solver else None
    )
    if not stats.samples:
        return None
    should_try_quality = full_solver and _is_likely_to_fit(stats, options)
    if full_solver and should_try_quality and (solution := _solve_for_quality(full_solver)):
        return full_solver, solution
    estimator = SizeEstimator(stats, options, format)
    planner = FittingPlanner(stats, estimator, options)
    tried: set[tuple[float, float | None]] = set()
    last_feasible = None
    while len(tried) < MAX_PLANS:
        plan = planner.select_plan()
        if (plan.scale, plan.fps) in tried:
            break
        tried.add((plan.scale, plan.fps))
        if should_try_quality and not plan.is_reduced:
            plan = plan._replace(can_reach_quality=False)
        planned_options = _apply_plan(options, plan, stats.first)
        plan_run = _PlanRun(plan, Solver(loaded, planned_options, format, progress, plan.min_score))
        if solution := plan_run.solve_for_quality():
            return plan_run.solver, solution
        fill_fraction, size_ratio = plan_run.measure_size()
        if fill_fraction <= 1:
            last_feasible = plan_run
            if fill_fraction >= MIN_FILL_FRACTION or len(tried) >= ACCEPT_ANY_PLAN_COUNT:
                break
        # The size of text barely depends on λ, so another scale or frame rate is tried first.
        estimator.calibrate_size(plan.scale, size_ratio)
    best = last_feasible or plan_run
    return best.solver, best.solve_for_size()


def _may_fit_at_full_size(loaded: LoadedInput, options: Options) -> bool:
    """Return whether to decode the whole input before any plan, expecting that none is needed."""
    assert options.target.max_size
    if options.target.quality is None:
        return False
    content = loaded.content
    if not isinstance(content, Clip):
        return True
    frame_count = math.ceil(content.get_duration(options.timing) * content.get_fps(options.timing))
    first_frames = itertools.islice(content.iter_frames(options._replace(jobs=1)), 1)
    pixel_count = frame_count * sum(frame.pixel_count for frame, _ in first_frames)
    plausible_count = options.target.max_size / MIN_BYTES_PER_PIXEL
    # A plan may scale the frames down to within `max_pixels`.
    return pixel_count <= min(plausible_count, MAX_DECODED_PIXELS, options.max_pixels)


def _is_likely_to_fit(stats: ClipStatistics, options: Options) -> bool:
    """Return whether the size model's priors, which need no encoding, predict a fit."""
    max_size, quality = options.target.max_size, options.target.quality
    assert max_size
    assert quality is not None
    log_lambda = math.log(estimate_initial_lambda(quality))
    prior_size = SizeModel.from_priors(stats).predict_size(1, 1, log_lambda)
    return prior_size <= max_size


def _solve_for_quality(solver: Solver) -> Solution | None:
    """Return the lossless result or that of the requested quality, if it fits `max_size`."""
    options = solver.options
    solution = meet_quality(solver.method, solver.exact_result, options, solver.format)
    measure_size = make_size_function(solver.method, options, solver.format)
    is_allowed = solution and options.target.is_size_allowed(measure_size(solution.indexed))
    return solution if is_allowed else None


def _apply_plan(options: Options, plan: FittingPlan, first: StillImage) -> Options:
    """Return `options` with the plan's frame rate, and its scale applied to the size of `first`."""
    options = options._replace(timing=options.timing._replace(max_fps=plan.fps))
    if plan.scale == 1:
        return options
    box = math.ceil(first.width * plan.scale), math.ceil(first.height * plan.scale)
    return options._replace(edits=options.edits._replace(fit=box))
