"""Search for the smallest λ, and therefore the best perceptual quality, that fits `max_size`."""

import math
from collections.abc import Callable

from ..errors import BadValueError
from ..image.indexed import IndexedFrames
from ..methods.base import Method
from ..methods.rate_control import MAX_LAMBDA, estimate_initial_lambda
from .secant import Trial, clamp_log_lambda, run_secant_search

# By default, the search stops at a file of at least this fraction of `max_size`.
DEFAULT_MIN_FILL = 0.95
# File size is approximately proportional to λ ** -SIZE_EXPONENT.
SIZE_EXPONENT = 0.3
# By default the search starts at this log λ, at which a typical image scores about 78.
INITIAL_LOG_LAMBDA = 1
# The approximate limit on the total trial count, once any trial fits.
MAX_SIZE_TRIALS = 10
# Text and line art are preserved if the file fits at the λ of quality 50. Preserving them sets a
# minimum file size, near which too few bytes remain for the rest of the image.
MAX_TEXT_LAMBDA = estimate_initial_lambda(50)


class SizeSearch:
    """Runs one method until its file nearly fills `max_size`. The latest trial is cached."""

    def __init__(
        self,
        method: Method,
        max_size: int,
        measure_size: Callable[[IndexedFrames], int],
        min_fill: float = DEFAULT_MIN_FILL,
        max_text_lambda: float = MAX_TEXT_LAMBDA,
    ) -> None:
        self._method = method
        self._max_size = max_size
        self._measure_size = measure_size
        self._min_fill = min_fill
        self._max_text_lambda = max_text_lambda
        self._sizes: list[int] = []
        self._latest: Trial[IndexedFrames] | None = None

    def probe_size(self, log_lambda: float) -> tuple[float, int]:
        """Run one trial at `log_lambda`, clamped. Return that value and the size in bytes."""
        log_lambda = clamp_log_lambda(log_lambda, self._max_text_lambda)
        self._evaluate_trial(log_lambda)
        return log_lambda, self._sizes[-1]

    def find_best_result(self, log_lambda: float = INITIAL_LOG_LAMBDA) -> IndexedFrames:
        """Return the best result that fits in `max_size`, or raise BadValueError if none does."""
        if not self._method.can_use_lambda:
            return self._search_color_count()
        acceptable = self._search_lambda(log_lambda, self._max_text_lambda)
        if not acceptable:
            self._method = self._method.disable_quality_floors()
            self._latest = None
            acceptable = self._search_lambda(math.log(MAX_TEXT_LAMBDA), MAX_LAMBDA)
        if not acceptable:
            raise self._make_size_error()
        close = [trial for trial in acceptable if trial.has_converged]
        return min(close or acceptable, key=lambda trial: trial.log_lambda).result

    def _search_color_count(self) -> IndexedFrames:
        """Return the result with the most colours that fits, by bisection on k."""
        settings = self._method.settings
        palette = settings.palette
        # The palette needs its reserved entries, and one more.
        low = min(max(len(palette.lock) + 1, (palette.transparent_index or 0) + 1, 2), palette.k)
        high = palette.k
        color_count = high
        best = None
        while low <= high:
            reduced = settings._replace(palette=palette._replace(k=color_count))
            indexed = type(self._method)(self._method.source, reduced).quantize_source()
            self._sizes.append(self._measure_size(indexed))
            if self._sizes[-1] <= self._max_size:
                best = indexed
                low = color_count + 1
            else:
                high = color_count - 1
            color_count = (low + high) // 2
        if best is None:
            raise self._make_size_error()
        return best

    def _make_size_error(self) -> BadValueError:
        return BadValueError(
            f"nothing fits in {self._max_size:,} bytes: the smallest result has "
            f"{min(self._sizes):,}; raise --max-size, or scale down with --fit"
        )

    def _search_lambda(self, log_lambda: float, max_lambda: float) -> list[Trial[IndexedFrames]]:
        trials = run_secant_search(
            self._evaluate_trial, log_lambda, MAX_SIZE_TRIALS, max_lambda=max_lambda
        )
        return [trial for trial in trials if trial.is_acceptable]

    def _evaluate_trial(self, log_lambda: float) -> Trial[IndexedFrames]:
        if self._latest and self._latest.log_lambda == log_lambda:
            return self._latest
        indexed = self._method.quantize_source(math.exp(log_lambda))
        size = self._measure_size(indexed)
        self._sizes.append(size)
        fill = size / self._max_size
        target_fill = (1 + self._min_fill) / 2
        step = math.log(fill / target_fill) / SIZE_EXPONENT
        self._latest = Trial(log_lambda, step, fill <= 1, fill >= self._min_fill, indexed)
        return self._latest
