"""scikit-learn estimators for heavy-tailed data and natural images."""

from . import datasets, display, metrics
from ._cascade.estimator import GSMCascade
from ._cdf.coding import ProbabilityTable
from ._cdf.density import MonotoneCDFDensity
from ._compose.density import TransformedDensity
from ._gsm.conditioning.distribution import ConditionalDistribution
from ._gsm.density import GSMDensity
from ._gsm.histogram_fit import fit_histogram
from ._gsm.priors.base import Prior
from ._gsm.priors.families import (
    GammaPrior,
    GaussianPrior,
    GeneralizedLaplacePrior,
    LogNormalPrior,
    StablePrior,
    StudentPrior,
)
from ._gsm.priors.nonparametric import NonparametricPrior
from ._images.subband_model import SubbandModel
from ._io.images import read_frames
from ._likelihood.density import ImageDensity
from ._normalize.normalizer import DivisiveNormalizer
from ._restoration.deconvolver import GSMDeconvolver
from ._restoration.denoiser import GSMDenoiser
from ._restoration.noise.model import NoiseModel
from ._restoration.patch.prior import PatchPrior
from ._tabular.copula.estimator import GSMCopula
from ._tabular.imputation.imputer import GSMImputer
from ._tabular.outliers.detector import GSMOutlierDetector
from ._tabular.predictive import CategoricalDistribution
from ._tabular.regression.regressor import GSMRegressor
from ._wavelets.context import Context
from ._wavelets.neighborhoods import WaveletNeighborhoods
from ._wavelets.pyramid import SteerablePyramid
from ._wavelets.stencil import Neighborhood, RowLocations

__version__ = "0.3.0"

__all__ = [
    "CategoricalDistribution",
    "ConditionalDistribution",
    "Context",
    "DivisiveNormalizer",
    "GSMCascade",
    "GSMCopula",
    "GSMDeconvolver",
    "GSMDenoiser",
    "GSMDensity",
    "GSMImputer",
    "GSMOutlierDetector",
    "GSMRegressor",
    "GammaPrior",
    "GaussianPrior",
    "GeneralizedLaplacePrior",
    "ImageDensity",
    "LogNormalPrior",
    "MonotoneCDFDensity",
    "Neighborhood",
    "NoiseModel",
    "NonparametricPrior",
    "PatchPrior",
    "Prior",
    "ProbabilityTable",
    "RowLocations",
    "StablePrior",
    "SteerablePyramid",
    "StudentPrior",
    "SubbandModel",
    "TransformedDensity",
    "WaveletNeighborhoods",
    "datasets",
    "display",
    "fit_histogram",
    "metrics",
    "read_frames",
]
