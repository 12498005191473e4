"""Open any image: a path, bytes, a binary file, a Pillow image, an array, or a list of frames."""

import contextlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO, Protocol

from ..errors import BadValueError, QuantizeError, make_file_error
from ..image.source import Animation, StillImage
from ..image.timing import get_displayed_duration
from ..options import MAX_PIXELS
from .arrays import is_array, read_array
from .catalog import CONTAINER_SIGNATURES, SIGNATURE_BYTES, load_codec
from .color import remove_non_rgb_profile
from .exif import apply_exif_orientation
from .header import DecodeRequest, Header, LfsPointerError, NotAnImageError, check_size


class PillowImage(Protocol):
    """A Pillow image, detected by duck typing so that Pillow need not be imported."""

    def getbands(self) -> tuple[str, ...]:
        """Return the channel names."""


class SupportsArray(Protocol):
    """A NumPy array, or an object such as a tensor that is convertible to one."""

    def __array__(self) -> Any: ...


type StillImageLike = str | os.PathLike[str] | bytes | BinaryIO | SupportsArray | PillowImage
type ImageLike = StillImageLike | Iterable[StillImageLike]

# Maps a codec name to a regular expression for the first bytes of a file. The first match is used,
# so HEIF precedes video, which also has "ftyp". Other files go to the Pillow codec.
SIGNATURES = {
    "png": rb".PNG|.{12}IHDR",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM.{12}.\0\0\0",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "heif": rb"....ftyp(avi[fs]|he[iv][cxms]|m[is]f1)",
    "qnt": rb"QNT",
    "matlab": rb"MATLAB",
    "video": b"|".join(CONTAINER_SIGNATURES.values()),
}
# The codec for each format whose colour space, crop or play count Pillow does not report.
PILLOW_AMENDING_CODECS = {"png": "png", "avif": "heif", "heif": "heif"}
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
# Size above which the copy of a stream moves from memory to a temporary file.
MAX_STREAM_BYTES_IN_MEMORY = 2**25


def read_image(image: Any, max_pixels: int = MAX_PIXELS) -> StillImage | Animation:
    """Decode any `ImageLike` at full size, and apply its EXIF orientation."""
    with open_image(image, max_pixels) as header:
        return header.decode(DecodeRequest()).map_frames(apply_exif_orientation)


@contextlib.contextmanager
def open_image(image: Any, max_pixels: int) -> Iterator[Header]:
    """Open any `ImageLike`, check its size against `max_pixels`, and yield its header.

    The pixels can be decoded once, inside the `with` block.
    """
    if is_array(image):
        still = read_array(image, max_pixels, copy=False)
        yield Header("array", still.width, still.height, is_animated=False, decode=lambda _: still)
    elif _is_frame_sequence(image):
        yield _read_sequence_header(image, max_pixels)
    elif hasattr(image, "getbands"):  # It is a `PillowImage`.
        yield _add_checks(_build_caller_image_header(image, max_pixels), max_pixels)
    else:
        with open_binary(image) as file:
            header = _detect_codec(file).read_header(file, max_pixels)
            header = header._replace(read_file=lambda: _read_entire_file(file))
            yield _add_checks(header, max_pixels)


@contextlib.contextmanager
def open_binary(source: Any) -> Iterator[BinaryIO]:
    """Yield a seekable binary file for a path, bytes or an open binary file.

    An open file is read from its current position, which is position 0 of the yielded file, and
    is not closed. An `OSError`, here or in the `with` block, is raised as a `FileError`.
    """
    try:
        with contextlib.ExitStack() as stack:
            file = _to_binary_stream(source, stack)
            is_seekable = isinstance(file, io.IOBase) and file.seekable()
            if not is_seekable or file.tell() != 0:
                file = _copy_to_temporary_file(file, stack)
            yield file
    except QuantizeError:
        raise  # A `FileError` is an `OSError` too, but has its message already.
    except OSError as error:
        raise make_file_error(error, "read it") from error


def read_bytes(source: Any) -> bytes:
    """Return the content of a path, of bytes, or of the rest of an open binary file."""
    with open_binary(source) as file:
        return file.read()


def _to_binary_stream(source: Any, stack: contextlib.ExitStack) -> Any:
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(open(source, "rb"))
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if hasattr(source, "read") and isinstance(source.read(0), bytes):
        return source
    raise BadValueError(
        "image must be a path, bytes, a binary file, a PIL image, an array or a list of "
        f"frames, not {type(source).__name__}"
    )


