"""Reduce the number of distinct tiles, by k-means on the tiles as vectors of their pixels."""

from typing import NamedTuple

import numpy as np

from ...cluster.api import kmeans
from ...cluster.factory import create_steps
from ...image.source import ALPHA_THRESHOLD
from ...image.tiling import FLIPS
from ...jit.signature import Array

# With flips: the iterations of flipping each tile to match its cluster, and reclustering.
FLIP_ITERATIONS = 3
# The k-means iterations of each. Convergence would be wasted, since the flips then change.
ITERATIONS_PER_FLIP = 3


class MergedTiles(NamedTuple):
    """A reduced tile set, and the map from an image's tiles to it."""

    tileset: Array  # (n, height, width, 4) uint8, each pixel opaque or transparent
    labels: Array  # for each tile of the image, its index in `tileset`
    flips: Array  # for each tile of the image, the index in FLIPS of the flip to apply

    def expand_tiles(self, tileset: Array) -> Array:
        """Return the image's tiles, given per-pixel values for each tile of the tile set."""
        return flip_tiles(tileset[self.labels], self.flips)


def flip_tiles(tiles: Array, flips: Array) -> Array:
    """Return each tile flipped by its own index into FLIPS."""
    variants = np.array([tiles[flip] for flip in FLIPS])
    return np.asarray(variants[flips, np.arange(len(tiles))])


def merge_tiles(tiles: Array, max_tiles: int, can_flip: bool) -> MergedTiles:
    """Return at most `max_tiles` tiles that approximate the (n, height, width, 4) RGBA `tiles`."""
    if can_flip:
        centroids = _cluster_flipped_tiles(tiles, max_tiles)
        flips, labels = _find_best_matches(tiles, centroids, len(FLIPS))
    else:
        centroids = _cluster_tiles(tiles, max_tiles)
        flips, labels = _find_best_matches(tiles, centroids, flip_count=1)

    tileset = centroids.reshape(-1, *tiles.shape[1:])
    # Transparent pixels are zeros, so the centroids have premultiplied alpha.
    alpha = tileset[..., 3:]
    opaque = np.rint(tileset * 255 / alpha.clip(1)).clip(0, 255)
    pixels = np.where(alpha >= ALPHA_THRESHOLD, opaque, 0).astype(np.uint8)
    return MergedTiles(pixels, labels, flips)


def _to_vectors(tiles: Array) -> Array:
    """Return the tiles as points for k-means, with one row of float32 levels for each."""
    return tiles.reshape(len(tiles), -1).astype(np.float32)


def _cluster_flipped_tiles(tiles: Array, max_tiles: int) -> Array:
    """Return at most `max_tiles` centroids, where each tile may be flipped to match one."""
    centroids = _cluster_tiles(flip_tiles(tiles, _find_canonical_flips(tiles)), max_tiles)
    for _ in range(FLIP_ITERATIONS):
        flips, _ = _find_best_matches(tiles, centroids, len(FLIPS))
        steps = create_steps(_to_vectors(flip_tiles(tiles, flips)), None, "euclidean")
        run = steps.load_points(len(centroids)).run_accelerated(centroids, 0, ITERATIONS_PER_FLIP)
        centroids = run.centroids
    return centroids


def _cluster_tiles(tiles: Array, max_tiles: int) -> Array:
    """Return at most `max_tiles` centroids. Identical tiles always share a centroid."""
    rows = np.ascontiguousarray(tiles.reshape(len(tiles), -1))
    keys = rows.view(f"V{rows.shape[1]}").ravel()  # Each tile is one item, which sorts faster.
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    vectors = rows[first_indices].astype(np.float32)
    if len(vectors) <= max_tiles:
        return np.asarray(vectors)
    return kmeans(vectors, max_tiles, init="split", weights=counts).centroids


def _find_canonical_flips(tiles: Array) -> Array:
    """Return for each tile the flip that moves its brightness furthest to the top left.

    Mirror images of one tile then have the same orientation, and fall into one cluster.
    """
    _, height, width, _ = tiles.shape
    distance_from_corner = np.add.outer(np.arange(height) * width, np.arange(width) * height)
    brightness = tiles.sum(axis=3, dtype=np.int64)
    moments = [(brightness[flip] * distance_from_corner).sum(axis=(1, 2)) for flip in FLIPS]
    return np.asarray(np.argmin(moments, axis=0))


def _find_best_matches(tiles: Array, centroids: Array, flip_count: int) -> tuple[Array, Array]:
    """Return, for each tile, the indices of the flip and the centroid with the lowest error."""
    labels = []
    costs = []
    for flip in FLIPS[:flip_count]:
        assignment = create_steps(_to_vectors(tiles[flip]), None, "euclidean").assign_labels(
            centroids
        )
        labels.append(assignment.labels)
        costs.append(assignment.costs)
    flips = np.argmin(costs, axis=0)
    return flips, np.choose(flips, labels)
