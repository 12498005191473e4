"""The quantization methods, which produce palettes and indices. See docs/method.md.

`choose` selects one of four: `least_squares`, `rate_distortion`, `inter_frame` or `tiles`. `exact`
handles images whose colours already fit in the palette. `rate_control` updates λ and the cell
weights. `shared_palette` and `dominant` design one palette for a set of images.
"""
