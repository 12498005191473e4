"""Find the smallest of several files, without compressing all of them in full."""

from collections.abc import Callable, Sequence

from ..options import Options

# The effort at which an encoder makes a file only to estimate its size.
ESTIMATE_EFFORT = "estimate"
# Estimates exceed the final sizes by 5% to 30%, and by about the same for similar files. A file
# whose estimate is more than this ratio above the smallest is therefore not compressed in full.
MAX_ESTIMATE_RATIO = 1.12


def shortlist_candidates[T](
    candidates: Sequence[T], measure_size: Callable[[T, Options], int], options: Options
) -> list[T]:
    """Return the candidates whose file may be the smallest, in their order."""
    if len(candidates) < 2:
        return list(candidates)
    estimate_options = options._replace(effort=ESTIMATE_EFFORT)
    estimates = [measure_size(candidate, estimate_options) for candidate in candidates]
    max_estimate = MAX_ESTIMATE_RATIO * min(estimates)
    pairs = zip(candidates, estimates, strict=True)
    return [candidate for candidate, estimate in pairs if estimate <= max_estimate]
