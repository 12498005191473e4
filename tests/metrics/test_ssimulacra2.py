"""The SSIMULACRA2 estimate, compared with libjxl's score."""

import numpy as np
import pytest
from support import make_cutout, normalize_rgba

from quantize.formats.read import read_image
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer

# The score that the ssimulacra2 program of libjxl 0.11 gives, by (height, width, channels).
LIBJXL_SCORES = {
    (8, 8, 3): 96.7, (8, 8, 4): 89.2, (9, 40, 3): 97.0, (9, 40, 4): 84.3,
    (16, 16, 3): 94.8, (16, 16, 4): 90.0, (31, 17, 3): 92.9, (31, 17, 4): 87.7,
    (48, 48, 3): 70.9, (48, 48, 4): 75.5, (100, 127, 3): 82.0, (100, 127, 4): 41.8,
    (224, 224, 3): 77.7, (224, 224, 4): -18.6, (300, 451, 3): 79.1, (300, 451, 4): -34.4,
}  # fmt: skip


@pytest.mark.parametrize("shape", LIBJXL_SCORES)
def test_score_matches_libjxl(photo, shape):
    height, width, channels = shape
    crop = photo[-height:, -width:] // 4 + 90
    pixels = make_cutout(crop) if channels == 4 else crop
    coarse_colors = pixels[..., :3] // 6 * 6 + 2
    coarse_alpha = pixels[..., 3:] // 85 * 85  # An RGB image gives no channel here.
    coarse = normalize_rgba(np.dstack([coarse_colors, coarse_alpha]))
    score = Ssimulacra2Scorer(read_image(pixels)).compute_score(read_image(coarse).packed)
    assert score == pytest.approx(LIBJXL_SCORES[shape], abs=1.5)
