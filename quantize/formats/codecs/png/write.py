"""Write indexed PNG and APNG, and lossless PNG without a palette."""

import itertools

import deflate

from ....image.indexed import NO_MATCHES, IndexedFrames, IndexedImage, select_bit_depth
from ....image.metadata import Metadata
from ....image.palette import Palette
from ....image.source import StillImage
from ....jit.signature import Array
from ...catalog import EncoderSettings
from ..compose import DISPOSE_NONE
from ..packing import pack_indices
from ..regions import ChangedRegion, append_transparent_entry, can_blend, iter_changed_regions
from .chunks import (
    ANIMATION_CONTROL,
    FRAME_CONTROL,
    IMAGE_HEADER,
    SEQUENCE_NUMBER_BYTES,
    SIGNATURE,
    pack_chunk,
)
from .metadata import pack_chunks_after_palette, pack_chunks_before_palette, pack_extras
from .pixels import GREY, GREY_ALPHA, INDEXED, RGB, RGBA

# libdeflate's level for each effort that tries no row filters.
UNFILTERED_LEVELS = {"estimate": 4, "fast": 2, "normal": 6}
# The level of effort "fast" under the visual tune, whose lossy matches a lower one would miss.
FAST_VISUAL_LEVEL = 9
COLOR_TYPES_BY_CHANNELS = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGBA}
# Maximum numerator and denominator of a frame's delay.
MAX_DELAY_TERM = 2**16 - 1


def encode_indexed(indexed: IndexedFrames, settings: EncoderSettings) -> bytes:
    """Return a still as an indexed PNG file, or an animation as an indexed APNG file."""
    palette, indices = indexed.first_frame
    if can_blend(indexed):
        palette = append_transparent_entry(palette)
    if indexed.plays is None:
        depths = {settings.bit_depth or select_bit_depth(len(palette))}
        if settings.is_visual and not settings.bit_depth:
            # Glyphs repeat at any column, and deflate finds that only if pixels are whole bytes.
            depths.add(8)
        depth, compressed = _compress_indices(indices, depths, settings, indexed.match_hints)
        image_chunks = [pack_chunk(b"IDAT", compressed)]
    else:
        depth = 8  # FFmpeg misplaces the regions of an animation that has fewer bits.
        image_chunks = _pack_animation(indexed, indexed.plays, depth, settings)

    height, width = indices.shape
    metadata = indexed.metadata
    parts = [
        *_pack_file_start(width, height, depth, INDEXED, metadata),
        *_pack_palette(palette),
        *_pack_file_end(image_chunks, INDEXED, metadata, IndexedImage(palette, indices)),
    ]
    return b"".join(parts)


def encode_lossless(image: StillImage, settings: EncoderSettings) -> bytes:
    """Return an image as an 8-bit PNG file without a palette, in the fewest channels possible."""
    from .compress import compress_smallest

    channels = _select_channels(image)
    pixels = image.pixels
    if len(channels) != image.channel_count:
        pixels = pixels[..., channels]
    depth = 8
    rows = pixels.reshape(image.height, -1)
    effort = settings.effort if settings.effort in ("estimate", "best") else "thorough"
    _, compressed = compress_smallest(
        {depth: rows}, len(channels), effort, settings.jobs, is_indexed=False
    )

    color_type = COLOR_TYPES_BY_CHANNELS[len(channels)]
    parts = [
        *_pack_file_start(image.width, image.height, depth, color_type, image.metadata),
        *_pack_file_end([pack_chunk(b"IDAT", compressed)], color_type, image.metadata, None),
    ]
    return b"".join(parts)


def _select_channels(image: StillImage) -> list[int]:
    """Return the index of the source channel for each channel of the output."""
    # An image with a profile is stored as RGB, since a grey PNG cannot have an RGB profile.
    if image.channel_count == 1:
        return [0, 0, 0] if image.metadata.icc else [0]
    needs_rgb = image.metadata.icc or image.has_color
    channels = [0, 1, 2] if needs_rgb else [0]
    return [*channels, 3] if image.has_alpha else channels


