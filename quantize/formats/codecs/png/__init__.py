"""Read and write PNG and APNG."""

from .metadata import strip_metadata
from .read import amend_header, read_header
from .write import encode_indexed, encode_lossless

__all__ = ["amend_header", "encode_indexed", "encode_lossless", "read_header", "strip_metadata"]
