"""Pack indices into bytes, with the leftmost pixel in the high bits."""

import numpy as np

from ...jit.signature import Array
from ...kernels.formats.scanlines import pack_rows


def pack_indices(indices: Array, depth: int, margin: int = 0, align: int = 1) -> Array:
    """Pack (H, W) uint8 `indices` at `depth` bits each (0 to 8) into (H, row bytes) uint8.

    Every index must fit in `depth` bits. Each row starts with `margin` zero bytes, and is padded to
    a multiple of `align` bytes.
    """
    height, width = indices.shape
    used_bytes = margin + (width * depth + 7) // 8
    padding = -used_bytes % align
    rows = np.zeros((height, used_bytes + padding), np.uint8)
    if depth == 8:
        rows[:, margin:used_bytes] = indices
    elif depth > 0:
        pack_rows(np.ascontiguousarray(indices), depth, rows, margin)
    return rows
