"""The interface, settings and result type of all quantization methods."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..image.indexed import IndexedFrames
from ..image.source import Animation, StillImage
from ..jit.signature import Array
from ..options import DitherOptions, PaletteOptions

if TYPE_CHECKING:
    from ..metrics.quality import Measurement, QualityTarget


class MethodSettings(NamedTuple):
    """The options that a method reads. They exclude targets, files and geometry."""

    palette: PaletteOptions
    dither: DitherOptions
    effort: str
    jobs: int | None
    should_preserve_text: bool = True  # whether text and line art are preserved at any λ
    min_score: float | None = None  # rate control lowers λ for frames that score below this
    abort_size: int | None = None  # the GIF size in bytes above which rate control may abort


class SizeExceededError(Exception):
    """Raised by rate control once the frames so far exceed `MethodSettings.abort_size`."""


class Solution(NamedTuple):
    """A method's result, and whether it meets the target if there is one."""

    indexed: IndexedFrames
    measurement: "Measurement | None" = None  # noqa: UP037  # of the worst frame, with a target
    is_reached: bool = True  # False if the minimum quality was not reached
    is_size_limited: bool = False  # whether `max_size`, and not `quality`, determined the result
    is_palette_limited: bool = False  # whether too few colours forced λ far below its usual value

    @property
    def score(self) -> float | None:
        """The measured score, or None without a target."""
        return self.measurement.score if self.measurement else None


class Refinement(NamedTuple):
    """A request to lower the error in some cells of a result."""

    cell_mask: Array
    rd_lambda: float
    is_required: bool  # whether the cells exceed a limit, and are not merely near one


class Method[R = IndexedFrames](ABC):
    """An algorithm that converts a source to a result `R`, usually palettes and indices.

    A search runs it several times, so it may cache what does not depend on λ.
    """

    # Whether it accepts cell `weights`, with which a search can lower the local error.
    can_use_weights = False
    # Whether the result depends on λ. If not, a size search varies the colour count instead.
    can_use_lambda = True
    # Whether hardware dictates the palette layout. If so, no other result may replace the method's,
    # not even the exact result of an image with few colours.
    has_fixed_layout = False

    def __init__(self, source: StillImage | Animation, settings: MethodSettings) -> None:
        self.source = source
        self.settings = settings

    @abstractmethod
    def quantize_source(self, rd_lambda: float | None = None, weights: Array | None = None) -> R:
        """Return the quantized source.

        Args:
            rd_lambda: The λ of the cost D + λR, or None for the method's default.
            weights: Each cell's error weight, replacing those from `compute_error_weights`. Passed
                only if `can_use_weights` is set, and only by a search that measures each result.
        """

    @cached_property
    def base_weights(self) -> Array:
        """The masking weight of each cell of the first frame."""
        # The PSNR tune starts faster if it does not import this.
        from ..metrics.masking import compute_error_weights

        return compute_error_weights(self.source.first_frame)

    @property
    def lambda_scale(self) -> float:
        """The approximate ratio of this source's λ to a photograph's, at equal quality."""
        return 1

    @property
    def repairable_error_ratio(self) -> float:
        """The ratio by which a trial's local error may exceed its limit, for refinement to fix."""
        return 1

    def refine_result(self, result: R, refinement: Refinement) -> R | None:
        """Return `result` after `refinement`, or None if a new trial would be better."""
        return None

    def quantize_first_frames(self, frame_count: int, rd_lambda: float) -> R:
        """Return at least the first `frame_count` frames, which may depend on later ones."""
        return self.quantize_source(rd_lambda)

    def disable_quality_floors(self) -> Method[R]:
        """Return this method without text preservation and without `min_score`."""
        return self

    @property
    def has_rate_control(self) -> bool:
        """Whether `quantize_with_rate_control` can meet a quality target in one pass."""
        return False

    def quantize_with_rate_control(self, target: QualityTarget) -> tuple[R, Measurement]:
        """Return the source quantized with a λ per frame, and the worst frame measurement."""
        raise NotImplementedError
