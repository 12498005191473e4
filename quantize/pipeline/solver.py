"""Prepare an input, choose its method, and run that method."""

from collections.abc import Iterator
from functools import cached_property

from ..formats.catalog import Format
from ..formats.header import ProgressCallback
from ..image.indexed import IndexedFrames, IndexedImage
from ..methods.base import Solution
from ..methods.choose import choose_method
from ..methods.exact import build_exact_result
from ..options import Options
from ..palette.reserved import remove_unused_entries
from .prepare import prepare_source
from .reading import LoadedInput


class Solver:
    """An input, decoded at the size and frame rate of `options`, with the method chosen for it.

    Animation fitting creates one for each size and frame rate that it tries. `min_score` is the
    lower bound on the SSIMULACRA2 score of each frame.
    """

    def __init__(
        self,
        loaded: LoadedInput,
        options: Options,
        format: Format,
        progress: ProgressCallback | None,
        min_score: float | None = None,
    ) -> None:
        self.format = format
        self.source = prepare_source(loaded.decode_source(options), options, format)
        if options.palette.user_colors:
            from .given_palette import resolve_for_source

            options = resolve_for_source(options, self.source)
        self.options = options
        self.method = choose_method(self.source, options, format, progress, min_score)

    @cached_property
    def exact_result(self) -> IndexedFrames | None:
        """The lossless result, or None if the source has more colours than the palette allows."""
        options = self.options
        preserve_indices = options.constraints.preserve_indices
        return build_exact_result(self.source, options.palette, preserve_indices, options.jobs)

    def find_solution(self) -> Solution:
        """Run the method once, or search for the λ that meets `quality` and `max_size`."""
        if self.method.has_fixed_layout:
            return Solution(self.method.quantize_source())
        if not self.options.has_target:
            return Solution(self._remove_specks(self.exact_result or self.method.quantize_source()))
        # Runs without a target start faster if they do not import the search.
        from ..search.target import meet_target

        return meet_target(self.method, self.exact_result, self.options, self.format)

    def _remove_specks(self, indexed: IndexedFrames) -> IndexedFrames:
        """Return `indexed` with `min_region` applied to each frame, if that option is set."""
        options = self.options
        if (min_size := options.min_region) is None:
            return indexed
        from ..mapping.matching import remove_specks

        def iter_frames() -> Iterator[tuple[IndexedImage, float]]:
            pairs = zip(self.source.iter_images(), indexed.iter_frames(), strict=True)
            for image, (frame, duration) in pairs:
                yield remove_specks(image, frame, min_size, options.dither.distance), duration

        cleaned = IndexedFrames(iter_frames, indexed.plays, indexed.metadata)
        if indexed.plays is not None:
            return cleaned
        still = cleaned.first_frame
        if not options.palette.user_colors:
            still = remove_unused_entries(still, options.palette)
        return IndexedFrames.from_still(still, indexed.metadata)