def _copy_to_temporary_file(stream: BinaryIO, stack: contextlib.ExitStack) -> Any:
    import shutil
    import tempfile

    copy = tempfile.SpooledTemporaryFile(MAX_STREAM_BYTES_IN_MEMORY)  # noqa: SIM115
    stack.enter_context(copy)
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _read_entire_file(file: BinaryIO) -> bytes:
    """Return all bytes of `file`, and preserve its position for the decoder."""
    position = file.tell()
    file.seek(0)
    data = file.read()
    file.seek(position)
    return data


def _detect_codec(file: BinaryIO) -> Any:
    """Return the codec module that matches the signature of `file`, and rewind the file."""
    prefix = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if not prefix:
        raise NotAnImageError("the file is empty; use an image")
    if prefix.startswith(LFS_POINTER_PREFIX):
        raise LfsPointerError("it is a Git LFS pointer; git lfs pull fetches the image")
    for name, signature in SIGNATURES.items():
        if re.match(signature, prefix, re.DOTALL):
            return load_codec(name)
    return load_codec("pillow")


def _add_checks(header: Header, max_pixels: int) -> Header:
    """Check the size of one frame, and return a header whose `decode` does the remaining checks.

    That `decode` checks the total pixel count of all frames, and removes a non-RGB profile.
    """
    check_size(header.width, header.height, 1, max_pixels)
    if not header.width or not header.height:
        raise BadValueError(
            f"the image has no pixels: its size is {header.width} x {header.height}"
        )

    def decode(request: DecodeRequest) -> StillImage | Animation:
        decoded = header.decode(request)
        # A video's frames are checked as they are spooled, at the size to which they were scaled.
        if isinstance(decoded, Animation) and header.format != "video":
            check_size(header.width, header.height, decoded.frame_count, max_pixels)
        return decoded.map_frames(remove_non_rgb_profile)

    return header._replace(decode=decode)


def _build_caller_image_header(image: Any, max_pixels: int) -> Header:
    """Return the header of a caller's Pillow image, amended from its file if that is available."""
    header: Header = load_codec("pillow").build_header(image, max_pixels)
    if header.format not in PILLOW_AMENDING_CODECS:
        return header
    # The caller may have closed, replaced or removed the file since opening it.
    with contextlib.suppress(OSError, ValueError):
        file = io.BytesIO(_read_pillow_source(image))
        header = load_codec(PILLOW_AMENDING_CODECS[header.format]).amend_header(header, file)
    return header


def _read_pillow_source(image: Any) -> bytes:
    # After loading the pixels, Pillow keeps only the file name or, for a PNG, a private reference.
    file = image.fp or (None if image.filename else getattr(image, "_fp", None))
    if file is not None:
        return _read_entire_file(file)
    with open(image.filename, "rb") as named_file:
        return named_file.read()


def _is_frame_sequence(image: Any) -> bool:
    """Return whether `image` is a list, a tuple, or an iterator other than an open file."""
    return isinstance(image, list | tuple | Iterator) and not hasattr(image, "read")


def _read_sequence_header(images: Iterable[Any], max_pixels: int) -> Header:
    from .spool import spool_frames

    if type(images).__module__ == "PIL.ImageSequence":
        # Its iterator yields the whole animation each time, and a copy has only the current frame.
        images = (image.copy() for image in images)
    animation = replace(spool_frames(_read_frames(images, max_pixels), max_pixels), is_timed=False)
    first = animation.first_frame
    return Header("frames", first.width, first.height, is_animated=True, decode=lambda _: animation)


def _read_frames(images: Iterable[Any], max_pixels: int) -> Iterator[tuple[StillImage, float]]:
    """Yield each still with its duration in milliseconds, which only a Pillow image can set."""
    for frame_number, image in enumerate(images, 1):
        if isinstance(image, list | tuple):
            raise BadValueError("an animation is a list of stills; pass pixels as a NumPy array")
        try:
            frame = _read_frame(image, max_pixels)
        except QuantizeError as error:
            raise type(error)(f"frame {frame_number}: {error}") from error
        if isinstance(frame, Animation):
            raise BadValueError(f"frame {frame_number} is an animation; each must be a still")
        pillow_info = getattr(image, "info", {})
        yield frame, get_displayed_duration(pillow_info.get("duration", 0))


def _read_frame(image: Any, max_pixels: int) -> StillImage | Animation:
    """Read one item of a frame sequence into memory that the caller cannot modify."""
    if is_array(image):
        # A generator may reuse one array, and the spool compares each frame with the previous one.
        return read_array(image, max_pixels, copy=True)
    return read_image(image, max_pixels)
