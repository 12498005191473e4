"""Merge small 4-connected regions of one palette index into a neighbouring region.

A flood fill stops as soon as its region is known to be large enough, and marks the pixels that it
has seen. So a pass takes time in proportion to the pixels, if few merges make a region that large.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Flag, Ints, inline, requires
from ...jit.simd import WIDTH, allocate_on_stack, load, splat, store
from ..image.pixels import extract_channel
from .distance import compute_distance, convert_words

# The states of a pixel: not seen, in the current region, or in a region that stays.
UNSEEN, QUEUED, FINAL = range(3)
# The length of a list of palette indices, with a vector of padding.
LIST_LENGTH = 256 + WIDTH


class SpeckImage(NamedTuple):
    """An indexed image and its source, with a border of one pixel all around.

    Attributes:
        indices: (pixels,) palette indices. Read and written.
        source: (pixels,) packed source colours. Read.
        states: (pixels,) FINAL for the border and for transparent pixels, and otherwise UNSEEN.
        is_visible: (pixels,) 0 for the border and for transparent pixels, and otherwise 1. Read.
        entries: (256,) the packed palette. Read.
        stride: The length of a row.
    """

    indices: Annotated[Bytes, "pixels"]
    source: Annotated[Ints, "pixels"]
    states: Annotated[Bytes, "pixels"]
    is_visible: Annotated[Bytes, "pixels"]
    entries: Annotated[Ints, "256"]
    stride: int


@inline
def _fill_region(image: SpeckImage, start: int, min_size: int, queue: Array) -> Any:
    """List pixels of the region at `start`, and return their count and whether it is too small."""
    indices, _, states, is_visible, _, stride = image
    queue[0] = start
    states[start] = QUEUED
    count = 1
    head = 0
    while head < count < min_size:
        for offset in (-stride, -1, 1, stride):
            neighbour = queue[head] + offset
            if not is_visible[neighbour] or indices[neighbour] != indices[start]:
                continue
            if states[neighbour] == FINAL:
                return count, False
            if states[neighbour] == UNSEEN:
                states[neighbour] = QUEUED
                queue[count] = neighbour
                count += 1
        head += 1
    return count, count < min_size


@inline
def _list_neighbours(image: SpeckImage, region: Array, is_listed: Array, out: Array) -> int:
    """List the distinct indices around `region`, and return their count. `is_listed` stays 0."""
    indices, stride = image.indices, image.stride
    count = 0
    for position in region:
        for offset in (-stride, -1, 1, stride):
            index = indices[position + offset]
            is_other = image.is_visible[position + offset] and index != indices[position]
            if is_other and not is_listed[index]:
                is_listed[index] = 1
                out[count] = index
                count += 1
    for slot in range(count):
        is_listed[out[slot]] = 0
    return count


@inline
def _choose_index(image: SpeckImage, region: Array, candidates: Array, is_perceptual: int) -> Any:
    """Return the one of the `candidates` that gives the source pixels of `region` least error."""
    words = allocate_on_stack(WIDTH, np.int32)
    errors = allocate_on_stack(WIDTH, np.float32)
    best_index = candidates[0]
    min_error = np.inf
    for first in range(0, len(candidates), WIDTH):
        for lane in range(WIDTH):
            words[lane] = image.entries[candidates[min(first + lane, len(candidates) - 1)]]
        entries = load(words, 0, WIDTH)
        coordinates = convert_words(entries, is_perceptual)
        total = splat(np.float32(0), WIDTH)
        for position in region:
            pixel = splat(image.source[position], WIDTH)
            total += compute_distance(
                convert_words(pixel, is_perceptual), coordinates, is_perceptual
            )
            alpha_difference = extract_channel(pixel, 3) - extract_channel(entries, 3)
            total += alpha_difference * alpha_difference
        store(errors, 0, total)
        for lane in range(min(len(candidates) - first, WIDTH)):
            if errors[lane] < min_error:
                best_index = candidates[first + lane]
                min_error = errors[lane]
    return best_index


@kernel
@requires("min_size >= 2")
def merge_specks(
    image: SpeckImage, queue: Annotated[Ints, ">=min_size+3"], min_size: int, is_perceptual: Flag
) -> None:
    """Give each region of fewer than `min_size` pixels the index of its best neighbour, if any.

    Args:
        image: Its `indices` and `states` are read and written, and the rest is read.
        queue: Scratch.
        min_size: The minimum pixel count of a region.
        is_perceptual: 1 to measure errors in CIEDE2000, and 0 for squared distances in RGB.
    """
    candidates = allocate_on_stack(LIST_LENGTH, np.int32)
    is_listed = allocate_on_stack(LIST_LENGTH, np.uint8)
    for index in range(LIST_LENGTH):
        is_listed[index] = 0
    for start in range(len(image.states)):
        while image.states[start] == UNSEEN:
            count, is_small = _fill_region(image, start, min_size, queue)
            region = queue[:count]
            candidate_count = (
                _list_neighbours(image, region, is_listed, candidates) if is_small else 0
            )
            if not candidate_count:
                for position in region:
                    image.states[position] = FINAL
                continue
            index = _choose_index(image, region, candidates[:candidate_count], is_perceptual)
            for position in region:
                image.indices[position] = index
                image.states[position] = UNSEEN  # The merged region may still be too small.
