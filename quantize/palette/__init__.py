"""Palette design.

`summary` reduces images to weighted points, `clustering` runs k-means on them, and `design`
selects the colours that get fixed entries. `reserved` applies the user's constraints.
"""
