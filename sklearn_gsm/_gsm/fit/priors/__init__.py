"""Learning the priors of all components together, from histograms of their radii.

Read ``base`` first, which has what EM asks of a learner. ``parametric`` learns a
family's parameters by Newton's method, and ``nonparametric`` learns the default prior.
"""

from ...priors import GaussianPrior, Prior, StudentPrior
from ...priors.nonparametric import NonparametricPrior
from .base import FixedLearner, PriorLearner
from .nonparametric import NonparametricLearner
from .parametric import StudentLearner, TabulatedLearner

__all__ = ["FixedLearner", "PriorLearner", "learner_for"]


def learner_for(specification: Prior, d: int) -> PriorLearner:
    """Return what learns the free fields of a prior, for rows of ``d`` dimensions."""
    specification = specification.in_dimension(d)
    if type(specification) is GaussianPrior:
        return FixedLearner(specification)
    if type(specification) is StudentPrior:
        return StudentLearner(specification)
    if specification == NonparametricPrior():
        return NonparametricLearner(specification, d)
    return TabulatedLearner(specification)
