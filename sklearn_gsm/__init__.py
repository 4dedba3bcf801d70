"""scikit-learn estimators for heavy-tailed data and natural images."""

from . import datasets
from ._cdf.density import MonotoneCDFDensity
from ._gsm.density import GSMDensity
from ._gsm.nonparametric import NonparametricPrior
from ._gsm.normalizer import DivisiveNormalizer
from ._gsm.priors import GammaPrior, GaussianPrior, LogNormalPrior, StudentPrior
from ._wavelets.locations import RowLocations
from ._wavelets.neighborhoods import WaveletNeighborhoods
from ._wavelets.pyramid import SteerablePyramid
from ._wavelets.stencil import Neighborhood

__version__ = "0.1.0"
