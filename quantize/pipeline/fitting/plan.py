"""Choose the scale and the frame rate at which an animation fits `max_size` with the least loss.

Both losses are expressed in SSIMULACRA2 points. The loss from downscaling is measured on the
animation itself, and is several times higher for text than for camera footage. A screen recording
therefore drops frames first, and footage is downscaled first, without classifying the content.
"""

import math
import statistics
from functools import cached_property, partial
from typing import NamedTuple

from ...errors import BadValueError
from ...image.geometry import resize_image, scale_image
from ...image.source import StillImage
from ...methods.inter_frame.encoder import SCORE_MARGIN
from ...metrics.ssimulacra2 import Ssimulacra2Scorer
from ...options import Options
from ...search.size import SIZE_EXPONENT
from .sampling import ClipStatistics
from .size_model import SCALE_POWER, SizeEstimator

# The scale and the frame rate are reduced before the score drops below this.
MIN_QUALITY = 60
# SSIMULACRA2 points added to MIN_QUALITY to get a typical frame's target score. At equal display
# size, a larger image with a lower score has no better perceptual quality.
TARGET_SCORE_MARGIN = 9
# The fraction of `max_size` that a plan targets.
TARGET_FILL_FRACTION = 0.93
# Each candidate frame rate is the source's rate, divided by the integer that best matches these.
FRAME_RATES = 30, 20, 15, 12, 10, 8.5, 7.5, 6.5, 6, 5, 4.3, 3.8, 3.3, 3, 2.7, 2.3, 2
# A candidate must be below this fraction of the full rate, and keep enough frames to show motion.
MAX_FPS_FRACTION = 0.95
MIN_FRAME_COUNT = 4

# The loss weights are in SSIMULACRA2 points, and were tuned visually.
JUDDER_LOSS = 450  # per second of frame interval
# Above this sharpness, blur makes text illegible, and so is weighted more than its score loss.
TEXT_SHARPNESS = 13
# Multiplies the squared number of area halvings below a long side of `SMALL_LONG_SIDE` pixels.
SMALL_IMAGE_LOSS = 5
SMALL_LONG_SIDE = 480

# Bounds on the scale: the long side in pixels, and the points lost to downscaling.
MIN_LONG_SIDE = 160
MAX_SHARPNESS_LOSS = 120
# A scale between this and 1 would blur the image for a negligible saving.
MAX_USEFUL_SCALE = 0.93
# `max_size` is infeasible if the smallest plan exceeds it by this ratio at MIN_QUALITY.
MAX_SIZE_RATIO = 2
MAX_MODEL_UPDATES = 3  # per plan
SHARPNESS_SAMPLE_COUNT = 2


class FittingPlan(NamedTuple):
    """A scale and a frame rate, with the predictions for them."""

    scale: float
    fps: float | None  # None keeps all frames
    log_lambda: float  # at which the animation has the minimum quality
    size: float  # in bytes, at `log_lambda`
    can_reach_quality: bool  # the requested `quality` is predicted to fit `max_size`
    min_score: float | None  # the lower bound for each frame, or None if it would not fit

    @property
    def is_reduced(self) -> bool:
        """Whether the plan lowers the scale or the frame rate."""
        return self.scale < 1 or self.fps is not None

    def predict_size(self, log_lambda: float) -> float:
        """Return the expected file size in bytes at `log_lambda`."""
        return self.size * math.exp(SIZE_EXPONENT * (self.log_lambda - log_lambda))

    def predict_log_lambda(self, size: float) -> float:
        """Return the log λ at which the file is expected to have `size` bytes."""
        return self.log_lambda + math.log(self.size / size) / SIZE_EXPONENT


