"""Scan an image's colours: sample them, bin them, index them exactly, and find flat areas."""

from typing import Annotated, Any

import numpy as np

from ...jit.loader import kernel
from ...jit.signature import Array, Bytes, Ints, Singles, inline, requires
from ...jit.simd import (
    BLOCK_LANES,
    WIDTH,
    Lanes,
    compress_store,
    convert,
    count_bits,
    load,
    mask_bits,
    ramp,
    reinterpret,
    shuffle,
    splat,
    store,
    trailing_zeros,
)
from ..image.pixels import (
    OPAQUE,
    Channels,
    Raster,
    Row,
    clear_transparent_pixels,
    composite_over_grey,
    gather_pixels,
    load_pixel,
    load_pixel_block,
    load_pixels,
    round_to_int32,
)

# About 2³² divided by the golden ratio: the multiplier of Fibonacci hashing.
HASH_MULTIPLIER = 0x9E3779B1
# The int32 count of a bin in `average_bins`: four channel sums, the count, and padding.
SUMS_PER_BIN = 8
SUMS_PER_VECTOR = SUMS_PER_BIN * WIDTH
# The distance in pixels between the corners of the square that `probe_flat_areas` tests. In a small
# image it is at most the side divided by FLAT_SPANS_PER_SIDE.
FLAT_SPAN = 7
FLAT_SPANS_PER_SIDE = 8
# The bits that `scan_opacities` sets for pixels of alpha 0, of 1 to 254, and of 255.
TRANSPARENT, TRANSLUCENT, FULLY_OPAQUE = 1, 2, 4


@inline
def find_hash_slot(keys: Array, slots: Array, key: int, hash_shift: int) -> Any:
    """Return the slot that holds `key`, or the empty one where it belongs, by linear probing.

    `slots` holds positions in `keys`, counted from 1, and 0 where it is empty. Its length is
    2 ** (32 − hash_shift).
    """
    slot = np.uint64(((key * HASH_MULTIPLIER) & 0xFFFFFFFF) >> hash_shift)
    while slots[slot] and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@inline
def _generate_noise(seeds: Any) -> Any:
    """Return a pseudo-random value from 0 to 65535 for an integer, or for each of its lanes."""
    return ((seeds * seeds * HASH_MULTIPLIER) >> 16) & 0xFFFF


@inline
def _composite_over_grey(words: Lanes) -> Lanes:
    """Return packed words with the same alpha, and with their colour composited over mid-grey."""
    result = words & OPAQUE
    for index in range(3):
        result = result | (round_to_int32(composite_over_grey(words, index)) << (8 * index))
    return result


