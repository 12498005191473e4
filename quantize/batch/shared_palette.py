"""Design one palette for all files of a run."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from ..errors import QuantizeError
from ..formats.catalog import FORMATS
from ..formats.color import to_srgb
from ..formats.header import Header
from ..image.indexed import IndexedImage
from ..image.palette import Palette
from ..image.source import Animation, StillImage
from ..methods.base import MethodSettings
from ..methods.shared_palette import (
    ColorStatistics,
    compute_color_statistics,
    design_shared_palette,
)
from ..methods.tiles.collection import TileCollection
from ..methods.tiles.method import TilePalettes
from ..options import Options, PaletteOptions
from ..palette.reserved import find_exact_palette
from ..pipeline.given_palette import resolve_for_source, resolve_given_palette
from ..pipeline.prepare import apply_default_padding, prepare_frame
from ..pipeline.reading import read_input
from .job import run_task
from .memory_limit import reserve_pixels
from .outcome import Outcome
from .policy import BatchPolicy
from .task import Task

# Runs a function on every task with the given options, and yields each task with its result.
type MapTasks = Callable[[Callable[[Task, Options], Any], Options], Iterator[tuple[Task, Any]]]
# The number of stored input palettes that are tested as the shared palette of an earlier run.
MAX_CANDIDATES = 3


class _PreparedFile(NamedTuple):
    """One input of the first pass."""

    source: StillImage | Animation  # edited, and in sRGB
    stored: IndexedImage | None  # the file's own palette and indices
    options: Options  # with the padding resolved


class _FileColors(NamedTuple):
    """The colour statistics of one file, from the first pass."""

    colors: ColorStatistics
    stored_palette: Palette | None  # set only in place, and only if it satisfies the options


def apply_shared_palette(options: Options, policy: BatchPolicy, map_tasks: MapTasks) -> Options:
    """Return the options that map every file to one palette, designed from all of them."""
    if options.tiles.size:
        return _apply_shared_tile_palettes(options, map_tasks)
    colors = ColorStatistics()
    stored_palettes: Counter[Palette] = Counter()
    for _, file_colors in map_tasks(_collect_file_colors, options):
        if isinstance(file_colors, _FileColors):
            colors = colors.merge_statistics(file_colors.colors)
            if file_colors.stored_palette:
                stored_palettes[file_colors.stored_palette] += 1
    if not colors.histogram.area:
        return options
    if options.palette.user_colors:
        options = resolve_given_palette(options, colors.histogram)
        return _apply_shared_transparency(options, design_shared_palette(colors, options))
    # Reuse an earlier run's palette. Files that it kept would otherwise change it on every run.
    for stored, _ in stored_palettes.most_common(MAX_CANDIDATES):
        candidate_options = _apply_fixed_palette(stored, options)
        if not _has_pending_changes(candidate_options, policy, map_tasks):
            return candidate_options
    return _apply_fixed_palette(design_shared_palette(colors, options), options)


def _apply_shared_tile_palettes(options: Options, map_tasks: MapTasks) -> Options:
    """Return the options that give every file one set of tile palettes, for all their tiles."""
    assert options.tiles.size
    collection = TileCollection(options.tiles.size)
    for _, tiles in map_tasks(_collect_file_tiles, options):
        if isinstance(tiles, TileCollection):
            collection = collection.merge_tiles(tiles)
    if not collection.tiles:
        return options
    image = collection.to_image()
    if options.palette.user_colors:
        options = resolve_for_source(options, image)
    settings = MethodSettings(options.palette, options.dither, options.effort, options.jobs)
    palettes, _ = TilePalettes(image, settings, options.tiles).design_palettes(image)
    shared = _apply_fixed_palette(Palette(chain(*palettes)), options)
    # A given ramp keeps its gamut mapping.
    return shared._replace(dither=options.dither) if options.dither.gamut else shared


@contextlib.contextmanager
def _open_source(task: Task, options: Options) -> Iterator[_PreparedFile | None]:
    """Yield a file's prepared frames in sRGB, or None if it does not share the palette."""
    # A file with its own options, from a rule, does not share the palette.
    if not task.is_image_candidate or task.options:
        yield None
        return
    with contextlib.ExitStack() as resources:
        format_names = []

        def on_header(header: Header) -> None:
            format_names.append(task.resolve_destination(header).format_name)
            resources.enter_context(reserve_pixels(header.width * header.height))

        loaded = read_input(task.frames or task.input, options, resources, on_header)
        decoded = loaded.decode_source(options)
        output_format = FORMATS.get(format_names[0])
        if not output_format:
            yield None
            return
        options = apply_default_padding(loaded, options, output_format)
        prepare = partial(prepare_frame, options=options, format=output_format)
        yield _PreparedFile(
            decoded.map_frames(lambda frame: to_srgb(prepare(frame))),
            decoded.first_frame.stored,
            options,
        )


def _collect_file_colors(task: Task, options: Options) -> _FileColors | None:
    """Return one file's colour statistics, or None on an error, which its job reports later."""
    with contextlib.suppress(QuantizeError), _open_source(task, options) as file:
        if file:
            stored = file.stored if options.constraints.require_idempotence else None
            palette = stored and find_exact_palette(stored.trim_palette().palette, options.palette)
            return _FileColors(
                compute_color_statistics(file.source.iter_images, file.options), palette
            )
    return None


def _collect_file_tiles(task: Task, options: Options) -> TileCollection | None:
    """Return one file's distinct tiles, or None on an error, which its job reports later."""
    assert options.tiles.size
    with contextlib.suppress(QuantizeError), _open_source(task, options) as file:
        if file:
            return TileCollection.from_images(file.source.iter_images(), options.tiles.size)
    return None


def _apply_shared_transparency(options: Options, palette: Palette) -> Options:
    """Return options that give all files the transparent entry, if `palette` has gained one."""
    given_count = len(options.palette.user_colors)
    if options.palette.transparent_index is not None or len(palette) == given_count:
        return options
    return options._replace(palette=options.palette._replace(transparent_index=given_count))


def _apply_fixed_palette(palette: Palette, options: Options) -> Options:
    """Return options with `palette` as the given palette, instead of the constraints it meets."""
    colors = tuple(map(tuple, palette.colors.tolist()))
    return options._replace(
        palette=PaletteOptions(
            options.palette.k, colors, names=options.palette.names, is_shared=True
        ),
        # The palette was designed for these images, so they need no gamut mapping or stretching.
        dither=options.dither._replace(gamut="clip", distance=options.dither.distance or "rgb"),
        has_default_goal=False,
    )


def _has_pending_changes(options: Options, policy: BatchPolicy, map_tasks: MapTasks) -> bool:
    """Return whether a dry run with `options` reports any changed file."""
    dry_run = partial(run_task, policy=policy._replace(check=True))
    outcomes = (outcome for _, outcome in map_tasks(dry_run, options))
    return any(isinstance(outcome, Outcome) and outcome.changed for outcome in outcomes)
