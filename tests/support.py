"""Test images, file helpers, and NumPy reference implementations."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import png
import pytest
from PIL import Image, ImageSequence

from quantize.formats.read import read_image
from quantize.metrics.masking import compute_error_weights
from quantize.metrics.quality import Measurement, QualityMeter
from quantize.metrics.ssimulacra2 import Ssimulacra2Scorer

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "images"
DATA = ROOT / "tests" / "data"
CORPUS = Path(os.environ.get("QUANTIZE_CORPUS", ROOT.parent / "shared" / "corpus"))
COMMAND = [sys.executable, "-m", "quantize"]
DITHERS = ("floyd-steinberg", "atkinson", "bayer", "blue-noise")

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="set QUANTIZE_CORPUS to run this")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


def run_tool(name, *arguments, **options):
    """Run an external program, which must succeed. Outside CI, skip the test if it is missing."""
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    process = subprocess.run([name, *map(str, arguments)], capture_output=True, **options)
    assert process.returncode == 0, (process.stdout[-500:], process.stderr[-500:])
    return process


def read_with_pillow(source, mode="RGBA"):
    """Return the pixels that Pillow decodes from a path or from bytes."""
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(image.convert(mode))


def encode_with_pillow(image, format_name="PNG", **options):
    """Return the bytes of the file that Pillow writes for an array or a Pillow image."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    file = io.BytesIO()
    image.save(file, format_name, **options)
    return file.getvalue()


def split_png_chunks(data):
    """Return the (type, body) chunks of a PNG file, without the final IEND."""
    return [(kind, bytes(body)) for kind, body in png.Reader(bytes=data).chunks()][:-1]


def join_png_chunks(chunks):
    """Return a PNG file made of the (type, body) chunks and a final IEND."""
    file = io.BytesIO()
    png.write_chunks(file, [*chunks, (b"IEND", b"")])
    return file.getvalue()


def insert_png_chunks(data, *new_chunks):
    """Return the PNG file `data` with chunks inserted after its header."""
    header, *rest = split_png_chunks(data)
    return join_png_chunks([header, *new_chunks, *rest])


def make_noise(*shape, seed=0):
    """Return an array of uniformly random bytes."""
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def make_cutout(rgb):
    """Return an opaque disc of `rgb` with a soft edge. Transparent pixels have random RGB."""
    height, width = rgb.shape[:2]
    rows, columns = np.indices((height, width))
    radius = np.hypot(rows / height - 0.5, columns / width - 0.5)
    alpha = np.clip((0.45 - radius) * 2000, 0, 255).astype(np.uint8)
    colors = np.where(alpha[..., None] > 0, rgb, make_noise(*rgb.shape))
    return np.dstack([colors, alpha])


def normalize_rgba(pixels):
    """Return the pixels as RGBA, with every fully transparent pixel set to zero."""
    pixels = np.asarray(pixels)
    if pixels.shape[-1] < 4:
        colors = np.broadcast_to(pixels, (*pixels.shape[:-1], 3))
        pixels = np.concatenate([colors, np.full_like(pixels[..., :1], 255)], axis=-1)
    return np.where(pixels[..., 3:] > 0, pixels, 0)


def composite_over_black_and_white(pixels):
    """Return points whose squared distance is the mean of the errors over black and over white."""
    values = normalize_rgba(pixels).astype(float)
    alpha = values[..., 3:]
    over_black = values[..., :3] * alpha / 255
    over_white = over_black + 255 - alpha
    return np.concatenate([over_black, over_white], axis=-1) / 2**0.5


def compute_reference_mse(first, second):
    """Return the squared error, summed over the colour channels and averaged over the pixels."""
    difference = composite_over_black_and_white(first) - composite_over_black_and_white(second)
    return np.square(difference).sum(axis=-1).mean()


def compute_reference_indices(pixels, palette):
    """Return the index of each RGB pixel's nearest palette entry, found by brute force."""
    flat = pixels.reshape(-1, 3).astype(np.int32)
    distances = [np.square(flat - entry).sum(axis=1) for entry in palette.astype(np.int32)]
    return np.argmin(distances, axis=0).reshape(pixels.shape[:2])


