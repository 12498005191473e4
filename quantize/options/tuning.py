"""The constants of the visual tune that were fitted to images, by `scripts/tune.py`.

Manually tuned constants are defined where they are used. Errors are in squared 8-bit levels, and λ
is the weighted squared error that one bit is worth. docs/method.md explains the terms.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    """One value for each fitted constant. The defaults are the fitted values."""

    # Masking, in `metrics/masking.py`.
    fine_texture: float = 23.7  # the variance within a cell at which masking halves the weight
    coarse_texture: float = 21.7  # the same for the variance among neighbouring cells
    fine_fraction: float = 0.594  # the fraction of a cell's weight that depends on `fine_texture`
    min_weight: float = 0.142  # the weight floor, which preserves texture detail
    edge_blend_fraction: float = (
        0.45  # the fraction of a smooth neighbour's weight added to an edge
    )

    # The perceptual colour space, in `image/spaces.py`.
    red_green: float = 9.04  # the scale of this axis, relative to brightness
    blue_yellow: float = 1.1  # likewise
    black_level: float = 0.011  # the linear-light offset of black

    # The rate of a palette, in `palette/`.
    merge_tolerance: float = 10  # the squared distance / λ that a textured pixel moves at no cost
    entry_bits: float = 110  # the cost of one palette entry
    texture_threshold: float = 3.6  # the difference from the left pixel that counts as full texture
    edge_bonus: float = 3.17  # the extra weight of a hard-edge pixel, which matches seldom cover

    # Error diffusion and distortion, in `methods/rate_distortion/distortion.py`.
    luma_right: float = 0.171  # the fraction of luma error diffused to the right
    chroma_right: float = 0.101  # the same for chroma error
    luma_down: float = 0.273  # the fraction of luma error diffused to the next row
    chroma_down: float = 0.247  # the same for chroma error
    diffusion_cap: float = 8.71  # the maximum diffused error / √λ; more would cause speckles
    full_diffusion_weight: float = 0.189  # lower weights diffuse less, to keep edges clean
    dead_zone: float = 2.42  # the unpenalised error, as a multiple of the nearest entry's
    quadratic_penalty: float = 0.02  # coefficient of squared distortion, times the typical error

    # The rate of deflate, in `methods/rate_distortion/lz77.py`. The costs in bits are high, since
    # deflate also finds matches of its own.
    hash_step: float = 7.09  # the levels within which two colours have the same hash key
    match_bits: float = 14.5  # for any match
    distance_bits: float = 2.72  # for each doubling of its distance
    length_bits: float = 3.89  # for each doubling of its length past 16
    literal_bits: float = 4.5  # for any literal
    rarity_bits: float = 0.583  # for each halving of its entry's frequency among the literals


DEFAULT_TUNING = Tuning()
