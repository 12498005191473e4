"""The default options for videos and animations."""

from .groups import Options

# The default of 16 colours is far too few for video, so a target score is used instead.
VIDEO_QUALITY = 70
# The `max_size` that accompanies `VIDEO_QUALITY`, which most chats and code hosts accept.
MAX_VIDEO_BYTES = 10_000_000
MAX_VIDEO_SIDE = 1280
MAX_VIDEO_FPS = 15


def apply_default_quality(options: Options, max_size: int | None = None) -> Options:
    """Return the options with `VIDEO_QUALITY` and `max_size`, if `has_default_goal` is set."""
    if not options.has_default_goal:
        return options
    options = options.replace_target_quality(VIDEO_QUALITY)
    # The user did not request this quality, so a lower score is not a failure.
    return options._replace(target=options.target._replace(min_quality=0, max_size=max_size))


def apply_video_defaults(options: Options) -> Options:
    """Return the options that apply if the input is a video."""
    options = apply_default_quality(options, MAX_VIDEO_BYTES)
    edits = options.edits
    if not edits.target_size:
        edits = edits._replace(fit=(MAX_VIDEO_SIDE, MAX_VIDEO_SIDE))
    return options._replace(edits=edits, max_pixels=options.max_video_pixels)
