"""Set up the distortion D for the kernels that choose indices by cost."""

import numpy as np

from ...image.source import StillImage
from ...image.spaces import embed_palette, get_tuned_axes
from ...jit.signature import Array
from ...jit.simd import WIDTH
from ...kernels.methods.distortion import ROW_PLANE_COUNT, DistortionModel
from ...metrics.text_detection import TextMap
from ...options import DitherOptions
from ...options.tuning import Tuning
from ...palette.design import PaletteDesign

# These values were tuned visually, because the metrics barely detect the artefacts concerned.
# The ratio of the λ that suits a palette to that palette's mean squared error.
LAMBDA_TO_MSE_RATIO = 0.25
# The typical error of a pixel is λ plus this fraction of the palette's mean squared error.
TYPICAL_MSE_FRACTION = 0.5
# The mean squared error that is assumed for a given palette.
ASSUMED_MSE = 16
# At this ratio of the palette's error to λ, the palette and the rate limit quality equally.
PALETTE_LIMITED_RATIO = 25
# Prevents banding: added to each diffusion coefficient where the palette limits quality.
EXTRA_DIFFUSION = 0.24
# Prevents streaks: the fraction of diffusion redirected from down to right in the smoothest areas.
DIFFUSION_TILT = 0.7
# Prevents seams: above this λ, an image is not split into bands for threads. A band starts with no
# diffused error and no match history, so it differs visibly from the rows above it.
MAX_BANDED_LAMBDA = 16
# Prevents character substitution: the error allowed in a text cell, as a fraction of its contrast.
TEXT_TOLERANCE = 0.15
# Prevents copying a shape of another colour: the maximum error in a pale tint, in levels.
TINT_TOLERANCE = 10


def build_distortion_model(
    image: StillImage,
    design: PaletteDesign,
    rd_lambda: float,
    weights: Array,
    text_map: TextMap,
    dither: DitherOptions,
    tuning: Tuning,
) -> DistortionModel:
    """Return the model of D for `image` and `design`. Call `reset_row_state` for each band."""
    axes = get_tuned_axes(tuning)
    coordinates, packed_coordinates = _compute_entry_coordinates(design, axes)
    mse = design.mse or ASSUMED_MSE
    # Approaches 1 where the palette, and not λ, limits quality. Bits are then cheap, so diffusion
    # increases, and the dead zone that favours matches shrinks.
    palette_limited = mse / (mse + PALETTE_LIMITED_RATIO * rd_lambda)
    strength = 0 if dither.name == "none" else dither.strength

    def scale_diffusion(coefficient: float) -> float:
        return (coefficient + EXTRA_DIFFUSION * palette_limited) * strength

    return DistortionModel(
        alpha=image.has_alpha,
        coordinates=coordinates,
        packed_coordinates=packed_coordinates,
        weights=weights,
        tolerances=compute_text_tolerances(text_map),
        axes=axes,
        row=np.zeros((ROW_PLANE_COUNT, image.width + 3 * WIDTH), np.float32),
        luma_right=scale_diffusion(tuning.luma_right),
        chroma_right=scale_diffusion(tuning.chroma_right),
        luma_down=scale_diffusion(tuning.luma_down),
        chroma_down=scale_diffusion(tuning.chroma_down),
        diffusion_cap=tuning.diffusion_cap * (rd_lambda + LAMBDA_TO_MSE_RATIO * mse) ** 0.5,
        dead_zone_factor=1 + (tuning.dead_zone - 1) * (1 - palette_limited),
        diffusion_per_weight=1 / tuning.full_diffusion_weight,
        tilt=DIFFUSION_TILT * (1 - palette_limited),
    )


def reset_row_state(model: DistortionModel) -> DistortionModel:
    """Return `model` with a new row state, in which no error has been diffused yet."""
    return model._replace(row=np.zeros_like(model.row))


def compute_quadratic_penalty(rd_lambda: float, design: PaletteDesign, tuning: Tuning) -> float:
    """Return the coefficient of the squared distortion in a pixel's cost.

    One large error is more visible than many small ones. It is measured relative to the typical
    error, which grows with λ and with `design.mse`.
    """
    typical_error = rd_lambda + TYPICAL_MSE_FRACTION * design.mse
    return tuning.quadratic_penalty / (typical_error + 1e-3)


def compute_text_tolerances(text_map: TextMap) -> Array:
    """Return the error, in levels, that each text cell allows beyond the nearest entry's."""
    tolerances = text_map.strokes * np.float32(TEXT_TOLERANCE)
    return np.where(text_map.tints, np.minimum(tolerances, TINT_TOLERANCE), tolerances)


def _compute_entry_coordinates(design: PaletteDesign, axes: Array) -> tuple[Array, Array]:
    """Return `DistortionModel.coordinates` and `DistortionModel.packed_coordinates`.

    The planes are rounded to quarter levels too, so that both forms give the same distortion.
    """
    planes = np.ascontiguousarray(embed_palette(design.palette, 4, axes).T)
    quarters = np.rint(planes[:3].clip(0, 255) * 4).astype(np.int32)
    planes[:3] = quarters / 4
    color_words = quarters[0] | quarters[1] << 10 | quarters[2] << 21
    return planes, np.array([color_words, planes[3].view(np.int32)])
