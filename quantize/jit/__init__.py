"""Compile, cache, link and call kernels. No other package imports Numba or llvmlite.

Importing Numba takes longer than most runs, so each kernel is compiled to an object file, which
later runs link with llvmlite alone. `signature` declares kernels, and `loader` calls them.
"""
