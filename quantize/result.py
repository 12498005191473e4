"""The return type of `quantize.quantize`."""

import io
import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from .errors import BadValueError
from .formats import write
from .formats.catalog import DEFAULT_FORMAT, VIDEO_FORMAT, get_output_format, get_suffix
from .image.indexed import Bits
from .image.source import StillImage
from .jit.signature import Array
from .metrics.mse import compute_psnr
from .options import Options
from .options.choices import MAX_COLORS
from .pipeline.run import PipelineResult
from .pipeline.selection import OutputCandidates, SelectionPolicy, select_output
from .utils.files import save_file

if TYPE_CHECKING:
    from PIL import Image


class Result:
    """A palette and, for each pixel, an index into it: `palette[indices]` is the image."""

    def __init__(self, result: PipelineResult) -> None:
        self._pipeline_result = result
        self._indexed = result.solution.indexed

    @cached_property
    def palette(self) -> Array:
        """The colours, as (n, 3) uint8, or (n, 4) with alpha."""
        return self._pipeline_result.stored_palette.table

    @cached_property
    def indices(self) -> Array:
        """The indices, as (H, W) or (frames, H, W). They are uint8 up to 256 colours."""
        if self._indexed.plays is None:
            return self._indexed.first_frame.indices
        return np.stack([image.indices for image, _ in self._indexed.iter_frames()])

    @property
    def color_names(self) -> list[str | None]:
        """The name of each palette entry, from a .gpl or .csv palette; None where it has none."""
        return self._pipeline_result.color_names

    @cached_property
    def pixel_counts(self) -> Array:
        """The number of pixels of each palette entry, as (n,) integers, over all frames."""
        return self._pipeline_result.count_pixels()

    @property
    def tile_palettes(self) -> Array | None:
        """Each tile's palette, as (rows, columns) or (frames, rows, columns); None if untiled."""
        options = self._pipeline_result.options
        if not options.tiles.size:
            return None
        width, height = options.tiles.size
        return np.asarray(self.indices[..., ::height, ::width].astype(int) // options.palette.k)

    @property
    def durations(self) -> list[float] | None:
        """Each frame's duration in milliseconds; None for a still image."""
        if self._indexed.plays is None:
            return None
        return [duration for _, duration in self._indexed.iter_frames()]

    @property
    def reached(self) -> bool:
        """False if `quality` was infeasible; the indices are then those of the best trial."""
        return self._pipeline_result.solution.is_reached

    @property
    def score(self) -> float | None:
        """The estimated SSIMULACRA2 score of the worst frame; None without a quality or size."""
        return self._pipeline_result.solution.score

    @cached_property
    def psnr(self) -> float | None:
        """The peak signal-to-noise ratio in decibels, over all frames; None if it is lossless."""
        return compute_psnr(self._pipeline_result.source, self._indexed)

    @property
    def bits(self) -> Bits:
        """The size in bits without headers or compression: `original`, `compressed`, `ratio`."""
        return self._pipeline_result.bits

    def to_array(self) -> Array:
        """Return the quantized pixels, in the shape of `indices` with 3 or 4 channels."""
        return np.asarray(self.palette.take(self.indices, axis=0))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Return `to_array()`, so that NumPy and `plt.imshow` accept a result."""
        if copy is False:
            raise ValueError("a Result stores no pixels, so copy=False is impossible")
        return np.asarray(self.to_array(), dtype)

    def to_pil(self) -> "Image.Image":  # noqa: UP037
        """Return a Pillow image of mode P. For an animation, it can `seek`."""
        from .formats.codecs.pillow import open_bytes, to_pillow

        indexed = self._indexed
        if indexed.plays is not None:
            fits_in_png = len(self.palette) <= MAX_COLORS
            return open_bytes(
                self._repr_png_() if fits_in_png else self.to_bytes(VIDEO_FORMAT.name)
            )
        image = indexed.first_frame._replace(palette=self._pipeline_result.stored_palette)
        return to_pillow(image, indexed.metadata)

    def to_bytes(self, format: str | None = None, *, name: str = "image") -> bytes:
        """Return the encoded file. `name` is the identifier prefix in a C header.

        With `quality` or `max_size`, the original file is returned if it is the better candidate.
        PNG and WebP output has no palette if `quality` is infeasible with one, or if `k` was not
        given and a palette barely reaches it.
        """
        output_format = get_output_format(format or self._pipeline_result.format.name)
        candidates = OutputCandidates(output_format, lambda: self._pipeline_result, name)
        data = select_output(candidates, SelectionPolicy()).file.data
        target = self._pipeline_result.options.target
        if not target.is_size_allowed(len(data)):
            raise BadValueError(
                f"the result exceeds max_size={target.max_size} at {len(data):,} bytes; "
                f"quantize with format={output_format.name!r}"
            )
        return data

    def save(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        format: str | None = None,
        *,
        force: bool = False,
    ) -> None:
        """Write to a binary file, or to a path. Only `force` replaces a different existing file."""
        if isinstance(file, str | os.PathLike):
            path = os.fspath(file)
            name = os.path.splitext(os.path.basename(path))[0]
            save_file(path, self.to_bytes(format or get_suffix(path), name=name), force=force)
        elif hasattr(file, "write") and not isinstance(file, io.TextIOBase):
            file.write(self.to_bytes(format))
        else:
            raise BadValueError(f"save to a path or a binary file, not {type(file).__name__}")

    def __reduce__(self) -> tuple[type[Result], tuple[object, ...]]:
        """Pickle the frames as a list, since their generator functions are not picklable."""
        result = self._pipeline_result
        frames = list(self._indexed.iter_frames())
        indexed = replace(self._indexed, iter_frames=frames.__iter__)
        picklable = result._replace(
            solution=result.solution._replace(indexed=indexed),
            source=result.source.load_frames(),
            # A pickle must not contain content that an edit removed.
            original=None if result.is_edited else result.original,
        )
        return Result, (picklable,)

    def _repr_png_(self) -> bytes:
        """Return the PNG that a notebook shows. Above 256 colours it has only the first frame."""
        indexed = self._indexed
        if len(self.palette) > MAX_COLORS:
            first_frame = StillImage(indexed.first_frame.to_pixels())
            return write.encode_lossless(first_frame, DEFAULT_FORMAT, Options())
        return write.encode_indexed(indexed, DEFAULT_FORMAT, Options(effort="fast"))

    def __repr__(self) -> str:
        image = self._pipeline_result.source.first_frame
        size = f"{image.width}x{image.height}"
        return f"<Result {size}, {len(self.palette)} colours, {self.bits.ratio:.2f}x fewer bits>"