@kernel
@requires("size >= 4", "1 <= count <= size // channels")
def sample_pixels(raster: Raster, count: int, seed: int, out: Annotated[Ints, ">=count+16"]) -> int:
    """Take a stratified sample of the pixels that are not transparent, and return its size.

    Args:
        raster: Read. The image, of at least four bytes.
        count: The number of equal strata of consecutive pixels. One pixel is drawn from each.
        seed: Decides which pixel of each stratum is drawn.
        out: (at least count + 16,), written. The samples as packed words, with their colour
            composited over mid-grey.
    """
    row, channels, alpha, _ = raster
    # The length of a stratum is in fixed point, with 16 bits of fraction.
    stratum = ((row.shape[1] // channels) << 16) // count
    lane_starts = convert(ramp(WIDTH), np.int64) * stratum
    sample_count = 0
    for position in range(0, count, WIDTH):
        starts = (lane_starts + position * stratum) >> 16
        stops = (lane_starts + (position + 1) * stratum) >> 16
        noise = _generate_noise(ramp(WIDTH) + (position + seed))
        lengths = convert(convert(stops - starts, np.int32), np.float32)
        jitter = convert(noise, np.float32) * (1 / 65537) * lengths
        positions = starts + convert(convert(jitter, np.int32), np.int64)
        words = gather_pixels(row, positions, channels)
        if alpha:
            is_visible = ((words & OPAQUE) != 0) & (ramp(WIDTH) < count - position)
            compress_store(out, sample_count, _composite_over_grey(words), is_visible)
            sample_count += count_bits(mask_bits(is_visible))
        else:
            store(out, position, words)
    return sample_count if alpha else count


@kernel
@requires("stride >= 1", "table_size >= 2")
def bin_samples(
    samples: Annotated[Ints, "n"],
    stride: int,
    mask: int,
    slots: Annotated[Ints, "table_size"],
    bin_ids: Annotated[Ints, "n"],
) -> int:
    """Put samples that agree under `mask` in one bin, and return the number of bins.

    A hash collision evicts the older bin from the table, so that its next sample opens a second
    bin. That is harmless, and avoids an unpredictable branch.

    Args:
        samples: (n,), read. Packed colours.
        stride: One of every `stride` samples is binned.
        mask: The bits of a packed colour that decide its bin.
        slots: (table_size,), zeros on entry, scratch. Its length is a power of two.
        bin_ids: (n,), of which n // stride are written. Each sample's bin, counted from 1.

    Returns:
        The highest bin ID, or 0 if there are as many bins as slots or more.
    """
    slot_bits = trailing_zeros(len(slots))
    max_bins = len(slots) - 1
    bin_count = np.int64(0)
    for position in range(len(samples) // stride):
        source = position
        if stride > 1:
            # Evenly spaced samples could all fall into a few columns of the image.
            source = position * stride + ((_generate_noise(position) * stride) >> 16)
        hashed = ((samples[np.uint64(source)] & mask) * HASH_MULTIPLIER) & 0xFFFFFFFF
        # The hash's high bits pick a slot, which holds its other bits as a tag above a bin ID.
        slot = np.uint64(hashed >> (32 - slot_bits))
        tag = np.int32(hashed << slot_bits)
        # This is a valid bin ID only if the slot is filled and the tags cancel.
        bin_id = np.uint32(slots[slot] ^ tag)
        # The flag is used as a number and as a mask, because a branch would be unpredictable.
        is_new = np.int64(np.uint32(bin_id - 1) >= max_bins)
        bin_count += is_new
        bin_id = np.uint32(bin_id + ((bin_count - bin_id) & -is_new))
        slots[slot] = tag | bin_id
        bin_ids[np.uint64(position)] = bin_id
    return int(bin_count) if bin_count <= max_bins else 0


@kernel
@requires("bin_count + 16 <= capacity")
def average_bins(
    samples: Annotated[Ints, "n"],
    bin_ids: Annotated[Ints, "n"],
    bin_count: int,
    sums: Annotated[Ints, "8*capacity"],
    out: Annotated[Singles, "5 capacity"],
) -> None:
    """Compute each bin's mean colour and its number of samples.

    Args:
        samples: (n,), read. Packed colours.
        bin_ids: (n,), read. Each sample's bin, from 1 to `bin_count`.
        bin_count: The number of bins.
        sums: (8 × capacity,), zeros on entry, scratch.
        out: (5, capacity), written. The mean red, green, blue and alpha in levels, and the count.
    """
    for position in range(len(samples)):
        start = (int(bin_ids[position]) - 1) * SUMS_PER_BIN
        # With 1 as a fifth byte, one vector addition sums the channels and counts the sample.
        with_count = splat(np.int64(np.uint32(samples[position])) | (1 << 32), 1)
        terms = convert(reinterpret(with_count, np.uint8), np.int32)
        store(sums, start, load(sums, start, SUMS_PER_BIN) + terms)
    for offset in range(0, bin_count, WIDTH):
        block = convert(load(sums, offset * SUMS_PER_BIN, SUMS_PER_VECTOR), np.float32)
        counts = shuffle(block, WIDTH, SUMS_PER_BIN, (4,))
        store(out, (4, offset), counts)
        # A shuffle's offsets must be constants, so these cannot be a loop.
        store(out, (0, offset), shuffle(block, WIDTH, SUMS_PER_BIN, (0,)) / counts)
        store(out, (1, offset), shuffle(block, WIDTH, SUMS_PER_BIN, (1,)) / counts)
        store(out, (2, offset), shuffle(block, WIDTH, SUMS_PER_BIN, (2,)) / counts)
        store(out, (3, offset), shuffle(block, WIDTH, SUMS_PER_BIN, (3,)) / counts)


@kernel
@requires("table_size == 2048", "2 <= capacity <= 257")
def index_exact_colors(
    row: Row,
    channels: Channels,
    slots: Annotated[Ints, "table_size"],
    colors: Annotated[Ints, "capacity"],
    indices: Annotated[Bytes, "size//channels"],
) -> int:
    """Index an image without loss, by a palette of its colours in the order that they appear.

    Args:
        row: (1, pixels × channels), read. The image.
        channels: The number of bytes in a pixel.
        slots: (2048,), zeros on entry, scratch.
        colors: (capacity,), written from position 1 on. The packed palette.
        indices: (pixels,), written. Each pixel's index into `colors[1:]`.

    Returns:
        The number of colours, or 0 as soon as they are known not to fit.
    """
    hash_shift = 32 - trailing_zeros(len(slots))
    color_count = 0
    x = 0
    while x < len(indices):
        word = load_pixel(row, 0, x, channels)
        slot = find_hash_slot(colors, slots, word, hash_shift)
        if slots[slot] == 0:
            color_count += 1
            if color_count == len(colors):
                return 0
            slots[slot] = color_count
            colors[color_count] = word
        index = np.uint8(slots[slot] - 1)
        indices[x] = index
        x += 1
        # Whole vectors of the same colour need no look-up.
        while x % WIDTH == 0 and x + WIDTH <= len(indices):
            if mask_bits(clear_transparent_pixels(load_pixels(row, 0, x, channels)) != word):
                break
            store(indices, x, splat(index, WIDTH))
            x += WIDTH
    return color_count


@kernel
def probe_flat_areas(rows: Annotated[Bytes, "_ _"], channels: Channels, out: Ints) -> int:
    """Probe small squares all over an image, and count those that are flat and visible.

    A square counts as flat if its corners and its diagonal have one colour. The probes form a
    Fibonacci lattice, which covers the image evenly.

    Args:
        rows: (height, width × channels), read. The image.
        channels: The number of bytes in a pixel.
        out: (probes,), written. It starts with the packed colour of each flat square.
    """
    height, width = len(rows), rows.shape[1] // channels
    span_x = min(FLAT_SPAN, width // FLAT_SPANS_PER_SIDE)
    span_y = min(FLAT_SPAN, height // FLAT_SPANS_PER_SIDE)
    has_extent = span_x + span_y > 0
    hit_count = 0
    for probe in range(len(out)):
        top = (2 * probe + 1) * (height - span_y) // (2 * len(out))
        left = (((probe * HASH_MULTIPLIER) & 0xFFFFFFFF) * (width - span_x)) >> 32
        word = load_pixel(rows, top, left, channels)
        if word == 0 or word != load_pixel(rows, top, left + span_x, channels):
            continue
        is_flat = has_extent
        for step in range(1, max(span_x, span_y) + 1):
            y = top + min(step, span_y)
            x = left + min(step, span_x)
            is_flat &= word == load_pixel(rows, y, x, channels)
        out[hit_count] = word
        if is_flat and word == load_pixel(rows, top + span_y, left, channels):
            hit_count += 1
    return hit_count


@kernel
def scan_opacities(row: Row) -> int:
    """Return the kinds of pixel in an image, as bits: TRANSPARENT, TRANSLUCENT, FULLY_OPAQUE.

    Args:
        row: (1, pixels × 4), read. An RGBA image.
    """
    count = row.shape[1] // 4
    opacities = 0
    for x in range(0, count - BLOCK_LANES + 1, BLOCK_LANES):
        alpha = load_pixel_block(row, 0, x, 4) & OPAQUE
        transparent_lanes = mask_bits(alpha == 0)
        opaque_lanes = mask_bits(alpha == OPAQUE)
        # Multiplying by each condition keeps branches out of the loop. -1 has all 64 bits set.
        opacities |= TRANSPARENT * (transparent_lanes != 0)
        opacities |= FULLY_OPAQUE * (opaque_lanes != 0)
        opacities |= TRANSLUCENT * ((transparent_lanes | opaque_lanes) != -1)
        if opacities == TRANSPARENT | TRANSLUCENT | FULLY_OPAQUE:
            return opacities
    for x in range(count // BLOCK_LANES * BLOCK_LANES, count):
        level = row[0, 4 * x + 3]
        if level == 0:
            opacities |= TRANSPARENT
        elif level == 255:
            opacities |= FULLY_OPAQUE
        else:
            opacities |= TRANSLUCENT
    return opacities
