"""Read and write images and palette files.

The entry points for images are the modules `read` and `write`, which dispatch to `codecs`.
`catalog` lists the capabilities of each output format.
"""
