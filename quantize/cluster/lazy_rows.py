"""Dense points that are validated and converted in chunks, and never copied whole.

k-means on a large table reads samples of it, and then passes over it once or twice. So the table
may have any type and memory layout, and may be a memory-mapped file that is larger than memory.
"""

import mmap
from typing import Any

import numpy as np

from ..errors import BadValueError
from ..jit.signature import Array
from ..utils.threads import map_parallel, split_range
from .inputs import check_magnitude, get_float_type
from .metrics import compute_lengths

# The approximate number of values that are validated at a time, which fit in a core's cache.
VALIDATION_VALUES = 2**18
# The maximum size of the rows of a memory-mapped array that are loaded at one time.
MAX_LOADED_BYTES = 2**28


class LazyRows:
    """An (n, d) array whose rows become contiguous floats when they are indexed."""

    def __init__(self, source: Array, should_normalize: bool) -> None:
        """Validate `source`. With `should_normalize`, indexing scales its rows to length 1."""
        self._source = source
        self.shape = source.shape
        self.dtype = get_float_type(source)
        self._lengths = np.empty((len(source), 1), self.dtype) if should_normalize else None
        chunks = split_range(len(source), VALIDATION_VALUES // self.shape[1] + 1)
        # The error of the first invalid chunk is raised, whichever thread finds one first.
        if error := next(filter(None, map_parallel(self._validate_chunk, chunks, None)), None):
            raise error

    def _validate_chunk(self, chunk: tuple[int, int]) -> BadValueError | None:
        """Return the error in a range of the rows, if any, and record their lengths."""
        start, stop = chunk
        rows = np.asarray(self._source[start:stop], self.dtype)
        try:
            check_magnitude(rows, first_row=start)
            if self._lengths is not None:
                self._lengths[start:stop, 0] = compute_lengths(rows, first_row=start)
        except BadValueError as error:
            return error
        return None

    def __getitem__(self, selection: Any) -> Array:
        source = self._source
        # `take` is several times as fast as indexing, but would copy all of a strided array.
        can_take = isinstance(selection, np.ndarray) and source.flags.c_contiguous
        selected = source.take(selection, axis=0) if can_take else source[selection]
        rows = np.ascontiguousarray(selected, self.dtype)
        return rows if self._lengths is None else rows / self._lengths[selection]

    @property
    def max_loaded_count(self) -> int:
        """The number of rows that may be in memory at one time."""
        point_count, dims = self.shape
        if not is_memory_mapped(self._source):
            return int(point_count)
        return int(MAX_LOADED_BYTES // (dims * self.dtype.itemsize) + 1)


def is_memory_mapped(array: Any) -> bool:
    """Return whether `array` is a view of a memory-mapped file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
