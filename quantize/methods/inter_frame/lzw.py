"""Lossy LZW: encode a dirty region with the code table strings that minimise D + λR.

This module sets up the search, and `kernels/methods/lossy_lzw.py` runs it. Unlike lossy LZ77, it
returns the codes, because a lossless encoder would not find the same strings.
"""

import numpy as np

from ...jit.signature import Array
from ...jit.simd import WIDTH, allocate_aligned
from ...kernels.formats.lzw import MAX_CODES
from ...kernels.image.pixels import PackedImage
from ...kernels.methods import lossy_lzw as kernels
from ...mapping.nearest import SearchPalette, build_exact_table
from ...options.tuning import DEFAULT_TUNING
from ...palette.design import PaletteDesign
from ...utils.threads import map_parallel
from ..base import MethodSettings
from ..rate_distortion.distortion import (
    build_distortion_model,
    compute_quadratic_penalty,
    reset_row_state,
)
from .canvas import DirtyRegion

# The rate of one code. It is well above the 12 bits that a code takes, because a long string also
# adds a longer one to the table, which saves codes later.
CODE_BITS = 40
# Prevents ghosting, the remains of earlier frames; see `LzwSearchSettings.ghost_threshold`.
GHOST_THRESHOLD = 400
# By effort: the maximum number of alternative branches that are tried for one string.
MAX_BACKTRACKS = {"fast": 1, "normal": 6, "best": 40}
# The approximate number of pixels that the kernel prepares at a time.
STRIP_PIXELS = 2**15

# The (start, stop) rows of a part of a region that has its own code table.
type Band = tuple[int, int]


def choose_codes(
    region: DirtyRegion,
    reconstructed: PackedImage,
    design: PaletteDesign,
    rd_lambda: float,
    should_redraw: bool,
    bands: list[Band],
    settings: MethodSettings,
) -> dict[Band, Array]:
    """Return each band's codes that minimise D + λR, and draw them on `reconstructed` in place.

    With `should_redraw`, KEEP costs as much as one more code. Clean pixels never change.
    """
    image = region.image
    palette = design.palette
    model = build_distortion_model(
        image, design, rd_lambda, region.weights, region.text_map, settings.dither, DEFAULT_TUNING
    )
    # The palette has no transparent entry, so alpha does not affect the choice of entry.
    model = model._replace(alpha=False)
    search = kernels.LzwSearchSettings(
        code_cost=CODE_BITS * rd_lambda,
        quadratic_penalty=compute_quadratic_penalty(rd_lambda, design, DEFAULT_TUNING),
        ghost_threshold=GHOST_THRESHOLD,
        keep_penalty=CODE_BITS * rd_lambda if should_redraw else 0,
        max_backtracks=MAX_BACKTRACKS[settings.effort],
        color_count=len(palette),
    )
    symbols = np.zeros((2, 256), np.int32)
    symbols[0, : len(palette) + 1] = kernels.KEEP_COORDINATES, *model.packed_coordinates[0]
    symbols[1, 1 : len(palette) + 1] = palette
    search_palette = SearchPalette(palette, image, model.axes)
    exact_colors = build_exact_table(palette, design.flat_colors)
    dirty = region.dirty.astype(np.float32)

    def encode_band(rows: Band) -> Array:
        first, stop = rows
        strip_height = min(STRIP_PIXELS // image.width + 1, stop - first)
        strip_size = (strip_height + 1) * image.width + WIDTH
        strip = np.zeros((kernels.STRIP_PLANE_COUNT, strip_size), np.float32)
        # The worst case is one code per pixel, plus occasional clear codes.
        codes = np.empty((stop - first) * image.width * 33 // 32 + 2, np.int32)
        code_count = kernels.choose_codes(
            image.packed,
            reconstructed,
            search_palette.create_index(),
            exact_colors,
            reset_row_state(model),
            search,
            _allocate_table(symbols),
            dirty,
            strip,
            first,
            stop,
            codes,
        )
        return codes[:code_count].astype(np.uint16)

    return dict(zip(bands, map_parallel(encode_band, bands, settings.jobs), strict=True))


def _allocate_table(symbols: Array) -> kernels.LzwCodeTree:
    """Return an uninitialised code table for one band. The kernel initialises it."""
    tree = allocate_aligned(2 * MAX_CODES * WIDTH, np.int32).reshape(2, MAX_CODES, WIDTH)
    return kernels.LzwCodeTree(
        child_coordinates=tree[0],
        children=tree[1],
        nodes=np.empty((MAX_CODES, 4), np.int32),
        fork_costs=np.empty((kernels.MAX_FORKS + 1, 4 * WIDTH), np.float32),
        fork_nodes=np.empty((kernels.MAX_FORKS + 1, 2), np.int32),
        symbols=symbols,
    )
