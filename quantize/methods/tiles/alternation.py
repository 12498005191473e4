"""Find least-squares tile palettes by alternating minimisation: k-means inside k-means.

Each iteration assigns every tile to its best palette, and refits each palette to its tiles.
Palettes are added one at a time, by splitting the tiles of the one with the largest error.
Annealing then escapes local minima. The last iterations are restricted to the *grid*: the colours
that the hardware's bit depth can store.
"""

import numpy as np

from ...cluster.kmeans import run_kmeans
from ...cluster.medoids import improve_medoids
from ...cluster.point_blocks import OVER_RELAXATION, PointBlocks, to_planar
from ...cluster.run import KMeansSchedule
from ...image.palette import round_to_bits
from ...image.spaces import compute_squared_distances
from ...jit.signature import Array
from ...jit.simd import BLOCK_LANES
from ...kernels.methods.tile_errors import measure_tile_errors
from ...utils.threads import run_parallel

# Alternation iterations after each doubling of the palette count.
GROWTH_ITERATIONS = 2
# Lloyd iterations that refit a palette to its tiles, per alternation iteration.
LLOYD_ITERATIONS = 2
# By effort: annealing iterations, in which a tile may take a palette other than its best.
ANNEALING_ITERATIONS = {"fast": 8, "normal": 36, "best": 300}
# Annealing multiplies each tile error by a random factor from 1 to 1 + temperature.
INITIAL_TEMPERATURE = 5
# Annealing iterations between reseedings of each palette. The better palette is kept.
RESTART_INTERVAL = 6
# Iterations after annealing: first without noise, and then on the grid.
FINAL_ITERATIONS = 2
GRID_ITERATIONS = 2
# Lloyd iterations that split a palette's tiles into two groups.
SPLIT_ITERATIONS = 8
# A palette is seeded by merging BASE_BOXES + BOXES_PER_COLOR × k boxes.
BASE_BOXES = 16
BOXES_PER_COLOR = 4
# For swaps on the grid: the maximum candidate count, and the approximate pixel sample size.
SWAP_CANDIDATES = 48
SWAP_PIXELS = 1200
# The number of pixels, those with the largest errors, whose colours are the candidates.
CANDIDATE_PIXELS = 4 * SWAP_CANDIDATES
# Below this pixel count, threads would mostly wait for the GIL.
MIN_THREADED_PIXELS = 2**17


