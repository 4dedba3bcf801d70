"""Plots of data and fitted models. They need Matplotlib, which is imported on use.

As in scikit-learn, a display stores the values that it shows, and ``plot`` draws them.
Make one with ``from_estimator`` or ``from_samples``, which also plot it. Matplotlib's
artists are then attributes whose names end in an underscore. Read
:class:`HistogramDisplay` first, since the others follow its pattern.
"""

from ._columns import CDFDisplay, HistogramDisplay, MarginalsDisplay
from ._images import NoiseDisplay, SubbandDisplay
from ._pairs import ConditionalHistogramDisplay, JointContourDisplay

__all__ = [
    "CDFDisplay",
    "ConditionalHistogramDisplay",
    "HistogramDisplay",
    "JointContourDisplay",
    "MarginalsDisplay",
    "NoiseDisplay",
    "SubbandDisplay",
]
