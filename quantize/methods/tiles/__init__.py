"""Images for tile-based hardware, where each tile takes all its colours from one small palette.

`packing` searches for lossless palettes, and `alternation` for least-squares ones. `merging`
reduces the number of distinct tiles, and `method` is the entry point.
"""