def _pack_file_start(
    width: int, height: int, depth: int, color_type: int, metadata: Metadata
) -> list[bytes]:
    """Return the signature and the packed chunks that come before the palette."""
    # The zeros select deflate, the standard filters and no interlacing.
    header = IMAGE_HEADER.pack(width, height, depth, color_type, 0, 0, 0)
    metadata_chunks = pack_chunks_before_palette(metadata, color_type)
    return [SIGNATURE, pack_chunk(b"IHDR", header), *metadata_chunks]


def _pack_palette(palette: Palette) -> list[bytes]:
    """Return the packed PLTE chunk, and a tRNS chunk up to the last entry that is not opaque."""
    chunks = [pack_chunk(b"PLTE", palette.colors[:, :3].tobytes())]
    alpha = palette.colors[:, 3].tobytes().rstrip(b"\xff")
    if alpha:
        chunks.append(pack_chunk(b"tRNS", alpha))
    return chunks


def _pack_file_end(
    image_chunks: list[bytes], color_type: int, metadata: Metadata, first_frame: IndexedImage | None
) -> list[bytes]:
    """Return the packed chunks that come after the palette. Without one, `first_frame` is None."""
    return [
        *pack_chunks_after_palette(metadata, color_type, first_frame),
        *image_chunks,
        *pack_extras(metadata, color_type, is_trailing=True),
        pack_chunk(b"IEND"),
    ]


def _compress_indices(
    indices: Array, depths: set[int], settings: EncoderSettings, match_hints: Array = NO_MATCHES
) -> tuple[int, bytes]:
    """Return the bit depth chosen from `depths`, and the zlib stream of the indices at it."""
    if settings.effort in UNFILTERED_LEVELS:
        is_fast_visual = settings.is_visual and settings.effort == "fast"
        level = FAST_VISUAL_LEVEL if is_fast_visual else UNFILTERED_LEVELS[settings.effort]
        # With more than two colours, whole bytes are usually smaller, if they are allowed.
        depth = max(depths) if min(depths) > 1 else 1
        rows = pack_indices(indices, depth, margin=1)  # The zero before each row means "no filter".
        return depth, bytes(deflate.zlib_compress(rows.data, level))
    from .compress import compress_smallest

    rows_by_depth = {depth: pack_indices(indices, depth) for depth in depths}
    return compress_smallest(
        rows_by_depth, 1, settings.effort, settings.jobs, is_indexed=True, match_hints=match_hints
    )


def _pack_animation(
    indexed: IndexedFrames, plays: int, depth: int, settings: EncoderSettings
) -> list[bytes]:
    """Return the packed acTL chunk, and then each frame's fcTL chunk and changed region."""
    frames = []
    sequence_numbers = itertools.count()  # The fcTL and fdAT chunks share one sequence.
    for frame_index, region in enumerate(iter_changed_regions(indexed)):
        control = _pack_frame_control(next(sequence_numbers), region)
        _, compressed = _compress_indices(region.image.indices, {depth}, settings)
        if frame_index == 0:
            frames.append(control + pack_chunk(b"IDAT", compressed))
        else:
            sequence_number = next(sequence_numbers).to_bytes(SEQUENCE_NUMBER_BYTES)
            frames.append(control + pack_chunk(b"fdAT", sequence_number + compressed))
    return [pack_chunk(b"acTL", ANIMATION_CONTROL.pack(len(frames), plays)), *frames]


def _pack_frame_control(sequence_number: int, region: ChangedRegion) -> bytes:
    """Return the packed fcTL chunk with the position and duration of `region`."""
    height, width = region.image.indices.shape
    rectangle = width, height, region.left, region.top
    delay = _encode_delay(region.duration)
    data = FRAME_CONTROL.pack(sequence_number, *rectangle, *delay, DISPOSE_NONE, region.is_blended)
    return pack_chunk(b"fcTL", data)


def _encode_delay(milliseconds: float) -> tuple[int, int]:
    """Return a duration in seconds as a numerator and a denominator that both fit in 16 bits."""
    from fractions import Fraction

    seconds = min(milliseconds / 1000, MAX_DELAY_TERM)
    max_denominator = int(MAX_DELAY_TERM / max(seconds, 1))
    return Fraction(seconds).limit_denominator(max_denominator).as_integer_ratio()
