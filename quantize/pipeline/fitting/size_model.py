"""Predict an animation's file size at any scale, frame rate and λ, by encoding its samples."""

import itertools
import math
import statistics
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...formats.catalog import Format
from ...formats.write import encode_indexed
from ...image.geometry import scale_image
from ...image.source import DEFAULT_FRAME_MILLISECONDS, Animation, StillImage, pack_pixels
from ...methods.choose import choose_method
from ...methods.inter_frame.lookahead import LOOKAHEAD_SPANS
from ...methods.rate_control import compute_log_lambda_update
from ...metrics.quality import Measurement, QualityTarget
from ...metrics.ssimulacra2 import Ssimulacra2Scorer
from ...options import Options
from ...search.size import SIZE_EXPONENT
from ...utils.threads import map_parallel
from .sampling import LONG_GAP, ClipStatistics, FrameSample

# The samples are encoded at this log λ, at which a typical frame scores about 65.
SAMPLE_LOG_LAMBDA = 2.1
# Errors accumulate until they are redrawn, so a frame costs more in mid-stream than in a sample.
STEADY_STATE_FACTOR = 1.1
# The limit on log λ above `SAMPLE_LOG_LAMBDA`. Beyond it, at quality 50, characters can change.
MAX_LOG_LAMBDA_STEP = 0.65
# Size is proportional to scale to this power. It is under 2, as downscaling adds detail per pixel.
SCALE_POWER = 1.7
# A model is valid for scales within this ratio of the scale that it was measured at.
MAX_SCALE_RATIO = 1.35
# The lowest size at scale 1, as a fraction of the size that a downscaled model extrapolates.
UNSCALED_SIZE_FACTOR = 0.7
# Typical values, which are used until samples have been encoded.
PRIOR_BYTES_PER_PIXEL = 0.15  # in the first frame
PRIOR_BYTES_PER_ACTIVITY = 1.5  # in the later frames
PRIOR_LONG_GAP_FRACTION = 0.35
PRIOR_SCORE = 64


class SizeModel(NamedTuple):
    """The predicted size and typical frame score at `scale` and `SAMPLE_LOG_LAMBDA`."""

    scale: float
    first_bytes: float  # of the first frame
    later_bytes: float  # of all other frames, at the full frame rate
    long_gap_fraction: float  # of `later_bytes` that remains if one frame in `LONG_GAP` is kept
    score: float

    @classmethod
    def from_priors(cls, stats: ClipStatistics) -> SizeModel:
        """Return a rough model from typical values, without encoding any sample."""
        first_bytes = PRIOR_BYTES_PER_PIXEL * stats.first.pixel_count
        later_bytes = PRIOR_BYTES_PER_ACTIVITY * stats.activity
        return cls(1, first_bytes, later_bytes, PRIOR_LONG_GAP_FRACTION, PRIOR_SCORE)

    def predict_log_lambda(self, score: float) -> float:
        """Return the log λ at which a typical frame is expected to reach `score`."""
        measured = Measurement(self.score)
        step = compute_log_lambda_update(measured, QualityTarget.from_quality(score), margin=0)
        return SAMPLE_LOG_LAMBDA + min(step, MAX_LOG_LAMBDA_STEP)

    def predict_size(self, scale: float, frame_fraction: float, log_lambda: float) -> float:
        """Return the file size in bytes if `frame_fraction` of the frames are kept."""
        gap_exponent = math.log(1 / frame_fraction, LONG_GAP)
        size = self.first_bytes + self.later_bytes * self.long_gap_fraction**gap_exponent
        size *= (scale / self.scale) ** SCALE_POWER
        return float(size * math.exp(SIZE_EXPONENT * (SAMPLE_LOG_LAMBDA - log_lambda)))


