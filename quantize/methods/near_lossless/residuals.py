"""Change pixels so that the residuals of a row filter take few bits, under the cost D + λR.

This module sets up the cost, and `kernels/methods/lossy_residuals.py` minimises it. Its only output
is pixels: the PNG encoder finds the filter and the matches again.
"""

from functools import cached_property

import numpy as np

from ...image.source import StillImage
from ...image.spaces import build_perceptual_axes
from ...jit.signature import Array
from ...jit.simd import WIDTH
from ...kernels.formats.matches import DEFLATE_MAX_MATCH, WINDOW_SIZE
from ...kernels.methods import lossy_residuals as kernels
from ...metrics.text_detection import TextMap, build_text_map
from ...options.tuning import DEFAULT_TUNING
from ...utils.threads import run_parallel, split_into_bands
from ..base import Method, MethodSettings
from ..rate_distortion.distortion import compute_text_tolerances
from ..rate_distortion.lz77 import MIN_BANDED_PIXELS, allocate_buckets

# From this fraction of text cells on, no filter is used. Glyphs and flat areas then repeat exactly,
# whatever surrounds them.
MIN_UNFILTERED_TEXT_FRACTION = 0.12

# The constants below were fitted to photographs. `ResidualModel` explains them.
LAMBDA_SCALE = 1.4
AXES = build_perceptual_axes(red_green=10, blue_yellow=1.2, darkness=0.011)
# The spacings of the two lattices, divided by √λ.
COARSE_STEP = 5.5
FINE_STEP = 2
LUMA_RIGHT, CHROMA_RIGHT = 0.25, 0.1
LUMA_DOWN, CHROMA_DOWN = 0.35, 0.25
RGB_WEIGHT = 0.01
QUADRATIC_PENALTY = 0.04  # multiplied by λ
LITERAL_BITS = 0.3
MATCH_BITS = 6
DISTANCE_BITS = 1.5
# For each hash key: the number of pixels that it covers, and its step as a fraction of the coarse.
HASH_KEYS = (2, 0.8), (3, 1)
# The initial count of the literal 0. The others fall with their magnitude, and are multiplied by
# OFF_LATTICE_PRIOR unless they lie on the coarse lattice.
ZERO_PRIOR = 30
OFF_LATTICE_PRIOR = 1 / 64


class ResidualQuantizer(Method[StillImage]):
    """Minimises D + λR for the residuals of a still image."""

    can_use_weights = True

    def __init__(
        self, source: StillImage, settings: MethodSettings, can_filter: bool = True
    ) -> None:
        """Prepare to quantize. `can_filter` is whether the encoder can use the Average filter."""
        super().__init__(source, settings)
        self._can_filter = can_filter

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> StillImage:
        """Return the image with its new pixels. Fully transparent ones become zero."""
        assert rd_lambda
        image = self.source.first_frame
        model = self._build_model(rd_lambda, self.base_weights if weights is None else weights)
        words = np.empty((image.height, image.width), np.int32)

        def fill_band(rows: tuple[int, int]) -> None:
            band = _allocate_band(image.width, model.coarse_step, *rows)
            kernels.choose_residuals(image.packed, model, band, words.ravel())

        is_banded = image.pixel_count > MIN_BANDED_PIXELS
        bands = split_into_bands(image.height, image.pixel_count, is_banded)
        run_parallel(fill_band, bands, self.settings.jobs)
        return image.replace_words(words)

    @property
    def lambda_scale(self) -> float:
        """The ratio of this method's λ to the typical one, at equal quality."""
        return LAMBDA_SCALE

    @cached_property
    def _text_map(self) -> TextMap:
        return build_text_map(self.source.first_frame, self.settings.should_preserve_text)

    def _build_model(self, rd_lambda: float, weights: Array) -> kernels.ResidualModel:
        image = self.source.first_frame
        width = image.width
        color_channel_count = 3 if image.has_color else 1
        pixel_bytes = color_channel_count + image.has_alpha
        coarse_step = max(round(COARSE_STEP * rd_lambda**0.5), 1)
        hash_keys = [(pixels, 1 / (fraction * coarse_step)) for pixels, fraction in HASH_KEYS]
        has_little_text = self._text_map.text_fraction < MIN_UNFILTERED_TEXT_FRACTION
        above = [width - 1, width, width + 1, 2 * width, 3 * width]
        return kernels.ResidualModel(
            weights=weights,
            tolerances=compute_text_tolerances(self._text_map),
            axes=AXES,
            nearby=np.array([*range(1, WIDTH - len(above) + 1), *above], np.int32),
            hash_keys=np.array(hash_keys, np.float32),
            has_filter=int(self._can_filter and has_little_text),
            color_channel_count=color_channel_count,
            # Each row also has a byte for its filter type.
            max_distance=WINDOW_SIZE * width // (pixel_bytes * width + 1) - 1,
            max_length=DEFLATE_MAX_MATCH // pixel_bytes,
            rd_lambda=rd_lambda,
            coarse_step=coarse_step,
            fine_step=FINE_STEP * rd_lambda**0.5,
            luma_right=LUMA_RIGHT,
            chroma_right=CHROMA_RIGHT,
            luma_down=LUMA_DOWN,
            chroma_down=CHROMA_DOWN,
            diffusion_per_weight=1 / DEFAULT_TUNING.full_diffusion_weight,
            rgb_weight=RGB_WEIGHT,
            quadratic_penalty=QUADRATIC_PENALTY / rd_lambda,
            literal_bits=LITERAL_BITS,
            match_cost=MATCH_BITS * rd_lambda,
            distance_cost=DISTANCE_BITS * rd_lambda,
        )


def _allocate_band(width: int, step: float, first_row: int, stop_row: int) -> kernels.ResidualBand:
    """Return the kernel's initial state for rows `first_row` to `stop_row`, exclusive."""
    magnitudes = np.abs(np.arange(256).astype(np.int8), dtype=np.int32)
    prior = ZERO_PRIOR / np.square(1 + magnitudes / step)
    prior[magnitudes % step > 0] *= OFF_LATTICE_PRIOR
    row_length = width + 3 * WIDTH
    return kernels.ResidualBand(
        history=np.zeros((stop_row - first_row) * width + WIDTH, np.int32),
        buckets=allocate_buckets(len(HASH_KEYS)),
        hashes=np.zeros((len(HASH_KEYS) + 1, row_length), np.int32),
        row=np.zeros((kernels.ROW_PLANE_COUNT, row_length), np.float32),
        words=np.zeros((kernels.WORD_ROW_COUNT, row_length), np.int32),
        literals=np.array([prior, prior], np.float32),
        first_row=first_row,
        stop_row=stop_row,
    )