def count_unique_colors(pixels):
    """Return the number of distinct colours. All fully transparent pixels count as one."""
    return len(np.unique(np.ascontiguousarray(normalize_rgba(pixels)).view(np.uint32)))


def snapshot_directory(directory):
    """Return the contents of every file under `directory`, by relative path."""
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def generate_mutations(data, count, seed=0):
    """Yield up to `count` copies of `data` with bytes replaced, truncated, deleted or inserted."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        # Two of every three mutations hit the first 64 bytes, where the headers are.
        limit = len(data) if index % 3 == 0 else min(len(data), 64)
        offset = int(rng.integers(limit))
        # Each edit is the number of bytes removed and the number inserted at `offset`.
        edits = [(1, 1), (len(data), 0), (3, 0), (0, 2)]
        removed_count, inserted_count = edits[index % 4]
        mutated = data[:offset] + rng.bytes(inserted_count) + data[offset + removed_count :]
        if mutated != data:
            yield mutated


def record_band_boundaries(monkeypatch, module):
    """Return a list that receives the rows at which `module` starts a new band."""
    boundaries = []
    original = module.split_into_bands

    def record_call(*arguments, **options):
        spans = original(*arguments, **options)
        boundaries.extend(first for first, _ in spans[1:])
        return spans

    monkeypatch.setattr(module, "split_into_bands", record_call)
    return boundaries


def start_python(code, **environment):
    """Start Python on `code` with extra environment variables, and return the process."""
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def run_python_code(code, **environment):
    """Run `code` in a new Python process, and return its standard output."""
    output, _ = start_python(code, **environment).communicate()
    return output.strip()


def compute_result_score(pixels, result):
    """Return the SSIMULACRA2 score of a `Result` against the source pixels."""
    return Ssimulacra2Scorer(read_image(pixels)).compute_score(read_image(result.to_array()).packed)


def measure_image(image, packed_result):
    """Return the measurement of a `PackedImage` against a `StillImage`."""
    meter = QualityMeter(image, compute_error_weights(image))
    score = meter.scorer.compute_score(packed_result)
    return Measurement.from_maps(score, meter.map_errors(packed_result))


def measure_quality(source, result):
    """Return the measurement of the pixels `result` against `source`."""
    return measure_image(read_image(source), read_image(result).packed)


def write_video(path, frames, *output_arguments, rate=30):
    """Encode RGB frames as a video with FFmpeg, at `rate` frames per second."""
    height, width = frames[0].shape[:2]
    source = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-r", str(rate)
    data = np.array(frames).tobytes()
    run_tool("ffmpeg", "-v", "error", *source, "-i", "-", *output_arguments, path, input=data)


def decode_frames(data):
    """Return the (RGBA pixels, milliseconds) of each frame, as Pillow decodes an animation."""
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(data)))
    return [(np.asarray(frame.convert("RGBA")), frame.info["duration"]) for frame in frames]


def compute_reference_shifts(source, result):
    """Return the solid shift and the tint shift of opaque (H, W, 3) pixels, by scikit-image."""
    from scipy import ndimage
    from skimage import color

    before, after = (color.rgb2xyz(pixels) for pixels in (source, result))

    def compute_means(shape):
        return [color.xyz2lab(ndimage.uniform_filter(xyz, (*shape, 1))) for xyz in (before, after)]

    words = source.astype(np.int32) @ [1, 2**8, 2**16]
    solid_shift = 0
    for shape in (5, 5), (2, 8), (8, 2):
        is_solid = ndimage.minimum_filter(words, shape) == ndimage.maximum_filter(words, shape)
        shifts = color.deltaE_ciede2000(*compute_means(shape))
        solid_shift = max(solid_shift, shifts[is_solid].max(initial=0))
    expected, actual = compute_means((7, 7))
    actual[..., 0] = expected[..., 0]
    return solid_shift, color.deltaE_ciede2000(expected, actual).max()


def make_catalog(count=300, seed=0):
    """Return (count, 3) distinct random colours, which stand for a maker's threads."""
    packed = np.random.default_rng(seed).choice(2**24, count, replace=False)
    return ((packed[:, None] >> [0, 8, 16]) & 255).astype(np.uint8)
