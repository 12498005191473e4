"""A result never depends on memory that the caller still owns."""

import pickle

import numpy as np
import pytest
from PIL import Image
from support import encode_with_pillow, make_cutout, make_noise

import quantize

OPTIONS = [
    {},
    {"k": 256},
    {"tune": "visual"},
    {"quality": 99},
    {"quality": 100},
    {"max_size": 9000},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("wrap", [np.asarray, Image.fromarray])
def test_result_ignores_later_changes_to_its_array(bird, options, wrap):
    pixels = make_cutout(bird[:64, :64])  # Pillow shares the memory of RGBA pixels.
    expected = quantize.quantize(pixels.copy(), **options).to_bytes()
    result = quantize.quantize(wrap(pixels), **options)
    pixels[:] = 0
    assert result.to_bytes() == expected
    assert pickle.loads(pickle.dumps(result)).to_bytes() == expected


@pytest.mark.parametrize("options", [{"k": 16}, {"quality": 70}], ids=str)
@pytest.mark.parametrize("wrap", [np.asarray, Image.fromarray])
def test_frame_generator_may_reuse_its_buffer(options, wrap):
    frames = [np.full((16, 16, 4), (60 * index, 0, 0, 255), np.uint8) for index in range(4)]
    canvas = np.empty_like(frames[0])

    def redraw_canvas():
        for frame in frames:
            canvas[:] = frame
            yield wrap(canvas)

    result = quantize.quantize(redraw_canvas(), **options)
    canvas[:] = 0
    np.testing.assert_array_equal(result.to_array(), np.array(frames)[..., :3])


def test_result_ignores_later_changes_to_its_bytearray():
    first, second = (Image.fromarray(make_noise(16, 16, 3, seed=seed)) for seed in (0, 1))
    data = bytearray(encode_with_pillow(first, "WEBP", save_all=True, append_images=[second]))
    expected = quantize.quantize(bytes(data), 8).to_bytes()
    result = quantize.quantize(data, 8)
    data[:] = bytes(len(data))
    assert result.to_bytes() == expected
