"""Images, palettes and points in the array types and layouts of other libraries."""

import numpy as np
import pytest

import quantize


class Tensor:
    """A stub of a PyTorch or JAX tensor: not an ndarray, but convertible through `__array__`."""

    def __init__(self, values):
        self._values = np.asarray(values)

    def __array__(self, dtype=None, copy=None):
        return self._values


class TensorOnGpu:
    def __array__(self, dtype=None, copy=None):
        raise TypeError("use Tensor.cpu() first")


def to_channels_first(pixels):
    return np.ascontiguousarray(np.moveaxis(pixels, 2, 0))


@pytest.mark.parametrize(
    "convert",
    [
        Tensor,
        to_channels_first,
        lambda pixels: Tensor(to_channels_first(pixels) / np.float32(255)),
        lambda pixels: pixels / 255 * (1 + 2e-6) - 1e-6,
    ],
)
def test_array_representations_give_identical_results(photo, convert):
    pixels = photo[:60, :90].copy()
    pixels[0, :2] = [[0], [255]]
    expected = quantize.quantize(pixels).to_array()
    np.testing.assert_array_equal(quantize.quantize(convert(pixels)).to_array(), expected)
    assert quantize.dominant_colors(convert(pixels)).hex == quantize.dominant_colors(pixels).hex
    assert quantize.quantize([convert(pixels)] * 2).indices.shape == (2, 60, 90)


def test_ambiguous_shape_is_read_as_channels_last():
    assert quantize.quantize(np.zeros((3, 20, 4), np.uint8)).indices.shape == (3, 20)
    assert quantize.quantize(np.zeros((1, 20, 30), np.uint8)).indices.shape == (20, 30)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 20, 2), np.uint8), "1, 3 or 4 channels"),
        (np.zeros((2, 3, 20, 20), np.uint8), r"list\(array\)"),
        (TensorOnGpu(), "Tensor.cpu"),
    ],
)
def test_non_image_array_is_rejected(image, message):
    with pytest.raises(quantize.QuantizeError, match=message):
        quantize.quantize(image)


@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize("convert", [np.float32, Tensor, np.ndarray.tolist])
def test_centroids_are_accepted_as_palette(bird, scale, convert):
    centroids = quantize.kmeans(quantize.load_pixels(bird), 5).centroids
    result = quantize.quantize(bird, palette=convert(centroids * scale))
    np.testing.assert_array_equal(result.palette, np.rint(centroids * 255))


def test_integer_palette_is_not_scaled():
    assert quantize.load_palette([(0, 0, 0), (1, 1, 1)])[1] == (1, 1, 1, 255)


@pytest.mark.parametrize("level", [-0.3, 300.0, np.nan])
def test_out_of_range_float_palette_is_rejected(level):
    with pytest.raises(quantize.QuantizeError, match="from 0 to 255"):
        quantize.load_palette([(0.5, 0.5, level)])


def test_kmeans_rejects_file_name_as_points():
    with pytest.raises(quantize.QuantizeError, match=r"not a file name.*read_csv"):
        quantize.kmeans("points.csv", 3)


def test_float_palette_slightly_above_1_is_rejected():
    with pytest.raises(quantize.QuantizeError, match="clip"):
        quantize.load_palette([(0, 0, 0), (1.02, 1, 1)])


def test_cluster_figure_rejects_unfitted_estimator_and_names_kmeans():
    points = np.eye(5)
    with pytest.raises(quantize.QuantizeError, match=r"quantize\.kmeans"):
        quantize.figures.clusters(points, quantize.KMeans(2))
