"""Image readers and writers, with one module or package per format.

`catalog.load_codec` imports a codec by name. A codec implements any subset of these functions:

- `read_header(file, max_pixels)` returns a `Header`, whose `decode` returns the pixels.
- `amend_header(header, file)` adds what Pillow omits to the header of a caller's Pillow image.
- `encode_indexed(indexed, settings)` encodes a palette and its indices.
- `encode_lossless(image, settings)` encodes a direct-colour image.
- `strip_metadata(data)` returns a copy of a file without metadata. It copies only an allowlist of
  parts, so private data in an unknown part is removed too.
"""
