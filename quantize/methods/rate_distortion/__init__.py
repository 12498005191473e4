"""Rate–distortion optimisation: choose the palette and indices that minimise D + λR.

The distortion D is a perceptual squared error weighted by visual masking. The rate R is an estimate
of the bits in the file. λ (`rd_lambda`) is the distortion that one saved bit is worth, so a larger
λ gives a smaller file of lower quality.

`method` is the entry point, `distortion` sets up D, `lz77` chooses indices for deflate, and
`refinement` requantizes the cells whose local error is high.
"""

# The palette's λ without a target. A screenshot then has the perceptual quality that pngquant gives
# at 256 colours.
DEFAULT_PALETTE_LAMBDA = 0.07
