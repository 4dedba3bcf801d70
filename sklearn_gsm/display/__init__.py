"""Pictures of data and models. They need Matplotlib, which is imported on first use.

As in scikit-learn, a display stores what it shows, ``plot(ax=...)`` draws it, and its
artists are attributes that end in an underscore.
"""

from ._marginal import CDFDisplay, HistogramDisplay
from ._pairs import ConditionalHistogramDisplay, JointContourDisplay
from ._subbands import SubbandDisplay

__all__ = [
    "CDFDisplay",
    "ConditionalHistogramDisplay",
    "HistogramDisplay",
    "JointContourDisplay",
    "SubbandDisplay",
]
