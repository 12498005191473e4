"""Run the pipeline from a loaded input to its palettes and indices."""

from typing import NamedTuple

import numpy as np

from ..formats.catalog import Format
from ..formats.header import OriginalFile, ProgressCallback
from ..formats.write import get_output_palette
from ..image.indexed import Bits
from ..image.palette import Palette
from ..image.source import Animation, StillImage
from ..jit.signature import Array
from ..methods.base import Solution
from ..options import Options
from .pixel_data import should_protect_data
from .prepare import resolve_options
from .reading import LoadedInput
from .solver import Solver


class PipelineResult(NamedTuple):
    """A method's solution, with the input properties that selection and reporting need."""

    solution: Solution
    source: StillImage | Animation  # the prepared pixels that were quantized
    options: Options  # resolved for this input
    format: Format  # the format that the palette was designed for
    original: OriginalFile | None  # the input's file, if it was loaded
    is_edited: bool  # the source was scaled, cropped or otherwise edited
    dropped_frame_count: int  # to meet `max_size`; 0 for a video, whose rate is always chosen
    data_kind: str | None  # such as "a normal map", if that forced a lossless result

    @property
    def stored_palette(self) -> Palette:
        """The palette stored in the file, which is `output_palette` if one was given."""
        return get_output_palette(self.solution.indexed.first_frame.palette, self.options)

    @property
    def color_names(self) -> list[str | None]:
        """The name that the given palette has for each entry, or None where it has none."""
        names = dict(reversed(self.options.palette.names))  # The first name of a colour counts.
        colors = self.solution.indexed.first_frame.palette.colors.tolist()
        return [names.get(tuple(color)) for color in colors]

    def count_pixels(self) -> Array:
        """Return the number of pixels that each entry has, in all the frames together."""
        frames = self.solution.indexed.iter_frames()
        return np.sum([frame.count_pixels() for frame, _ in frames], axis=0).astype(np.int64)

    @property
    def bits(self) -> Bits:
        """The bits before and after, for all frames, without file headers or compression."""
        first = self.source.first_frame
        palette = self.stored_palette
        # The first frame may be opaque although a later one is not.
        animation_has_alpha = self.source.frame_count > 1 and not palette.is_opaque
        source_depth = 32 if animation_has_alpha else first.color_bits
        return Bits.from_palette(palette, first.pixel_count * self.source.frame_count, source_depth)


def run_pipeline(
    loaded: LoadedInput, options: Options, format: Format, progress: ProgressCallback | None = None
) -> PipelineResult:
    """Return the palettes and indices for an input, designed for `format`."""
    options = resolve_options(loaded, options, format)
    fitted = None
    if _needs_animation_fitting(loaded, options, format):
        # Runs without a size limit start faster if they do not import this.
        from .fitting.fit import fit_animation

        fitted = fit_animation(loaded, options, format, progress)
    if fitted:
        solver, solution = fitted
    else:
        solver = Solver(loaded, options, format, progress)
        solution = solver.find_solution()
    dropped_frame_count = 0
    if solver.options.timing.max_fps and isinstance(loaded.content, Animation):
        dropped_frame_count = loaded.content.frame_count - solver.source.frame_count
    is_resized = solver.source.first_frame.pixel_count != loaded.source_pixel_count
    content = loaded.content
    is_converted = (
        options.output.should_convert_to_srgb
        and isinstance(content, StillImage | Animation)
        and content.first_frame.metadata.has_color_space
    )
    return PipelineResult(
        solution=solution,
        source=solver.source,
        options=solver.options,
        format=format,
        original=loaded.original,
        is_edited=is_resized or is_converted or solver.options.has_source_edits,
        dropped_frame_count=dropped_frame_count,
        data_kind=loaded.data_kind if should_protect_data(options, format) else None,
    )


def _needs_animation_fitting(loaded: LoadedInput, options: Options, format: Format) -> bool:
    """Return whether the input is an animation under a size limit that its file does not meet."""
    is_still = isinstance(loaded.content, StillImage)
    if is_still or not options.target.max_size or not format.has_animation:
        return False
    original = loaded.original
    if not original or original.format != format.name or options.has_source_edits:
        return True
    return not options.target.is_size_allowed(len(original.data))
