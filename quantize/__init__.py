"""Reduce the colours of images, and cluster anything else, with fast k-means.

`quantize` turns an image into a `Result`, and `quantize_files` processes directories. `kmeans`,
`assign`, `update_centroids`, `elbow` and `silhouette` work on any points, as does the scikit-learn
estimator `KMeans`. `figures` plots the results.

The public names are imported when first used, so that the command starts quickly.
"""

import sys

import lazy_loader

__version__ = "0.4.0"

__getattr__, _, _stub_names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must load neither matplotlib nor scikit-learn, which is optional.
__all__ = [name for name in _stub_names if name not in ("figures", "KMeans")]


def __dir__() -> list[str]:
    return sorted(["figures", "__version__", *__all__])


if "matplotlib.animation" in sys.modules:
    # Importing `figures` registers the movie writer, for which matplotlib has no entry point.
    __getattr__("figures")
