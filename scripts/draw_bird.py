"""Draw images/bird_small.png, which shows a kingfisher on a branch.

Positions and lengths are in pixels of the finished 128 × 128 image. It is painted at a higher
resolution and then downsampled, which antialiases it. The shapes, colours and lighting are
artwork: their numbers have no meaning beyond the image's appearance.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFilter
from scipy.interpolate import CubicSpline

OUTPUT_PATH = Path(__file__).parents[1] / "images" / "bird_small.png"
SIDE = 128
SUPERSAMPLING = 8
CANVAS_SIDE = SIDE * SUPERSAMPLING
SEED = 7
SPLINE_POINT_COUNT = 400
STROKE_COUNT = 9000
STROKE_LENGTH = 5
NOISE_SIGMA = 1.5  # In 8-bit levels.
# The position of every canvas pixel, in pixels of the finished image.
ROWS, COLUMNS = np.indices((CANVAS_SIDE, CANVAS_SIDE)) / SUPERSAMPLING

Floats = NDArray[np.float64]


def parse_color(code: str) -> Floats:
    """Return the red, green and blue of a hex code, from 0 to 255."""
    return np.array(ImageColor.getrgb(code), float)


def interpolate_colors(start: str, end: str, position: Floats) -> Floats:
    """Return the colours between two hex codes, where position 0 is `start` and 1 is `end`."""
    return parse_color(start) + (parse_color(end) - parse_color(start)) * position


def blur_image(image: Image.Image, radius: float) -> Floats:
    """Return a grey image after a Gaussian blur, as a (height, width, 1) array from 0 to 1."""
    smooth = image.filter(ImageFilter.GaussianBlur(radius * SUPERSAMPLING))
    return np.asarray(smooth, float)[..., None] / 255


def make_outline_mask(outline: str, smooth: bool = True) -> Image.Image:
    """Return a mask within the points "x,y x,y …", joined by a closed spline or straight lines."""
    points = np.array([point.split(",") for point in outline.split()], float)
    if smooth:
        closed = np.vstack([points, points[:1]])
        spline = CubicSpline(range(len(closed)), closed, bc_type="periodic")
        points = spline(np.linspace(0, len(points), SPLINE_POINT_COUNT))
    mask = Image.new("L", (CANVAS_SIDE, CANVAS_SIDE))
    ImageDraw.Draw(mask).polygon((points * SUPERSAMPLING).ravel().tolist(), 255)
    return mask


def make_disc_mask(x: float, y: float, radius: float) -> Image.Image:
    """Return the mask of a disc."""
    inside = np.hypot(COLUMNS - x, ROWS - y) < radius
    return Image.fromarray(np.where(inside, 255, 0).astype(np.uint8))


def make_streak_texture(rng: np.random.Generator, angle: float) -> Floats:
    """Return a feather-like texture from about −1 to 1, whose strokes run at `angle` degrees."""
    layer = Image.new("L", (CANVAS_SIDE, CANVAS_SIDE), 128)
    draw = ImageDraw.Draw(layer)
    # Points are complex numbers here, so that a multiplication rotates them.
    stroke = STROKE_LENGTH * SUPERSAMPLING * np.exp(1j * np.radians(angle))
    for x, y, tone, deviation in rng.random((STROKE_COUNT, 4)):
        start = complex(x, y) * CANVAS_SIDE
        end = start + stroke * np.exp(0.5j * (deviation - 0.5))
        draw.line([start.real, start.imag, end.real, end.imag], int(tone * 255), width=6)
    return 2 * blur_image(layer, 0.15) - 1


def compute_lighting(mask: Image.Image) -> Floats:
    """Return the brightness, from about 0 to 1, of a rounded shape lit from the upper right."""
    relief = blur_image(mask, 4)
    down, across = 2 * SUPERSAMPLING, SUPERSAMPLING
    slope = np.roll(relief, (-down, across), (0, 1)) - np.roll(relief, (down, -across), (0, 1))
    _, top, _, bottom = mask.getbbox() or (0, 0, 0, 1)
    shade_from_top = 0.6 * (ROWS[..., None] * SUPERSAMPLING - top) / (bottom - top)
    return 0.85 + 0.9 * slope - shade_from_top


class Canvas:
    """The image being painted.

    Attributes:
        pixels: (CANVAS_SIDE, CANVAS_SIDE, 3) RGB, from about 0 to 255. It starts as a gradient.
        rng: The source of all randomness, so the order of painting affects every texture.
    """

    def __init__(self) -> None:
        towards_lower_left = (ROWS * 0.8 + SIDE - COLUMNS) / 230
        self.pixels = interpolate_colors("#c9d98a", "#27553c", towards_lower_left[..., None])
        self.rng = np.random.default_rng(SEED)

    def blend_colors(self, colors: Floats, opacity: Floats) -> None:
        """Composite `colors` over the canvas, with an opacity from 0 to 1 at each pixel."""
        self.pixels += opacity * (colors - self.pixels)

    def paint_mask(
        self,
        mask: Image.Image,
        light: str,
        dark: str,
        *,
        grain: float = 0,
        angle: float = 120,
        softness: float = 0.2,
    ) -> None:
        """Fill a mask with a shaded colour.

        Args:
            mask: The area to fill.
            light: The hex code of the colour in full light.
            dark: The hex code of the colour in shadow.
            grain: The strength of the streaks, as a fraction of the range from dark to light.
            angle: The direction of the streaks, in degrees clockwise from the x axis.
            softness: The radius by which the mask's edge is blurred.
        """
        brightness = compute_lighting(mask)
        if grain:
            brightness += grain * make_streak_texture(self.rng, angle)
        self.blend_colors(
            interpolate_colors(dark, light, brightness.clip(-0.2, 1.1)), blur_image(mask, softness)
        )

    def to_image(self) -> Image.Image:
        """Return the image at its final size, with some noise as in a photograph."""
        blocks = self.pixels.reshape(SIDE, SUPERSAMPLING, SIDE, SUPERSAMPLING, 3)
        small = blocks.mean(axis=(1, 3))
        noisy = small + self.rng.normal(0, NOISE_SIGMA, small.shape)
        return Image.fromarray(noisy.clip(0, 255).round().astype(np.uint8))


def paint_background(canvas: Canvas) -> None:
    """Scatter discs of light, like foliage that is out of focus."""
    colors = ["#f6e7a1", "#8fc46b", "#2f6b52", "#e9c27a"]
    for x, y, size, tone in canvas.rng.random((34, 4)):
        spot = make_disc_mask(x * SIDE, y * SIDE, 5 + 11 * size)
        canvas.blend_colors(
            parse_color(colors[int(tone * len(colors))]), 0.35 * blur_image(spot, 1.6)
        )


def paint_perch(canvas: Canvas) -> None:
    """Paint the branch, with the tail behind it and the toes in front."""
    tail = make_outline_mask("36,88 47,94 33,119 26,122 24,116")
    canvas.paint_mask(tail, "#2f9fe0", "#0b2c6b", grain=0.4)
    branch = make_outline_mask(
        "-9,113 30,105 70,99 137,88 137,97 72,109 30,115 -9,124", smooth=False
    )
    canvas.paint_mask(branch, "#b08a62", "#33200f", grain=0.5, angle=170)
    for x in (55, 60, 66):
        toe = make_outline_mask(f"{x},93 {x + 3},93 {x + 4},102 {x + 2},105 {x + 1},100")
        canvas.paint_mask(toe, "#ff6a3c", "#9c1f10")


def paint_body(canvas: Canvas) -> None:
    """Paint the breast, and the spotted wing over it."""
    breast = make_outline_mask("52,42 74,44 82,60 78,80 64,96 46,98 37,86 40,62")
    canvas.paint_mask(breast, "#ffb347", "#a63c0a", grain=0.3, angle=105)
    wing = make_outline_mask("53,41 61,53 58,73 46,92 29,103 31,84 37,59")
    canvas.paint_mask(wing, "#27b5d6", "#073a66", grain=0.45)
    back_stripe = make_outline_mask("49,44 42,58 35,80 31,92 32,74 39,54")
    canvas.paint_mask(back_stripe, "#9ff4ff", "#1399e0", grain=0.4, softness=0.5)
    for x, y in canvas.rng.random((26, 2)) * (13, 22) + (45, 51):
        slant = (y - 51) * 0.25  # The spots follow the slope of the wing.
        canvas.paint_mask(make_disc_mask(x - slant, y, 0.7), "#b6f6ff", "#55c8ee")


def paint_head(canvas: Canvas) -> None:
    """Paint the beak, the head with its markings, and the eye."""
    upper_beak = make_outline_mask("80,30 98,34 119,42 98,40 80,40", smooth=False)
    canvas.paint_mask(upper_beak, "#6b7078", "#0c0c10")
    lower_beak = make_outline_mask("80,38 113,41.5 96,43 79,43", smooth=False)
    canvas.paint_mask(lower_beak, "#e8743a", "#3a1a12")
    head = make_outline_mask("47,34 53,21 66,16 78,21 84,32 80,43 68,50 52,48")
    canvas.paint_mask(head, "#2cc0e8", "#08407e", grain=0.5, angle=160)
    throat = make_outline_mask("82,41 79,49 71,52 68,48 74,43")
    canvas.paint_mask(throat, "#fffaf0", "#e5c79a", grain=0.2, softness=0.5)
    cheek = make_outline_mask("82,32 78,36 66,39 56,41 57,35 68,31")
    canvas.paint_mask(cheek, "#ffa23a", "#b8480e", grain=0.3, angle=165, softness=0.4)
    neck_patch = make_outline_mask("57,36 56,43 49,47 47,42 51,37")
    canvas.paint_mask(neck_patch, "#ffffff", "#cfd6dc", grain=0.2, softness=0.5)
    eye = make_disc_mask(72, 31.5, 3.4)
    canvas.paint_mask(eye, "#2a1c18", "#030303")
    glint = make_disc_mask(73.1, 30.3, 0.9)
    canvas.paint_mask(glint, "#ffffff", "#ffffff")


def draw_bird() -> Image.Image:
    """Return the finished image."""
    canvas = Canvas()
    paint_background(canvas)
    paint_perch(canvas)
    paint_body(canvas)
    paint_head(canvas)
    return canvas.to_image()


if __name__ == "__main__":
    draw_bird().save(OUTPUT_PATH, optimize=True)
