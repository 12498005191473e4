"""The figures show the correct pixels and numbers, for inputs of any shape."""

import numpy as np
import pytest
from matplotlib.text import Text
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support import make_cutout, make_noise, read_with_pillow

import quantize
from quantize import figures


def extract_text(figure):
    """Assert that the figure is not blank, and return all of its text."""
    assert read_with_pillow(figure._repr_png_()).std() > 0
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_comparison_shows_exact_pixels_and_statistics(bird):
    result = quantize.quantize(bird)
    figure = figures.comparison(bird, result)
    quantized = result.to_array()
    for text in (
        "393,216 bits",
        "65,920 bits",
        f"PSNR {peak_signal_noise_ratio(bird, quantized):.2f} dB",
        f"SSIM {structural_similarity(bird, quantized, channel_axis=2):.3f}",
        f"{np.bincount(result.indices.ravel()).max() / 128**2:.1%}",
    ):
        assert text in extract_text(figure)
    for axes, pixels in zip(figure.axes, (bird, quantized), strict=False):
        np.testing.assert_array_equal(axes.images[0].get_array(), pixels)
        assert axes.images[0].get_interpolation() == "none"


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 30), (1500, 1600)])
def test_comparison_height_is_bounded_for_any_shape(shape):
    pixels = make_cutout(make_noise(*shape, 3))
    figure = figures.comparison(pixels, quantize.quantize(pixels, 40), zoom=True, error_map=True)
    assert "Error" in extract_text(figure)
    assert figure.get_figheight() < 25


@pytest.mark.parametrize(("dims", "k"), [(1, 2), (2, 3), (6, 40)])
def test_cluster_figures_show_projection_paths_and_inertia(dims, k):
    points = np.random.default_rng(0).normal(size=(300, dims))
    fit = quantize.kmeans(points, k, history=True)
    figure = figures.clusters(points, fit, ["$a_{$"] * dims)
    assert ("principal component" in extract_text(figure)) == (dims > 2)
    assert [len(line.get_xdata()) for line in figure.axes[0].lines] == [fit.n_iter + 1] * k
    assert figures.convergence(fit).axes[0].lines[0].get_ydata()[-1] == fit.inertia


def test_elbow_color_space_and_series_have_expected_titles(bird):
    curve = quantize.Elbow(np.arange(1, 4), np.array([9, 1, 0.9]), 2)
    assert "Elbow at k = 2" in extract_text(figures.elbow(curve))
    assert "No clear elbow" in extract_text(figures.elbow(curve._replace(suggested=None)))
    assert "16 palette colours" in extract_text(figures.color_space(bird, quantize.quantize(bird)))
    assert "k = 4\n32,864 bits" in extract_text(figures.series(bird, [2, 4]))


def test_comparison_shows_first_frame_after_start(bird):
    frames = [bird, bird[::-1], bird[:, ::-1]]
    figure = figures.comparison(frames, quantize.quantize(frames, start=0.15))
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array()[..., :3], frames[1])
