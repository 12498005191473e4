"""The image types that the pipeline stages exchange, their transforms and their colour spaces.

A source is a `StillImage` or an `Animation`. Quantization gives `IndexedFrames`, in which each
frame is an `IndexedImage`: a `Palette` and an index for each pixel.
"""
