"""Inter-frame encoding: each frame stores only what has visibly changed, minimising D + λR.

`lookahead` prepares the frames, `protection` limits the rules for their text, `segments` divides
them among threads, `encoder` converts each to a delta frame under rate control, `canvas` tracks the
displayed pixels and finds the dirty cells, `palettes` designs their colours, `regions` splits them
into bands, and `lzw` chooses their GIF codes. `method` is the entry point. A still GIF is a
one-frame animation.
"""