class TilePaletteOptimizer:
    """The palettes of one image, and the error of each tile under each of them."""

    def __init__(
        self, tiles: Array, locked: Array, k: int, bits: tuple[int, ...] | None, jobs: int | None
    ) -> None:
        """Start with no palette.

        Args:
            tiles: (tiles, pixels, 4) RGBA levels. Transparent pixels are ignored.
            locked: (m, 3) colours with which every palette starts.
            k: The maximum colour count of a palette, including `locked`.
            bits: The hardware's bits for each channel, if it has fewer than 8.
            jobs: The maximum thread count, or None for all cores. A thread fits one palette.
        """
        tile_count, pixel_count, _ = tiles.shape
        # Alpha is replaced by a weight: 1 for a visible pixel, and 0 otherwise.
        self._tiles = tiles.astype(np.float32)
        self._tiles[..., 3] = tiles[..., 3] > 0
        # The same values as planes, padded with weights of zero to whole blocks of `PointBlocks`.
        padded_count = pixel_count + -pixel_count % BLOCK_LANES
        self._planes = np.zeros((tile_count, 4, padded_count), np.float32)
        self._planes[..., :pixel_count] = self._tiles.swapaxes(1, 2)
        self._locked = locked.astype(np.float32)
        self._k = k
        self._jobs = jobs if tile_count * pixel_count >= MIN_THREADED_PIXELS else 1
        self._bits = bits[:3] if bits else (8, 8, 8)
        self._palettes: list[Array] = []  # each as (colours, 3) levels
        self._errors: list[Array] = []  # for each palette, the squared error of every tile

    def optimize_palettes(
        self, palette_count: int, effort: str, seed: int
    ) -> tuple[list[Array], Array]:
        """Return at most `palette_count` palettes on the grid, and each tile's palette index."""
        self._grow_palettes(palette_count)
        if len(self._palettes) > 1:
            self._anneal_assignment(ANNEALING_ITERATIONS[effort], np.random.default_rng(seed))
        else:  # No tile has a choice, so only Lloyd's algorithm remains.
            self._refit_palettes(self._assign_tiles(), ANNEALING_ITERATIONS[effort] // 2)
        for _ in range(FINAL_ITERATIONS):
            self._refit_palettes(self._assign_tiles())
        for index, palette in enumerate(self._palettes):
            self._set_palette(index, self._round_to_grid(palette))
        for _ in range(GRID_ITERATIONS):
            self._refit_palettes_on_grid()
        return self._palettes, self._assign_tiles()

    def _grow_palettes(self, palette_count: int) -> None:
        """Start with one palette, and split until there are `palette_count`, if possible."""
        all_tiles = np.ones(len(self._tiles), bool)
        self._add_palette(self._seed_palette(all_tiles))
        while len(self._palettes) < palette_count:
            if not self._split_worst_palette():
                break
            # Refitting after every split would take time quadratic in the palette count.
            is_power_of_two = len(self._palettes).bit_count() == 1
            if is_power_of_two:
                for _ in range(GROWTH_ITERATIONS):
                    self._refit_palettes(self._assign_tiles())

    def _anneal_assignment(self, iterations: int, rng: np.random.Generator) -> None:
        """Alternate with random noise on the tile errors, which decays linearly to zero."""
        temperatures = np.linspace(INITIAL_TEMPERATURE, 0, iterations)
        for iteration, temperature in enumerate(temperatures, start=1):
            if iteration % RESTART_INTERVAL == 0:
                self._reseed_palettes()
            noise = 1 + temperature * rng.random((len(self._palettes), len(self._tiles)))
            self._refit_palettes(np.argmin(noise * self._errors, axis=0))

    def _assign_tiles(self) -> Array:
        """Return the index of the best palette for each tile."""
        return np.asarray(np.argmin(self._errors, axis=0))

    def _compute_tile_errors(self, palette: Array) -> Array:
        """Return each tile's squared error when its pixels are mapped to `palette`."""
        errors = np.empty(len(self._planes), np.float32)
        measure_tile_errors(self._planes, np.ascontiguousarray(palette, np.float32), errors)
        return errors

    def _add_palette(self, palette: Array) -> None:
        self._palettes.append(palette)
        self._errors.append(self._compute_tile_errors(palette))

    def _set_palette(self, index: int, palette: Array) -> None:
        self._palettes[index] = palette
        self._errors[index] = self._compute_tile_errors(palette)

    def _set_palette_if_better(self, index: int, palette: Array, members: Array) -> None:
        """Replace palette `index` if that lowers the total error of the `members` tiles."""
        errors = self._compute_tile_errors(palette)
        if errors[members].sum() < self._errors[index][members].sum():
            self._palettes[index] = palette
            self._errors[index] = errors

    def _get_visible_pixels(self, members: Array) -> Array:
        """Return the (n, 4) visible pixels of the `members` tiles. Column 3 is the weight, 1."""
        pixels = self._tiles[members].reshape(-1, 4)
        weights = pixels[:, 3]
        return np.asarray(pixels if weights.all() else pixels[weights > 0])

    def _seed_palette(self, members: Array) -> Array:
        """Return a non-empty palette for the `members` tiles, by k-means from new seeds."""
        pixels = self._get_visible_pixels(members)
        if not len(pixels) or len(self._locked) == self._k:
            return self._locked if len(self._locked) else np.zeros((1, 3), np.float32)
        box_count = BASE_BOXES + BOXES_PER_COLOR * self._k
        planes = to_planar(pixels, np.float32)
        points = PointBlocks.from_planes(planes, len(pixels), box_count, has_rate=False)
        schedule = KMeansSchedule("split", LLOYD_ITERATIONS, box_count, relaxation=OVER_RELAXATION)
        return run_kmeans(points, self._k, schedule, self._locked).centroids

    def _run_lloyd(self, start: Array, members: Array, iterations: int, relaxation: float) -> Array:
        """Return the palette `start` after Lloyd iterations on the `members` tiles."""
        planes = self._planes[members]
        if not planes[:, 3].any():
            return start
        # k-means reads fixed-size point blocks, and one tile may fill several.
        blocks = (
            planes.reshape(len(planes), 4, -1, BLOCK_LANES)
            .swapaxes(1, 2)
            .reshape(-1, 4, BLOCK_LANES)
        )
        points = PointBlocks(len(blocks) * BLOCK_LANES, 3, np.float32)
        points.values[:] = blocks[:, :3]
        points.weights[:] = blocks[:, 3]
        schedule = KMeansSchedule(start.astype(np.float32), iterations, relaxation=relaxation)
        return run_kmeans(points, self._k, schedule, self._locked).centroids

    def _refit_palettes(self, assignment: Array, iterations: int = LLOYD_ITERATIONS) -> None:
        """Refit each palette to the tiles that have its index in `assignment`."""

        def refit_palette(index: int) -> None:
            members = assignment == index
            palette = self._palettes[index]
            refitted = self._run_lloyd(palette, members, iterations, OVER_RELAXATION)
            self._set_palette(index, refitted)

        run_parallel(refit_palette, range(len(self._palettes)), self._jobs)

    def _reseed_palettes(self) -> None:
        """Reseed each palette, where that escapes a local minimum of Lloyd's algorithm."""
        assignment = self._assign_tiles()

        def reseed_palette(index: int) -> None:
            members = assignment == index
            self._set_palette_if_better(index, self._seed_palette(members), members)

        run_parallel(reseed_palette, range(len(self._palettes)), self._jobs)

    def _split_worst_palette(self) -> bool:
        """Split the tiles of the palette with the largest error between two new palettes.

        Palettes with zero error or only one tile are skipped. Return False if all are skipped.
        """
        assignment = self._assign_tiles()
        tile_errors = np.min(self._errors, axis=0)
        totals = np.bincount(assignment, weights=tile_errors, minlength=len(self._palettes))
        worst_first = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        # A transparent tile fits any palette, and must not get its own.
        is_visible = self._planes[:, 3].any(axis=1)
        for index in worst_first:
            members = np.flatnonzero((assignment == index) & is_visible)
            if len(members) < 2:
                continue
            is_first = _bisect_tiles(self._planes[members])
            self._set_palette(index, self._seed_palette(members[is_first]))
            self._add_palette(self._seed_palette(members[~is_first]))
            return True
        return False

    def _round_to_grid(self, colors: Array) -> Array:
        """Return the nearest colours that the hardware can store, as (n, 3) levels."""
        return round_to_bits(colors.clip(0, 255), self._bits).astype(np.float32)

    def _refit_palettes_on_grid(self) -> None:
        """Refit each palette to its tiles with grid colours, by rounding and then by swaps."""
        assignment = self._assign_tiles()
        for index, palette in enumerate(self._palettes):
            members = assignment == index
            pixels = self._get_visible_pixels(members)
            if not len(pixels):
                continue
            # The best colour of the grid for a cluster is the nearest to its mean.
            means = self._run_lloyd(palette, members, iterations=1, relaxation=1)
            palette = self._round_to_grid(means)
            self._set_palette(index, palette)
            # An odd stride avoids sampling only a few columns of tiles whose width is even.
            stride = (len(pixels) // SWAP_PIXELS) | 1
            swapped = self._swap_entries(palette, pixels[::stride, :3])
            self._set_palette_if_better(index, swapped, members)

    def _swap_entries(self, palette: Array, pixels: Array) -> Array:
        """Return `palette` after its best swaps for other grid colours, as in k-medoids.

        On a coarse grid, entries stop moving or round to the same colour, and only a swap improves
        them. The swaps are evaluated on the (n, 3) `pixels`.
        """
        padding = palette[-1:].repeat(self._k - len(palette), axis=0)
        palette = np.vstack([palette, padding])
        errors = compute_squared_distances(palette, pixels).min(axis=0)
        candidates = np.vstack([palette, self._select_candidates(pixels, errors)])
        costs = compute_squared_distances(candidates, pixels)
        return np.asarray(candidates[improve_medoids(costs, np.arange(self._k), len(self._locked))])

    def _select_candidates(self, pixels: Array, errors: Array) -> Array:
        """Return at most SWAP_CANDIDATES grid colours, near the pixels with the largest errors."""
        worst = np.argsort(-errors, kind="stable")[:CANDIDATE_PIXELS]
        colors = np.unique(self._round_to_grid(pixels[worst]), axis=0)
        return np.asarray(colors[:: len(colors) // SWAP_CANDIDATES + 1])


def _bisect_tiles(planes: Array) -> Array:
    """Cluster two or more tiles into two groups by mean colour. Return a mask of the first."""
    weights = planes[:, 3:]
    means = (planes[:, :3] * weights).sum(axis=2) / weights.sum(axis=2).clip(1)
    points = PointBlocks.from_rows(means, np.ones(len(means), np.float32))
    widest_channel = means[:, means.var(axis=0).argmax()]
    extremes = means[[widest_channel.argmin(), widest_channel.argmax()]]
    run_kmeans(points, 2, KMeansSchedule(extremes, SPLIT_ITERATIONS))
    is_first = points.strip_padding(points.labels) == 0  # k-means leaves its labels in the points.
    if is_first.all() or not is_first.any():  # All means are equal, so any split is valid.
        return np.asarray(np.arange(len(means)) % 2 == 0)
    return np.asarray(is_first)
