"""Draw three of the manual's images: a screenshot, a GIF's frame, and a photograph for e-paper.

It needs the `benchmark` extra and gifski. Positions and sizes are in pixels.
"""

import io
import keyword
import subprocess
import tempfile
import tokenize
from pathlib import Path

import matplotlib
import numpy as np
import oxipng
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import quantize

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / "docs/img"

DESKTOP_SIZE = (640, 420)
WINDOW_SIZE = (580, 360)
WINDOW_POSITION = (30, 26)
SUPERSAMPLING = 4  # The scale factor at which the window is drawn, to antialias its curves.

CODE = """\
import numpy as np

from ..jit.signature import Array
from ..kernels.codec.scanlines import pack_rows


    length = margin + (indices.shape[1] * depth + 7) // 8
    if depth == 8:
        rows[:, margin:length] = indices
    elif depth:
        pack_rows(np.ascontiguousarray(indices), depth, rows, margin)
    return rows"""
CODE_FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSansMono.ttf"
CODE_FONT_SIZE = 13
CODE_LEFT = 46
CODE_TOP = 52  # The position of line 0, which is one above the first.
LINE_HEIGHT = 20
CALL_COLOR = "#61afef"
KEYWORD_COLOR = "#c678dd"
TOKEN_COLORS = {tokenize.STRING: "#98c379", tokenize.NUMBER: "#d19a66", tokenize.OP: "#56b6c2"}
PLAIN_COLOR = "#abb2bf"

PANEL_GAP = 10
TITLE_HEIGHT = 34

CLIP_SIZE = (400, 300)
CLIP_FRAME_COUNT = 20
CLIP_FPS = 10
PAN_PER_FRAME = 3
GIFSKI_QUALITY = 50

E_PAPER_SIZE = (800, 480)
E_PAPER_INKS = "1a0d23,b9cacd,cab800,790900,00458b,285239"


def draw_desktop() -> Image.Image:
    """Return a vertical gradient, with the window's shadow on it."""
    _, height = DESKTOP_SIZE
    column = np.linspace((255, 190, 130), (110, 120, 230), height).astype(np.uint8)
    image = Image.fromarray(column[:, None]).resize(DESKTOP_SIZE)
    shadow = Image.new("L", DESKTOP_SIZE)
    ImageDraw.Draw(shadow).rectangle((34, 40, 606, 396), fill=150)
    image.paste("black", mask=shadow.filter(ImageFilter.GaussianBlur(10)))
    return image


def draw_empty_window() -> Image.Image:
    """Return a dark RGBA window with rounded corners and three buttons."""
    width, height = WINDOW_SIZE
    window = Image.new("RGBA", (SUPERSAMPLING * width, SUPERSAMPLING * height))
    draw = ImageDraw.Draw(window)
    draw.rounded_rectangle((0, 0, *window.size), radius=40, fill="#282c34")
    for index, color in enumerate(["#ff5f57", "#febc2e", "#28c840"]):
        draw.circle((76 + 84 * index, 72), radius=26, fill=color)
    return window.reduce(SUPERSAMPLING)


def get_token_color(token: tokenize.TokenInfo) -> str:
    """Return the hex code with which a token of Python is highlighted."""
    _, end_column = token.end
    if token.line[end_column:].startswith("("):
        return CALL_COLOR
    if keyword.iskeyword(token.string):
        return KEYWORD_COLOR
    return TOKEN_COLORS.get(token.type, PLAIN_COLOR)


def draw_code(image: Image.Image) -> None:
    """Draw `CODE` onto `image` with syntax highlighting."""
    draw = ImageDraw.Draw(image)
    font = ImageFont.truetype(CODE_FONT, CODE_FONT_SIZE)
    for token in tokenize.generate_tokens(io.StringIO(CODE).readline):
        line, column = token.start
        x = CODE_LEFT + font.getlength(" " * column)
        y = CODE_TOP + LINE_HEIGHT * line
        draw.text((x, y), token.string.strip(), get_token_color(token), font)


