"""The validated options, grouped by the stage that uses them."""

from typing import NamedTuple

from .choices import MAX_COLORS, MAX_PIXELS, MAX_VIDEO_PIXELS, Color

WHITE = (255, 255, 255, 255)


class Target(NamedTuple):
    """The target score and the file size limit. Both are optional."""

    quality: float | None = None  # the target score
    min_quality: float = 0  # the lowest acceptable score, if `quality` is infeasible
    max_size: int | None = None  # in bytes

    @property
    def is_lossless(self) -> bool:
        """Whether no pixel may change, not even the colour of a transparent one."""
        return self.min_quality == 100

    def is_size_allowed(self, size: int) -> bool:
        """Return whether `size` bytes is within `max_size`, or there is no limit."""
        return self.max_size is None or size <= self.max_size


class PaletteOptions(NamedTuple):
    """The constraints on the palette, and the k-means parameters for its free entries."""

    k: int = 16
    user_colors: tuple[Color, ...] = ()  # the whole palette, if the user supplies it
    needs_selection: bool = False  # `user_colors` is a catalogue, to select k entries from
    names: tuple[tuple[Color, str], ...] = ()  # those of `user_colors` that have a name, with it
    lock: tuple[Color, ...] = ()
    transparent_index: int | None = None
    bits: tuple[int, ...] | None = None  # the precision of red, green, blue and alpha
    has_binary_alpha: bool = False  # pixels become either opaque or transparent
    padding: Color | None = None  # the padding colour, which is preserved exactly
    is_shared: bool = False  # one palette serves all files, or all the frames of a GIF
    is_requested: bool = False  # the user asked for a palette, by `k`, a dither or otherwise
    init: str = "split"
    max_iter: int | None = None
    restarts: int = 1
    seed: int = 0

    @property
    def hardware_color_count(self) -> int:
        """The palette capacity of the device, regardless of how many entries an image uses."""
        return len(self.user_colors) if self.user_colors and not self.is_shared else self.k

    @property
    def is_constrained(self) -> bool:
        """Whether the user fixed any colours, the channel precision or the transparent index."""
        return (
            bool(self.user_colors or self.lock or self.bits) or self.transparent_index is not None
        )


class DitherOptions(NamedTuple):
    """How pixels are dithered, or else matched to their nearest entries."""

    name: str | None = None  # None uses the method's default
    strength: float = 1
    space: str | None = None  # None selects it by palette size
    gamut: str | None = None  # "map" or "clip" if the palette is given, and else None
    distance: str | None = None  # without a dither; None is "rgb", or LIGHTNESS for a ramp

    @property
    def is_named(self) -> bool:
        """Whether a named dither algorithm replaces the method's own mapping."""
        return self.name not in (None, "none")


class Crop(NamedTuple):
    """A rectangle in the pixels of the upright source."""

    width: int
    height: int
    left: int
    top: int


class EditOptions(NamedTuple):
    """The edits applied to an image before quantization. Sizes are (width, height)."""

    crop: Crop | None = None
    key: Color | None = None
    rotate: str | None = None
    fit: tuple[int, int] | None = None
    fill: tuple[int, int] | None = None
    pad: tuple[int, int] | None = None
    resample: str | None = None  # None selects it by image content and scale factor
    background: Color | None = None

    @property
    def target_size(self) -> tuple[int, int] | None:
        """The size that the image is scaled to, whether by `fit`, `fill` or `pad`."""
        return self.fit or self.fill or self.pad

    @property
    def padding_color(self) -> Color:
        """The background, or white if none is given."""
        return self.background or WHITE

    @property
    def has_visible_background(self) -> bool:
        """Whether the image is composited over a background with non-zero alpha."""
        return self.background is not None and self.background[3] > 0


class TileOptions(NamedTuple):
    """The limits of tile-based hardware."""

    size: tuple[int, int] | None = None  # None if the image is not tiled
    palettes: int = 1
    max_tiles: int | None = None
    flips: bool = False


class TimingOptions(NamedTuple):
    """The segment of an animation to keep, and its playback. Times are in seconds."""

    fps: float | None = None
    start: float | None = None
    end: float | None = None
    plays: int | None = None  # 0 loops indefinitely
    speed: float = 1
    hold: float = 0
    bounce: bool = False
    max_fps: float | None = None  # internal, with no keyword: frames above this rate are dropped

    @property
    def is_set(self) -> bool:
        """Whether any option changes the source's timing."""
        return self._replace(start=self.start or None) != TimingOptions()


class OutputOptions(NamedTuple):
    """What the output file stores besides the indices."""

    palette: tuple[Color, ...] = ()  # stored in place of the given palette, index for index
    codes: tuple[int, ...] = ()
    planes: bool = False
    bit_depth: int | None = None  # None selects the smallest that holds the palette
    metadata: str | None = None
    color_profile: str = "keep"

    @property
    def should_convert_to_srgb(self) -> bool:
        """Whether the pixels are converted, so that the output needs no profile."""
        return self.color_profile == "srgb"

    @property
    def should_keep_metadata(self) -> bool:
        """Whether text, EXIF and similar metadata are copied to the output."""
        return self.metadata == "keep"


class SourceConstraints(NamedTuple):
    """What a result must preserve of its source. `BatchPolicy` derives this from `--in-place`."""

    allow_resize: bool = True  # a size limit may scale an animation down
    preserve_indices: bool = False  # an indexed source keeps its palette, padding included
    preserve_orientation: bool = False  # the EXIF orientation stays a tag, if viewers allow that
    require_idempotence: bool = False  # processing the result again must change nothing
    can_keep_original: bool = False  # the source's file is an acceptable result, in any format


IN_PLACE_CONSTRAINTS = SourceConstraints(
    allow_resize=False,
    preserve_indices=True,
    preserve_orientation=True,
    require_idempotence=True,
    can_keep_original=True,
)


class Options(NamedTuple):
    """All the options of one quantization. `keywords.make_options` builds and validates them."""

    target: Target = Target()
    palette: PaletteOptions = PaletteOptions()
    dither: DitherOptions = DitherOptions()
    edits: EditOptions = EditOptions()
    tiles: TileOptions = TileOptions()
    timing: TimingOptions = TimingOptions()
    output: OutputOptions = OutputOptions()
    constraints: SourceConstraints = SourceConstraints()
    tune: str = "psnr"
    effort: str = "normal"
    requantize: bool = False
    min_region: int | None = None  # in pixels
    jobs: int | None = None
    max_pixels: int = MAX_PIXELS
    max_video_pixels: int = MAX_VIDEO_PIXELS  # for all the frames that are kept of a video
    # True if the user specified no number of colours, tune, quality or size.
    has_default_goal: bool = False

    @property
    def has_target(self) -> bool:
        """Whether `quality` or `max_size` is set."""
        return self.target.quality is not None or self.target.max_size is not None

    @property
    def is_visual(self) -> bool:
        """Whether the objective is perceptual quality per byte, rather than squared error."""
        return self.tune == "visual"

    @property
    def has_source_edits(self) -> bool:
        """Whether any edit other than colour reduction and downscaling is requested."""
        edits = self.edits
        values = edits.crop, edits.rotate, edits.fill, edits.pad, edits.key, edits.background
        return any(values) or self.timing.is_set

    def replace_target_quality(self, quality: float) -> Options:
        """Return these options with `quality` as the only target, in the visual tune."""
        return self._replace(
            target=Target(quality, min_quality=quality),
            palette=self.palette._replace(k=MAX_COLORS),
            tune="visual",
        )