class FittingPlanner:
    """Finds the largest scale that fits at each frame rate, and selects the pair of least loss."""

    def __init__(self, stats: ClipStatistics, estimator: SizeEstimator, options: Options) -> None:
        assert options.target.max_size
        self._stats = stats
        self._estimator = estimator
        self._options = options
        self._long_side = max(stats.first.width, stats.first.height)
        self._max_size = options.target.max_size
        self._min_quality = min(MIN_QUALITY, options.target.quality or MIN_QUALITY)

    def select_plan(self) -> FittingPlan:
        """Return the plan with the least loss, or raise if `max_size` is infeasible."""
        plan = self._find_best_plan()
        for _ in range(MAX_MODEL_UPDATES):
            if self._estimator.has_valid_model(plan.scale):
                break
            self._estimator.update_model(plan.scale)
            plan = self._find_best_plan()
        # An icon is usable at any quality, and fixing both size and rate accepts any quality.
        is_icon = self._long_side <= MIN_LONG_SIDE
        is_fixed = self._options.timing.fps and self._min_scale == 1
        if not (is_icon or is_fixed) and plan.size > MAX_SIZE_RATIO * self._max_size:
            rounded_size = float(f"{plan.size:.2g}")  # to two significant digits
            raise BadValueError(
                f"nothing fits in {self._max_size:,} bytes at a watchable quality, which needs "
                f"about {rounded_size:,.0f}; keep a part with --start and --end, "
                "or raise --max-size"
            )
        return plan

    def _find_best_plan(self) -> FittingPlan:
        """Return the plan of least loss that fits under the current models, or the smallest."""
        full_plan = self._build_plan(1, None)
        if full_plan.size <= self._max_size or full_plan.can_reach_quality:
            return full_plan
        plans = (self._find_largest_plan(fps) for fps in (None, *self._list_frame_rates()))
        return min(plans, key=lambda plan: (max(plan.size, self._max_size), self._get_loss(plan)))

    def _find_largest_plan(self, fps: float | None) -> FittingPlan:
        """Return the plan with the largest scale that fits at `fps`, or with the minimum scale."""
        plan = self._build_plan(1, fps)
        if plan.size <= self._max_size or self._min_scale == 1:
            return plan
        target_size = TARGET_FILL_FRACTION * self._max_size
        size_ratio = target_size / self._build_plan(MAX_USEFUL_SCALE, fps).size
        scale = MAX_USEFUL_SCALE * size_ratio ** (1 / SCALE_POWER)
        scale = max(min(scale, MAX_USEFUL_SCALE), self._min_scale)
        return self._build_plan(round(scale, 3), fps)

    def _build_plan(self, scale: float, fps: float | None) -> FittingPlan:
        model = self._estimator.get_model(scale)
        frame_fraction = fps / self._stats.fps if fps else 1
        estimate_size = partial(self._estimator.estimate_size, scale, frame_fraction)
        can_reach_quality = False
        if (quality := self._options.target.quality) is not None:
            quality_log_lambda = model.predict_log_lambda(min(quality + SCORE_MARGIN, 100))
            can_reach_quality = estimate_size(quality_log_lambda) <= self._max_size
        log_lambda = model.predict_log_lambda(self._min_quality + TARGET_SCORE_MARGIN)
        size = estimate_size(log_lambda)
        min_score = self._min_quality if size <= self._max_size else None
        return FittingPlan(scale, fps, log_lambda, size, can_reach_quality, min_score)

    def _get_loss(self, plan: FittingPlan) -> float:
        """Return the SSIMULACRA2 points that `plan` loses to judder, small size and blur."""
        small_halvings = max(2 * math.log2(SMALL_LONG_SIDE / (plan.scale * self._long_side)), 0)
        loss = JUDDER_LOSS / (plan.fps or self._stats.fps) + SMALL_IMAGE_LOSS * small_halvings**2
        if halvings := -2 * math.log2(plan.scale):  # of the area
            # Any downscaling blurs text, so the loss rises steeply within the first halving.
            loss += self._sharpness**2 / TEXT_SHARPNESS * max(halvings, math.sqrt(halvings))
        return loss

    def _list_frame_rates(self) -> list[float]:
        """Return the reduced frame rates to try, in descending order. Each has an even cadence."""
        if self._options.timing.fps:
            return []
        stats = self._stats
        rates = {stats.source_fps / max(round(stats.source_fps / fps), 1) for fps in FRAME_RATES}
        max_fps = MAX_FPS_FRACTION * stats.fps
        valid = (fps for fps in rates if fps < max_fps and fps * stats.duration >= MIN_FRAME_COUNT)
        return sorted(valid, reverse=True)

    @cached_property
    def _min_scale(self) -> float:
        """The lowest acceptable scale, or 1 if the size must not change."""
        options = self._options
        scale = MIN_LONG_SIDE / self._long_side
        is_fixed = options.edits.fill or options.edits.pad or not options.constraints.allow_resize
        if is_fixed or scale > MAX_USEFUL_SCALE:
            return 1
        max_halvings = MAX_SHARPNESS_LOSS / self._sharpness  # of the area
        return float(max(scale, 2 ** (-max_halvings / 2)))

    @cached_property
    def _sharpness(self) -> float:
        """The mean SSIMULACRA2 points that a sampled frame loses if its area is halved."""
        samples = self._stats.samples
        step = math.ceil(len(samples) / SHARPNESS_SAMPLE_COUNT)
        losses = [_measure_halving_loss(sample.images[-1]) for sample in samples[step // 2 :: step]]
        return max(round(statistics.fmean(losses), 1), 1)


def _measure_halving_loss(frame: StillImage) -> float:
    """Return the SSIMULACRA2 points that `frame` loses if scaled to half its area and back."""
    small = scale_image(frame, math.sqrt(0.5))
    restored = resize_image(small, frame.width, frame.height)
    return 100 - Ssimulacra2Scorer(frame).compute_score(restored.packed)
