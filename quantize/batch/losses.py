"""Detect what a file loses besides colours: bit depth, alpha, extra samples or metadata.

For a new output file, each loss becomes a note in the report. In place, it skips the file.
"""

from ..errors import SkipError
from ..formats.catalog import Format
from ..formats.write import OPACITIES
from ..image.source import Animation, StillImage
from ..kernels.palette.histogram import TRANSPARENT
from ..metrics.mse import compute_pixel_mse
from ..options import Options
from ..pipeline.prepare import get_storable_opacities


class FormatLosses:
    """Accumulates what the frames of one file would lose in an output format.

    Animations are decoded lazily, so the losses are complete only after `record_frame` has been
    called for every frame.
    """

    def __init__(self, options: Options, format: Format) -> None:
        self._options = options
        self._format = format
        self.has_depth_loss = False  # rounding a frame to 8 bits per channel lost precision
        self._alpha_frame: StillImage | None = None
        self._unread_data: str | None = None  # describes any samples that were not decoded
        self._metadata_kinds: dict[str, None] = {}  # an ordered set of the unstorable kinds

    def measure_alpha_error(self) -> float:
        """Return the mean squared error of the first frame that loses alpha, or 0 if none does."""
        if self._alpha_frame is None:
            return 0
        stored = self._alpha_frame.restrict_opacities(OPACITIES[self._format.alpha])
        return compute_pixel_mse(self._alpha_frame, stored)

    def record_frame(self, frame: StillImage) -> StillImage:
        """Accumulate the losses of `frame`, and return it unchanged."""
        if frame.rounding_error > 0:
            self.has_depth_loss = True
        unstorable_opacities = frame.opacities & ~OPACITIES[self._format.alpha]
        # A backdrop is an explicit request to flatten the alpha.
        if unstorable_opacities and not self._options.edits.has_visible_background:
            self._alpha_frame = self._alpha_frame or frame
        self._unread_data = self._unread_data or frame.metadata.unread_data
        if self._options.output.should_keep_metadata:
            self._metadata_kinds |= dict.fromkeys(self._list_unstorable_metadata(frame))
        return frame

    def list_notes(self) -> list[str]:
        """Return one report note per kind of loss."""
        notes = []
        if self.has_depth_loss:
            notes.append("it has more than 8 bits a channel, which were cut to 8")
        if self._alpha_frame:
            notes.append(self._format_alpha_note())
        if self._unread_data:
            notes.append(f"its {self._unread_data} was left out")
        if self._metadata_kinds:
            notes.append(self._format_metadata_note())
        return notes

    def check_replaceable(self, source: StillImage | Animation, force: bool) -> None:
        """Raise `SkipError` if rewriting `source` in place would lose more than colours."""
        for frame in source.iter_images():
            self.record_frame(frame)
        if reason := self._get_skip_reason(force):
            raise SkipError(reason)

    def _get_skip_reason(self, force: bool) -> str | None:
        """Return the first loss as a message, or None. `force` permits a loss of bit depth only."""
        if self.has_depth_loss and not force:
            return "it has more than 8 bits a channel, which would be lost; --force rewrites it"
        if self._alpha_frame:
            return f"an indexed {self._format.name.upper()} cannot hold its alpha; use -o"
        if self._unread_data:
            return f"its {self._unread_data} would be lost; use -o"
        if self._metadata_kinds:
            return f"{self._format_metadata_note()}; use -o, or --metadata strip"
        return None

    def _list_unstorable_metadata(self, frame: StillImage) -> list[str]:
        """Return the kinds of the frame's metadata that the format cannot store."""
        metadata = frame.metadata
        kinds = [extra.kind for extra in metadata.extras if extra.kind not in self._format.extras]
        if metadata.icc and not self._format.has_icc_profile:
            kinds.append("profile")
        return kinds

    def _format_alpha_note(self) -> str:
        name = self._format.name.upper()
        if get_storable_opacities(self._options, self._format) & TRANSPARENT:
            return f"{name} has no partial transparency: each pixel was made opaque or transparent"
        return f"{name} has no alpha: the image was placed on white"

    def _format_metadata_note(self) -> str:
        return f"its {', '.join(self._metadata_kinds)} cannot be copied"
