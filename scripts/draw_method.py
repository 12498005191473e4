"""Draw the images of docs/method.md: one photograph at several λ, and three delta frames."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import quantize
from quantize.formats import write
from quantize.formats.catalog import FORMATS
from quantize.image.source import StillImage, pack_pixels
from quantize.keywords import make_options
from quantize.methods.choose import choose_method
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer

ROOT = Path(__file__).parents[1]
LAMBDAS = (1, 3, 10, 30)
EYE_CROP = np.s_[70:160, 120:230]
# The part of the photograph that the animation shows, and the steps of the bird across it.
SCENE_CROP = np.s_[60:210, 100:340]
BIRD_SIDE = 48
BIRD_STEP = 30
UNCHANGED_COLOR = (225, 225, 225)


def save_panels(name: str, panels: dict[str, np.ndarray]) -> None:
    """Save the images in a row, each under its title."""
    figure = Figure(figsize=(9.6, 2.6), layout="constrained")
    row = figure.subplots(1, len(panels))
    for axes, (title, pixels) in zip(row, panels.items(), strict=True):
        axes.imshow(pixels, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    quantize.quantize(buffer.getvalue(), quality=100).save(ROOT / "docs/img" / name, force=True)


def draw_lambdas(photo: np.ndarray) -> None:
    """Show a part of the photograph at each λ, with the size and the score of the whole."""
    image = StillImage(photo)
    options = make_options({"quality": 70})
    method = choose_method(image, options, FORMATS["png"])
    panels = {}
    for rd_lambda in LAMBDAS:
        indexed = method.quantize_source(rd_lambda)
        pixels = indexed.first_frame.to_pixels()
        size = len(write.encode_indexed(indexed, FORMATS["png"], options))
        score = Ssimulacra2Scorer(image).compute_score(pack_pixels(pixels))
        color_count = len(indexed.first_frame.palette)
        title = f"λ = {rd_lambda}: {color_count} colours\n{size:,} bytes, score {score:.0f}"
        panels[title] = pixels[EYE_CROP]
    save_panels("lambda.png", panels)


def draw_deltas(photo: np.ndarray) -> None:
    """Show which pixels each frame changes, as a small image crosses the photograph."""
    bird = Image.open(ROOT / "images/bird_small.png").convert("RGB").resize((BIRD_SIDE, BIRD_SIDE))
    frames = []
    for index in range(3):
        frame = Image.fromarray(photo[SCENE_CROP])
        frame.paste(bird, (100 + index * BIRD_STEP, 80))
        frames.append(frame)
    decoded = quantize.quantize(frames, quality=70, format="gif").to_array()
    panels = {"Frame 1 draws everything": decoded[0]}
    for index in (1, 2):
        is_changed = (decoded[index] != decoded[index - 1]).any(axis=2, keepdims=True)
        title = f"Frame {index + 1} changes {is_changed.mean():.0%} of the pixels"
        panels[title] = np.where(is_changed, decoded[index], np.uint8(UNCHANGED_COLOR))
    save_panels("deltas.png", panels)


if __name__ == "__main__":
    photo = np.asarray(Image.open(ROOT / "images/chelsea.png").convert("RGB"))
    draw_lambdas(photo)
    draw_deltas(photo)
