"""Decode an input, and retain the timing and the original file that later stages need."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..formats.arrays import is_array, read_array
from ..formats.catalog import FORMATS, HIDDEN_DETAIL_MARGINS
from ..formats.exif import apply_exif_orientation
from ..formats.header import DecodeRequest, Header, OriginalFile, ProgressCallback
from ..formats.read import ImageLike, open_image
from ..image.geometry import compute_scale, crop_image
from ..image.hidden_colors import has_hidden_detail
from ..image.source import Animation, StillImage
from ..image.timing import has_requested_timing, retime_animation
from ..options import Options, TimingOptions
from ..options.video import apply_video_defaults
from .pixel_data import detect_data_kind

if TYPE_CHECKING:
    from .clip import Clip


class LoadedInput(NamedTuple):
    """A decoded image or animation, or an open video."""

    content: StillImage | Animation | Clip
    source_pixel_count: int  # of one frame in the file; a JPEG may be decoded with fewer
    original: OriginalFile | None = None  # set only if output selection may keep it
    is_video: bool = False
    is_retimed: bool = False  # frames were dropped, or their timing was changed
    data_kind: str | None = None  # such as "a normal map", if the file's pixels are data

    def decode_source(self, options: Options) -> StillImage | Animation:
        """Return the pixels. `options` may differ from those of `read_input` in size and fps."""
        content = self.content
        if not isinstance(content, StillImage | Animation):
            return content.decode_animation(apply_video_defaults(options))
        if not options.timing.max_fps:
            return content
        return retime_animation(content, TimingOptions(max_fps=options.timing.max_fps))


def read_input(
    image: ImageLike,
    options: Options,
    resources: ExitStack,
    on_header: Callable[[Header], object] | None = None,
    progress: ProgressCallback | None = None,
) -> LoadedInput:
    """Read `image`, and apply the crop, the time range and the frame rate of `options`.

    Args:
        image: A path, a file, an array or any other `ImageLike`.
        options: The options of the run.
        resources: Keeps a video open for later decoding. Other files are closed immediately.
        on_header: Called before any pixel is decoded. It may block or raise.
        progress: Reports the progress of video decoding.
    """
    if is_array(image):
        # Only a result with a target reads its source again, to store it losslessly when saved.
        still_image = read_array(image, options.max_pixels, copy=options.has_target)
        return _apply_edits(LoadedInput(still_image, still_image.pixel_count), options)
    with ExitStack() as stack:
        header = stack.enter_context(open_image(image, options.max_pixels))
        if on_header:
            on_header(header)
        source_pixel_count = header.width * header.height
        if header.video:
            from .clip import Clip

            clip = Clip.from_video(header.video, options.timing, progress)
            resources.push(stack.pop_all())
            return LoadedInput(clip, source_pixel_count, is_video=True)
        # Crop coordinates refer to the full size, and a scaling decoder would blend pixels.
        needs_full_size = options.edits.crop or options.edits.resample == "nearest"
        scale = partial(compute_scale, options=options.edits)
        decoded = header.decode(DecodeRequest() if needs_full_size else DecodeRequest(scale))
        original = None
        data_kind = detect_data_kind(image, decoded) if header.read_file else None
        has_hidden_content = not data_kind and _has_hidden_content(decoded, options, header.format)
        if has_hidden_content:  # The stored indices contain the hidden content too.
            decoded = decoded.map_frames(lambda frame: replace(frame, stored=None))
        needs_original = options.has_target or options.constraints.can_keep_original or data_kind
        if header.read_file and needs_original:
            original = OriginalFile(header.format, header.read_file(), has_hidden_content)
        if options.requantize and not data_kind and can_requantize(decoded, options, header.format):
            decoded = decoded.map_frames(
                lambda frame: replace(frame, has_source_palette=False, stored=None)
            )
        return _apply_edits(
            LoadedInput(decoded, source_pixel_count, original, data_kind=data_kind), options
        )


def _has_hidden_content(source: StillImage | Animation, options: Options, format_name: str) -> bool:
    """Return whether the source has erased or cropped pixels that the options would not keep."""
    if not options.has_target or options.target.is_lossless or options.constraints.preserve_indices:
        return False
    if format_name not in HIDDEN_DETAIL_MARGINS:
        return False
    if source.first_frame.metadata.has_hidden_pixels:
        return True
    margin = HIDDEN_DETAIL_MARGINS[format_name]
    return source.first_frame.has_alpha and any(
        has_hidden_detail(frame, margin) for frame in source.iter_images()
    )


def can_requantize(source: StillImage | Animation, options: Options, format_name: str) -> bool:
    """Return whether the source's palette may be discarded. In place, it may only be once."""
    if not options.is_visual or options.target.is_lossless:
        return False
    if not options.constraints.require_idempotence:
        return True
    from ..palette.signature import is_signed

    # Animations, GIF and WebP do not preserve the palette order that `is_signed` detects.
    has_ordered_palette = format_name in FORMATS and FORMATS[format_name].has_stable_palette_order
    stored = source.stored if isinstance(source, StillImage) and has_ordered_palette else None
    return stored is not None and not is_signed(stored.trim_palette().palette, options.palette)


def _apply_edits(loaded: LoadedInput, options: Options) -> LoadedInput:
    """Apply the crop and the timing of `options` to an input that is not a video."""
    crop = options.edits.crop
    content = loaded.content
    assert isinstance(content, StillImage | Animation)
    if crop:
        content = content.map_frames(lambda frame: crop_image(apply_exif_orientation(frame), crop))
        loaded = loaded._replace(content=content)
    if not options.timing.is_set:
        return loaded
    from ..formats.spool import spool_frames

    timing = options.timing._replace(max_fps=None)  # `LoadedInput.decoded` applies that.
    # Resampling on every in-place run would drop more frames each time.
    if options.constraints.require_idempotence and has_requested_timing(content, timing):
        return loaded
    animation = retime_animation(content, timing)
    if timing.bounce:
        bounced = spool_frames(animation.iter_frames(), options.max_pixels, bounce=True)
        animation = replace(bounced, plays=animation.plays)
    return loaded._replace(content=animation, is_retimed=True)
