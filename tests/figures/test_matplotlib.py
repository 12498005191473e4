"""The figures take what a student has, and follow matplotlib's conventions."""

import io

import numpy as np
import pytest
from matplotlib.animation import FuncAnimation
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image, ImageSequence
from sklearn.cluster import KMeans
from support import encode_with_pillow, make_cutout, run_python_code

import quantize
from quantize import figures

POINTS = np.random.default_rng(0).normal(size=(90, 2))


@pytest.fixture(scope="module")
def fit(bird):
    return quantize.kmeans(bird.reshape(-1, 3) / 255, 16, max_iter=3, history=True)


def join_text(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_comparison_takes_a_fit_or_recovered_pixels(bird, fit):
    flat = fit.centroids[fit.labels]
    expected = np.rint(255 * flat).reshape(bird.shape)
    pairs = [(bird / 255, fit), (bird, flat), (bird * 1.0, 255 * flat.reshape(bird.shape))]
    for image, recovered in pairs:
        figure = figures.comparison(image, recovered)
        np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), bird)
        np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), expected)
        assert "65,920 bits" in join_text(figure)


def test_comparison_shows_pixels_of_many_colors_unchanged(bird):
    figure = figures.comparison(bird, bird // 2)
    np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), bird // 2)


def test_fit_of_other_points_is_rejected(bird):
    with pytest.raises(quantize.QuantizeError, match="90 points of 2 columns"):
        figures.comparison(bird, quantize.kmeans(POINTS, 2))


def test_palette_and_color_space_take_a_fit_centroids_or_pixels(bird, fit):
    pixels = bird.reshape(-1, 3) / 255
    first_code = "#" + bytes(np.rint(255 * fit.centroids[0]).astype(np.uint8)).hex()
    for colors in (fit, fit.centroids, fit.centroids[fit.labels]):
        text = join_text(figures.palette(colors))
        assert first_code in text
        assert ("%" in text) == (colors is not fit.centroids)
        assert "16 palette colours" in join_text(figures.color_space(pixels, colors))


def test_clusters_takes_an_estimator_centroids_or_labels():
    model = KMeans(3, random_state=0, tol=0).fit(POINTS)
    for value in (model, model.cluster_centers_, model.labels_):
        assert f"3 clusters, inertia {model.inertia_:.5g}" in join_text(
            figures.clusters(POINTS, value)
        )


def test_figures_draw_on_given_axes(bird, fit):
    figure = Figure()
    axes = [*figure.subplots(1, 4), figure.add_subplot(projection="3d")]
    assert figures.clusters(bird, quantize.quantize(bird, 3), ax=axes[0]) is figure
    assert figures.convergence([3, 2, 1], ax=axes[1]) is figure
    assert figures.elbow(quantize.elbow(POINTS, [1, 2, 3]), ax=axes[2]) is figure
    assert figures.palette(fit, ax=axes[3]) is figure
    assert figures.color_space(bird, fit, ax=axes[4]) is figure
    assert all(each.has_data() for each in axes)
    assert not figure.legends


def test_figures_join_pyplot_only_once_it_is_imported():
    code = """
import sys, matplotlib.animation, quantize
assert matplotlib.animation.writers.is_available("quantize")
quantize.figures.elbow([3, 1])
assert "matplotlib.pyplot" not in sys.modules
import matplotlib.pyplot as plt
plt.switch_backend("agg")
print(quantize.figures.elbow([3, 1]) is plt.gcf(), plt.get_fignums())
"""
    assert run_python_code(code) == "True [1]"


def test_imshow_takes_a_result_whose_psnr_ignores_later_changes(bird):
    pixels = bird.copy()
    result = quantize.quantize(pixels)
    pixels[:] = 0
    np.testing.assert_array_equal(
        Figure().add_subplot().imshow(result).get_array(), result.to_array()
    )
    error = np.square(result.to_array() - bird.astype(float)).mean()
    assert result.psnr == pytest.approx(10 * np.log10(255**2 / error))


def test_iterations_show_each_state_of_an_image(bird, fit, tmp_path):
    axes = Figure((2, 2)).add_subplot()
    shown = []
    figures.iterations(bird, fit, ax=axes).save(
        tmp_path / "a.gif",
        writer="quantize",
        progress_callback=lambda *_: shown.append(axes.images[0].get_array()),
    )
    expected = [np.rint(255 * state.centroids[state.labels]) for state in fit.history]
    np.testing.assert_array_equal(np.reshape(shown, (4, -1, 3)), expected)


def test_iterations_of_points_play_in_a_notebook():
    fit = quantize.kmeans(POINTS, 3, max_iter=2, history=True)
    assert figures.iterations(POINTS, fit)._repr_html_().count("data:image/png") == 3


def make_wave_animation():
    figure = Figure((4, 3), dpi=80)
    x = np.linspace(0, 7, 200)
    (line,) = figure.add_subplot().plot(x, np.sin(x))
    return FuncAnimation(figure, lambda i: line.set_ydata(np.sin(x + i / 3)), 12, interval=100)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_writer_keeps_every_frame_in_fewer_bytes_than_pillow(tmp_path, suffix):
    path, peer_path = tmp_path / f"a.{suffix}", tmp_path / "peer.gif"
    make_wave_animation().save(path, writer="quantize")
    make_wave_animation().save(peer_path, writer="pillow")
    assert Image.open(path).n_frames == 12
    assert path.stat().st_size < (0.7 if suffix == "gif" else 1) * peer_path.stat().st_size


def test_writer_takes_options(tmp_path):
    make_wave_animation().save(
        tmp_path / "a.gif", writer=figures.AnimationWriter(fps=4, palette="bw")
    )
    image = Image.open(tmp_path / "a.gif")
    assert image.info["duration"] == 250
    assert len(image.convert("RGB").getcolors()) == 2


def test_canvas_buffer_is_an_image():
    canvas = FigureCanvasAgg(Figure((1, 1), facecolor="red"))
    canvas.draw()
    for image in (canvas.buffer_rgba(), [canvas.buffer_rgba()] * 2):
        assert quantize.quantize(image).palette.tolist() == [[255, 0, 0]]


def test_pillow_sequence_iterator_is_an_animation(bird):
    later_frames = [Image.fromarray(bird[::-1])]
    data = encode_with_pillow(
        bird, "GIF", save_all=True, append_images=later_frames, duration=[70, 90]
    )
    actual = quantize.quantize(ImageSequence.Iterator(Image.open(io.BytesIO(data))), 16)
    assert actual.durations == [70, 90]
    np.testing.assert_array_equal(actual.to_array(), quantize.quantize(data, 16).to_array())


def test_pillow_image_and_flat_list_are_palettes(bird):
    result = quantize.quantize(make_cutout(bird), 5)
    image = Image.open(io.BytesIO(result.to_bytes()))
    np.testing.assert_array_equal(quantize.load_palette(image), result.palette)
    flat_colors = np.array(quantize.load_palette(image.getpalette()))
    np.testing.assert_array_equal(flat_colors[:, :3], result.palette[:, :3])
