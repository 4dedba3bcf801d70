"""Priors: the distributions that the multiplier ``z`` of a GSM can have.

Read ``base`` first, which defines ``Prior``. ``families`` has the parametric priors,
among them Table 1 of Wainwright and Simoncelli (1999), and ``nonparametric`` has the
default. The other modules are their numerics.

How to add a prior
------------------
1. In ``families.py``, write a frozen dataclass that inherits from ``_Family``. Make the
   tail parameter its first field, with the default None, which means "learn it".
   Outside this package, inherit from ``Prior`` instead, and stop after step 3. The
   example in the docstring of ``Prior`` is a complete prior, and the one to copy.
2. Define ``log_pdf(log_z2)``. It is the log-density of ``log z**2``, not of ``z``, and
   may omit a constant. Leave out any scale parameter, since the scatter has the scale.
   Fitting, scoring, sampling and tail probabilities now work, by quadrature.
3. A field that is None is learned as a positive number, starting from 1. Set ``bounds``
   if the default range doesn't suit. If the field has an upper limit, which must exceed
   1, set it as ``ceiling`` and put ``bounds`` below it. For speed, you may override
   ``radial``, ``sample`` or ``characteristic_function`` with a closed form. Copy
   ``LogNormalPrior.radial`` only if your ``log_pdf`` is normalized and concave.
4. Add an instance to ``_PRIORS_BY_NAME`` below, so that ``GSMDensity(prior="name")``
   finds it. List the name in ``GSMDensity``'s docstring and in doc/models.md.
5. Export the class from ``sklearn_gsm/__init__.py``, and list it in doc/api.md and
   tests/test_package.py.
6. Add an instance to ``PRIORS`` in tests/gsm/priors/test_priors.py. Those tests check
   that its density, marginals, tail probabilities and samples agree.
"""

from typing import TypeAlias

from ..._utils.validation import choose
from .base import DistributionPrior, FrozenDistribution, Prior
from .families import (
    GammaPrior,
    GaussianPrior,
    GeneralizedLaplacePrior,
    LogNormalPrior,
    StablePrior,
    StudentPrior,
)
from .nonparametric import NonparametricPrior

PriorLike: TypeAlias = str | Prior | FrozenDistribution

_PRIORS_BY_NAME = {
    "nonparametric": NonparametricPrior(),
    "gamma": GammaPrior(),
    "student": StudentPrior(),
    "stable": StablePrior(),
    "generalized_laplace": GeneralizedLaplacePrior(),
    "lognormal": LogNormalPrior(),
    "gaussian": GaussianPrior(),
}


def as_prior(prior: PriorLike) -> Prior:
    """Return the ``Prior`` for a name, a ``Prior`` or a SciPy distribution of ``z``.

    SciPy's distributions share no public base class, so they are recognized by their
    ``logpdf``. One that is callable, such as ``scipy.stats.gamma``, isn't frozen yet.
    """
    if isinstance(prior, Prior):
        return prior
    if not hasattr(prior, "logpdf"):
        return choose(_PRIORS_BY_NAME, prior, "prior")
    if callable(prior):
        raise ValueError("A SciPy prior needs its parameters, as in gamma(2).")
    return DistributionPrior(prior)
