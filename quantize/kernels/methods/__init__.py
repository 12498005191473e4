"""The inner loops of rate–distortion optimisation and of tile palettes."""
