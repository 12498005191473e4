"""Compare quantize's GIFs with gifski's: size at equal perceptual error, and speed."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from inputs import load_image
from measure import QUANTIZE, compute_geometric_mean, print_table, time_process
from metrics import METRICS, RatePoint, compute_size_ratios, measure_errors
from PIL import Image, ImageSequence
from settings import BenchmarkSettings

import quantize

FPS = 10
FRAME_COUNT = 6 * FPS
MAX_WIDTH = 480
# The metrics are run on one frame a second, from the middle of that second.
MEASURED_FRAMES = slice(FPS // 2, None, FPS)
TICK_MILLISECONDS = 10  # The unit of a GIF's delays.
TICKS_PER_FRAME = 1000 // (FPS * TICK_MILLISECONDS)
# For each of gifski's qualities, quantize's `max_size` values as ratios of gifski's file size.
SIZE_RATIOS = {50: (0.5, 0.9), 70: (0.85,), 90: (0.7, 1.1)}
# The speeds are compared at these qualities. That of gifski is its default.
QUANTIZE_TIMED_QUALITY = 70
GIFSKI_TIMED_QUALITY = 90


class Excerpt(NamedTuple):
    """The start of a clip, in the form that each encoder reads.

    Attributes:
        frames: One PNG file for each frame, for gifski.
        animation: The same frames as one animated PNG, for quantize.
    """

    frames: list[Path]
    animation: Path


def _extract_excerpt(clip: Path, directory: Path) -> Excerpt:
    """Decode the start of a video into `directory` with FFmpeg, and return the files."""
    ffmpeg = ["ffmpeg", "-v", "error"]
    frame_pattern = directory / "%02d.png"
    animation = directory / "in.apng"
    filters = f"fps={FPS},scale='min({MAX_WIDTH},iw)':-2"
    frame_options = ["-vf", filters, "-frames:v", str(FRAME_COUNT), "-pix_fmt", "rgb24"]
    subprocess.run([*ffmpeg, "-i", clip, *frame_options, frame_pattern], check=True)
    # Without alpha, FFmpeg draws black by clearing the canvas, which APNG defines as transparent.
    animation_options = ["-framerate", str(FPS), "-i", frame_pattern, "-pix_fmt", "rgba", animation]
    subprocess.run([*ffmpeg, *animation_options], check=True)
    return Excerpt(sorted(directory.glob("*.png")), animation)


def _decode_displayed_frames(gif: Path) -> list[np.ndarray]:
    """Return the RGBA pixels that a GIF shows in the middle of each source frame's time.

    An encoder may merge frames, so the GIF's frames need not correspond to those of the source.
    """
    ticks = []
    with Image.open(gif) as image:
        for frame in ImageSequence.Iterator(image):
            pixels = np.asarray(frame.convert("RGBA"))
            ticks += [pixels] * (frame.info["duration"] // TICK_MILLISECONDS)
    return ticks[TICKS_PER_FRAME // 2 :: TICKS_PER_FRAME]


def _measure_gif(gif: Path, sources: list[np.ndarray]) -> RatePoint:
    """Return a GIF's size and its mean errors, given the source's `MEASURED_FRAMES`."""
    results = _decode_displayed_frames(gif)[MEASURED_FRAMES]
    with ThreadPoolExecutor() as pool:
        frame_errors = list(pool.map(measure_errors, sources, results))
    return RatePoint(gif.stat().st_size, np.mean(frame_errors, axis=0))


def _compare_clip(clip: Path, directory: Path) -> list[float]:
    """Return quantize's size ratio to gifski under each metric, followed by its speed ratio."""
    excerpt = _extract_excerpt(clip, directory)
    sources = [load_image(frame, "RGBA") for frame in excerpt.frames[MEASURED_FRAMES]]
    height, width = sources[0].shape[:2]
    # Both encoders must output the same frames at the same dimensions, whatever `max_size` is.
    fixed_options = {"fps": FPS, "fill": (width, height)}
    output = directory / "out.gif"
    points = []
    peer_points = []
    peer_seconds = {}
    for quality, ratios in SIZE_RATIOS.items():
        gifski = ["gifski", "-q", "--fps", FPS, "-Q", quality, "-o", output, *excerpt.frames]
        peer_seconds[quality] = time_process(*gifski, run_count=1).seconds
        peer_point = _measure_gif(output, sources)
        peer_points.append(peer_point)
        for ratio in ratios:
            max_size = int(ratio * peer_point.size)
            result = quantize.quantize(
                excerpt.animation, format="gif", max_size=max_size, **fixed_options
            )
            result.save(output, force=True)
            points.append(_measure_gif(output, sources))

    options = ["--quality", QUANTIZE_TIMED_QUALITY, "-o", output, "--force"]
    seconds = time_process(*QUANTIZE, excerpt.animation, *options, run_count=2).seconds
    points.append(_measure_gif(output, sources))
    speed = peer_seconds[GIFSKI_TIMED_QUALITY] / seconds
    return [*compute_size_ratios(points, peer_points), speed]


def run_suite(settings: BenchmarkSettings) -> None:
    """Print a table with a row for each clip, and one for their geometric means."""
    ratios = {}
    for index, clip in enumerate(settings.paths):
        directory = settings.temporary_directory / str(index)
        directory.mkdir()
        ratios[clip.name] = _compare_clip(clip, directory)
    ratios["all"] = [
        compute_geometric_mean(column) for column in zip(*ratios.values(), strict=True)
    ]
    header = ["bytes over gifski's", *METRICS, f"speed over its quality {GIFSKI_TIMED_QUALITY}"]
    rows = [[name, *(f"{ratio:.2f}" for ratio in row)] for name, row in ratios.items()]
    print_table(header, rows)
