"""Read and write GIF, still or animated."""

from .read import read_header, strip_metadata
from .write import encode_indexed

__all__ = ["encode_indexed", "read_header", "strip_metadata"]
