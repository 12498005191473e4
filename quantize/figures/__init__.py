"""Figures of images, palettes and clusterings, drawn with matplotlib.

Each function returns a `Figure`, which `save_figure` writes. None needs a display. In a notebook,
or once pyplot is imported, it is also one of pyplot's figures.
"""

from .animation import AnimationWriter, iterations
from .canvas import save_figure
from .clustering import clusters, convergence, elbow
from .colors import color_space, contact_sheet, palette, series
from .compare import comparison
from .patterns import chart

__all__ = [
    "AnimationWriter",
    "chart",
    "clusters",
    "color_space",
    "comparison",
    "contact_sheet",
    "convergence",
    "elbow",
    "iterations",
    "palette",
    "save_figure",
    "series",
]
