"""Meet a quality or size target, with the exact result if it qualifies, otherwise by search."""

import contextlib
from collections.abc import Callable

from ..formats.catalog import Format
from ..formats.comparison import shortlist_candidates
from ..formats.write import encode_indexed
from ..image.indexed import IndexedFrames
from ..image.source import StillImage
from ..methods.base import Method, SizeExceededError, Solution
from ..methods.exact import restore_hidden_color
from ..methods.rate_control import estimate_initial_lambda
from ..metrics.quality import LOSSLESS, QualityTarget
from ..options import Options, Target
from .quality import measure_frames, search_quality
from .size import SizeSearch

# A result is palette-limited if its λ is below this fraction of the quality's typical λ, and it has
# FULL_PALETTE_FRACTION of k colours. In photographs and gradients, a near-lossless file is then
# usually smaller, and otherwise seldom.
PALETTE_LIMITED_FRACTION = 0.25
FULL_PALETTE_FRACTION = 0.9


def meet_target(
    method: Method, exact: IndexedFrames | None, options: Options, output_format: Format
) -> Solution:
    """Return the smallest result of the requested quality, if it fits in `max_size`.

    Otherwise, or without a quality, return the best result that fits. `exact` is the lossless
    result, if there is one.
    """
    solution = meet_quality(method, exact, options, output_format)
    max_size = options.target.max_size
    if max_size is None:
        assert solution
        return solution
    measure_size = make_size_function(method, options, output_format)
    if solution and measure_size(solution.indexed) <= max_size:
        return solution
    return build_size_limited_solution(
        method, SizeSearch(method, max_size, measure_size).find_best_result(), options
    )


def meet_quality(
    method: Method, exact: IndexedFrames | None, options: Options, output_format: Format
) -> Solution | None:
    """Return the smallest result of the requested quality.

    Without a quality, or if the method finds that it exceeds `max_size`, return any `exact`.
    """
    target = options.target
    with contextlib.suppress(SizeExceededError):
        if target.is_lossless:
            return _solve_lossless(method, exact, options, output_format)
        if target.quality is not None:
            return _find_smallest_solution(method, exact, options, output_format)
    return Solution(exact, LOSSLESS) if exact else None


def make_size_function(
    method: Method, options: Options, output_format: Format
) -> Callable[[IndexedFrames], int]:
    """Return a function that gives the file size, in bytes, of a result of `method`."""
    return lambda indexed: len(
        encode_indexed(indexed, output_format, options, method.source.first_frame)
    )


def build_size_limited_solution(
    method: Method, indexed: IndexedFrames, options: Options
) -> Solution:
    """Measure `indexed`, a result determined by `max_size`, and return its solution."""
    measurement = measure_frames(method.source, indexed, options.jobs)
    min_quality = options.target.min_quality
    is_reached = not min_quality or measurement.has_reached(QualityTarget.from_quality(min_quality))
    return Solution(indexed, measurement, is_reached, is_size_limited=True)


def _solve_lossless(
    method: Method, exact: IndexedFrames | None, options: Options, output_format: Format
) -> Solution | None:
    """Return the result at quality 100, which counts as reached only if no pixel changes."""
    if not exact:
        indexed, measurement, _ = search_quality(method, QualityTarget.from_quality(LOSSLESS.score))
        return Solution(indexed, measurement, is_reached=False)
    # The RGB of transparent pixels counts only if a fallback file could preserve it.
    has_fallback = output_format.has_direct_color or options.constraints.can_keep_original
    source = method.source
    if isinstance(source, StillImage) and has_fallback and not options.palette.is_constrained:
        restored = restore_hidden_color(exact, source)
        return Solution(restored or exact, LOSSLESS, is_reached=restored is not None)
    return Solution(exact, LOSSLESS)


def _find_smallest_solution(
    method: Method, exact: IndexedFrames | None, options: Options, output_format: Format
) -> Solution:
    """Return the search result, or `exact` if that is no larger or the search fails."""
    target = options.target
    # A still with a palette is not quantized again, or each rerun would lose more quality.
    is_indexed_still = isinstance(method.source, StillImage) and method.source.has_source_palette
    if exact and (is_indexed_still or target.quality == LOSSLESS.score):
        return Solution(exact, LOSSLESS)
    # Where a near-lossless file is allowed, it is smaller than a palette at a very low λ.
    palette = options.palette
    is_palette_optional = not (palette.is_requested or palette.is_constrained)
    is_still = isinstance(method.source, StillImage)
    allow_early_stop = is_still and is_palette_optional and output_format.has_direct_color
    # A range would accept the best palette, so it needs the whole search.
    searched = _search_range(
        method, target, allow_early_stop and target.min_quality == target.quality
    )
    if not exact:
        return searched
    if not searched.is_reached:
        return Solution(exact, LOSSLESS)

    def measure_size(solution: Solution, options: Options) -> int:
        return make_size_function(method, options, output_format)(solution.indexed)

    shortlist = shortlist_candidates([Solution(exact, LOSSLESS), searched], measure_size, options)
    return min(shortlist, key=lambda solution: measure_size(solution, options))


def _search_range(method: Method, target: Target, allow_early_stop: bool) -> Solution:
    """Return the result for `target.quality`, or for a lower quality down to `min_quality`.

    A search for too high a quality may end below `min_quality`, where a lower one would reach it.
    """
    assert target.quality is not None

    def solve_quality(quality: float) -> Solution:
        indexed, measurement, rd_lambda = search_quality(
            method, QualityTarget.from_quality(quality), allow_early_stop
        )
        is_reached = measurement.has_reached(QualityTarget.from_quality(target.min_quality))
        min_lambda = PALETTE_LIMITED_FRACTION * estimate_initial_lambda(quality)
        is_full = (
            len(indexed.first_frame.palette) >= FULL_PALETTE_FRACTION * method.settings.palette.k
        )
        is_palette_limited = is_full and rd_lambda is not None and rd_lambda < min_lambda
        return Solution(indexed, measurement, is_reached, is_palette_limited=is_palette_limited)

    first = solve_quality(target.quality)
    if first.is_reached or target.min_quality == target.quality:
        return first
    fallbacks = [target.min_quality]
    if first.score is not None and target.min_quality < first.score < target.quality:
        fallbacks.insert(0, first.score)
    # If all fail, the first result is returned. The report names a range that would accept it.
    return next((other for other in map(solve_quality, fallbacks) if other.is_reached), first)
