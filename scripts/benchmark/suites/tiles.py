"""Compare palettes for tiles with those of tilequant, whose command must be on the PATH."""

import numpy as np
from inputs import load_image, write_png
from measure import QUANTIZE, compute_geometric_mean, print_table, time_process
from PIL import Image, ImageOps
from settings import BenchmarkSettings

# The screen and the options of a SNES. Both programs reserve the first entry of each palette.
SCREEN_SIZE = 256, 224
QUANTIZE_OPTIONS = "--tiles", "8x8", "--palettes", 8, "-k", 16, "--transparent-index", 0, "--force"
TILEQUANT_OPTIONS = "-n", 8, "-c", 16, "-v", "ERROR"


def run_suite(settings: BenchmarkSettings) -> None:
    """Print the ratios of quantize's squared error and speed to tilequant's."""
    output = settings.temporary_directory / "out.png"
    error_ratios = []
    speeds = []
    for path in settings.paths:
        pixels = np.asarray(
            ImageOps.fit(Image.fromarray(load_image(path)), SCREEN_SIZE, Image.LANCZOS)
        )
        source = write_png(pixels, settings.temporary_directory / "in.png")
        usage = time_process(*QUANTIZE, source, "-o", output, *QUANTIZE_OPTIONS, run_count=3)
        error = np.square(load_image(output) - pixels.astype(float)).mean()
        peer_usage = time_process("tilequant", *TILEQUANT_OPTIONS, source, output, run_count=3)
        peer_error = np.square(load_image(output) - pixels.astype(float)).mean()
        error_ratios.append(error / peer_error)
        speeds.append(peer_usage.seconds / usage.seconds)
    ratios = [f"{compute_geometric_mean(values):.2f}" for values in (error_ratios, speeds)]
    print_table(["images", "error over tilequant's", "speed over it"], [[len(speeds), *ratios]])