class SizeEstimator:
    """Measures the size models of one animation on demand, and calibrates them on actual sizes.

    Downscaled text costs more bytes than its area suggests, so scaled and unscaled frames each
    have a model and a correction factor. Until one kind has its own, it uses those of the other.
    """

    def __init__(self, stats: ClipStatistics, options: Options, format: Format) -> None:
        self._measure_model = partial(_measure_model, stats=stats, options=options, format=format)
        self._prior = SizeModel.from_priors(stats)
        # Both are keyed by `scale < 1`.
        self._models: dict[bool, SizeModel] = {}
        self._corrections: dict[bool, float] = {}

    def get_model(self, scale: float) -> SizeModel:
        """Return the best available model for `scale`."""
        return self._models.get(scale < 1) or self._models.get(scale >= 1) or self._prior

    def has_valid_model(self, scale: float) -> bool:
        """Return whether a model was measured within `MAX_SCALE_RATIO` of `scale`."""
        model = self._models.get(scale < 1)
        return model is not None and 1 / MAX_SCALE_RATIO <= model.scale / scale <= MAX_SCALE_RATIO

    def update_model(self, scale: float) -> None:
        """Encode the samples at `scale`, and replace the model of that kind."""
        self._models[scale < 1] = self._measure_model(scale)

    def estimate_size(self, scale: float, frame_fraction: float, log_lambda: float) -> float:
        """Return the calibrated file size in bytes if `frame_fraction` of the frames are kept."""
        model = self.get_model(scale)
        correction = self._get_correction(model)
        if model.scale < scale == 1:
            correction *= UNSCALED_SIZE_FACTOR
        return model.predict_size(scale, frame_fraction, log_lambda) * correction

    def calibrate_size(self, scale: float, size_ratio: float) -> None:
        """Correct later estimates by `size_ratio`: actual size / estimated size at `scale`."""
        model = self.get_model(scale)
        self._corrections[model.scale < 1] = self._get_correction(model) * size_ratio

    def _get_correction(self, model: SizeModel) -> float:
        return self._corrections.get(model.scale < 1) or self._corrections.get(model.scale >= 1, 1)


class _SampleEncoding(NamedTuple):
    first_bytes: int  # of the first frame
    last_bytes: int  # of the last frame
    score: float  # of the last frame


def _measure_model(
    scale: float, stats: ClipStatistics, options: Options, format: Format
) -> SizeModel:
    """Return the size model from encoding `stats.samples` at `scale`."""
    sample_options = options._replace(jobs=1)  # The samples occupy the threads.

    def encode_both_gaps(sample: FrameSample) -> tuple[_SampleEncoding, _SampleEncoding]:
        earlier, previous, frame = (scale_image(image, scale) for image in sample.images)
        # The look-ahead needs future frames. Past frames substitute, as they have the same motion.
        upcoming = [previous] + [earlier] * (max(LOOKAHEAD_SPANS) - 1)
        short = _encode_sample([earlier, previous, frame], upcoming, sample_options, format)
        long = _encode_sample([earlier, frame], [earlier], sample_options, format)
        return short, long

    encodings = map_parallel(encode_both_gaps, stats.samples, options.jobs)
    first_sizes = []
    short_rates = []  # Rates are in bytes per unit of activity.
    long_rates = []
    scores = []
    for sample, (short, long) in zip(stats.samples, encodings, strict=True):
        first_sizes.append(short.first_bytes)
        short_rates.append(short.last_bytes / sample.activity)
        long_rates.append(long.last_bytes / sample.long_activity)
        scores.append(short.score)

    average = partial(statistics.fmean, weights=[sample.weight for sample in stats.samples])
    short_rate = max(average(short_rates), 1e-9)
    # Dropping frames never increases the total size, and never makes a remaining frame cheaper.
    long_gap_fraction = min(max(average(long_rates) / short_rate, 1 / LONG_GAP), 1)
    later_bytes = short_rate * stats.activity * STEADY_STATE_FACTOR
    return SizeModel(scale, average(first_sizes), later_bytes, long_gap_fraction, average(scores))


def _encode_sample(
    images: list[StillImage], upcoming: list[StillImage], options: Options, format: Format
) -> _SampleEncoding:
    """Encode `images` as the start of an animation that continues with `upcoming`."""
    timed_frames = [(image, DEFAULT_FRAME_MILLISECONDS) for image in images + upcoming]
    method = choose_method(Animation(timed_frames.__iter__, len(timed_frames)), options, format)
    count = len(images)
    indexed = method.quantize_first_frames(count, math.exp(SAMPLE_LOG_LAMBDA))
    frames = list(itertools.islice(indexed.iter_frames(), count))

    def measure_size(length: int) -> int:
        deltas = indexed.deltas[:length]
        prefix = replace(indexed, iter_frames=frames[:length].__iter__, deltas=deltas)
        return len(encode_indexed(prefix, format, options))

    last_frame, _ = frames[-1]
    score = Ssimulacra2Scorer(images[-1]).compute_score(pack_pixels(last_frame.to_pixels()))
    return _SampleEncoding(measure_size(1), measure_size(count) - measure_size(count - 1), score)