def draw_screenshot() -> Image.Image:
    """Return a synthetic screenshot of a window that shows some of this project's source."""
    image = draw_desktop()
    window = draw_empty_window()
    image.paste(window, WINDOW_POSITION, mask=window)
    draw_code(image)
    return image


def encode_with_pngquant(image: Image.Image, min_bytes: int) -> bytes:
    """Return a PNG from pngquant and oxipng, with the fewest colours that reach `min_bytes`."""
    source = io.BytesIO()
    image.save(source, "PNG")
    for color_count in range(4, 257):
        command = ["pngquant", str(color_count), "-"]
        quantized = subprocess.run(command, input=source.getvalue(), stdout=subprocess.PIPE).stdout
        data = oxipng.optimize_from_memory(quantized, level=2)
        if len(data) >= min_bytes:
            break
    return data


def join_panels(panels: dict[str, Image.Image]) -> Image.Image:
    """Return a row of images of equal size, each with its key as its title."""
    width, height = next(iter(panels.values())).size
    stride = width + PANEL_GAP
    page = Image.new("RGB", (stride * len(panels) - PANEL_GAP, height + TITLE_HEIGHT), "white")
    for index, (title, image) in enumerate(panels.items()):
        left = stride * index
        page.paste(image.convert("RGB"), (left, TITLE_HEIGHT))
        ImageDraw.Draw(page).text((left, 4), title, "black", font_size=20)
    return page


def save_screenshot_comparison() -> None:
    """Save the screenshot as quantize compresses it, beside pngquant's result at no fewer bytes."""
    source = draw_screenshot()
    quantize_data = quantize.quantize(source, quality=80).to_bytes()
    peer_data = encode_with_pngquant(source, len(quantize_data))
    files = {"quantize --quality 80": quantize_data, "pngquant, then oxipng": peer_data}
    panels = {
        f"{tool}: {len(data):,} bytes": Image.open(io.BytesIO(data)) for tool, data in files.items()
    }
    join_panels(panels).save(OUTPUT_DIRECTORY / "screenshot.png", optimize=True)


def encode_with_gifski(frames: list[Image.Image]) -> bytes:
    """Return `frames` as a GIF from gifski."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index:03}.png") for index in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.save(path)
        options = ["--quiet", f"--fps={CLIP_FPS}", f"--quality={GIFSKI_QUALITY}", "--output=-"]
        return subprocess.check_output(["gifski", *options, *paths])


def save_gif_comparison() -> None:
    """Save the last frame of a pan from quantize, beside gifski's at no fewer bytes."""
    # The colour profile is dropped, since only one of the two programs would apply it.
    photo = Image.fromarray(np.asarray(Image.open(ROOT / "images/rocket.jpg")))
    width, height = CLIP_SIZE
    lefts = range(0, CLIP_FRAME_COUNT * PAN_PER_FRAME, PAN_PER_FRAME)
    frames = [photo.crop((left, 0, left + width, height)) for left in lefts]
    peer_data = encode_with_gifski(frames)
    fixed_options = {"fps": CLIP_FPS, "fill": CLIP_SIZE}
    quantize_data = quantize.quantize(
        frames, format="gif", max_size=len(peer_data), **fixed_options
    ).to_bytes()
    panels = {}
    for tool, data in {"quantize --max-size": quantize_data, "gifski": peer_data}.items():
        gif = Image.open(io.BytesIO(data))
        gif.seek(gif.n_frames - 1)
        panels[f"{tool}: {len(data):,} bytes"] = gif
    join_panels(panels).save(OUTPUT_DIRECTORY / "gif.png", optimize=True)


def save_e_paper() -> None:
    """Save a photograph that is dithered to the six inks of an e-paper panel."""
    photo = ImageOps.fit(Image.open(ROOT / "images/coffee.png"), E_PAPER_SIZE)
    result = quantize.quantize(photo, palette=E_PAPER_INKS, dither="floyd-steinberg")
    result.save(OUTPUT_DIRECTORY / "e-paper.png", force=True)


if __name__ == "__main__":
    save_screenshot_comparison()
    save_gif_comparison()
    save_e_paper()
