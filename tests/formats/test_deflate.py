"""The package's deflate encoder, compared with zlib and libdeflate."""

import heapq
import zlib

import deflate
import numpy as np
import pytest
from PIL import Image, ImageDraw

from quantize.formats.codecs.png.compress import compress_smallest
from quantize.formats.codecs.png.deflater import encoder
from quantize.formats.codecs.png.deflater.writer import build_huffman_code


@pytest.mark.parametrize("seed", range(24))
def test_output_round_trips_and_is_close_to_zlib_size(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(encoder, "MAX_SEGMENT_BYTES", 2**17)
    run_count = int(10 ** rng.uniform(0, 4.7))
    stride = int(10 ** rng.uniform(0, 4.7))
    run_lengths = rng.geometric(rng.choice([1, 0.3, 0.02]), run_count)
    data = rng.integers(0, rng.choice([1, 3, 256]), run_count, np.uint8).repeat(run_lengths)
    data = np.tile(data[:200_000], rng.integers(1, 4))
    effort = "thorough" if seed % 4 else "best"
    compressed = encoder.compress_zlib(data, stride, effort, None)
    assert zlib.decompress(compressed) == data.tobytes()
    assert compressed == encoder.compress_zlib(data, stride, effort, 1)  # Single-threaded.
    segment_count = 1 + len(data) // 2**17
    assert len(compressed) < 1.1 * len(zlib.compress(data, 6)) + 300 * segment_count


@pytest.mark.parametrize("effort", ["thorough", "best"])
def test_text_page_is_smaller_than_with_libdeflate_level_12(effort):
    rng = np.random.default_rng(0)
    page = Image.new("L", (700, 400), 255)
    for row in range(16):
        words = rng.choice(["File", "Edit", "View", "Open", "Close", "Help"], rng.integers(2, 12))
        ImageDraw.Draw(page).text((rng.integers(90), 24 * row), " ".join(words), row * 6)
    data = np.asarray(page).ravel() // 8
    compressed = encoder.compress_zlib(data, page.width, effort, 1)
    assert len(compressed) < len(deflate.zlib_compress(data.data, 12))


def test_change_of_statistics_starts_new_block():
    rng = np.random.default_rng(0)
    halves = [rng.integers(low, low + 64, 20_000, np.uint8) for low in (0, 128)]
    compressed = encoder.compress_zlib(np.concatenate(halves), 200, "thorough", 1)
    assert 8 * len(compressed) < 6.1 * 40_000  # One code for both halves would take 7 bits a byte.


def test_segment_references_previous_segment(monkeypatch):
    monkeypatch.setattr(encoder, "MAX_SEGMENT_BYTES", 20_000)
    data = np.tile(np.random.default_rng(0).integers(0, 256, 20_000, np.uint8), 4)
    compressed = encoder.compress_zlib(data, 1000, "thorough", None)
    assert zlib.decompress(compressed) == data.tobytes()
    assert len(compressed) < 21_000


@pytest.mark.parametrize("seed", range(8))
def test_arbitrary_hints_round_trip(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(encoder, "MAX_SEGMENT_BYTES", 40_000)
    data = rng.integers(0, 3, 100_000, np.uint8)
    starts = np.sort(rng.integers(-50, 100_050, 5000))
    ends = starts + rng.integers(-5, 300, 5000)
    hints = np.stack([starts, ends, rng.integers(-9, 40_000, 5000)], axis=1).astype(np.int32)
    compressed = encoder.compress_zlib(data, 500, "thorough", None, hints)
    assert zlib.decompress(compressed) == data.tobytes()


def test_hints_reveal_matches_too_deep_in_hash_chains(monkeypatch):
    monkeypatch.setattr(encoder, "MAX_SEGMENT_BYTES", 2**15)
    width = 300
    rng = np.random.default_rng(0)
    # With two values, every hash chain is far longer than the search.
    pixels = rng.integers(0, 2, 300 * width, np.uint8)
    starts = np.arange(30_000, len(pixels), 60)
    distances = rng.integers(20_000, 30_000, len(starts))
    for start, distance in zip(starts, distances, strict=True):
        pixels[start : start + 60] = pixels[start - distance : start - distance + 60]
    hints = np.stack([starts, starts + 60, distances], axis=1).astype(np.int32)
    rows = {8: pixels.reshape(-1, width)}
    _, plain = compress_smallest(rows, 1, "thorough", 1, is_indexed=True)
    _, hinted = compress_smallest(rows, 1, "thorough", 1, is_indexed=True, match_hints=hints)
    assert len(hinted) < 0.9 * len(plain)


def compute_optimal_bits(counts):
    """Return the length of a message under Huffman's code, which is the sum of the inner nodes."""
    heap = sorted(counts[counts > 0].tolist())
    total = 0
    while len(heap) > 1:
        node = heapq.heappop(heap) + heapq.heappop(heap)
        heapq.heappush(heap, node)
        total += node
    return total


@pytest.mark.parametrize("seed", range(8))
def test_huffman_code_is_optimal_unless_length_limited(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 2, 100) * rng.integers(1, 30, 100) ** 2
    _, lengths = build_huffman_code(counts, 15)
    assert lengths @ counts == compute_optimal_bits(counts)
    _, limited = build_huffman_code(counts, 7)
    assert limited.max() <= 7 < lengths.max()
    assert (0.5 ** limited[counts > 0]).sum() == 1  # Kraft's equality: the code is complete.
