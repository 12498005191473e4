"""Read video through PyAV.

`container` opens and demuxes a file, `decode` yields timed frames, and `convert` converts the
selected ones to images.
"""

from .read import read_header, require_video

__all__ = ["read_header", "require_video"]
