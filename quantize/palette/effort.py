"""The sample size, bin count and k-means schedule of each effort level, as functions of k."""

import functools
from typing import NamedTuple

from ..cluster.point_blocks import OVER_RELAXATION
from ..cluster.run import KMeansSchedule
from ..options import PaletteOptions


class PaletteEffort(NamedTuple):
    """The size of a colour summary, and the k-means schedule for it."""

    bin_count: int  # the target number of points
    schedule: KMeansSchedule
    sample_count: int = 0  # 0 means all pixels
    relocation_bin_count: int = 0  # fewer points, on which centroids are relocated first


class EffortPreset(NamedTuple):
    """An effort level. Each pair (base, per_entry) is the count base + ⌊per_entry × k⌋."""

    iterations: int
    bins: tuple[int, float]
    boxes: tuple[int, float]
    samples: tuple[int, float] = (0, 0)
    relocation_bins: tuple[int, float] = (0, 0)
    trials: tuple[int, float] = (0, 0)
    has_extra_centroids: bool = False


# Counts grow with k, so that each cluster keeps enough points.
LEAST_SQUARES_PRESETS = {
    "fast": EffortPreset(iterations=2, bins=(800, 8), boxes=(32, 1), samples=(6144, 32)),
    "normal": EffortPreset(
        iterations=4,
        bins=(1400, 44),
        boxes=(28, 2.25),
        samples=(13312, 208),
        has_extra_centroids=True,
    ),
    "best": EffortPreset(
        iterations=12,
        bins=(20000, 200),
        boxes=(64, 3),
        samples=(2**18, 3072),
        relocation_bins=(3800, 56),
        trials=(80, 1 / 24),
    ),
}
PERCEPTUAL_PRESETS = {
    effort: EffortPreset(iterations, bins=(2000, 40), boxes=(64, 2.5))
    for effort, iterations in {"fast": 2, "normal": 4, "best": 10}.items()
}
# With `has_extra_centroids`, k-means starts with one surplus centroid per this number of entries.
ENTRIES_PER_EXTRA_CENTROID = 10


def get_least_squares_effort(effort: str, options: PaletteOptions) -> PaletteEffort:
    """Return the settings for a least-squares palette in RGB."""
    return _resolve_preset(LEAST_SQUARES_PRESETS[effort], options)


def get_perceptual_effort(effort: str, options: PaletteOptions) -> PaletteEffort:
    """Return the settings for a palette of the visual tune, which bins every pixel."""
    return _resolve_preset(PERCEPTUAL_PRESETS[effort], options)


@functools.lru_cache(32)
def _resolve_preset(preset: EffortPreset, options: PaletteOptions) -> PaletteEffort:
    def compute_count(base: int, per_entry: float) -> int:
        return base + int(per_entry * options.k)

    extra_count = max(options.k // ENTRIES_PER_EXTRA_CENTROID, 1)
    schedule = KMeansSchedule(
        start="split",
        max_iterations=options.max_iter or preset.iterations,
        box_count=compute_count(*preset.boxes),
        extra_centroid_count=extra_count if preset.has_extra_centroids else 0,
        relocation_trial_count=compute_count(*preset.trials),
        relaxation=OVER_RELAXATION,
        seed=options.seed,
    )
    bin_count = compute_count(*preset.bins)
    sample_count = compute_count(*preset.samples)
    return PaletteEffort(bin_count, schedule, sample_count, compute_count(*preset.relocation_bins))
