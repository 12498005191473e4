"""Repair the few cells of a trial that exceed a limit, which is far faster than another trial.

On a screenshot the local error and the colour shifts, and not the score, limit λ. They usually
exceed their limits in only one or two icons.
"""

from typing import NamedTuple

from ..image.indexed import IndexedFrames
from ..image.source import StillImage, pack_pixels
from ..jit.signature import Array
from ..kernels.image.pixels import PackedImage
from ..methods.base import Method, Refinement
from ..methods.rate_control import REWEIGHTING_HEADROOM, estimate_initial_lambda
from ..metrics.masking import apply_box_blur
from ..metrics.quality import ErrorMaps, QualityMeter, QualityTarget

# The maximum number of refinements of one result, and how many of them may be precautionary.
MAX_REFINEMENTS = 5
MAX_PRECAUTIONS = 2
# λ is divided by this before each refinement.
REFINEMENT_DIVISOR = 3
# Refinement starts from at least this multiple of the quality's typical λ. At a lower λ, it would
# add entries for errors that are far below the limits.
MIN_LAMBDA_RATIO = 3


class MappedResult[R](NamedTuple):
    """The result for a still image, with its pixels and its errors."""

    result: R
    shown: PackedImage
    maps: ErrorMaps


def _map_result[R: (IndexedFrames, StillImage)](result: R, meter: QualityMeter) -> MappedResult[R]:
    """Return `result` with the errors of its cells."""
    if isinstance(result, StillImage):
        shown = result.packed
    else:
        palette, indices = result.first_frame
        shown = pack_pixels(indices[..., None], palette)
    return MappedResult(result, shown, meter.map_errors(shown))


def repair_result[R: (IndexedFrames, StillImage)](
    method: Method[R],
    result: R,
    meter: QualityMeter,
    target: QualityTarget,
    rd_lambda: float,
) -> tuple[MappedResult[R], Array]:
    """Return `result` or its refinement nearest to `target`, and the local errors of `result`."""
    rd_lambda = max(rd_lambda, MIN_LAMBDA_RATIO * estimate_initial_lambda(target.score))
    best = mapped = _map_result(result, meter)
    unrefined_errors = mapped.maps.local
    for iteration in range(MAX_REFINEMENTS):
        rd_lambda /= REFINEMENT_DIVISOR
        refinements = _list_refinements(mapped.maps, target, rd_lambda, iteration < MAX_PRECAUTIONS)
        results = (method.refine_result(mapped.result, refinement) for refinement in refinements)
        refined = next(filter(None, results), None)
        if refined is None:
            break
        mapped = _map_result(refined, meter)
        # Making room in a full palette can damage other cells.
        if _compute_excess(mapped.maps, target) <= _compute_excess(best.maps, target):
            best = mapped
    return best, unrefined_errors


def _list_refinements(
    maps: ErrorMaps, target: QualityTarget, rd_lambda: float, has_precaution: bool
) -> list[Refinement]:
    """Return the refinements to try, in order of preference.

    A precaution includes the cells just below the local limit, because the local error is an
    estimate. Unrefined, they exceed the butteraugli limit in one image out of ten.
    """
    is_failing = maps.find_failing_cells(target)
    candidates = [(is_failing, True)]
    if has_precaution:
        is_near_limit = maps.local > target.max_local_error / REWEIGHTING_HEADROOM
        candidates.insert(0, (is_failing | is_near_limit, False))
    # A cell's errors also depend on its neighbours.
    return [
        Refinement(apply_box_blur(cells) > 0, rd_lambda, is_required)
        for cells, is_required in candidates
        if cells.any()
    ]


def _compute_excess(maps: ErrorMaps, target: QualityTarget) -> float:
    """Return the largest ratio of an error to its limit, or 1 if no limit is exceeded."""
    local_ratio = maps.local.max() / target.max_local_error
    return float(max(local_ratio, maps.color.max() / target.max_color_error, 1))
