"""The attributes of a `Result`, also after it has been pickled for another process."""

import pickle

import numpy as np
import pytest
from support import encode_with_pillow

import quantize
from quantize.formats.read import read_image
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer


@pytest.mark.parametrize("target", [{"quality": 70}, {"max_size": 6000}], ids=str)
def test_score_matches_encoded_file(bird, target):
    result = quantize.quantize(bird, **target)
    assert result.score == Ssimulacra2Scorer(read_image(bird)).compute_score(
        read_image(result.to_bytes()).packed
    )


def test_score_is_none_without_target(bird):
    assert quantize.quantize(bird).score is None
    assert quantize.quantize(bird, tune="visual", format="gif").score is None


@pytest.mark.parametrize(
    "options", [{}, {"quality": 70}, {"quality": 70, "format": "gif"}], ids=str
)
def test_result_round_trips_through_pickle(bird, options):
    frames = [bird, bird[::-1]]
    animation = quantize.quantize(frames, 256, duration=[30, 70]).to_bytes("webp")
    for source in (bird, encode_with_pillow(bird), frames, animation):
        result = quantize.quantize(source, **options)
        restored = pickle.loads(pickle.dumps(result))
        np.testing.assert_array_equal(restored.to_array(), result.to_array())
        assert restored.to_bytes() == result.to_bytes()
        for name in ("score", "reached", "durations", "bits"):
            assert getattr(restored, name) == getattr(result, name)
