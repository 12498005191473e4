"""Build the before and after images for the review page, in formats that browsers display.

Most previews are discarded, so workers return existing bytes where possible, and
`encode_for_browser` processes only the previews that are retained.
"""

import math
from typing import NamedTuple

from ..formats.browser import BROWSER_FORMATS, ORIENTED_FORMATS, encode_animation, encode_still
from ..formats.catalog import DEFAULT_FORMAT
from ..formats.color import to_srgb
from ..formats.exif import apply_exif_orientation
from ..formats.header import OriginalFile
from ..formats.metadata_stripping import strip_original
from ..formats.read import read_image
from ..formats.write import encode_indexed
from ..image.geometry import scale_image
from ..image.hidden_colors import clear_hidden_colors, has_hidden_colors
from ..image.source import Animation, StillImage
from ..pipeline.reading import LoadedInput
from ..pipeline.run import PipelineResult
from ..pipeline.selection import OutputFile

# The pixel limit, over all frames, for an animation that is re-encoded for display.
MAX_ANIMATION_PIXELS = 40_000_000


class Preview(NamedTuple):
    """The source and the result of one file."""

    before: OriginalFile | StillImage  # the prepared pixels if the input file cannot be displayed
    after: OriginalFile | StillImage
    is_animated: bool
    remarks: tuple[str, ...]  # how the displayed images differ from the actual files

    @property
    def byte_count(self) -> int:
        """The size of both images in memory, in bytes."""
        return sum(
            image.pixels.size if isinstance(image, StillImage) else len(image.data)
            for image in (self.before, self.after)
        )


def build_preview(result: PipelineResult, loaded: LoadedInput, file: OutputFile) -> Preview:
    """Return the preview of `file`. `loaded.original` must be set if the input is a single file."""
    source = result.source
    remarks = []
    before: OriginalFile | StillImage
    has_hidden_pixels = source.first_frame.has_alpha and any(
        map(has_hidden_colors, source.iter_images())
    )
    if loaded.original and not has_hidden_pixels and _can_display_original(loaded, result):
        before = loaded.original
    elif isinstance(source, Animation):
        before = _encode_animated_webp(source)
        remarks.append("The original is shown as a lossy copy of the frames that were kept.")
    else:
        before = _to_displayed_pixels(source)
        remarks.append("The original is shown as it was decoded and prepared.")
    after: OriginalFile | StillImage = OriginalFile(file.format, file.data)
    if has_hidden_pixels and isinstance(source, StillImage) and not result.format.is_raw:
        after = _to_displayed_pixels(read_image(file.data, result.options.max_pixels).first_frame)
        remarks.append("Both are shown without the colours of their transparent pixels.")
    elif file.format not in BROWSER_FORMATS:
        options = result.options._replace(effort="fast")
        after = OriginalFile(
            DEFAULT_FORMAT.name, encode_indexed(result.solution.indexed, DEFAULT_FORMAT, options)
        )
        remarks.append(f"Browsers cannot show {file.format}, so the result is shown as a PNG.")
    return Preview(before, after, isinstance(source, Animation), tuple(remarks))


def _to_displayed_pixels(image: StillImage) -> StillImage:
    """Return the image upright and in sRGB, without metadata and without hidden colours."""
    return StillImage(clear_hidden_colors(to_srgb(apply_exif_orientation(image))).pixels)


def _can_display_original(loaded: LoadedInput, result: PipelineResult) -> bool:
    """Return whether a browser renders `loaded.original` as exactly the quantized source pixels."""
    assert loaded.original
    format_name = loaded.original.format
    if format_name not in BROWSER_FORMATS or result.is_edited:
        return False
    assert isinstance(loaded.content, StillImage | Animation)
    stored_orientation = loaded.content.first_frame.metadata.orientation
    is_reoriented = stored_orientation != result.source.first_frame.metadata.orientation
    return format_name in ORIENTED_FORMATS or not is_reoriented


def encode_for_browser(image: OriginalFile | StillImage) -> OriginalFile:
    """Return one image of a preview as a file without private metadata."""
    if isinstance(image, OriginalFile):
        return image._replace(data=strip_original(image) or b"")
    return encode_still(image)


def _encode_animated_webp(source: Animation) -> OriginalFile:
    """Return an animation as a lossy WebP in sRGB, with at most `MAX_ANIMATION_PIXELS` pixels."""
    scale = min(
        math.sqrt(MAX_ANIMATION_PIXELS / (source.first_frame.pixel_count * source.frame_count)), 1
    )
    frames = (_to_displayed_pixels(scale_image(frame, scale)) for frame in source.iter_images())
    return encode_animation(frames, source.durations, source.plays)
