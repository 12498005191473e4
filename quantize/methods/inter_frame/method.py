"""The visual tune for GIFs and animations."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ...formats.header import ProgressCallback
from ...image.delta import composite_frames
from ...image.indexed import IndexedFrames
from ...image.source import Animation, StillImage
from ...jit.signature import Array
from ...metrics.quality import Measurement, QualityTarget, merge_measurements
from ...metrics.text_detection import TextMap
from ..base import Method, MethodSettings, SizeExceededError
from ..rate_control import estimate_initial_lambda
from .encoder import EncodedFrame, FrameEncoder
from .lookahead import PreparedFrame, iter_prepared_frames
from .palettes import design_global_palette
from .protection import relax_text_map
from .segments import encode_segments

# Without a target, frames are encoded at this λ, at which a typical image scores about 80.
DEFAULT_LAMBDA = 2.0
# The maximum ratio of λ to its initial value under rate control. In a simple scene λ would
# otherwise rise until specks appear, which the score barely detects.
MAX_LAMBDA_GROWTH = 3
# The ratio of a global palette's λ to a local palette's. Every frame benefits from its entries.
GLOBAL_PALETTE_RATIO = 1 / 3
# The same under rate control, where the palette must suit a λ far below the initial one.
CONTROLLED_PALETTE_RATIO = 1 / 24


class InterFrame(Method):
    """Encodes each frame as its difference from the canvas that earlier frames left.

    A frame is always compared with its own source, so errors do not accumulate.
    """

    def __init__(
        self,
        source: StillImage | Animation,
        settings: MethodSettings,
        has_local_palettes: bool,
        progress: ProgressCallback | None,
    ) -> None:
        super().__init__(source, settings)
        self.has_local_palettes = has_local_palettes
        self.progress = progress

    def quantize_source(
        self, rd_lambda: float | None = None, weights: Array | None = None
    ) -> IndexedFrames:
        """Return the frames at `rd_lambda`, or below it to meet `min_score`, ignoring `weights`."""
        min_score = self.settings.min_score
        target = None if min_score is None else QualityTarget(min_score)
        rd_lambda = rd_lambda or DEFAULT_LAMBDA
        return self._encode_frames(rd_lambda, target, max_lambda=rd_lambda)[0]

    def quantize_first_frames(self, frame_count: int, rd_lambda: float) -> IndexedFrames:
        """Return the first `frame_count` frames at `rd_lambda`, with lookahead past them."""
        return self._encode_frames(rd_lambda, None, rd_lambda, frame_count)[0]

    def disable_quality_floors(self) -> InterFrame:
        """Return this method without text preservation and without `min_score`."""
        settings = self.settings._replace(should_preserve_text=False, min_score=None)
        return InterFrame(self.source, settings, self.has_local_palettes, self.progress)

    @property
    def has_rate_control(self) -> bool:
        """Whether there are several frames. For a still, the λ search gives better results."""
        return self.source.frame_count > 1

    def quantize_with_rate_control(
        self, target: QualityTarget
    ) -> tuple[IndexedFrames, Measurement]:
        """Return the frames, each at the λ that meets the target, and the worst measurement."""
        rd_lambda = estimate_initial_lambda(target.score)
        max_lambda = MAX_LAMBDA_GROWTH * rd_lambda
        indexed, measurements = self._encode_frames(
            rd_lambda, target, max_lambda, abort_size=self.settings.abort_size
        )
        return indexed, merge_measurements(measurements)

    def _encode_frames(
        self,
        rd_lambda: float,
        target: QualityTarget | None,
        max_lambda: float,
        frame_count: int | None = None,
        abort_size: int | None = None,
    ) -> tuple[IndexedFrames, list[Measurement]]:
        """Return the first `frame_count` frames, or all, and with a `target` their measurements.

        With a target, `rd_lambda` is the initial λ of rate control. The lookahead always uses it.
        """
        source = self.source
        settings = self.settings
        design = None
        if not self.has_local_palettes:
            ratio = CONTROLLED_PALETTE_RATIO if max_lambda > rd_lambda else GLOBAL_PALETTE_RATIO
            design = design_global_palette(source, rd_lambda * ratio, settings)

        def create_encoder(frame: PreparedFrame) -> Callable[[PreparedFrame], EncodedFrame]:
            encoder = FrameEncoder(frame.image, settings, design, rd_lambda, max_lambda, target)
            return encoder.encode_frame

        are_cells_measured = target is not None and target.has_error_limits
        adjust_text_map = partial(self._adjust_text_map, rd_lambda, are_cells_measured)
        frames = itertools.islice(
            iter_prepared_frames(source, rd_lambda, adjust_text_map), frame_count
        )
        # A still has only bands to run in parallel.
        jobs = settings.jobs if source.frame_count > 1 else 1
        results = encode_segments(frames, create_encoder, rd_lambda, jobs)
        if self.progress and source.frame_count > 1:
            results = self.progress(results, source.frame_count)
        encoded = _collect_frames(results, abort_size)

        deltas = [frame.delta for frame in encoded]
        measurements = [frame.measurement for frame in encoded if frame.measurement]
        # This saves the report a second pass over an animation.
        mse_by_frame = dict(enumerate(frame.mse for frame in encoded)) if len(encoded) > 1 else {}
        has_transparency = any(frame.has_alpha for frame in encoded)
        first = source.first_frame
        iter_composited = partial(
            composite_frames, deltas, (first.height, first.width), has_transparency
        )
        plays = source.plays if isinstance(source, Animation) else None
        indexed = IndexedFrames(iter_composited, plays, first.metadata, mse_by_frame, deltas)
        return indexed, measurements

    def _adjust_text_map(
        self, rd_lambda: float, are_cells_measured: bool, text_map: TextMap
    ) -> TextMap:
        """Return `text_map` with only the protection that applies to this source and λ."""
        if not self.settings.should_preserve_text:
            return TextMap(*map(np.zeros_like, text_map))
        # The λ of a still comes from a search, and does not imply a quality.
        if self.source.frame_count == 1:
            return text_map
        return relax_text_map(text_map, rd_lambda, are_cells_measured)


def _collect_frames(frames: Iterable[EncodedFrame], abort_size: int | None) -> list[EncodedFrame]:
    """Return `frames` as a list, or raise `SizeExceededError` once they exceed `abort_size`."""
    collected = []
    min_size = 0
    for frame in frames:
        collected.append(frame)
        min_size += len(frame.delta.codes)  # A code takes about 11 bits, so this underestimates.
        if abort_size and min_size > abort_size:
            raise SizeExceededError
    return collected
