"""k-means for weighted points of any dimension, independent of images.

`api` has the public functions, and `kmeans` the driver that they share with palette design.
"""
