# The public names. `__init__.py` reads this file, and imports each name when it is first used.
from . import figures as figures
from .api import dominant_colors as dominant_colors
from .api import load_pixels as load_pixels
from .api import quantize as quantize
from .batch.outcome import Outcome as Outcome
from .batch.run import quantize_files as quantize_files
from .cluster.api import Fit as Fit
from .cluster.api import assign as assign
from .cluster.api import kmeans as kmeans
from .cluster.api import update_centroids as update_centroids
from .cluster.elbow import Elbow as Elbow
from .cluster.elbow import elbow as elbow
from .cluster.estimator import KMeans as KMeans
from .cluster.silhouette import silhouette as silhouette
from .errors import QuantizeError as QuantizeError
from .palette_files import load_palette as load_palette
from .palette_files import save_palette as save_palette
from .result import Result as Result

__version__: str
