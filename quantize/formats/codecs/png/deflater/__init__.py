"""A deflate encoder for rows of pixels, by optimal parsing and block splitting, as in Zopfli.

Matches are found once. One parse adapts its costs to the symbols as it proceeds, and is split into
blocks where their statistics change. At effort "best", each block is then parsed again.
"""
